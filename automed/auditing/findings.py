"""The audit's findings on balance, copies, look-alikes, sites and a split of the user's."""

import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from automed.arrays import Array
from automed.cohort.duplicates import SimilarPairs
from automed.cohort.grouping import group, unidentified_pairs
from automed.cohort.sites import site_names
from automed.cohort.stratification import can_validate
from automed.evaluation.fixed_ridge import as_numbers
from automed.imaging.scales import window_for
from automed.imaging.thumbnails import Thumbnails
from automed.ingest.manifest import Finding, Sample
from automed.ingest.wording import counted
from automed.recipe.data import Preprocess
from automed.recipe.schema import SplitOptions
from automed.targets.base import Target
from automed.targets.notation import METRICS, number
from automed.targets.predictions import Predictions

_UNEVEN = 3
_LEAST_LOOK_ALIKE_SHARE = 0.05
_SUPPLY_IDS = (
    "Supply real ids with a patient column in a table of labels, or with data.patient_pattern."
)
_DOUBT, _LEAST_SHARE_OF_VARIANCE = 0.01, 0.01


def balance(samples: Sequence[Sample], target: Target) -> Iterator[Finding]:
    """A finding if one class far outnumbers another, where all must be learnt."""
    if not target.needs_every_class:
        return
    counts = Counter(sample.label for sample in samples).most_common()
    (common, most), (rare, fewest) = counts[0], counts[-1]
    if most >= _UNEVEN * fewest:
        yield Finding(
            "imbalance",
            f'The classes are uneven: {most} images of "{common}" and {fewest} of "{rare}". '
            f'Always answering "{common}" is right {most / len(samples):.0%} of the time, so read '
            "balanced accuracy and the results per class, not accuracy.",
        )


def window(
    samples: Sequence[Sample], thumbnails: Thumbnails, options: Preprocess
) -> Iterator[Finding]:
    """Images that the recipe's window leaves alone."""
    if others := tuple(
        sample.path
        for sample, levels in zip(samples, thumbnails.levels, strict=True)
        if (sample.view in options.window if isinstance(options.window, dict) else options.window)
        and not any(window_for(each, options, view=sample.view) for each in levels)
    ):
        yield Finding(
            "window",
            f"preprocess.window does not apply to {len(others)} of {len(samples)} images, whose "
            "values are not of its kind. They are read as a viewer shows them. Check that they "
            "belong, and leave them out with data.exclude if not.",
            others,
        )


def copies(samples: Sequence[Sample], similar: SimilarPairs) -> Iterator[Finding]:
    """Images that occur more than once, under one label or several."""
    groups = group(samples, similar)
    # The lesions of one image share its files, and are no copies.
    files = Counter(g for g, _ in {(g, s.listed) for g, s in zip(groups, samples, strict=True)})
    copied = np.array([files[each] > 1 for each in groups])
    if copied.any():
        yield Finding(
            "duplicates",
            f"{copied.sum()} images are exact or near copies, of {len(set(groups[copied]))} "
            "originals. An image and its copies are never put on both sides of a split, but each "
            "still counts. Remove the copies if they are not meant.",
            _paths(samples, copied, groups),
        )
    labels = defaultdict(set)
    for original, sample in zip(groups, samples, strict=True):
        labels[original, sample.listed].add(sample.label)
    labelled = Counter(g for g, _ in {(g, frozenset(own)) for (g, _), own in labels.items()})
    conflicting = np.array([labelled[each] > 1 for each in groups])
    if conflicting.any():
        yield Finding(
            "label_conflict",
            f"{conflicting.sum()} images are copies or near copies of each other under different "
            "labels, so some of those labels may be wrong. Mend them, or leave the files out with "
            "data.exclude.",
            _paths(samples, conflicting, groups),
        )


def patients(
    samples: Sequence[Sample], similar: SimilarPairs, options: SplitOptions, *, target: Target
) -> Iterator[Finding]:
    """Findings on how far the groups can be trusted to keep a patient on one side."""
    unknown = np.array([sample.patient is None for sample in samples])
    if options.by == "image" and len({s.patient for s in samples} - {None}) < (~unknown).sum():
        yield Finding(
            "image_split",
            'split.by = "image" lets one patient lie on both sides of the split, so the score says '
            'little about new patients. Use "auto" for that.',
        )
    if not unknown.any():
        return
    estimated = group(samples, similar, patients=True, look_alikes=True, target=target)
    known_groups = group(samples, similar, patients=True)
    alike = np.bincount(estimated)[estimated] > np.bincount(known_groups)[known_groups]
    lacking = "Patients are unknown"
    if not unknown.all():
        lacking += f" for {counted(unknown.sum(), 'image')}"
    if alike.sum() < _LEAST_LOOK_ALIKE_SHARE * unknown.sum():
        yield Finding(
            "unknown_patients",
            f"{lacking}, and few images look alike, so the groups are an estimate. If a patient "
            f"gave several images, the score may be optimistic. {_SUPPLY_IDS}",
        )
        return
    consequence = (
        'split.by = "image" lets them lie on both sides of the split, so the score is optimistic.'
        if options.by == "image"
        else "The splits that automed draws keep such a group whole, but the groups are an "
        "estimate, so the score may still be optimistic."
    )
    yield Finding(
        "look_alikes",
        f"{lacking}, and {alike.sum()} of {len(samples)} images fall into "
        f"{len(set(estimated[alike]))} groups of look-alikes, as the slices of one patient do. "
        f"{consequence} {_SUPPLY_IDS}",
        _paths(samples, alike, estimated),
    )


