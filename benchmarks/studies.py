"""The ten public studies that `suite.py` runs on."""

from pathlib import Path

SETTINGS = {
    "knee": {"data.task": "ordinal"},
    "skin": {"data.variables": ["age", "sex", "localization"]},
    "fundus": {"data.case": "patient"},
    "fetal-head": {"data.variables": ["pixel_mm"]},
    "head-ct": {"data.case": "patient"},
    "breast": {"preprocess.crop": "mask"},
    "lung-clips": {},
    "paper-ct": {},
    "cxr-420": {},
    "sars-cov-2-ct": {"split.test": 0.3},
}
"""What each study asks for."""


def settings_of(name, folders):
    """A study's settings, with its table splits/NAME.csv or else its folder as the source."""
    places = [Path(f, each) for each in (f"splits/{name}.csv", name) for f in folders]
    source = next((place for place in places if place.exists()), None)
    if source is None:
        raise SystemExit(f"None of {', '.join(map(str, folders))} holds {name}.")
    return SETTINGS[name] | {"data.source": source}
