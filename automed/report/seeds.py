"""How scores vary with the seed."""

from automed.report.sections import Grid, Section
from automed.targets.notation import METRICS, number
from automed.targets.presenter import Results
from automed.targets.tasks import read_target


def spread(results: Results, in_brief: bool = False) -> list[Section]:
    """The spread of the test scores and, in full, each seed's. Nothing where there was one seed."""
    named = {"(the recipe)": results, **results["variants"]}
    repeated = {name: each["seeds"] for name, each in named.items() if "seeds" in each}
    if not repeated:
        return []
    headline = read_target(results).scorer.headline
    rows = [
        [name, METRICS[m].name, str(len(seeds["runs"]))]
        + [number(seeds["spread"][m][key], m) for key in ("mean", "sd", "min", "max")]
        for name, seeds in repeated.items()
        for m in (headline[:1] if in_brief and len(repeated) > 1 else headline)
    ]
    header = ["", "metric", "seeds", "mean", "SD", "lowest", "highest"]
    sections: list[Section] = [
        Grid("Test scores over seeds, on one split", header, rows, "seeds_spread"),
        "All other scores, and the saved model, are of the first seed.",
    ]
    if in_brief:
        return sections
    chief = headline[0]
    each_seed = [
        [name, str(run["seed"]), number(run["development"][chief], chief)]
        + [number(run["test"][metric], metric) for metric in headline]
        for name, seeds in repeated.items()
        for run in seeds["runs"]
    ]
    names = [METRICS[metric].name for metric in headline]
    header = ["", "seed", f"development {names[0]}", *names]
    return [*sections, Grid("Each seed's scores", header, each_seed, "seeds")]
