"""The tree-structured Parzen estimator, from Optuna."""

import pydantic

import automed


class Tpe(automed.Optimizer):
    """Optuna's TPE: draw settings that are likely among good trials and unlikely among the rest."""

    name = "tpe"
    points: pydantic.PositiveInt = 10
    """Random trials before the estimator takes over."""

    def propose(self, search: automed.Search) -> automed.Settings | None:
        """Tell a new study the history, and ask it for settings not tried yet."""
        import optuna
        from optuna.distributions import CategoricalDistribution, FloatDistribution

        space = search.space
        ranges: dict[str, optuna.distributions.BaseDistribution] = {
            key: CategoricalDistribution([each.position(choice) for choice in each.choices])
            if each.choices
            else FloatDistribution(0, 1)
            for key, each in space.items()
        }
        seed, verbosity = int(search.rng.integers(2**31)), optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        try:
            sampler = optuna.samplers.TPESampler(n_startup_trials=self.points, seed=seed)
            study = optuna.create_study(sampler=sampler)
        finally:
            optuna.logging.set_verbosity(verbosity)
        worst = max((trial.loss for trial in search.done), default=0.0)
        for trial in search.history:
            params = {key: space[key].position(value) for key, value in trial.settings.items()}
            own = {key: ranges[key] for key in params}
            loss = trial.loss if trial.status == "done" else worst
            study.add_trial(optuna.trial.create_trial(params=params, distributions=own, value=loss))
        asked = study.ask(ranges).params
        others = (space.sample(search.rng) for _ in range(200))
        candidates = (space.settings([asked[key] for key in space]), *others)
        return next((each for each in candidates if not search.has_tried(each)), None)

    def in_prose(self) -> automed.Prose:
        return automed.Prose(
            "a tree-structured Parzen estimator",
            f"Its first {self.points} trials were random.",
            references=[
                "Bergstra J, Bardenet R, Bengio Y, Kégl B. Algorithms for hyper-parameter "
                "optimization. NeurIPS 2011.",
                "Akiba T, Sano S, Yanase T, Ohta T, Koyama M. Optuna: a next-generation "
                "hyperparameter optimization framework. KDD 2019.",
            ],
        )


@automed.hookimpl
def automed_optimizers() -> list[type[automed.Optimizer]]:
    return [Tpe]
