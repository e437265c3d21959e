"""The hospitals of a study's cases. A case whose site is not known has an empty one."""

import numpy as np

from automed.arrays import Array

_MOST_TURNS = 8


def site_names(sites: Array) -> list[str]:
    """The known sites, each once."""
    return sorted(set(sites.tolist()) - {""})


def sites_in_turn(sites: Array) -> list[Array]:
    """The cases that each turn leaves out: those of one site or, of many sites, a share."""
    largest_first = sorted(site_names(sites), key=lambda name: -np.sum(sites == name))
    turns = min(len(largest_first), _MOST_TURNS)
    return [np.isin(sites, largest_first[turn::turns]) for turn in range(turns)]
