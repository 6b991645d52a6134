"""Which rows make links: repeats are merged, and pairs that are too light are dropped."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mmsbjax.network.pairs import Keys, distinct
from mmsbjax.network.rows import Rows


class Tally(NamedTuple):
    links: Keys  # sorted
    weights: Float[np.ndarray, "links"] | None  # each link's total, if the rows have weights
    repeats: int
    light_pairs: int


def tally(rows: Rows, directed: bool, min_weight: float | None) -> Tally:
    if rows.weights is None and min_weight is None:
        links = distinct(rows.keys(directed))
        return Tally(links, None, len(rows) - len(links), 0)
    keys, pair = np.unique(rows.keys(directed), return_inverse=True)
    totals = np.bincount(pair, rows.weights, len(keys)).astype(float)
    # The margin keeps rounding, and so the order of the rows, out of the result.
    heavy = totals > 0 if min_weight is None else totals >= min_weight - 1e-12 * abs(min_weight)
    weights = None if rows.weights is None else totals[heavy]
    return Tally(keys[heavy], weights, len(rows) - len(keys), int((~heavy).sum()))


def count_rows(links: Keys, rows: Rows, directed: bool) -> Float[np.ndarray, "links"]:
    keys = np.sort(rows.keys(directed))
    return (np.searchsorted(keys, links, "right") - np.searchsorted(keys, links)).astype(float)
