"""Fitting the steps after the networks, and refitting them inside each development fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from automed.arrays import Array
from automed.cache.keys import key
from automed.cache.workspace import Workspace
from automed.cohort.development import Development
from automed.cohort.sites import site_names
from automed.encoders.embedding import Bags
from automed.files.storage import read_arrays, read_json, write_arrays, write_json
from automed.model.head import Head, OwnScores, read_head, write_head
from automed.model.pooling import Pooler
from automed.model.variables import Variable, codes_of
from automed.pipeline.blending import fit_variables, with_linear_models
from automed.pipeline.patch_pooling import pooling_task
from automed.pipeline.site_removal import LEAST_SITES, gains_by_removal, site_axes
from automed.pipeline.solving import Rows, select, solve
from automed.plugin.exhibits import Exhibit, pack, unpack
from automed.plugin.pooling import Pooling
from automed.plugin.selector import Selection
from automed.plugin.task import Fold
from automed.recipe.schema import Recipe

_VERSION = 5
_VARIABLES_SHARE = 0.1
"""The variables' share of the columns, for a classifier that would let a few of them drown."""


@dataclass(frozen=True)
class CrossFit:
    """A head fitted to all development cases, and how such heads did on cases left out."""

    head: Head
    width: int
    """How many features there were to choose from."""
    folds: int
    scored: Array
    """The cases that the folds scored."""
    raw: Array
    """The scored cases' out-of-fold outputs, before calibration."""
    exhibits: list[Exhibit]
    key: str
    """The name of its entry in the cache."""


class _Fitted(NamedTuple):
    head: Head
    width: int
    answers: list[Tensor]
    """The out-of-fold answers to each subtarget, if they were wanted."""
    exhibits: list[Exhibit]


