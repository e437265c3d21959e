"""The data settings that a model remembers, so that it reads new data as it read its own."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from automed.cohort.case_rules import CaseRule
from automed.errors import AutomedError
from automed.experiment.cohort import Cohort
from automed.ingest.infer.headings import FOLDERS
from automed.ingest.manifest import Sample
from automed.ingest.wording import quoted
from automed.model.model import Model
from automed.recipe.data import Data
from automed.recipe.layering import overlay
from automed.recipe.loading import default_recipe
from automed.recipe.schema import Recipe

_OVERRULED = {
    "where": (),
    "join": ("path_column", "patient_pattern"),
    "patient_column": ("patient_pattern",),
    "event_column": ("label_column",),
    "start_column": ("label_column",),
}
"""A model's settings that give way whole to the user's of that name, or to these others."""


def remembered(cohort: Cohort) -> dict[str, Any]:
    """The keys of model.json that say how to read new data. They hold no path and no id."""
    data, cases, column = cohort.data, cohort.cases, cohort.data.label_column
    is_flat = len(cases) == len(cohort.images) and not cohort.has_volumes
    settings: dict[str, object] = {
        "case": "image" if is_flat and data.case == "auto" and not data.views else data.case,
        "task": data.task,
        "order": list(data.order),
        "labels": dict(data.labels),
        "label_column": list(column) if isinstance(column, tuple) else column,
        "event_column": data.event_column,
        "start_column": data.start_column,
        "join": dict(data.join),
        "patient_column": data.patient_column,
        "site_column": data.site_column,
        "path_column": list(data.views),
        "mask_column": data.mask_column,
        "where": {name: list(each) for name, each in cohort.manifest.chosen_series.items()},
    }
    guessed = cohort.manifest.guessed.items()
    plan = {key: each for key, each in guessed if key in settings and each.value != FOLDERS}
    settings |= {key: each.value for key, each in plan.items()}
    rule = CaseRule.of(cases, cohort.inferred_pattern or data.patient_pattern)
    if data.case == "patient":
        rule = replace(rule or CaseRule(), of_patients=True)
    return {
        "data": {key: value for key, value in settings.items() if value},
        "guessed": {key: each.reason for key, each in plan.items()},
        "cases": rule and asdict(rule),
    }


@dataclass(frozen=True)
class NewData:
    """The settings for a saved model's new data: those it remembers, under the user's."""

    recipe: Recipe
    views: Sequence[str]
    """The new data's name for each of the model's views."""
    rule: CaseRule | None
    """The rule that gathers images into cases, unless the user said how."""
    by_patient: bool
    """Whether a case is a patient, whatever a table's rows are."""
    by_row: bool
    """Whether the images of a table's row are one case, even where there are no labels."""
    remembered: Collection[str] = ()
    """The settings that are the model's, and are dropped if the data has no such column."""

    @classmethod
    def of(cls, model: Model, settings: Mapping[str, Any], *, only: tuple[str, ...]) -> "NewData":
        """The model's settings under the user's, of which `only` some keys are allowed."""
        given = default_recipe(settings, only).data.model_fields_set
        own = dict(model.about["data"]) | {"variables": [v.name for v in model.variables]}
        if by_patient := own.get("case") == "patient":
            own["case"] = "auto"
        for key, others in _OVERRULED.items():
            if given & {key, *others}:
                own.pop(key, None)
        recipe = default_recipe(overlay({"data": own}, settings))
        stored = None if "case" in given else model.about.get("cases")
        return cls(
            recipe=recipe,
            views=_views(model.about["views"], recipe.data),
            rule=CaseRule(**stored) if stored else None,
            by_patient=by_patient and "case" not in given,
            by_row=bool(stored or "case" in given or recipe.data.views),
            remembered={*own} - given,
        )

    def configured_model(self, model: Model) -> Model:
        """The model, with the outputs asked for, and the new data's names for its views."""
        model.target.check(self.recipe.evaluation)
        model = model.reporting(self.recipe.evaluation)
        names = dict(zip(model.about["views"], self.views, strict=True))
        return replace(model, preprocess=model.preprocess.for_views(names))

    def gathered(self, samples: Sequence[Sample], *, listed: bool) -> list[Sample]:
        """The samples in the model's kind of cases, where no table has put them in any."""
        by_table = any(s.view or (s.case and s.case.kind != "series") for s in samples)
        if self.rule and (self.by_patient or not by_table):
            return self.rule.gather(samples, listed=listed)
        return list(samples)


def _views(own: Sequence[str], data: Data) -> Sequence[str]:
    if not own or set(data.views) <= set(own):
        if own and not data.views:
            raise AutomedError(
                f"The model judges cases with the views {quoted(own)}. Name a column for each "
                'with data.path_column, and do not set data.case to "image".'
            )
        return own
    if len(data.views) != len(own):
        raise AutomedError(
            f"The model has the views {quoted(own)}. Give data.path_column a column for each, in "
            "that order."
        )
    places = {name: at for at, name in enumerate(own)}
    if any(places.get(name, at) != at for at, name in enumerate(data.views)):
        raise AutomedError(f"Give data.path_column in the order of the views: {quoted(own)}.")
    return data.views
