"""Merging groups greedily, so as to lose the least of what they say about the links.

With `m` the links between groups and `f(x) = x log x`, the degree-corrected blockmodel's profile log-likelihood is
`sum f(m) - sum f(row sums) - sum f(column sums)` (Karrer and Newman, 2011).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.special import xlogy

from mmsbjax.network.pairs import Nodes

MAX_CELLS = 1 << 15  # of the temporaries, which then stay in cache

type Flows = Float[np.ndarray, "groups groups"]


class Merge(NamedTuple):
    kept: int  # the merged group goes on under this number
    absorbed: int
    loss: float  # in nats


def adjacency_of(
    source: Nodes, target: Nodes, nodes: int, directed: bool, weights: Float[np.ndarray, "pairs"] | None = None
) -> sp.csr_array:
    """Repeated pairs add up, and an undirected link is there both ways."""
    weights = np.ones(len(source), np.float32) if weights is None else weights
    if not directed:
        source, target = np.concatenate([source, target]), np.concatenate([target, source])
        weights = np.tile(weights, 2)
    return sp.csr_array((weights, (source, target)), shape=(nodes, nodes))


def flows_between(memberships: Float[np.ndarray, "nodes groups"], adjacency: sp.csr_array) -> Flows:
    """The links from each group to each, with every link shared out by its ends' memberships."""
    return (memberships.T @ (adjacency @ memberships)).astype(float)


def profile_likelihood(flows: Flows) -> float:
    cells, sent, received = (xlogy(part, part).sum() for part in (flows, flows.sum(axis=1), flows.sum(axis=0)))
    return float(cells - sent - received)


def greedy_merges(flows: Flows, left: Sequence[int], split: int | None = None) -> list[Merge]:
    """The merges until so many groups are `left` on each side, where the first `split` groups are one side's.

    Each changes only two rows and columns, so all of them cost the cube of the groups. The arithmetic has the
    precision of `flows`.
    """
    flows, merges = flows + 1e-9, []
    sides = (np.arange(len(flows)) >= (split or len(flows))).astype(int)
    numbers, signs = np.arange(len(flows)), np.array([1, 1, -1] * 2, flows.dtype)
    losses, block_size = np.zeros_like(flows), max(MAX_CELLS // flows.size, 1)
    for start in range(0, len(flows), block_size):  # they are symmetric
        losses[start : start + block_size, start:] = _compute_losses(flows, numbers[start : start + block_size], start)
    losses = np.triu(losses) + np.triu(losses, 1).T
    for _ in range(len(flows) - sum(left)):
        allowed = losses
        if split is not None:
            allowed = np.where((sides == sides[:, None]) & (np.bincount(sides) > left)[sides], losses, np.inf)
        kept, absorbed = sorted(divmod(int(allowed.argmin()), len(flows)))
        merges.append(Merge(int(numbers[kept]), int(numbers[absorbed]), max(float(losses[kept, absorbed]), 0.0)))
        # Every other pair now has one row and one column, where it had two of each.
        lines = np.array(
            [line for side in (flows, flows.T) for line in (side[kept], side[absorbed], side[kept] + side[absorbed])]
        )
        own = signs @ _xlogx(lines)
        losses += (signs @ _xlogx(lines[:, :, None] + lines[:, None]).reshape(len(signs), -1)).reshape(losses.shape)
        losses -= own[:, None] + own
        for side in flows, flows.T:
            side[kept] += side[absorbed]
        rest = np.flatnonzero(numbers != numbers[absorbed])
        flows, losses, sides, numbers = flows[rest][:, rest], losses[rest][:, rest], sides[rest], numbers[rest]
        losses[kept] = losses[:, kept] = _compute_losses(flows, np.array([kept]))[0]
    return merges


def merged_groups(merges: list[Merge], groups: int) -> Int[np.ndarray, "groups"]:
    """The number of each group after these merges. The merged groups are in the order of their first parts."""
    into = np.arange(groups)
    for kept, absorbed, _ in merges:
        into[into == absorbed] = kept
    return np.unique(into, return_inverse=True)[1]


def _compute_losses(
    flows: Flows, groups: Int[np.ndarray, "chosen"], start: int = 0
) -> Float[np.ndarray, "chosen rest"]:
    """What merging each of `groups` with each group from `start` on would lose. `groups` must be among those."""
    rows, columns, index = flows[start:], flows.T[start:], groups - start
    profiles, diagonal = np.hstack([rows, columns]), flows.diagonal()[start:]
    own = _xlogx(profiles).sum(axis=1)
    losses = own[index, None] + own - _xlogx(profiles[index, None] + profiles) @ np.ones(2 * len(flows), flows.dtype)
    # The margins merge too. And that merged the pair's own four cells by rows and by columns, which become one cell.
    first, second = np.empty((2, 5, *losses.shape), flows.dtype)
    sent, received = rows.sum(axis=1), columns.sum(axis=1)
    inner, out, back = diagonal[index, None], rows[index, start:], columns[index, start:]
    margins = (sent[index, None], sent), (received[index, None], received)
    for term, parts in enumerate([*margins, (inner, back), (diagonal, out), (inner + out, diagonal + back)]):
        first[term], second[term] = parts
    gains = _xlogx(first + second) - _xlogx(first) - _xlogx(second)
    losses += gains[:-1].sum(axis=0) - gains[-1]
    losses[np.arange(len(groups)), index] = np.inf
    return losses


def _xlogx(values: np.ndarray) -> np.ndarray:
    logs = np.log(values)
    return np.multiply(logs, values, out=logs)
