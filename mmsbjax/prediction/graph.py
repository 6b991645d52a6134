"""Weighted links, arranged for looking around a pair."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from mmsbjax.network.pairs import Keys, Nodes, key_ends, pair_keys, pair_lots
from mmsbjax.prediction.sparse import Overlap, Table, with_entries

FOLDS = 10
SENT, RECEIVED, EITHER = range(3)

type Weights = Float[np.ndarray, "entries"]


@dataclass(frozen=True)
class Graph:
    """An entry is a node and a neighbour, whichever way they are linked. The last node stands for any never seen."""

    table: Table
    sent: Weights  # from the node to the neighbour
    received: Weights
    directed: bool

    @classmethod
    def of(cls, links: Keys, weights: Float[np.ndarray, "links"], nodes: int, directed: bool) -> Self:
        ends = tuple(end.astype(np.int32) for end in key_ends(links))
        forward = sp.csr_array((weights.astype(np.float32), ends), shape=(nodes + 1, nodes + 1))
        # The imaginary part carries the other direction through one sparse sum.
        table = Table(forward + forward.T * (np.complex64(1j) if directed else np.float32(1)))
        sent = np.ascontiguousarray(table.matrix.data.real)
        return cls(table, sent, np.ascontiguousarray(table.matrix.data.imag) if directed else sent, directed)

    @property
    def nodes(self) -> int:
        return len(self.table.lengths) - 1

    @cached_property
    def either(self) -> Weights:
        return np.maximum(self.sent, self.received) if self.directed else self.sent

    @cached_property
    def degrees(self) -> Float[np.ndarray, "3 nodes+1"]:
        """Each node's total weight: `SENT`, `RECEIVED` and `EITHER`."""
        ones = np.ones(self.nodes + 1, np.float32)
        return np.stack([self.summed(way, ones) for way in (self.sent, self.received, self.either)])

    def summed(self, weights: Weights, values: Float[np.ndarray, "nodes+1"]) -> Float[np.ndarray, "nodes+1"]:
        """Over each node's neighbours."""
        places = self.table.matrix
        return sp.csr_array((weights, places.indices, places.indptr), places.shape) @ values

    def matrix(
        self, weights: Weights, rows: np.ndarray | None = None, columns: np.ndarray | None = None
    ) -> sp.csr_array:
        """These weights of the entries, times a factor for each row and column."""
        if rows is not None:
            weights = weights * np.repeat(rows, self.table.lengths)
        if columns is not None:
            weights = weights * columns[self.table.matrix.indices]
        return with_entries(self.table.matrix, weights)

    def fold_of(self, source: Nodes, target: Nodes) -> Int[np.ndarray, "pairs"]:
        return (FOLDS * pair_lots(pair_keys(source, target, self.directed), 0)).astype(np.int8) % FOLDS

    def without_fold(self, fold: int) -> Self:
        """The other links are made heavier, so that totals stay as they were."""
        gain, (forward, backward) = np.float32(FOLDS / (FOLDS - 1)), self._folds
        sent = gain * self.sent * (forward != fold)
        return replace(self, sent=sent, received=gain * self.received * (backward != fold) if self.directed else sent)

    def common(self, source: Nodes, target: Nodes) -> tuple[Overlap, Int[np.ndarray, "shared"]]:
        """The pairs' common neighbours: their entries, and which nodes they are."""
        overlap = Overlap.of(self.table, source, self.table, target)
        return overlap, self.table.matrix.indices[overlap.left]

    def count(self, overlap: Overlap) -> Float[np.ndarray, "pairs"]:
        return overlap.total(self.either[overlap.left] * self.either[overlap.right])

    def allocation(self, overlap: Overlap, between: Int[np.ndarray, "shared"]) -> Float[np.ndarray, "pairs"]:
        """Common neighbours, each over its degree (Zhou, Lu and Zhang, 2009)."""
        paths = self.either[overlap.left] * self.either[overlap.right]
        return overlap.total(paths / np.maximum(self.degrees[EITHER, between], 1e-9))

    @cached_property
    def _folds(self) -> tuple[np.ndarray, np.ndarray]:
        node, neighbour = key_ends(self.table.keys)
        forward = self.fold_of(node, neighbour)
        return forward, self.fold_of(neighbour, node) if self.directed else forward
