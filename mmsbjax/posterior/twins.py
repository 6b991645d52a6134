"""Groups that cannot be told apart: were they one, the links' rates would be about the same."""

import numpy as np
from jaxtyping import Float, Int

from mmsbjax.models.factors import Factors
from mmsbjax.network.pairs import Keys, key_ends
from mmsbjax.numerics.arrays import TINY

LEAST_CONTRAST = 0.05  # the typical relative change in the rate of a group's links, on merging it with another
MOST_LINKS, FEWEST_LINKS = 10_000, 10

type Table = Float[np.ndarray, "nodes groups"]


def find_twins(factors: Factors, links: Keys, shown_as: Int[np.ndarray, "groups"] | None) -> list[tuple[int, int]]:
    """The pairs of groups, as shown, that are alike in all of a batch of factors. Unused groups are in none."""
    contrast = np.fmax.reduce([contrasts(factors[index], links) for index in range(len(factors.blocks))])
    pairs = np.argwhere(np.triu(contrast < LEAST_CONTRAST, 1))
    pairs = np.unique(np.sort(pairs if shown_as is None else shown_as[pairs], axis=1), axis=0)
    return [(one, other) for one, other in pairs.tolist() if one != other]


def contrasts(factors: Factors, links: Keys) -> Float[np.ndarray, "groups groups"]:
    """The greater, for each pair of groups, over its two groups and the two ends of a link. NaN if one is unused."""
    source, target = key_ends(links[:: len(links) // MOST_LINKS + 1])
    senders, blocks, receivers = factors.senders, factors.blocks, factors.receivers
    sending = _at_one_end(senders, receivers @ blocks.T, source, target, factors.has_activities)
    receiving = _at_one_end(receivers, senders @ blocks, target, source, factors.has_activities)
    if factors.two_mode:
        either = np.full((factors.shape.total,) * 2, np.nan)
        either[: len(sending), : len(sending)], either[len(sending) :, len(sending) :] = sending, receiving
    else:
        either = np.fmax(sending, receiving)
    return np.maximum(either, either.T)


def _at_one_end(
    roles: Table, appeal: Table, near: np.ndarray, far: np.ndarray, has_activities: bool
) -> Float[np.ndarray, "groups groups"]:
    """Row g: the change in the links of role g, if every node split its weight between g and h as the rest do."""
    if has_activities:  # in events, so that a merge keeps each node's degree
        flow = appeal.sum(axis=0) + TINY
        roles, appeal = roles * flow, appeal / flow
    totals, groups = roles.sum(axis=0) + TINY, roles.shape[1]
    roles, appeal = roles[near], appeal[far]
    rates = (roles * appeal).sum(axis=1, keepdims=True) + TINY
    scales = rates if has_activities else rates * np.sqrt(np.maximum(1 - rates, 0.01))  # near 1, absences tell
    credit, found = roles * appeal / rates, np.full((groups, groups), np.nan)
    for group in range(groups):
        own = np.flatnonzero(credit[:, group] > 0.5 / groups)
        if len(own) >= FEWEST_LINKS:
            share = totals[group] / (totals[group] + totals)
            moved = (1 - share) * roles[own, group, None] - share * roles[own]
            change = np.abs(moved * (appeal[own, group, None] - appeal[own]))
            found[group] = np.sqrt(np.average((change / (scales[own] + change)) ** 2, 0, credit[own, group]))
    return found
