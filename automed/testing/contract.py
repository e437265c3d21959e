"""The helpers that the checks of all kinds of component share."""

from collections.abc import Mapping

import numpy as np
import safetensors.numpy

from automed.arrays import Array

CLASSES = 3
CHANGES_ITS_TASK = "It changes its task. Work on a copy of the arrays."


class ContractError(AssertionError):
    """A component breaks its contract. The message says what to mend."""


def require(holds: object, mend: str) -> None:
    if not holds:
        raise ContractError(mend)


def same(first: Array, second: Array) -> bool:
    return first.shape == second.shape and np.allclose(first, second, atol=1e-5)


def saved(state: Mapping[str, Array]) -> dict[str, Array]:
    try:
        arrays = {name: np.require(each, requirements="C") for name, each in state.items()}
        return safetensors.numpy.load(safetensors.numpy.save(arrays))
    except Exception:
        raise ContractError("Its state must map names to numeric numpy arrays.") from None
