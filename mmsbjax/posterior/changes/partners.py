"""Each node's partners in the last few intervals and in those before."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from jaxtyping import Int, UInt64

from mmsbjax.errors import InputError
from mmsbjax.network.pairs import Keys, Nodes, key_ends
from mmsbjax.prediction.memory import RECALLED, Memory

FEWEST_PARTNERS = 3  # in each period
MOST_PARTNERS = 256  # a hub is tested on a sample, which has power enough
EARLIER_PER_RECENT = 3


def recent_intervals(memory: Memory | None, lookback: int) -> int:
    """Fewer than `lookback` in a young stream, since an earlier interval must be left to compare them with."""
    return 0 if memory is None else min(lookback, max(memory.intervals - 1, 0))


class Window(NamedTuple):
    """The links of `recent + earlier` intervals, once from each end. Bit i of `when` is i intervals ago."""

    node: Nodes
    partner: Nodes
    when: UInt64[np.ndarray, "pairs"]
    recent: int
    earlier: int

    @classmethod
    def of(cls, links: Keys, memory: Memory, lookback: int) -> Self:
        recent = recent_intervals(memory, lookback)
        if recent > RECALLED // 2:
            raise InputError(f"lookback can be at most {RECALLED // 2}. To look further back, use longer intervals.")
        length = min((1 + EARLIER_PER_RECENT) * recent, memory.intervals, RECALLED)
        when = memory.linked_when() & np.uint64(2**length - 1)
        source, target = (end.astype(np.int32) for end in key_ends(links[when > 0]))
        return cls(np.r_[source, target], np.r_[target, source], np.tile(when[when > 0], 2), recent, length - recent)


class Partners(NamedTuple):
    """The nodes that can be tested. Both matrices have the same entries, one for each distinct partner."""

    nodes: Int[np.ndarray, "tested"]
    recent: sp.csr_array  # each partner's share of the node's recent links
    earlier: sp.csr_array
    links: Int[np.ndarray, "tested"]  # in the period that has fewer

    @classmethod
    def of(cls, window: Window, nodes: int) -> Self:
        earlier = np.bitwise_count(window.when >> np.uint64(window.recent)).astype(np.float32)
        both = np.bitwise_count(window.when) - earlier + 1j * earlier  # as one number, so that one sort merges them
        counts = sp.csr_array((both, (window.node, window.partner)), shape=(nodes, nodes))
        totals = counts.sum(axis=1)
        counts = _sampled(counts)
        fewest = np.minimum(*((period > 0).sum(axis=1) for period in (counts.real, counts.imag)))
        tested = np.flatnonzero(fewest >= FEWEST_PARTNERS)
        counts, links = counts[tested], np.minimum(totals.real, totals.imag)[tested].astype(int)
        return cls(tested, _row_shares(counts.real), _row_shares(counts.imag), links)

    @property
    def shifts(self) -> sp.csr_array:
        """Each partner's share of the recent links, less its share of the earlier ones. Zeros stay as entries."""
        return with_values(self.recent, self.recent.data - self.earlier.data)


def with_values(matrix: sp.csr_array, values: np.ndarray) -> sp.csr_array:
    return sp.csr_array((values.astype(np.float32), matrix.indices, matrix.indptr), matrix.shape)


def entry_rows(matrix: sp.csr_array) -> Int[np.ndarray, "entries"]:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _row_shares(counts: sp.csr_array) -> sp.csr_array:
    return with_values(counts, counts.data / counts.sum(axis=1)[entry_rows(counts)])


def _sampled(counts: sp.csr_array) -> sp.csr_array:
    random, counts = np.random.default_rng(0), counts.copy()
    for hub in np.flatnonzero(np.diff(counts.indptr) > MOST_PARTNERS):
        first, end = counts.indptr[hub : hub + 2]
        counts.data[first + random.permutation(end - first)[MOST_PARTNERS:]] = 0
    counts.eliminate_zeros()
    return counts
