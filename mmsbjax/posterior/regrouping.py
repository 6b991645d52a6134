"""Showing a result's groups merged, or under another result's numbers."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from mmsbjax.errors import InputError, require_count
from mmsbjax.inference.merging import Flows, Merge, adjacency_of, flows_between
from mmsbjax.models.factors import Factors
from mmsbjax.network import sides
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import key_ends


def group_flows(shares: Float[np.ndarray, "nodes groups"], observed: Observed, weighted: Factors | None) -> Flows:
    """The links between the groups or, given the factors of a `weighted` fit, the events that those expect."""
    if weighted is None:
        flows = flows_between(shares, adjacency_of(*key_ends(observed.links), len(shares), observed.directed))
    else:
        flows = (shares.T @ weighted.senders).astype(float) @ weighted.blocks @ (weighted.receivers.T @ shares)
    return flows / (1 if observed.directed else 2)


def linkage_of(merges: list[Merge]) -> Float[np.ndarray, "merges 4"]:
    """SciPy's linkage matrix. A height is the log-likelihood lost by all the merges up to that one."""
    groups = len(merges) + 1
    cluster, size, height, rows = list(range(groups)), [1] * groups, 0.0, []
    for step, (kept, absorbed, loss) in enumerate(merges):
        height += loss
        size[kept] += size[absorbed]
        rows.append([*sorted([cluster[kept], cluster[absorbed]]), height, size[kept]])
        cluster[kept] = groups + step
    return np.array(rows, float).reshape(-1, 4)


def require_fewer(wanted: Any, count: int, least: int) -> int:
    """Return the number of groups that `count` are to be merged into, or refuse it."""
    if require_count(wanted, "groups", least) > count:
        raise InputError(f"This fit has {count} groups, and merging cannot make {wanted}. Fit again with more.")
    return int(wanted)


def matching_numbers(
    own: Float[np.ndarray, "nodes own"], other: Float[np.ndarray, "nodes other"], split: int | None, theirs: int | None
) -> Int[np.ndarray, "own"]:
    """The group of `other` that each of `own` matches, on the same side. Any left over get the numbers after those."""
    numbers, overlap = np.full(own.shape[1], -1), own.T @ other
    for rows, columns in zip(sides.parts(split), sides.parts(theirs), strict=True):
        matched, partners = linear_sum_assignment(overlap[rows, columns], maximize=True)
        numbers[rows][matched] = partners + (columns.start or 0)
    numbers[numbers < 0] = other.shape[1] + np.arange((numbers < 0).sum())
    return numbers


def matching_labels(
    numbers: Int[np.ndarray, "own"], own: pd.Index, other: pd.Index, split: int | None
) -> tuple[np.ndarray, list[Any] | None]:
    """Each group's new position, and the labels by position, or None if those are the positions themselves."""
    order, taken = np.lexsort((numbers, np.arange(len(own)) >= (split or 0))), other.tolist()
    unused = (number for number in itertools.count() if str(number) not in map(str, taken))
    names = [taken[number] if number < len(taken) else next(unused) for number in numbers[order]]
    if other.dtype.kind != "i":
        names = list(map(str, names))
    elif own.dtype.kind != "i":  # names that the user gave stay with their groups
        names = own[order].tolist()
    return np.argsort(order), None if names == list(range(len(names))) else names
