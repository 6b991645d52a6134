"""Telling which group of one result is which of another's."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float, Int
from scipy.optimize import linear_sum_assignment

from mmsbjax.errors import InferenceError
from mmsbjax.models.factors import Factors

ALIGNED_ROWS = 20_000


def matching_order(
    memberships: Float[np.ndarray, "nodes groups"],
    reference: Float[np.ndarray, "nodes groups"],
    split: int | None = None,
) -> Int[np.ndarray, "groups"]:
    """The order of the columns of `memberships` that overlaps `reference` most. Ties keep the present order.

    With two modes the first `split` are one side's, and stay so.
    """
    return match_overlap(reference.T @ memberships, split)


def match_overlap(overlap: Float[np.ndarray, "groups groups"], split: int | None) -> Int[np.ndarray, "groups"]:
    """The column for each row that maximizes the total `overlap`."""
    if not np.isfinite(overlap).all():
        raise InferenceError("The fit gave numbers that are not finite. Use less extreme priors, or fewer groups.")
    if split is not None:
        overlap = overlap.copy()
        overlap[:split, split:] = overlap[split:, :split] = -np.inf
    return linear_sum_assignment(overlap + 1e-6 * np.eye(len(overlap)), maximize=True)[1]


def sketch(factors: Factors) -> Float[Any, "members rows groups"]:
    """The memberships of evenly spaced nodes, at every time: enough to tell the groups apart."""
    stride = -(-math.prod(factors.senders.shape[1:-1]) // ALIGNED_ROWS)
    return factors.memberships(slice(None, None, stride)).reshape(len(factors.blocks), -1, factors.shape.total)


def overlap(first: Float[np.ndarray, "nodes groups"], second: Float[np.ndarray, "nodes groups"]) -> float:
    return float(np.minimum(first, second).sum(axis=-1).mean())