@dataclass(frozen=True)
class HeadFitter:
    """Pools, selects, joins the variables and classifies, on any of the development cases."""

    work: Workspace
    recipe: Recipe
    dev: Development
    bags: Bags
    own_scores: OwnScores | None = None
    """For a classifier that takes the networks' own scores in place of their features."""
    networks: object = None
    """The networks' weights, which tell the networks apart in the cache."""

    def cross_fit(self) -> CrossFit:
        """The head of all the cases, and the folds' outputs, through the cache."""
        work, recipe, dev = self.work, self.recipe, self.dev
        everyone, selector = np.arange(len(dev.labels)), recipe.selector
        folds = self._folds(everyone)
        # Unless a step before it learns from labels, the classifier can cross-fit by itself.
        selects = dev.uses_images and selector.in_folds and not selector.keeps_all
        refits = selects or bool(self.pooling and self.pooling.learns) or self.removes_site

        def refit(fold: Fold) -> list[Tensor]:
            head = self._fit(fold.fit, with_folds=False).head
            return head.classified(
                self._rows(head.pooler, fold.score),
                sizes=self.bags.sizes[fold.score].tolist(),
                codes=self._codes(head.variables, fold.score),
            )

        def build(draft: Path) -> None:
            with work.clock.step("classify"):
                head, width, answers, exhibits = self._fit(everyone, with_folds=not refits)
                if refits:
                    answers = [torch.cat(each) for each in zip(*map(refit, folds), strict=True)]
                if dev.variables:
                    head, answers = with_linear_models(work, dev, head, raw=answers, folds=folds)
                raw = dev.target.objective.join(answers, head.numeric)
            about = {"head": write_head(draft, head), "width": width, "exhibits": pack(exhibits)}
            write_json(draft / "about.json", about)
            write_arrays(draft / "raw.safetensors", {"raw": np.asarray(raw)})

        steps = self.pooling, selector, recipe.classifier, self.removes_site
        drawn = recipe.seed, recipe.split.folds
        features = self.bags.features, self.bags.sizes, self.bags.outlines
        name = key(_VERSION, features, self.networks, dev.content, folds, steps, drawn)
        entry = work.cache.entry("classifier", name, build)
        about = read_json(entry / "about.json")
        return CrossFit(
            head=read_head(entry, about["head"], recipe.classifier, self.pooling),
            width=about["width"],
            folds=len(folds),
            scored=np.concatenate([fold.score for fold in folds]),
            raw=read_arrays(entry / "raw.safetensors")["raw"],
            exhibits=unpack(about["exhibits"]),
            key=name,
        )

    @cached_property
    def removes_site(self) -> bool:
        """Site removal is tried on one row for each case, which no label has shaped."""
        dev, recipe, everyone = self.dev, self.recipe, np.arange(len(self.dev.labels))
        is_pooled = self.pooling or recipe.uses_patches  # patches may have been pooled already
        is_shaped = recipe.train.epochs or (is_pooled and recipe.pooling.learns)
        if len(site_names(dev.sites)) < LEAST_SITES or is_shaped or not dev.uses_images:
            return False
        if (pooler := self._pooler(everyone)).of_scores:
            return False
        rows, seed = self._rows(pooler, everyone).numpy(), recipe.seed
        name = key(_VERSION, rows, dev.content, seed)
        return self.work.cache.value("classifier", name, lambda: gains_by_removal(rows, dev, seed))

    @property
    def pooling(self) -> Pooling | None:
        """The recipe's pooling, where there is anything to pool."""
        several = self.bags.sizes.sum(axis=1).max() > 1
        wanted = self.bags.patches if self.recipe.uses_patches else several
        return self.recipe.pooling if wanted and self.dev.uses_images else None

    def _fit(self, cases: Array, with_folds: bool) -> _Fitted:
        recipe, dev, classifier = self.recipe, self.dev, self.recipe.classifier
        pooler = self._pooler(cases)
        rows = self._rows(pooler, cases)
        selection = self._selection(pooler, cases, rows)
        head = Head(classifier, selection.columns, pooler, fit_variables(dev, cases))
        if not dev.uses_images:
            return _Fitted(head, rows.shape[1], [], [])
        if self.removes_site:
            head = replace(head, site_axes=site_axes(rows.numpy()[:, head.columns], dev, cases))
        codes, counts = self._codes(head.variables, cases), self._counts(pooler, cases)
        added = head.inputs(rows[:1], codes[:1], None).shape[1] - len(head.columns)
        if added and not classifier.weighs_variables:
            repeats = max(round(_VARIABLES_SHARE * len(head.columns) / added), 1)
            head, added = replace(head, repeats=repeats), 0
        inputs = head.inputs(rows, codes, counts.tolist()).numpy()
        table = Rows(inputs, counts, self._folds(cases), variables=added)
        subtargets = dev.target.objective.subtargets(dev.labels[cases], classifier.regresses)
        seed, several, solved = recipe.seed, len(subtargets) > 1, []
        for subtarget in subtargets:
            self.work.clock.check()
            solved.append(
                solve(head, table, subtarget, seed=seed, out_of_fold=with_folds, optional=several)
            )
        return _Fitted(
            head=replace(head, solutions=[each.solution for each in solved]),
            width=rows.shape[1],
            answers=[each.answers for each in solved if each.answers is not None],
            exhibits=[*selection.exhibits, *(one for each in solved for one in each.exhibits)],
        )

    def _pooler(self, cases: Array) -> Pooler:
        pooler, dev = Pooler(self.pooling), self.dev
        if not (self.pooling and self.pooling.learns) and self.bags.sizes.shape[1] == 1:
            return pooler
        bags = self.bags[cases]
        if self.pooling and self.pooling.learns:
            ends = np.cumsum(bags.sizes.sum(axis=1))[:-1]
            given = bags.patches if pooler.of_patches else np.split(bags.features.copy(), ends)
            task = pooling_task(self.work, dev, given or (), cases=cases, seed=self.recipe.seed)
            pooler = Pooler(self.pooling, self.pooling.fit(task))
        if pooler.of_patches:  # all views are one bag
            return pooler
        with torch.no_grad():
            return pooler.with_usual_views(torch.from_numpy(bags.features), bags.sizes.tolist())

    def _rows(self, pooler: Pooler, cases: Array) -> Tensor:
        with torch.no_grad():
            rows = pooler.rows_of(self.bags[cases])
            return self.own_scores(rows) if self.own_scores else rows

    def _counts(self, pooler: Pooler, cases: Array) -> Array:
        return self.bags.sizes[cases].sum(axis=1) if pooler.of_scores else np.ones(len(cases), int)

    def _codes(self, variables: Sequence[Variable], cases: Array) -> Tensor:
        if not variables:
            return torch.zeros(len(cases), 0)
        return codes_of(variables, [self.dev.cases[case] for case in cases])

    def _selection(self, pooler: Pooler, cases: Array, rows: Tensor) -> Selection:
        """A selector that is too costly to repeat gets the train cases alone, with their folds."""
        selector, dev = self.recipe.selector, self.dev
        if selector.keeps_all or not dev.uses_images:
            return Selection(np.arange(rows.shape[1] * dev.uses_images))
        if not selector.in_folds:
            cases = cases[~dev.validation[cases]]
            rows = self._rows(pooler, cases)
        folds = self._folds(cases) if selector.in_folds else dev.folds(self.recipe, cases)
        table = Rows(rows.numpy(), self._counts(pooler, cases), folds)
        subtargets = dev.target.objective.subtargets(dev.labels[cases], selector.regresses)
        return select(self.work, self.recipe, table, subtargets)

    def _folds(self, cases: Array) -> list[Fold]:
        """Folds that score no case whose label shaped the network, or a selection made once."""
        recipe, dev = self.recipe, self.dev
        shaped = dev.uses_images and (recipe.train.epochs or not recipe.selector.in_folds)
        return dev.folds(recipe, cases, validation_only=bool(shaped))
