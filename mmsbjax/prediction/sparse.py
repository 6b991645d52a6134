"""Rows of sparse tables, cut to their strongest entries and intersected, in work that no hub can inflate."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from mmsbjax.network.pairs import Nodes, pair_keys

MOST_COMPARED = 512  # of the shorter of two rows; a longer one is sampled at even steps
SIEVE_CELLS, MOST_SIEVE_BITS = 32, 28  # for each entry, and in all
SPREAD = np.int64(0x9E3779B1)

type Entries = Int[np.ndarray, "shared"]


class Table:
    """The places of a sparse matrix's entries, which can be looked up many at a time."""

    def __init__(self, matrix: sp.csr_array) -> None:
        matrix.sort_indices()
        self.matrix, self.lengths = matrix, np.diff(matrix.indptr)
        self.mask = (1 << min((SIEVE_CELLS * matrix.nnz).bit_length(), MOST_SIEVE_BITS)) - 1
        rows = rows_of(matrix)
        self.keys, self.sieve = pair_keys(rows, matrix.indices), np.zeros(self.mask + 1, bool)
        self.sieve[(rows * SPREAD + matrix.indices) & self.mask] = True

    def row(self, row: int) -> Nodes:
        """Its columns."""
        return self.matrix.indices[slice(*self.matrix.indptr[row : row + 2])]

    def among(self, other: Table, rows: Nodes, other_rows: Nodes) -> tuple[Entries, Entries, Entries]:
        """Each column that a row shares with its other row: the pair, and the entry in either table."""
        lengths = self.lengths[rows]
        counts = np.minimum(lengths, MOST_COMPARED)
        pair = np.repeat(np.arange(len(rows)), counts)
        entry = np.arange(len(pair)) - (counts.cumsum() - counts)[pair]
        if lengths.max(initial=0) > MOST_COMPARED:
            entry = entry * lengths[pair] // counts[pair]
        entry += self.matrix.indptr[rows][pair]
        columns = self.matrix.indices[entry]
        # Most columns are not shared, and the sieve says so far sooner than a search.
        likely = np.flatnonzero(other.sieve[((other_rows * SPREAD)[pair] + columns) & other.mask])
        pair, entry = pair[likely], entry[likely]
        keys = pair_keys(other_rows[pair], columns[likely])
        found = np.minimum(np.searchsorted(other.keys, keys), len(other.keys) - 1)
        real = other.keys[found] == keys
        return pair[real], entry[real], found[real]


class Overlap(NamedTuple):
    """The columns that pairs of rows share."""

    pair: Entries
    left: Entries
    right: Entries
    scale: Float[np.ndarray, "pairs"]  # makes up for the sampling of two long rows

    @classmethod
    def of(cls, left: Table, left_rows: Nodes, right: Table, right_rows: Nodes) -> Overlap:
        lengths = left.lengths[left_rows], right.lengths[right_rows]
        first, second = np.flatnonzero(lengths[0] <= lengths[1]), np.flatnonzero(lengths[0] > lengths[1])
        one = left.among(right, left_rows[first], right_rows[first])
        other = right.among(left, right_rows[second], left_rows[second])
        parts = (first[one[0]], second[other[0]]), (one[1], other[2]), (one[2], other[1])
        pair, in_left, in_right = map(np.concatenate, parts)
        return cls(pair, in_left, in_right, np.maximum(np.minimum(*lengths) / MOST_COMPARED, 1))

    def total(self, terms: Float[np.ndarray, "shared"]) -> Float[np.ndarray, "pairs"]:
        return np.bincount(self.pair, terms, len(self.scale)) * self.scale


def rows_of(matrix: sp.csr_array) -> Int[np.ndarray, "entries"]:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def with_entries(matrix: sp.csr_array, values: Float[np.ndarray, "entries"], mask: Any = True) -> sp.csr_array:
    """The same places with other values. Zeros are left out, and so are the entries outside `mask`."""
    kept = np.flatnonzero((values != 0) & mask)
    starts = np.searchsorted(kept, matrix.indptr).astype(matrix.indptr.dtype)
    return sp.csr_array((values[kept].astype(np.float32, copy=False), matrix.indices[kept], starts), matrix.shape)


def strongest(matrix: sp.csr_array, most: int) -> sp.csr_array:
    """Each row's largest entries. They must not be negative. Near ties are settled by a hash of the column."""
    lengths = np.diff(matrix.indptr)
    if lengths.max(initial=0) <= most:
        return matrix
    # Positive floats sort as their bits do.
    ranks = matrix.data.view(np.uint32) ^ (matrix.indices.astype(np.uint32) * np.uint32(SPREAD) >> np.uint32(18))
    thresholds, size_classes = np.zeros(len(lengths), np.uint32), np.frexp(lengths)[1] * (lengths > most)
    ranks = np.concatenate([ranks, np.zeros(lengths.max(), np.uint32)])
    for size_class in np.unique(size_classes[lengths > most]):  # rows of like length are partitioned together
        rows = np.flatnonzero(size_classes == size_class)
        width = lengths[rows].max()
        padded = np.lib.stride_tricks.sliding_window_view(ranks, width)[matrix.indptr[rows]]
        padded *= np.arange(width, dtype=lengths.dtype) < lengths[rows, None]
        padded.partition(width - most, axis=1)
        thresholds[rows] = padded[:, width - most]
    return with_entries(matrix, matrix.data, ranks[: matrix.nnz] >= np.repeat(thresholds, lengths))
