"""The model card."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

from automed.recipe.schema import Recipe
from automed.targets.tasks import read_target

_CARD = """\
# Model card

{model} made with automed {version}. It is for research and is no medical device.
{synthetic}
## What it is

{facts}

The development scores took part in choosing the model, so they are optimistic. The test scores,
with their intervals and the findings that qualify them, are in the run's `report.html`.

## Use

    automed predict THIS_FOLDER IMAGES --out predictions.csv
    automed evaluate THIS_FOLDER LABELLED_IMAGES

## Limits

{limits}
- Its answers hold for the scanners and patients that it was trained on. Evaluate it on your own
  hospital's images first.
- It holds no images, paths or patient ids. It holds one-way hashes by which a training image can
  be recognised, but not drawn, and the centres of up to 32 clusters of training features.
- SVM, KNN and kernel classifiers also keep the features of training cases, one by one, and KNN
  their labels too. With the network, a likeness of those images could be worked out from them.
  Share it as you would other data derived from patients.
- The licences of the backbone's weights and of the training images apply to it.
"""


def model_card(description: dict[str, Any], recipe: Recipe) -> str:
    """Markdown. The user's own words go in a code block, where they stay text."""
    presenter = read_target(description).presenter
    counts = dict(zip(description["classes"], description["trained_on"], strict=True))
    facts = {
        **presenter.facts(),
        "training cases": description["training_cases"],
        **({f"training cases by {presenter.noun}": counts} if counts else {}),
        "pooling of a case's images": description["pooling"],
        "variables": [each["name"] for each in description["head"]["variables"]],
        "preprocessing": description["preprocess"],
        "backbones": backbones_in_brief(description),
        "pretraining": recipe.pretraining.name,
        "fine-tuning epochs": recipe.train.epochs,
        "selector": recipe.selector.name,
        "classifier": description["classifier"],
        "development scores": description["development"],
    }
    lines = (f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in facts.items())
    return _CARD.format(
        model=presenter.model,
        limits=presenter.limits,
        version=description["automed"],
        synthetic="\nIt was trained on synthetic scans.\n" * description["synthetic"],
        facts=textwrap.indent("\n".join(lines), "    "),
    )


def backbones_in_brief(description: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A saved model's backbones, without the configurations that they copied from a repository."""
    return [
        {option: value for option, value in table.items() if option != "config"}
        for table in description["backbones"]
    ]
