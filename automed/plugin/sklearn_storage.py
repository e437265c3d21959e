"""Storing a scikit-learn estimator with skops, and what a stored one is trusted to hold."""

import math
import re
from typing import Any

import numpy as np
import skops.io
from sklearn.ensemble import BaseEnsemble

from automed.errors import AutomedError
from automed.plugin.adapters import SklearnClassifier

# What fitting adds to scikit-learn's estimators, and skops does not trust by itself.
_FITTED_PARTS = (
    # Plain data.
    r"numpy\.dtype",
    r"sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)",
    r"sklearn\.gaussian_process\._gpc\._BinaryGaussianProcessClassifierLaplace",
    r"sklearn\.gaussian_process\.kernels\.[A-Z]\w*",
    r"sklearn\.metrics\._scorer\._\w*Scorer",
    r"sklearn\.metrics\._(classification|ranking)\.[a-z]\w*_(score|loss|corrcoef)",
    r"sklearn\.model_selection\._split\.(Stratified)?KFold",
    r"sklearn\.multiclass\._ConstantPredictor",
    r"sklearn\.neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer",
    r"sklearn\.utils\._bunch\.Bunch",
    r"sklearn\.utils\._metadata_requests\.(Method)?MetadataRequest",
    # Boosting's losses and bins, which only later versions of skops trust.
    r"(sklearn\.)?_loss\.((_loss|loss|link)\.)?[A-Z]\w*",
    r"sklearn\.ensemble\._hist_gradient_boosting\.binning\._BinMapper",
    # Compiled code follows their indices without checking them, so `_secure` sees to them.
    r"sklearn\.tree\._tree\.Tree",
    r"sklearn\.ensemble\._hist_gradient_boosting\.predictor\.TreePredictor",
    r"sklearn\.neighbors\.(_kd_tree\.KDTree|_ball_tree\.BallTree)",
    r"sklearn\.metrics\._dist_metrics\.\w+Distance(32|64)",
)


def dump(estimator: Any, classifier: SklearnClassifier) -> bytes:
    """The estimator's stored form. What would be refused at prediction is refused now."""
    stored = bytes(skops.io.dumps(estimator))
    _trusted_types(stored, classifier)
    return stored


def _trusted_types(stored: bytes, classifier: SklearnClassifier) -> list[str]:
    """The types to let skops load, or an error if the stored form holds any others.

    Whatever the unfitted estimator holds came from the classifier's own code, and so is trusted.
    """
    types: list[str] = skops.io.get_untrusted_types(data=stored)
    unfitted = skops.io.get_untrusted_types(data=skops.io.dumps(classifier.estimator()))
    known = "|".join([*_FITTED_PARTS, *map(re.escape, [*classifier.trusted, *unfitted])])
    if unknown := [name for name in types if not re.fullmatch(known, name)]:
        raise AutomedError(
            f'The stored state of "{classifier.name}" holds {", ".join(unknown)}. If that is '
            "right, list it in the component's `trusted`."
        )
    return types


def load(stored: bytes, classifier: SklearnClassifier) -> Any:
    """The estimator, once its trees are known to stay within their nodes and their input."""
    estimator = skops.io.loads(stored, _trusted_types(stored, classifier))
    _secure(estimator, width=0, ensemble_width=math.inf)
    return estimator


def _secure(value: Any, *, width: float, ensemble_width: float) -> None:
    """Check each decision tree inside the value, and do without each neighbours' search tree.

    `width` is how many columns a tree here is sure to be given, and `ensemble_width` that of any
    ensemble that holds the value. An ensemble checks its input's width, and its members then don't.
    """
    if type(value).__name__ in ("Tree", "TreePredictor"):
        if not _is_sound(value, width):
            raise AutomedError("The classifier holds a damaged decision tree. Fit the model again.")
        return
    if isinstance(value, dict):
        parts = list(value.values())
    elif isinstance(value, np.ndarray):
        parts = list(value.flat) if value.dtype == object else []
    elif isinstance(value, list | tuple | set):
        parts = list(value)
    elif hasattr(value, "__dict__") and not isinstance(value, type):
        held = vars(value)
        if "_fit_method" in held and held.get("_tree") is not None:
            held.update(_fit_method="brute", _tree=None)  # which finds the same neighbours
        parts, columns = list(held.values()), held.get("n_features_in_", 0)
        width = min(columns, ensemble_width)
        ensemble_width = columns if isinstance(value, BaseEnsemble) else math.inf
    else:
        return
    for part in parts:
        _secure(part, width=width, ensemble_width=ensemble_width)


def _is_sound(tree: Any, width: float) -> bool:
    """Whether every split reads a column that exists, and leads on to later nodes of the tree."""
    if type(tree).__name__ == "Tree":
        if tree.node_count != tree.capacity:
            return False
        left, right, column = tree.children_left, tree.children_right, tree.feature
        splits = left != -1
    else:
        nodes = tree.nodes
        left, right, column = nodes["left"], nodes["right"], nodes["feature_idx"]
        splits = nodes["is_leaf"] == 0
        bitsets = nodes["bitset_idx"][nodes["is_categorical"] > 0]
        if (bitsets >= len(tree.raw_left_cat_bitsets)).any():
            return False
    place, count = np.arange(len(left)), len(left)
    onward = (place < left) & (left < count) & (place < right) & (right < count)
    return count > 0 and bool((onward & (column >= 0) & (column < width))[splits].all())
