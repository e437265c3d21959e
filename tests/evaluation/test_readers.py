from pathlib import Path

import pytest

from automed import AutomedError
from automed.cohort.cases import Case
from automed.evaluation.readers import readers_of
from automed.ingest.manifest import Sample
from automed.recipe.data import Data
from automed.recipe.schema import Evaluation
from automed.targets.regression import Regression


def called(labels, heading, cells, unit=None):
    samples = [
        Sample(f"{n}.png", Path(), label, columns={heading: cell})
        for n, (label, cell) in enumerate(zip(labels, cells, strict=True))
    ]
    cases = [Case(each.path, (each,), ("",), (n,)) for n, each in enumerate(samples)]
    target = Regression(unit=unit) if unit else Regression.of(labels, Data())
    [reader] = readers_of(cases, target, Data(), Evaluation(reader=[heading.lower()]))
    return reader.called.tolist()


@pytest.mark.parametrize(
    ("unit", "heading", "cells"),
    [
        ("mm", "reader (cm)", ["1", "2,5", "40 mm"]),
        ("mm", "reader_cm", ["1", "2.5", "4"]),
        ("mm", "reader", ["1 cm", "2.5 cm", "4"]),
        ("mm", "reader", ["10", "25", "40"]),
        ("kbq", "Reader (MBq)", ["0.01", "0.025", "0.04"]),
    ],
)
def test_a_readers_numbers_are_converted_to_the_labels_unit(unit, heading, cells):
    labels = [f"{number} {unit}" for number in (11, 24, 40)]
    assert called(labels, heading, cells) == [10, 25, 40]
    assert called(labels, heading, cells, unit="?") == [10, 25, 40]


@pytest.mark.parametrize(
    ("label", "heading", "cause"),
    [("10 mm", "reader (kg)", "cannot be converted to mm"), ("10", "reader (cm)", "have no unit")],
)
def test_a_readers_unit_that_cannot_be_converted_is_refused(label, heading, cause):
    with pytest.raises(AutomedError, match=cause):
        called([label], heading, ["1"])
