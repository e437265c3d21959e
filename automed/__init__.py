"""AutoML for medical images, with scores that survive a new patient."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from automed.arrays import Array
from automed.errors import AutomedError, Refusal, UnreadableImage
from automed.plugin.adapters import SklearnClassifier, SklearnSelector
from automed.plugin.backbone import Backbone, Layers
from automed.plugin.classifier import Classifier, Fitted, TensorClassifier
from automed.plugin.decoder import Decoder, Survey
from automed.plugin.exhibits import Curve, Exhibit, Pictures, Table
from automed.plugin.hazards import fit_cox, partial_loss
from automed.plugin.hookspecs import hookimpl
from automed.plugin.optimizer import Cost, Optimizer, Proposal, Search, Trial
from automed.plugin.patches import Patches
from automed.plugin.pooling import PatchPooling, Pooling, PoolingTask
from automed.plugin.pretraining import Pretraining
from automed.plugin.probabilities import (
    balancing_offsets,
    class_weights,
    fit_sharpness,
    fit_temperature,
    softmax,
)
from automed.plugin.prose import Prose, listed
from automed.plugin.reader import Reader
from automed.plugin.selector import Selection, Selector
from automed.plugin.space import Range, Settings, Space
from automed.plugin.task import Fold, Task
from automed.plugin.volume import Display, Volume, check_size, stacked
from automed.process import telemetry
from automed.process.machine import parallel_map
from automed.process.progress import progress

if TYPE_CHECKING:
    from automed.api.auditing import Audit, audit
    from automed.api.comparing import compare
    from automed.api.embedding import embed
    from automed.api.evaluating import adapt, evaluate
    from automed.api.explaining import Explanation, explain
    from automed.api.predicting import Predictor, load
    from automed.api.result import Result
    from automed.api.running import fit, run
    from automed.imaging.reading import read_image, read_mask, read_volume
    from automed.imaging.stacking import SLICE_KEYWORDS, Slice, stacks
    from automed.plugin.network import Network

telemetry.switch_off()

# These bring in heavy libraries, so they load on first use.
_LAZY = {
    "Audit": "api.auditing",
    "Explanation": "api.explaining",
    "Network": "plugin.network",
    "Predictor": "api.predicting",
    "Result": "api.result",
    "SLICE_KEYWORDS": "imaging.stacking",
    "Slice": "imaging.stacking",
    "adapt": "api.evaluating",
    "audit": "api.auditing",
    "compare": "api.comparing",
    "embed": "api.embedding",
    "evaluate": "api.evaluating",
    "explain": "api.explaining",
    "fit": "api.running",
    "load": "api.predicting",
    "read_image": "imaging.reading",
    "read_mask": "imaging.reading",
    "read_volume": "imaging.reading",
    "run": "api.running",
    "stacks": "imaging.stacking",
}

__all__ = [
    "SLICE_KEYWORDS",
    "Array",
    "Audit",
    "AutomedError",
    "Backbone",
    "Classifier",
    "Cost",
    "Curve",
    "Decoder",
    "Display",
    "Exhibit",
    "Explanation",
    "Fitted",
    "Fold",
    "Layers",
    "Network",
    "Optimizer",
    "PatchPooling",
    "Patches",
    "Pictures",
    "Pooling",
    "PoolingTask",
    "Predictor",
    "Pretraining",
    "Proposal",
    "Prose",
    "Range",
    "Reader",
    "Refusal",
    "Result",
    "Search",
    "Selection",
    "Selector",
    "Settings",
    "SklearnClassifier",
    "SklearnSelector",
    "Slice",
    "Space",
    "Survey",
    "Table",
    "Task",
    "TensorClassifier",
    "Trial",
    "UnreadableImage",
    "Volume",
    "adapt",
    "audit",
    "balancing_offsets",
    "check_size",
    "class_weights",
    "compare",
    "embed",
    "evaluate",
    "explain",
    "fit",
    "fit_cox",
    "fit_sharpness",
    "fit_temperature",
    "hookimpl",
    "listed",
    "load",
    "parallel_map",
    "partial_loss",
    "progress",
    "read_image",
    "read_mask",
    "read_volume",
    "run",
    "softmax",
    "stacked",
    "stacks",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'automed' has no attribute {name!r}")
    return getattr(import_module(f"automed.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return __all__
