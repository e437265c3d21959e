"""`evaluate`: a saved model on other labelled data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from automed.api.inputs import Location, Source, as_source
from automed.api.predicting import Predictor, load
from automed.api.result import Result
from automed.cache.workspace import Workspace
from automed.experiment.data_settings import NewData
from automed.experiment.external import SETTABLE, validate_externally
from automed.experiment.recording import write_test
from automed.experiment.results import results_of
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
    predictor, work = load(run, plugins), Workspace()
    with as_source(data) as source:
        new = NewData.of(predictor.model, with_data(set, source), only=SETTABLE)
        folder, model = (
            choose_folder(out, "evaluation", new.recipe.data.paths),
            predictor.on(new.recipe.compute),
        )
        with work.opened():
            external = validate_externally(work, predictor.saved, model, new, folder=folder)
            tested, recipe = external.tested, external.recipe
            results = results_of(tested, recipe, title="External validation")
            with drafted(folder) as draft:
                write_test(
                    work, draft, tested, results=results, origin=model.about, options=recipe.report
                )
    return Result(folder)
