"""Reading a small invented study, and following the advice of its refusal."""

import re
import tomllib
from collections import Counter

import pytest

from automed.errors import AutomedError
from automed.ingest import make_manifest
from automed.recipe.data import Data


def read(source, **options):
    dataset = make_manifest(Data(source=source, **options))
    assert not [finding for finding in dataset.findings if finding.blocks]
    assert all(sample.file.is_file() for sample in dataset.samples)
    return dataset


def labels(dataset):
    return {path: sample.label for sample in dataset.samples for path in sample.listed}


def classes(dataset):
    return Counter(sample.label for sample in dataset.samples)


def parts(dataset):
    return Counter(sample.part for sample in dataset.samples)


def patients(dataset):
    return len({sample.patient for sample in dataset.samples} - {None})


def refusal(source, **options):
    with pytest.raises(AutomedError) as error:
        make_manifest(Data(source=source, **options))
    return str(error.value)


def choices(message):
    """Each setting that a message spells out."""
    settings = re.findall(r'data\.(\w+ = (?:\[.*?\]|\{ .*? \}|".*?"))', message)
    assert settings, message
    return list(map(tomllib.loads, settings))


def advised(message):
    return choices(message)[0]


def ab(n):
    return "ab"[n % 2]
