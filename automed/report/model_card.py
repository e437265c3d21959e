"""The model card."""

import json
import textwrap
from collections.abc import Mapping
from typing import Any

from automed.model.saving import members_of, variables_of
from automed.recipe.schema import Recipe
from automed.targets.tasks import read_target

_CARD = """\
# Model card

{model} made with automed {version}. It is for research and is no medical device.
{synthetic}
## What it is

{facts}

Any development scores took part in choosing the model, so they are optimistic. The test scores,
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


def model_card(description: dict[str, Any], recipe: Recipe | None = None) -> str:
    """Markdown. The user's own words go in a code block, where they stay text.

    An adapted model has no recipe of its own.
    """
    presenter = read_target(description).presenter
    counts = dict(zip(description["classes"], description["trained_on"], strict=True))
    facts = {
        **presenter.facts(),
        "training cases": description.get("training_cases") or sum(counts.values()),
        "adapted": description.get("adaptation", {}),
        f"training cases by {presenter.noun}": counts,
        "predicted": presenter.decision_rule(description["calibration"]),
        "variables": {
            each["name"]: " in ".join(filter(None, ["a number", each["unit"]]))
            if each["categories"] is None
            else each["categories"]
            for each in variables_of(description)
        },
        "preprocessing": description["preprocess"],
        **(
            _members(description, recipe) | {"development scores": description["development"]}
            if recipe
            else {"adapted from": description["parent"], "adaptation": description["adaptation"]}
        ),
    }
    given = {name: value for name, value in facts.items() if value not in ({}, [], "")}
    lines = (f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in given.items())
    return _CARD.format(
        model=presenter.model,
        limits=presenter.limits,
        version=description["automed"],
        synthetic="\nIt was trained on synthetic scans.\n" * description["synthetic"],
        facts=textwrap.indent("\n".join(lines), "    "),
    )


def _members(description: Mapping[str, Any], recipe: Recipe) -> dict[str, Any]:
    """How the model was made or, for an ensemble, each member."""
    backbones = [  # less the configurations that they copied from a repository
        {option: value for option, value in table.items() if option != "config"}
        for table in description["backbones"]
    ]
    if "decoder" in description:
        return {"backbones": backbones, "decoder": description["decoder"]}
    every = [
        {
            "backbones": [backbones[place] for place in member["networks"]],
            "pretraining": its.pretraining.name,
            "fine-tuning epochs": its.train.epochs,
            "pooling of a case's images": member["pooling"],
            "selector": its.selector.name,
            "classifier": member["classifier"],
        }
        for member, its in zip(members_of(description), recipe.members, strict=True)
    ]
    names = (f"member {n}, of weight {w:.2g}" for n, w in enumerate(recipe.weights, 1))
    return dict(zip(names, every, strict=True)) if every[1:] else every[0]
