"""Which cells are lists of labels, and which only look so."""

import re

import pytest

from automed import AutomedError
from automed.ingest import make_manifest
from automed.ingest.validate import with_task
from automed.recipe.loading import default_recipe
from automed.targets.tasks import target_of
from studies import write_study

NUMBERS = [str(number) for number in range(30)]
SEVERAL = {"task": "multi_label"}


@pytest.fixture
def read(tmp_path):
    table = write_study(tmp_path, "regression", 33)

    def target_and_count(cells, **settings):
        rows = (f"scan{n:03}.png\t{cells[n % len(cells)]}" for n in range(33))
        table.write_text("\n".join(["path\tlabel", *rows]), encoding="utf-8")
        data = default_recipe({"data": {"source": str(table), **settings}}).data
        dataset, data = with_task(make_manifest(data), data)
        return target_of([sample.label for sample in dataset.samples], data), len(dataset.samples)

    return target_and_count


@pytest.mark.parametrize("slip", ["blurred; repeat", "12.5; 13.1", "12+3"])
def test_a_slip_among_measurements_is_named_and_makes_no_lists(read, slip):
    with pytest.raises(AutomedError, match=rf'scan000\.png is "{re.escape(slip)}"'):
        read([slip, *NUMBERS])


@pytest.mark.parametrize(
    ("cells", "settings", "task", "classes"),
    [
        (["−1", "5", "−1,5", *NUMBERS], {}, "regression", []),
        (["3", "3+4", "4"], {"order": ["3", "3+4", "4"]}, "ordinal", ["3", "3+4", "4"]),
        (["[]", "['A']", "['B']"], {}, "multi_label", ["A", "B"]),
        (["", "A|B", "A"], {"labels": {"": "|"}}, "multi_label", ["A", "B"]),
        (["['A, mild', 'B']", "['B']"], SEVERAL, "multi_label", ["A, mild", "B"]),
        (
            ["['A, mild' 'B']", "['A']", "['mild']"],
            {},
            "multi_label",
            ["A", "A, mild", "B", "mild"],
        ),
        (['B, "A, mild"', "'A; 1 2', C"], SEVERAL, "multi_label", ["A, mild", "A; 1 2", "B", "C"]),
        (["A, mild|B", "B"], SEVERAL, "multi_label", ["A, mild", "B"]),
        (["A|B", "B, A"], SEVERAL, "multi_label", ["A", "B"]),
        (["Crohn's, Paget's", "C"], SEVERAL, "multi_label", ["C", "Crohn's", "Paget's"]),
    ],
)
def test_cells_are_read_as_they_are_meant_and_none_is_dropped(read, cells, settings, task, classes):
    target, count = read(cells, **settings)
    assert (target.task_name, target.classes, count) == (task, classes, 33)


@pytest.mark.parametrize(("cells", "advice"), [(["A|B"], '"" = "|"'), (NUMBERS, "fill them in")])
def test_a_blank_gets_the_advice_that_suits_the_task(read, cells, advice):
    with pytest.raises(AutomedError, match=re.escape(advice)):
        read(["", *cells])
