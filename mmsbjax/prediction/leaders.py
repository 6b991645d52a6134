"""The best pairs of those offered, and an exact search for the factors' best, without an N by N array."""

from collections.abc import Callable

import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.models.factors import Factors
from mmsbjax.network.pairs import Keys, Nodes, pair_keys

TILE_ROWS, TILE_COLUMNS = 256, 2048
MOST_CELLS = 1 << 31

type Listed = Callable[[Nodes, Nodes], Bool[np.ndarray, "pairs"]]


class Leaders:
    """The `count` best distinct pairs so far, best first. Scores are not negative."""

    def __init__(self, count: int, directed: bool) -> None:
        self.count, self.directed = count, directed
        self.keys: Keys = np.empty(0, np.int64)
        self.scores = np.empty(0)

    @property
    def bar(self) -> float:
        """The score that a pair must beat to get in."""
        return float(self.scores[-1]) if len(self.keys) == self.count else -1.0

    def offer(self, source: Nodes, target: Nodes, scores: Float[np.ndarray, "pairs"]) -> None:
        if not len(better := np.flatnonzero(scores > self.bar)):
            return
        better = better[largest(scores[better], 2 * self.count)]  # an undirected pair may come twice
        keys = np.concatenate([self.keys, pair_keys(source[better], target[better], self.directed)])
        keys, at = np.unique(keys, return_index=True)
        scores = np.concatenate([self.scores, scores[better]])[at]
        best = np.argsort(-scores, kind="stable")[: self.count]
        self.keys, self.scores = keys[best], scores[best]


def largest(values: np.ndarray, most: int) -> Int[np.ndarray, "most"]:
    """Their positions, in order of position."""
    return np.arange(len(values)) if len(values) <= most else np.sort(np.argpartition(-values, most)[:most])


def mean_rate_factors(factors: Factors, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two tables by node. The members' mean rate for a pair is the inner product of its rows."""
    reach = np.hstack(factors.senders @ (factors.blocks * weights[:, None, None].astype(np.float32)))
    return reach, np.hstack(list(factors.receivers))


def highest_rates(factors: Factors, weights: np.ndarray, count: int, listed: Listed, directed: bool) -> Keys:
    """The `listed` pairs whose mean rates are highest, or the best of those seen once `MOST_CELLS` have been.

    A rate is an inner product, at most the product of two lengths, so nodes are taken longest first until none is
    left that could reach the bar.
    """
    reach, receivers = mean_rate_factors(factors, weights)
    # Balancing the two sides' columns leaves the products alone and tightens the bound.
    balance = ((_lengths(receivers.T) + 1e-15) / (_lengths(reach.T) + 1e-15)) ** 0.5
    reach *= balance
    receivers /= balance
    row_lengths, column_lengths = _lengths(reach), _lengths(receivers)

    rows, columns, leaders = np.argsort(-row_lengths), np.argsort(-column_lengths), Leaders(count, directed)
    tiles = np.mgrid[: len(rows) : TILE_ROWS, : len(columns) : TILE_COLUMNS].reshape(2, -1)
    bounds = row_lengths[rows[tiles[0]]] * column_lengths[columns[tiles[1]]]
    for tile in np.argsort(-bounds)[: MOST_CELLS // (TILE_ROWS * TILE_COLUMNS)]:
        if bounds[tile] <= leaders.bar:
            break
        some_rows, some_columns = rows[tiles[0, tile] :][:TILE_ROWS], columns[tiles[1, tile] :][:TILE_COLUMNS]
        rates = (reach[some_rows] @ receivers[some_columns].T).ravel()
        cells = np.flatnonzero(rates > leaders.bar)
        source, target = some_rows[cells // len(some_columns)], some_columns[cells % len(some_columns)]
        kept = listed(source, target)
        leaders.offer(source[kept], target[kept], rates[cells[kept]])
    return leaders.keys


def _lengths(rows: Float[np.ndarray, "rows width"]) -> Float[np.ndarray, "rows"]:
    return np.sqrt(np.einsum("ij,ij->i", rows, rows))
