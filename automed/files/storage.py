"""Writing and reading the formats that automed stores. None is a pickle."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from automed.arrays import Array


def write_json(file: Path, value: Any, indent: int | None = None) -> None:
    """Strict JSON: arrays become lists, and what is not a number becomes null."""
    file.write_text(json.dumps(_strict(value), indent=indent, ensure_ascii=False), "utf-8")


def read_json(file: Path) -> Any:
    """The value in a JSON file."""
    return json.loads(file.read_text("utf-8"))


def write_arrays(file: Path, arrays: Mapping[str, Array]) -> None:
    """Numeric arrays as safetensors."""
    contiguous = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    file.write_bytes(safetensors.numpy.save(contiguous))  # so that a full disk is an OSError


def read_arrays(file: Path) -> dict[str, Array]:
    """The arrays in a safetensors file."""
    return safetensors.numpy.load_file(file)


def _strict(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
