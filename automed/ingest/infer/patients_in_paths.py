"""Choosing the rules that read patients from paths, where nothing else names them."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import gammainc

from automed.arrays import Array, factorized
from automed.ingest.infer import patient_rules as rules
from automed.ingest.infer.patient_rules import Rule
from automed.ingest.manifest import Sample, classes_of
from automed.ingest.spelling import words

Ids = Sequence[str | None]

_MANY_GROUPS = 20
_FEWEST_GROUPS = 8
_FEWEST_NAMED = 4
_TIMES_CHANCE = 3
_SIGNIFICANCE = 0.001
_LEAST_SHARE = 0.1
_LEAST_REUSED = 0.8
_SURE_SHARE = 0.8
"""The least share of images with a shared id that are nearest one with it, if it is a patient."""
_SHARE_OF_A_SOURCE, _TIMES_THE_USUAL = 0.1, 20
Certainty = Literal["patient", "clip", "source"]
"""The meaning of a rule's ids: whole patients, perhaps only parts of them, or probably several."""
_NO_PATIENT = re.compile(
    r"\b(part|batch|chunk|shard|fold|split|set|subset|images|imgs|site|hospital|cent(er|re)|"
    r"class|grade|stage|type|scanner|visit|day|week|year|ses|session|view|level)\b"
)
_SETTING = re.compile(r"\d+x|x\d+|t[12]\D*", re.IGNORECASE)  # a magnification or an MR sequence


@dataclass(frozen=True)
class Inference:
    """The patterns by which the paths name their patients."""

    pattern: str | None
    description: str
    certain: Array
    """For each sample, whether its id is a whole patient rather than, say, one clip."""
    source_pattern: str | None
    """The pattern for the part of a name that similar images share, if that seems no patient."""


def infer_patients(samples: Sequence[Sample], nearest: Array) -> Inference:
    """Try each kind of rule on the paths that the earlier ones left.

    `nearest` holds pairs of rows: an image, and one that is most like it.
    """
    by_folders = all(sample.label in sample.path.split("/")[:-1] for sample in samples)
    classes = [sample.label for sample in samples] if by_folders else classes_of(samples)
    classed = zip(samples, classes, strict=True)
    paths = _Paths([replace(sample, label=label) for sample, label in classed], nearest)
    chosen, ids = [], np.full(len(samples), None)
    certain, sources = np.zeros(len(samples), bool), None
    for find in (_by_word, _by_folder, _by_twins, _by_likeness):
        left = np.flatnonzero([id_ is None for id_ in ids])
        if not (len(left) and (found := find(paths.only(left)))):
            continue
        rule, named = found
        if named == "source":
            sources = rules.pattern_of([rule])
            continue
        chosen.append(rule)
        ids[left] = own = rule.ids(paths.only(left).paths)
        if named == "patient" and _shared(own):  # else the ids may as well number the images
            certain[left] = [id_ is not None for id_ in own]
    if not chosen:
        return Inference(None, "", certain, sources)
    within = _folders_that_number_anew(paths, ids.tolist())
    description = ", or else ".join(rule.description for rule in chosen)
    anew = ", counted anew in each class or part" if within else ""
    return Inference(rules.pattern_of(chosen, within), description + anew, certain, sources)