def given_split(
    samples: Sequence[Sample],
    similar: SimilarPairs,
    test: Array,
    options: SplitOptions,
    *,
    target: Target,
) -> Iterator[Finding]:
    """Findings on the patients and images that a split of the user's puts on both sides."""
    known_groups = group(samples, similar, patients=True)
    shared = np.isin(known_groups, known_groups[test]) & np.isin(known_groups, known_groups[~test])
    if shared.any():
        dropped = "copies among them" if options.by == "image" else "others"
        yield Finding(
            "split_overlap",
            f"The given split puts the same patient or image on both sides: {(shared & test).sum()}"
            f" test images and {(shared & ~test).sum()} others. A run keeps the test set and drops "
            f"the {dropped}. Mend the split to use them.",
            _paths(samples, shared, known_groups),
        )
    validation = np.array([sample.part == "validation" for sample in samples]) & ~test & ~shared
    straddling = validation & np.isin(known_groups, known_groups[~validation])
    if straddling.any() and options.by != "image":
        yield Finding(
            "split_overlap",
            f"{straddling.sum()} validation images share a patient or an image with the training "
            "part. A run counts them as training images.",
            _paths(samples, straddling, known_groups),
        )
    labels = target.encode([sample.label for sample in samples])[~test]
    if validation.any() and not can_validate(target, labels, (validation & ~straddling)[~test]):
        message = "The given validation part lacks a class, so a run draws its own validation rows."
        yield Finding("split", message)
    divided = with_look_alike_in(samples, similar, ~test & ~shared) & test
    if divided.any():
        yield Finding(
            "look_alikes",
            f"The given split divides look-alikes: {divided.sum()} of {test.sum()} test images "
            "have one among the development images, perhaps of the same patient. A run keeps the "
            f"split, and also gives the score on the other test images. {_SUPPLY_IDS}",
            _paths(samples, divided, known_groups),
        )


def with_look_alike_in(samples: Sequence[Sample], similar: SimilarPairs, others: Array) -> Array:
    """Whether each row has a look-alike among `others`, leaving out pairs of known patients."""
    pairs = unidentified_pairs(samples, similar.look_alikes)
    pairs = np.concatenate([pairs, pairs[:, ::-1]])
    return np.isin(np.arange(len(samples)), pairs[others[pairs[:, 1]], 0])


def _paths(samples: Sequence[Sample], chosen: Array, groups: Array) -> tuple[str, ...]:
    """The chosen rows' paths, with each group's together."""
    rows = np.flatnonzero(chosen)
    return tuple(samples[row].path for row in rows[np.argsort(groups[rows], kind="stable")])


def site_findings(target: Target, labels: Array, *, groups: Array, sites: Array) -> list[Finding]:
    """A finding if the labels differ between the sites by enough to matter, and by more than
    chance in an analysis of variance that counts each group once."""
    from scipy.stats import f_oneway

    labels, groups, sites = (each[sites != ""] for each in (labels, groups, sites))
    if target.from_masks or len(site_names(sites)) < 2:
        return []
    known = np.ma.masked_invalid(as_numbers(target, labels))
    numbers, places = known.filled(known.mean(axis=0)), np.unique(sites, return_inverse=True)[1]
    _, firsts, owners = np.unique(groups, return_index=True, return_inverse=True)
    of_groups, homes = _means(numbers, owners), places[firsts]
    with warnings.catch_warnings(action="ignore"):  # of sites whose labels are all alike
        chances = f_oneway(*(of_groups[homes == each] for each in np.unique(homes))).pvalue
    by_site = _means(numbers, places)[places]
    matters = by_site.var(axis=0) > _LEAST_SHARE_OF_VARIANCE * numbers.var(axis=0)
    if not (matters & (chances < _DOUBT / len(chances))).any():
        return []
    said = Predictions(labels, *target.objective.uncalibrated(by_site), groups)
    metric = target.scorer.curve_metric
    score = number(target.scorer.values(said, [metric])[metric], metric)
    message = (
        f"The site alone predicts the outcome: {METRICS[metric].name} is {score}. A model can earn "
        "that by telling the hospitals apart, so read the scores within sites, and with each site "
        "left out."
    )
    return [Finding("site_outcome", message)]


def _means(numbers: Array, places: Array) -> Array:
    sums = np.column_stack([np.bincount(places, column) for column in numbers.T])
    return sums / np.bincount(places)[:, None]
