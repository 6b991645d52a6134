"""P-values for `|sum_q w_q x_q|^2` by permuting `w`, made only as exact as a false discovery rate needs.

A node stops at a fixed number of exceedances (Besag and Clifford, 1991), or once it is safely a discovery. The more
nodes have changed, the fewer permutations each needs, so the work is linear in the nodes however small the threshold.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int

from mmsbjax.threads import limit_blas_threads, map_on_threads

EXCEEDANCES = 20
FIRST_PERMUTATIONS, FEWEST_FOR_A_DISCOVERY = 32, 2000
SAFETY = 4  # a discovery is safe at this fraction of the rate, where stopping early adds next to no false ones
PERMUTATIONS_AT_ONCE, CELLS_PER_BATCH = 1024, 1 << 20


class Significance(NamedTuple):
    p_values: Float[np.ndarray, "tested"]
    q_values: Float[np.ndarray, "tested"]  # by Benjamini and Hochberg (1995)


@limit_blas_threads()
def permutation_test(
    shifts: sp.csr_array, profiles: Float[np.ndarray, "nodes width"], observed: Float[np.ndarray, "tested"], fdr: float
) -> Significance:
    """Row p of `shifts` has its `w`, and `profiles` has every `x`. The permutations are the same in every run."""
    partners, bar = np.diff(shifts.indptr), observed * (1 - 1e-4) - 1e-9  # a tie counts, whatever the rounding
    exceeded, made = np.zeros((2, len(observed)), int)
    going, count = np.arange(len(observed)), FIRST_PERMUTATIONS

    def go_on(rows: Int[np.ndarray, "batch"]) -> None:
        width = partners[rows[0]]
        entries = shifts.indptr[rows, None] + np.arange(width)
        weights, points = shifts.data[entries], profiles[shifts.indices[entries]]
        for orders in _permutations(np.random.default_rng([width, count]), width, count):
            sums = weights[:, orders] @ points
            beyond = np.einsum("npw,npw->np", sums, sums) >= bar[rows, None]
            so_far = exceeded[rows, None] + beyond.cumsum(axis=1)
            made[rows] += (so_far - beyond < EXCEEDANCES).sum(axis=1)
            exceeded[rows] = np.minimum(so_far[:, -1], EXCEEDANCES)
            if (exceeded[rows] == EXCEEDANCES).all():
                break

    from scipy.stats import false_discovery_control  # which takes half a second, so not for every fit

    while len(going):
        map_on_threads(go_on, _batches(going, partners[going], count, profiles.shape[1]))
        p_values = np.where(exceeded == EXCEEDANCES, exceeded / made, (exceeded + 1) / (made + 1))
        q_values = false_discovery_control(p_values)
        is_safe = (q_values <= fdr / SAFETY) & (made >= FEWEST_FOR_A_DISCOVERY)
        going, count = np.flatnonzero((exceeded < EXCEEDANCES) & ~is_safe), 2 * count
    return Significance(p_values, q_values)


def _permutations(random: np.random.Generator, width: int, count: int) -> Iterator[Int[np.ndarray, "some width"]]:
    for first in range(0, count, PERMUTATIONS_AT_ONCE):
        yield random.permuted(np.tile(np.arange(width), (min(PERMUTATIONS_AT_ONCE, count - first), 1)), axis=1)


def _batches(rows: np.ndarray, partners: np.ndarray, count: int, width: int) -> list[Int[np.ndarray, "batch"]]:
    """Nodes with equally many partners, which can share their permutations."""
    batches = []
    for size in np.unique(partners):
        alike = rows[partners == size]
        cells = len(alike) * (min(count, PERMUTATIONS_AT_ONCE) + size) * max(size, width)
        batches += np.array_split(alike, min(-(-cells // CELLS_PER_BATCH), len(alike)))
    return batches
