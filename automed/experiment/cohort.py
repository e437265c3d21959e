"""A data set, read, audited and divided: the one place that holds test rows beside the others."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from automed.auditing import findings, shortcuts
from automed.cache.decoding import Images, Pixels, Watch, survey_samples
from automed.cache.keys import key
from automed.data.dataset import Dataset, Finding
from automed.data.demo import demo_dataset
from automed.data.duplicates import Links, find_links
from automed.data.grouping import group, renumbered
from automed.data.sources import find_dataset, find_unlabelled
from automed.data.splitting import Division, given_test, groups_for, numbered_labels
from automed.data.thumbnails import Survey
from automed.errors import AutomedError, suggestion
from automed.evaluation.scoring import reportable_columns
from automed.pipeline.development import Development, Workspace
from automed.plugin.exhibits import Array
from automed.progress import note
from automed.recipe.data import Data, Preprocess
from automed.recipe.schema import Recipe, Split

_NEGATIVE = re.compile(
    r"(.*[\W_])?((no|not|without)([\W_].*)?|non.*)|.*(\b|_)(normal|healthy|negative|neg|benign|controls?|clear"
    r"|absent|uninfected|false)(\b|_).*|0|notumou?r|nofinding",
    re.IGNORECASE,
)
_NOT_NORMAL = re.compile(r"(non?|not)[\W_]*(normal|healthy|benign)", re.IGNORECASE)


@dataclass(frozen=True)
class Study:
    """The readable samples, with what is known of them before any training."""

    dataset: Dataset
    images: Images
    survey: Survey
    links: Links

    @classmethod
    def read(
        cls,
        work: Workspace,
        data: Data,
        options: Preprocess,
        meanwhile: Sequence[Pixels] = (),
        watch: Watch | None = None,
    ) -> "Study":
        """Find the samples and decode each, also for the `meanwhile` shelves."""
        with work.clock.step("read" if isinstance(data.source, Path) else "download"):
            dataset = demo_dataset() if data.source == "demo" else find_dataset(data)
        with work.clock.step("read"):
            images, survey, errors = survey_samples(
                work.cache, dataset.samples, options, meanwhile, watch
            )
        if errors:
            dataset = _without_unreadable(dataset, images, errors, data)
        if options.window and (others := np.flatnonzero(~survey.windowed)).size:
            message = (
                f"preprocess.window does not apply to {len(others)} of {len(images)} images, which "
                "hold no Hounsfield units. They are read as a viewer shows them. Check that they "
                "belong, and leave them out with data.exclude if not."
            )
            unwindowed = Finding("window", message, tuple(images.samples[r].path for r in others))
            dataset = replace(dataset, findings=(*dataset.findings, unwindowed))
        with work.clock.step("audit"):
            return cls(dataset, images, survey, find_links(survey))

    def only(self, rows: Array) -> "Study":
        """The study of some of the rows."""
        images, survey = self.images[rows], self.survey[rows]
        dataset = replace(self.dataset, samples=images.samples)
        return Study(dataset, images, survey, find_links(survey))

    @property
    def digest(self) -> str:
        """A digest of the images and their labels, whatever their paths and order."""
        labels = (sample.label for sample in self.dataset.samples)
        return key(sorted(zip(self.images.digests, labels, strict=True)), versions=False)

    def refuse_if_untrainable(self, recipes: Iterable[Recipe]) -> None:
        """Stop now at whatever in the data would stop these recipes later, or make them wrong."""
        if blocking := [each.message for each in self.dataset.findings if each.blocks]:
            raise AutomedError("\n".join(blocking))
        classes, samples = self.dataset.classes, self.dataset.samples
        for recipe in recipes:
            options = recipe.evaluation
            binary = positive_class(classes, recipe.data.positive) is not None
            if (options.sensitivity or options.prevalence) and not binary:
                raise AutomedError(
                    "[evaluation] sensitivity and prevalence are for two classes, and there are "
                    f"{len(classes)}."
                )
            reportable_columns(samples, options.by or ())

    def audit(
        self, work: Workspace, options: Split, division: Division | None = None
    ) -> tuple[list[Finding], list[dict[str, Any]]]:
        """The findings, and each possible shortcut's score. With a division, none sees the test."""
        samples, links = self.dataset.samples, self.links
        with work.clock.step("audit"):
            found = [
                *self.dataset.findings,
                *findings.balance(samples),
                *findings.copies(samples, links),
                *findings.patients(samples, links, options),
            ]
            if (test := given_test(self.dataset, options)) is not None:
                found += findings.given_split(samples, links, test, options)
            rows = division.rows("train", "validation") if division else np.arange(len(samples))
            groups = division.groups if division else groups_for(samples, links, options)
            columns = reportable_columns([samples[row] for row in rows])
            given = (self.survey[rows], numbered_labels(self.dataset)[rows], groups[rows], columns)
            name = key(shortcuts, vars(given[0]), given[1:])
            measured = work.cache.value("audit", name, lambda: shortcuts.measure_shortcuts(*given))
        return found + [shortcuts.shortcut_finding(m) for m in measured if m["found"]], measured

    def development(
        self, work: Workspace, division: Division, recipes: Iterable[Recipe]
    ) -> Development:
        """All that fitting and choosing will be given."""
        rows = division.rows("train", "validation")
        folders = {each.pretraining.unlabelled: each for each in recipes}
        return Development(
            self.images[rows],
            numbered_labels(self.dataset)[rows],
            renumbered(division.groups[rows]),
            division.parts[rows] == "validation",
            len(self.dataset.classes),
            float(self.survey.shapes[rows, 3].mean()),
            {f: self._unlabelled(work, f, each, division) for f, each in folders.items() if f},
        )

    def _unlabelled(
        self, work: Workspace, folder: Path, recipe: Recipe, division: Division
    ) -> Images:
        """The folder's images, less copies of test images and other images of their patients."""
        data = recipe.data
        samples = find_unlabelled([folder], Data(**dict(data) | {"images": None}))
        images, survey, errors = survey_samples(work.cache, samples, recipe.preprocess)
        _stop_unless_skipping(errors, data)
        sealed = division.rows("test", "dropped")
        both, links = self.images[sealed] + images, find_links(self.survey[sealed] + survey)
        is_sealed = np.arange(len(both)) < len(sealed)
        groups = group(both.samples, links, patients=True)
        near = np.isin(groups, groups[is_sealed])
        if recipe.split.by == "auto":
            near |= findings.with_look_alike_in(both.samples, links, is_sealed)
        kept = np.flatnonzero(~near[len(sealed) :])
        note(
            f"Unlabelled images: {len(kept)} used, {len(errors)} unreadable, and "
            f"{len(images) - len(kept)} left out for sharing a picture, a look or a patient id "
            "with a test image."
        )
        return images[kept]


