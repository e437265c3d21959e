"""scans.html: the one page that shows patients' images, so that the report can be sent on."""

from pathlib import Path

import numpy as np

from automed.plugin.exhibits import Pictures
from automed.report.content import Content, Example, TrainingRecord
from automed.report.exhibits import distinct
from automed.report.files import Captioned, picture
from automed.report.panels import overlaid
from automed.report.sections import templates
from automed.report.summary import presenter_of

SCANS_FILE = "scans.html"


def write_scans(folder: Path, content: Content) -> None:
    """Write the worst mistakes and some successes with heat maps, and components' pictures."""
    presenter, origin = presenter_of(content.results), content.origin
    cases = {
        presenter.mistakes_title: content.mistakes,
        presenter.successes_title: content.successes,
    }
    exhibits = distinct(origin) if isinstance(origin, TrainingRecord) else {}
    sheets = [
        _sheet(each, variant)
        for variant, own in exhibits.items()
        for each in own
        if isinstance(each, Pictures)
    ]
    page = templates().get_template(SCANS_FILE)
    html = page.render(
        title=f"{content.results['title']}: scans",
        legend=presenter.legend,
        galleries={title: [(case, _plates(case)) for case in own] for title, own in cases.items()},
        exhibits=sheets,
    )
    (folder / SCANS_FILE).write_text(html, "utf-8")


def _plates(case: Example) -> list[Captioned]:
    assert case.picture is not None
    image = case.picture / 255
    marked = overlaid(image, heat=case.heat, outline=case.outline, truth=case.truth)
    return [picture("the image", image), picture("where the model looked", marked)]


def _sheet(exhibit: Pictures, variant: str) -> Captioned:
    sheet = np.vstack([np.hstack(list(strip)) for strip in exhibit.strips.values()])
    title = exhibit.title + f", in the variant {variant}" * bool(variant)
    return picture(f"{title}. From the top: {', '.join(exhibit.strips)}.", sheet)