class _Paths:
    """Samples' paths, and what their pictures say of a grouping."""

    def __init__(self, samples: Sequence[Sample], nearest: Array) -> None:
        self.samples, self.nearest = samples, nearest
        self.paths = [sample.path for sample in samples]
        self.cells = factorized((sample.label, sample.part) for sample in samples)
        """Each sample's class and part together."""

    def __len__(self) -> int:
        return len(self.samples)

    def only(self, rows: Array) -> "_Paths":
        place = np.full(len(self), -1)
        place[rows] = np.arange(len(rows))
        pairs = place[self.nearest]
        return _Paths([self.samples[row] for row in rows], pairs[(pairs >= 0).all(axis=1)])

    def groups(self, ids: Ids, within: Array | None = None) -> Array:
        """A number for each id, and one of its own for each image that has none."""
        scopes = [0] * len(self) if within is None else within.tolist()
        return factorized((scopes[row], id_) if id_ else row for row, id_ in enumerate(ids))

    def excess(self, groups: Array, pairs: Array) -> float:
        """How many more of the pairs share a group than chance gives, if that is evidence at all.

        Chance is taken within the neighbour's class, for a name that only tells the class is none.
        """
        one, other = pairs.T
        hits = (groups[one] == groups[other]).sum()
        if hits < max(_LEAST_SHARE * len(pairs), 1):
            return 0
        width = self.cells.max() + 1
        sizes = Counter((groups * width + self.cells).tolist())
        itself = self.cells[one] == self.cells[other]
        keys = groups[one] * width + self.cells[other]
        mates = np.array([sizes[key] for key in keys.tolist()])
        others = np.bincount(self.cells)[self.cells[other]]
        chance = ((mates - itself) / np.maximum(others - itself, 1)).sum()
        enough = hits >= _TIMES_CHANCE * chance
        # A Poisson tail. Counts are halved, since two images are often each other's nearest.
        return hits - chance if enough and gammainc(hits / 2, chance / 2) < _SIGNIFICANCE else 0


def _by_word(paths: _Paths) -> tuple[Rule, Certainty] | None:
    labels = {sample.label.casefold() for sample in paths.samples}
    for rule in rules.WORDS:
        counts = Counter(filter(None, rule.ids(paths.paths)))
        is_spread = len(counts) >= _FEWEST_NAMED and 2 * max(counts.values()) <= len(paths)
        if is_spread and not labels & counts.keys():
            return rule, "patient"
    return None


def _by_folder(paths: _Paths) -> tuple[Rule, Certainty] | None:
    """The highest level of folders that are too many to be classes, parts or kinds of image."""
    fewest_folders = max(2 * len({s.label for s in paths.samples}), paths.cells.max() + 2, 6)
    for depth in range(max(path.count("/") for path in paths.paths)):
        rule = rules.folder(depth)
        counts = Counter(filter(None, rule.ids(paths.paths)))
        folders = {tuple(p.split("/")[: depth + 1]) for p in paths.paths if p.count("/") > depth}
        numbered = 2 * sum(bool(re.search(r"\d", name)) for name in counts) > len(counts)
        others = [n for n in counts if _NO_PATIENT.search(words(n)) or _SETTING.fullmatch(n)]
        if (
            len(counts) >= (_FEWEST_NAMED if numbered else _FEWEST_GROUPS)
            and len(folders) >= fewest_folders
            and 2 * len(others) < len(counts)
            and 2 * max(counts.values()) <= len(paths)
        ):
            return rule, "patient" if numbered and len(folders) >= _MANY_GROUPS else "clip"
    return None


def _by_twins(paths: _Paths) -> tuple[Rule, Certainty] | None:
    for rule in rules.TWINS:
        sides = defaultdict(set)
        for path, id_ in zip(paths.paths, rule.ids(paths.paths), strict=True):
            if id_ and (said := rules.SIDE_WORD.findall(path)):
                sides[id_].add(said[-1].casefold() in ("left", "l", "os"))
        if sum(len(each) == 2 for each in sides.values()) >= max(_FEWEST_NAMED, len(sides) / 5):
            return rule, "patient"
    return None


@dataclass(frozen=True)
class _Candidate:
    rule: Rule
    groups: int
    splittable: bool
    excess: float
    is_sure: bool
    is_source: bool
    """A paper or a hospital may give far more images than the rest, and less alike ones."""


def _by_likeness(paths: _Paths) -> tuple[Rule, Certainty] | None:
    """The coarsest part of the names that similar images share."""
    best = [_coarsest(paths, family) for family in (rules.beginnings(), rules.endings())]
    found = max(filter(None, best), key=lambda each: each.excess, default=None)
    originals = rules.AUGMENTED.ids(paths.paths)
    count = paths.groups(originals, paths.cells).max() + 1
    if _shared(originals) and not (found and _MANY_GROUPS <= found.groups < count):
        return rules.AUGMENTED, "clip"
    return (found.rule, "source" if found.is_source else "clip") if found else None


