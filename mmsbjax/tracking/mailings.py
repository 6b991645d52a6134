"""Keeping a mass mailing from taking over a group.

Links to strangers who have no other say nothing of the groups. Yet enough of them from one node outweigh a real
group, and the best fit then merges two to make room. So only a sample of them is kept.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from mmsbjax.network.pairs import Nodes, Pairs

SHARE_OF_A_GROUP = 0.15  # of an average group's links; about twice this would pay for merging two
ALWAYS_KEPT = 25


class Mailings(NamedTuple):
    kept: Bool[np.ndarray, "links"]
    strangers: Nodes  # whose one link is not kept
    stand_ins: Nodes  # for each, a stranger of the same mailing whose link is


def thin_mailings(
    random: np.random.Generator, pairs: Pairs, known: Bool[np.ndarray, "nodes"], retained: int, groups: int
) -> Mailings:
    """`known` marks the nodes that the particles hold, and `retained` counts their links."""
    is_stranger = ((np.bincount(pairs.ravel(), minlength=len(known)) == 1) & ~known)[pairs]
    lone = random.permutation(np.flatnonzero(is_stranger.sum(axis=1) == 1))
    most = max(int(SHARE_OF_A_GROUP * (retained + len(pairs) - len(lone)) / groups), ALWAYS_KEPT)
    side = is_stranger[lone, 1].astype(int)
    mailing = 2 * pairs[lone, 1 - side].astype(np.int64) + side  # replies are a mailing of their own
    order = np.argsort(mailing, kind="stable")
    lone, side, mailing = lone[order], side[order], mailing[order]
    first = np.searchsorted(mailing, mailing)
    rank, strangers = np.arange(len(lone)) - first, pairs[lone, side]
    kept, beyond = np.ones(len(pairs), bool), rank >= most
    kept[lone[beyond]] = False
    return Mailings(kept, strangers[beyond], strangers[(first + rank % most)[beyond]])
