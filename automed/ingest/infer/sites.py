"""The hospitals that images come from: by a column, or by each having a table of its own."""

import re
from collections.abc import Sequence

from automed.ingest.infer.headings import find_column, ranked
from automed.ingest.paths import folder_of
from automed.ingest.plan import Plan
from automed.ingest.spelling import folded
from automed.ingest.tables.sheets import Sheet
from automed.recipe.data import Data

_OF_THE_BODY = re.compile(
    r"\b(left|right|upper|lower|lobe|head|neck|face|scalp|ear|back|trunk|torso|chest|abdomen|arm"
    r"|forearm|hand|leg|thigh|foot|knee|hip|extremity|colon|rectum|stomach|lung|liver|brain|skin)\b",
    re.IGNORECASE,
)


def site_column(sheet: Sheet, free: Sequence[int], data: Data) -> int | None:
    """The first column with a usual name, unless its sites are those of a lesion."""
    if data.site_column:
        return find_column("site", sheet, data)
    ranks = ranked("site", sheet, free)
    for at in sorted(ranks, key=ranks.__getitem__):
        values = sheet.values(at)
        if len(values) > 2 * sum(bool(_OF_THE_BODY.search(each)) for each in values) * ranks[at]:
            return at
    return None


def sites_by_table(plan: Plan) -> None:
    """Tables that use the same ids for images in folders of their own are each a hospital's."""
    tables = [
        t for t in plan.tables if t.patient is not None and t.site is None and not t.sheet.part
    ]
    if plan.data.site_column or len(tables) < max(len(plan.tables), 2):
        return
    ids = [set(map(folded, table.sheet.values(table.patient or 0))) for table in tables]
    folders = [set(map(folder_of, table.join.paths)) for table in tables]
    ids_recur, folders_recur = (sum(map(len, s)) > len(set().union(*s)) for s in (ids, folders))
    if not ids_recur or folders_recur:
        return
    sheets = [table.sheet for table in tables]
    namings = [(s.file.parent.name, s.file.stem, s.title, s.name) for s in sheets]
    names = next(each for each in zip(*namings, strict=True) if len(set(each)) == len(sheets))
    plan.sites = {p: name for t, name in zip(tables, names, strict=True) for p in t.join.paths}
    plan.notes.append(
        "Each table numbers its own patients, so each is taken for a site. If they are the same "
        'people, set data.site_column = "none".'
    )