def positive_class(classes: Sequence[str], chosen: str | None) -> int | None:
    """Of two classes: the chosen one, else the one not named like "normal", else the last."""
    if chosen is not None and chosen not in classes:
        raise AutomedError(f'[data] positive "{chosen}" is no class. {suggestion(chosen, classes)}')
    if chosen is not None and len(classes) != 2:
        raise AutomedError(f"[data] positive is for two classes, and there are {len(classes)}.")
    if len(classes) != 2:
        return None
    if chosen is not None:
        return classes.index(chosen)
    negative = [bool(_NEGATIVE.fullmatch(n) and not _NOT_NORMAL.search(n)) for n in classes]
    return 0 if negative == [False, True] else 1


def _stop_unless_skipping(errors: dict[str, str], data: Data) -> None:
    if errors and not data.skip_unreadable:
        listed = "".join(f"\n  {error}" for error in errors.values())
        raise AutomedError(
            f"These images cannot be read ({len(errors)}):{listed}\nMend or remove them, or go on "
            "without them with --set data.skip_unreadable=true."
        )


def _without_unreadable(
    dataset: Dataset, images: Images, errors: dict[str, str], data: Data
) -> Dataset:
    _stop_unless_skipping(errors, data)
    for error in errors.values():
        note(f"Skipped: {error}")
    if not images:
        raise AutomedError("None of the images can be read.")
    message = f"Images that could not be read were left out: {len(errors)}."
    noticed = [Finding("unreadable", message, tuple(errors))]
    for lost in sorted(set(dataset.classes) - {sample.label for sample in images.samples}):
        message = f'No image of the class "{lost}" can be read. Mend them, or exclude the class.'
        noticed.append(Finding("empty_class", message, blocks=True))
    return replace(dataset, samples=images.samples, findings=(*dataset.findings, *noticed))