def _coarsest(paths: _Paths, family: Iterable[Rule]) -> _Candidate | None:
    labels = factorized(sample.label for sample in paths.samples)
    candidates = []
    for rule in family if len(paths.nearest) else ():
        ids = rule.ids(paths.paths)
        groups = paths.groups(ids, paths.cells)
        count, sizes = int(groups.max()) + 1, np.bincount(groups)[groups]
        if count < _FEWEST_GROUPS or 4 * np.bincount(paths.groups(ids)).max() > len(paths):
            continue
        if excess := paths.excess(groups, paths.nearest):
            splittable = bool((2 * sizes <= np.bincount(labels)[labels]).all())
            one, other = paths.nearest[sizes[paths.nearest[:, 0]] > 1].T
            is_sure = bool(np.mean(groups[one] == groups[other]) >= _SURE_SHARE)
            largest = sizes.max() / len(paths)
            is_lopsided = largest >= max(_SHARE_OF_A_SOURCE, _TIMES_THE_USUAL / count)
            is_source = is_lopsided and not is_sure
            candidates.append(_Candidate(rule, count, splittable, excess, is_sure, is_source))
    if many := [each for each in candidates if each.groups >= _MANY_GROUPS]:
        coarsest, *finer = sorted(many, key=lambda each: (not each.splittable, each.groups))
        # The figures of a paper are no patients either, unless their pictures leave no doubt.
        return next((each for each in finer if each.is_sure and coarsest.is_source), coarsest)
    # Fewer groups may be sites or scanners, unless nearly every image is nearest to its own.
    few = [each for each in candidates if 2 * each.excess > len(paths.nearest) and each.splittable]
    return max(few, key=lambda each: each.groups, default=None)


def _folders_that_number_anew(paths: _Paths, ids: Ids) -> range:
    """The depths of the folders of classes and parts in which one id is different people."""
    depths = []
    for kinds in (
        factorized(sample.label for sample in paths.samples),
        factorized(sample.part for sample in paths.samples),
    ):
        for depth in range(max(path.count("/") for path in paths.paths)):
            names = rules.folder(depth).ids(paths.paths)
            pairs = {(name, kind) for name, kind, id_ in zip(names, kinds, ids, strict=True) if id_}
            if 1 < len(pairs) == len(dict(pairs)) == len({kind for _, kind in pairs}):
                depths += [depth] if _numbers_anew(paths, ids, kinds) else []
                break
    return range(min(depths), max(depths) + 1) if depths else range(0)


def _numbers_anew(paths: _Paths, ids: Ids, kinds: Array) -> bool:
    """Whether ids recur from kind to kind because each counts from the start.

    One patient may well be in two classes, or in train and test, and joining is the safe mistake.
    So nearly all ids must recur, on images that are unlike, and more must speak against them:
    whole names recur too, or the images of one id are alike within a folder.
    """
    held, names = defaultdict(set), defaultdict(set)
    for path, id_, kind in zip(paths.paths, ids, kinds.tolist(), strict=True):
        if id_:
            held[kind].add(id_)
            names[kind].add((id_, path.rpartition("/")[2]))
    largest = max(held, key=lambda kind: len(held[kind]))

    def recurring(sets: Mapping[int, Set[Hashable]]) -> float:
        rest = (each for kind, items in sets.items() if kind != largest for each in items)
        return float(np.mean([each in sets[largest] for each in rest]))

    across = kinds[paths.nearest[:, 0]] != kinds[paths.nearest[:, 1]]
    groups = paths.groups(ids)
    if recurring(held) < _LEAST_REUSED or paths.excess(groups, paths.nearest[across]):
        return False
    return recurring(names) > 0.5 or bool(paths.excess(groups, paths.nearest[~across]))


def _shared(ids: Ids) -> bool:
    named = [id_ for id_ in ids if id_]
    return len(set(named)) < len(named)
