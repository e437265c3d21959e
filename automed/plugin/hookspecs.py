"""The hooks. Each returns component classes."""

from collections.abc import Sequence

import pluggy

from automed.plugin.backbone import Backbone
from automed.plugin.classifier import Classifier
from automed.plugin.decoder import Decoder
from automed.plugin.optimizer import Optimizer
from automed.plugin.pooling import Pooling
from automed.plugin.pretraining import Pretraining
from automed.plugin.reader import Reader
from automed.plugin.selector import Selector

hookspec = pluggy.HookspecMarker("automed")


@hookspec
def automed_readers() -> Sequence[type[Reader]]:
    """Formats of images. Each file goes to the reader that knows it."""
    return ()


@hookspec
def automed_backbones() -> Sequence[type[Backbone]]:
    """Networks, for `[backbone]`."""
    return ()


@hookspec
def automed_pretraining() -> Sequence[type[Pretraining]]:
    """Ways to learn without labels, for `[pretraining]`."""
    return ()


@hookspec
def automed_decoders() -> Sequence[type[Decoder]]:
    """Networks that outline, for `[decoder]`."""
    return ()


@hookspec
def automed_pooling() -> Sequence[type[Pooling]]:
    """Ways to join the images of a case, for `[pooling]`."""
    return ()


@hookspec
def automed_selectors() -> Sequence[type[Selector]]:
    """Ways to choose features, for `[selector]`."""
    return ()


@hookspec
def automed_classifiers() -> Sequence[type[Classifier]]:
    """Ways from features to probabilities, for `[classifier]`."""
    return ()


@hookspec
def automed_optimizers() -> Sequence[type[Optimizer]]:
    """Ways to search settings, for `[optimizer]`."""
    return ()
