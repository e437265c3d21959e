"""The published weights that a recipe needs, gathered for a machine with no network."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from automed.auditing import likeness
from automed.errors import AutomedError
from automed.files.drafts import replacing
from automed.process.progress import note
from automed.recipe.loading import Experiment

LOOK_ALIKES = "look-alikes"


def gather_weights(experiment: Experiment, folder: Path) -> dict[Path, list[str]]:
    """Fetch the weights, and copy them into `folder`, which can then be HF_HOME and TORCH_HOME.

    Returns each file of weights there, with what needs it.
    """
    needs: dict[Path, dict[str, None]] = {}
    for backbone in experiment.backbones():
        backbone.download()
        for file in backbone.weight_files():
            needs.setdefault(file, {})[backbone.name] = None
    try:
        needs.setdefault(likeness.fetch_weights(), {})[LOOK_ALIKES] = None
    except likeness.NoWeights as error:
        raise AutomedError(
            "The network that finds look-alikes could not be downloaded "
            f"({type(error.__cause__).__name__}). Check the network."
        ) from None
    gathered = {}
    for file, users in needs.items():
        if copy := _copied(file, folder):
            gathered[copy] = list(users)
        else:
            note(f"{', '.join(users)} keeps its weights in {file}. Copy that file yourself.")
    return gathered


def _copied(file: Path, folder: Path) -> Path | None:
    """Both libraries keep their downloads under hub/ in their homes. Links become plain files,
    which any disk can carry."""
    import torch
    from huggingface_hub import constants

    for cache in (Path(constants.HF_HUB_CACHE), Path(torch.hub.get_dir())):
        if file.is_relative_to(cache):
            for each in (file, *_companions(file)):
                copy = folder / "hub" / each.relative_to(cache)
                copy.parent.mkdir(parents=True, exist_ok=True)
                with replacing(copy) as draft:
                    shutil.copyfile(each, draft)
            return folder / "hub" / file.relative_to(cache)
    return None


def _companions(file: Path) -> Iterator[Path]:
    """For a file from the hub: its commit's configuration, and the branches that lead there."""
    for commit in (each for each in file.parents if each.parent.name == "snapshots"):
        yield from commit.rglob("*.json")
        branches = (each for each in (commit.parents[1] / "refs").rglob("*") if each.is_file())
        yield from (each for each in branches if each.read_text() == commit.name)
