"""Which samples are one case, by data.case, and which lesions of an image are cases apart."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from automed.errors import AutomedError, suggestion
from automed.imaging.formats import IMAGE_SUFFIX
from automed.ingest.manifest import CaseKey, Sample, is_known
from automed.ingest.spelling import cell_key
from automed.ingest.wording import quoted, some
from automed.recipe.data import Data


def with_cases_of_table(samples: Sequence[Sample], data: Data) -> list[Sample]:
    """The samples in the cases that the tables give: their rows, or the values of a column."""
    if data.case == "auto":
        labelled = {(s.case, s.label) for s in samples if s.case and s.case.kind != "manifest"}
        if len(dict(labelled)) == len(labelled):
            return list(samples)
    column, placed = data.case_column, []
    for sample in samples:
        key = _in_column(sample, column, samples) if column else None
        view = "" if data.case == "image" else sample.view
        same = (key, view) == (sample.case, sample.view)
        placed.append(sample if same else replace(sample, case=key, view=view))
    return placed


def with_one_patient_each(samples: Sequence[Sample]) -> list[Sample]:
    """A row's folder may hold several patients, and each patient may have a "visit 1"."""
    return [
        replace(s, case=s.case._replace(patient=s.patient or ""))
        if s.case and is_known(s) and not (s.view and s.case.kind == "row")
        else s
        for s in samples
    ]


def with_patients_as_cases(samples: Sequence[Sample]) -> list[Sample]:
    """A case for each patient."""
    if unknown := [sample.path for sample in samples if sample.patient is None]:
        raise AutomedError(
            f'data.case is "patient", but no patient is known for {some(unknown, 3)}. Name them '
            'with data.patient_column or data.patient_pattern, or set data.case = "auto".'
        )
    return [replace(s, case=CaseKey("patient", s.patient or "")) for s in samples]


def check_one_label_each(samples: Sequence[Sample], data: Data) -> None:
    """Refuse a case whose images differ in label."""
    firsts: dict[object, Sample] = {}
    for sample in (each for each in samples if each.case):
        first = firsts.setdefault((sample.case, sample.part), sample)
        if first.label != sample.label:
            apart = (
                "give them cases of their own" if data.case == "auto" else 'set data.case = "auto"'
            )
            raise AutomedError(
                f"One case has two labels: {quoted([first.label, sample.label])}, for {first.path} "
                f"and {sample.path}. Give all the images of a case one label, merge the labels "
                f"with data.labels, or {apart} to judge the images apart."
            )


def check_views(samples: Sequence[Sample], data: Data) -> None:
    """Refuse named views where some image is in none."""
    if data.views and (loose := [sample.path for sample in samples if not sample.view]):
        raise AutomedError(
            f"A case has the views {quoted(data.views)}, and nothing says which of them "
            f"{some(loose, 3)} is. Give a table with a row for each case and a column for each "
            "view, or name its columns with data.path_column."
        )


def _in_column(sample: Sample, column: str, samples: Sequence[Sample]) -> CaseKey:
    if name := cell_key(sample.row.cell(column) or ""):
        return CaseKey("column", name)
    if all(each.row.cell(column) is None for each in samples):
        names = {"auto", "image", "patient", *(name for each in samples for name in each.row.cells)}
        raise AutomedError(
            f'data.case is "{column}", but no table of the images has that column. '
            + suggestion(column, names)
        )
    raise AutomedError(
        f'data.case is "{column}", but that column is blank for {sample.path}. Fill it in, '
        "or leave the row out with data.where."
    )


def with_a_sample_for_each_lesion(samples: Sequence[Sample]) -> list[Sample]:
    """Masks whose names differ only in a number mark separate lesions of an image.

    Others, such as those of an organ and a tumour, mark one region together. So do the masks in
    one cell of a table, and those of a case of several images.
    """
    sizes = Counter(sample.case for sample in samples)
    lesions = []
    for sample in samples:
        names = sorted(mask.name for mask in sample.masks)
        kinds = {re.sub(r"[\W\d_]+", "", IMAGE_SUFFIX.sub("", name)).casefold() for name in names}
        several = len(set(names)) == len(names) > 1 and len(kinds) == 1
        if several and not sample.masks_listed and (sample.case is None or sizes[sample.case] == 1):
            masks = sorted(sample.masks, key=lambda mask: mask.name)
            lesions += [replace(sample, masks=(m,), occurrence=m.name, case=None) for m in masks]
        else:
            lesions.append(sample)
    return lesions


def with_distinct_paths(samples: Sequence[Sample]) -> list[Sample]:
    """Where one image is several samples, each is called as in "7.png#7_mask_2.png"."""
    return [
        replace(s, path=f"{s.path}#{s.occurrence}", paths=s.listed, occurrence="")
        if s.occurrence
        else s
        for s in samples
    ]
