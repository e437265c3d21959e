"""`evaluate` and `adapt`: a saved model on other labelled data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from automed.api.inputs import Location, Source, as_source
from automed.api.predicting import Predictor, load
from automed.api.result import Result
from automed.cache.workspace import Workspace
from automed.experiment.adapting import write_adapted
from automed.experiment.data_settings import NewData
from automed.experiment.external import SETTABLE, validate_externally, write_evaluation
from automed.experiment.run_folder import choose_folder, drafted
from automed.recipe.loading import with_data


def evaluate(
    run: Location | Predictor,
    data: Source,
    *,
    out: str | Path | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[str | Path] = (),
) -> Result:
    """Test a saved model on every case of `data` that it was not trained on."""
    return _on_other_data(load(run, plugins), data, set, out=out, adapts=False)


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
    return _on_other_data(load(run, plugins), data, set, out=out, adapts=True)


def _on_other_data(
    predictor: Predictor,
    data: Source,
    settings: Mapping[str, Any] | None,
    *,
    out: str | Path | None,
    adapts: bool,
) -> Result:
    only = (*SETTABLE, "evaluation.sensitivity") if adapts else SETTABLE
    with as_source(data) as source:
        new = NewData.of(predictor.model, with_data(settings, source), only=only)
        folder = choose_folder(out, "adapted" if adapts else "evaluation", new.recipe.data.paths)
        model, work = predictor.on(new.recipe.compute), Workspace()
        with work.opened():
            external = validate_externally(work, predictor.saved, model, new, folder=folder)
            with drafted(folder) as draft:
                if adapts:
                    write_adapted(work, draft, external, predictor.saved)
                else:
                    write_evaluation(work, draft, external)
    return Result(folder)
