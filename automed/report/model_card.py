"""The model card."""

import json
import textwrap
from typing import Any

from automed.recipe.schema import Recipe

_CARD = """\
# Model card

An image classifier made with automed {version}. It is for research and is no medical device.
{synthetic}
## What it is

{facts}

The development scores took part in choosing the model, so they are optimistic. The test scores,
with their intervals and the findings that qualify them, are in the run's `report.html`.

## Use

    automed predict THIS_FOLDER IMAGES --out predictions.csv
    automed evaluate THIS_FOLDER LABELLED_IMAGES

## Limits

- It knows only its classes, and gives one of them to any image. Heed `unlike_training`.
- Its probabilities hold for the scanners and patients that it was trained on. Evaluate it on your
  own hospital's images first.
- Where classes were balanced, as they are by default, its probabilities treat them as equally
  common, and so overstate a rare one. `evaluation.calibration = "prevalence"` undoes that.
- It holds no images, paths or patient ids. It holds one-way hashes by which a training image can
  be recognised, but not drawn, and the centres of up to 32 clusters of training features.
- SVM, KNN and kernel classifiers also keep the features of training cases, one by one, and KNN
  their labels too. With the network, a likeness of those images could be worked out from them.
  Share it as you would other data derived from patients.
- The licences of the backbone's weights and of the training images apply to it.
"""


def model_card(description: dict[str, Any], recipe: Recipe) -> str:
    """Markdown. The user's own words go in a code block, where they stay text."""
    facts = {
        "classes": description["classes"],
        "positive class": description["positive"],
        "training cases": description["trained_on"],
        "preprocessing": description["preprocess"],
        "backbones": description["backbones"],
        "pretraining": recipe.pretraining.name,
        "fine-tuning epochs": recipe.train.epochs,
        "selector": recipe.selector.name,
        "classifier": description["classifier"],
        "development scores": description["development"],
    }
    lines = (f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in facts.items())
    return _CARD.format(
        version=description["automed"],
        synthetic="\nIt was trained on synthetic scans.\n" * description["synthetic"],
        facts=textwrap.indent("\n".join(lines), "    "),
    )
