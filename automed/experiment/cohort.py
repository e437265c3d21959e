"""A data set, read, audited and divided: the one place that holds test rows beside the others."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from automed.arrays import Array
from automed.auditing import findings, shortcuts
from automed.cache.decoding import Images, PixelStore, Watch, read_thumbnails
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.data.dataset import Dataset, Finding
from automed.data.demo import demo_dataset
from automed.data.duplicates import SimilarPairs, find_similar_pairs
from automed.data.sources import find_dataset
from automed.data.splitting import Split, given_test, groups_for, numbered_labels
from automed.data.thumbnails import Thumbnails
from automed.errors import AutomedError
from automed.evaluation.subgroups import reportable_columns
from automed.progress import note
from automed.recipe.data import Data, Preprocess
from automed.recipe.schema import SplitOptions


@dataclass(frozen=True)
class Cohort:
    """The readable samples, with what is known of them before any training."""

    dataset: Dataset
    images: Images
    thumbnails: Thumbnails
    similar: SimilarPairs

    @classmethod
    def read(
        cls,
        work: Workspace,
        data: Data,
        options: Preprocess,
        prefetch: Sequence[PixelStore] = (),
        watch: Watch | None = None,
    ) -> "Cohort":
        """Find the samples and decode each, also for the `meanwhile` shelves."""
        with work.clock.step("read" if isinstance(data.source, Path) else "download"):
            dataset = demo_dataset() if data.source == "demo" else find_dataset(data)
        with work.clock.step("read"):
            images, thumbnails, errors = read_thumbnails(
                work.cache, dataset.samples, options, prefetch, watch
            )
        if errors:
            dataset = _without_unreadable(dataset, images, errors, data)
        if options.window and (others := np.flatnonzero(~thumbnails.windowed)).size:
            message = (
                f"preprocess.window does not apply to {len(others)} of {len(images)} images, which "
                "hold no Hounsfield units. They are read as a viewer shows them. Check that they "
                "belong, and leave them out with data.exclude if not."
            )
            unwindowed = Finding("window", message, tuple(images.samples[r].path for r in others))
            dataset = replace(dataset, findings=(*dataset.findings, unwindowed))
        with work.clock.step("audit"):
            return cls(dataset, images, thumbnails, find_similar_pairs(thumbnails))

    def only(self, rows: Array) -> "Cohort":
        """The study of some of the rows."""
        images, thumbnails = self.images[rows], self.thumbnails[rows]
        dataset = replace(self.dataset, samples=images.samples)
        return Cohort(dataset, images, thumbnails, find_similar_pairs(thumbnails))

    @property
    def digest(self) -> str:
        """A digest of the images and their labels, whatever their paths and order."""
        labels = (sample.label for sample in self.dataset.samples)
        return key(sorted(zip(self.images.digests, labels, strict=True)), versions=False)

    def audit(
        self, work: Workspace, options: SplitOptions, split: Split | None = None
    ) -> tuple[list[Finding], list[dict[str, Any]]]:
        """The findings, and each possible shortcut's score. With a division, none sees the test."""
        samples, similar = self.dataset.samples, self.similar
        with work.clock.step("audit"):
            found = [
                *self.dataset.findings,
                *findings.balance(samples),
                *findings.copies(samples, similar),
                *findings.patients(samples, similar, options),
            ]
            if (test := given_test(self.dataset, options)) is not None:
                found += findings.given_split(samples, similar, test, options)
            rows = split.rows("train", "validation") if split else np.arange(len(samples))
            groups = split.groups if split else groups_for(samples, similar, options)
            columns = reportable_columns([samples[row] for row in rows])
            given = (
                self.thumbnails[rows],
                numbered_labels(self.dataset)[rows],
                groups[rows],
                columns,
            )
            name = key(shortcuts, vars(given[0]), given[1:])
            measured = work.cache.value("audit", name, lambda: shortcuts.measure_shortcuts(*given))
        return found + [shortcuts.shortcut_finding(m) for m in measured if m["found"]], measured


def stop_unless_skipping(errors: dict[str, str], data: Data) -> None:
    """Name the unreadable images, unless the recipe goes on without them."""
    if errors and not data.skip_unreadable:
        listed = "".join(f"\n  {error}" for error in errors.values())
        raise AutomedError(
            f"These images cannot be read ({len(errors)}):{listed}\nMend or remove them, or go on "
            "without them with --set data.skip_unreadable=true."
        )


def _without_unreadable(
    dataset: Dataset, images: Images, errors: dict[str, str], data: Data
) -> Dataset:
    stop_unless_skipping(errors, data)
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
