"""`adapt`: a saved model, fitted to a few labelled cases of another hospital."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from automed.api.inputs import Location, Source, as_source
from automed.api.predicting import Predictor, load
from automed.api.result import Result
from automed.cache.workspace import Workspace
from automed.experiment.adapting import write_adapted
from automed.experiment.data_settings import NewData
from automed.experiment.external import SETTABLE, validate_externally
from automed.experiment.run_folder import choose_folder, drafted
from automed.recipe.loading import with_data


def adapt(
    run: Location | Predictor,
    data: Source,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> Result:
    """Leave a model alone, recalibrate it or refit its head, as the local cases show to be best.

    Args:
        run: The parent, which is not changed.
        data: A few dozen labelled local cases, or more.
        out: The new run's folder. Its scores are out of fold, and its variant `before` has the
            parent's on the same cases.
        set: As for `evaluate`, and `evaluation.sensitivity`.
        plugins: Files of components that the model needs.
    """
    predictor, work = load(run, plugins), Workspace()
    with as_source(data) as source:
        settings, only = with_data(set, source), (*SETTABLE, "evaluation.sensitivity")
        new = NewData.of(predictor.model, settings, only=only)
        folder = choose_folder(out, "adapted", new.recipe.data.paths)
        with work.opened():
            model = predictor.on(new.recipe.compute)
            external = validate_externally(work, predictor.saved, model, new, folder=folder)
            with drafted(folder) as draft:
                write_adapted(work, draft, external, predictor.saved)
    return Result(folder)
