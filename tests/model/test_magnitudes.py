"""A change of unit between training and new data."""

import numpy as np
import pandas as pd
import pytest

import automed
from automed.model.magnitudes import _is_far, _quartiles
from studies import write_study


def test_another_unit_stops_until_it_is_converted_or_confirmed(run, tmp_path):
    def study(name, **options):
        columns = {"size": lambda n, _: 20 + n % 11, "stage": lambda n, _: 1 + (n % 5 == 0)}
        table = pd.read_csv(
            write_study(tmp_path / name, "regression", **columns, **options), sep=";"
        )
        return table.assign(path=[tmp_path / name / path for path in table.path])

    settings = {
        "classifier": "kernel_ridge",
        "train.epochs": 0,
        "data.variables": ["size", "stage"],
    }
    model, new = automed.load(run(settings, study("own"))), study("new", count=8, seed=1)
    in_cm = new.assign(size=new["size"] / 10)
    with pytest.raises(automed.AutomedError, match=r"The label is typically \d\d\.?\d? here"):
        automed.evaluate(model, new.assign(label=new.label / 10), out=tmp_path / "e")
    with pytest.raises(automed.AutomedError, match=r'"size" is typically 2\.35 here, and was 2\d '):
        automed.evaluate(model, in_cm, out=tmp_path / "e")
    with pytest.raises(automed.AutomedError, match=r"data\.check_units = false"):
        model.predict(in_cm)
    confirmed = automed.evaluate(model, in_cm, out=tmp_path / "e", set={"data.check_units": False})
    assert any(each.message.startswith("8 of 8 cases are unlike") for each in confirmed.findings)
    assert model.predict(in_cm[:2])["unlike_training"].to_pylist() == [True, True]
    assert not all(model.predict(new.assign(stage=4))["unlike_training"].to_pylist())


@pytest.mark.parametrize(
    ("median", "spread", "factor", "noticed"),
    [
        (175, 0.3, 0.1, True),  # a circumference in cm
        (22, 0.6, 0.1, True),  # a tumour's size, which is skewed
        (75, 0.2, 2.2, True),  # pounds
        (58, 0.25, 12, True),  # months
        (58, 0.25, 1.3, False),  # older patients
        (22, 0.6, 1.5, False),  # larger tumours
        (10, 1.5, 1, False),  # a marker that spans a thousandfold
    ],
)
def test_units_are_told_from_other_patients(median, spread, factor, noticed):
    rng = np.random.default_rng(0)
    for _ in range(50):
        usual = _quartiles(median * rng.lognormal(0, spread, 200))
        assert (
            _is_far(np.median(factor * median * rng.lognormal(0, spread, 100)), 100, usual)
            == noticed
        )
