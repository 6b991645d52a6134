"""The part of each node's shift that the whole network shares.

Two kinds are allowed for: every node turning towards some groups, and every node turning towards, or away from, the
groups that it usually links to. They are fitted by a robust regression, which a minority of movers does not sway.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float

from mmsbjax.posterior.changes.partners import entry_rows, with_values

FITTED_NODES = 3000
ROUNDS = 4
OUTLYING = 6  # a node that moved this many times as far as by chance has a quarter of the weight
# The correction fades in as it explains this much of the nodes' shifts. A sharp limit would part two seeds' lists.
EXPLAINED = (0.02, 0.1)
RIDGE = 0.05  # in nodes' worth of evidence
ENTRIES_AT_ONCE = 1 << 16


def common_shifts(shifts: sp.csr_array, views: Sequence[Float[np.ndarray, "nodes groups"]]) -> sp.csr_array:
    """What each entry of `shifts` would be, were its node to follow the network, on average over the runs."""
    tested, expected = shifts.shape[0], np.zeros(shifts.nnz, np.float32)
    sample, step = shifts[:: -(-tested // FITTED_NODES)], max(ENTRIES_AT_ONCE * tested // shifts.nnz, 1)
    for memberships in views:
        if (slopes := _fit(sample, memberships)).any():
            parts = (shifts[first : first + step] for first in range(0, tested, step))
            expected += np.concatenate([_features(part, memberships) @ slopes for part in parts])
    return with_values(shifts, expected / len(views))


def _features(shifts: sp.csr_array, memberships: np.ndarray) -> Float[np.ndarray, "entries groups+1"]:
    """How each partner differs from the node's usual one: by group, and in the direction of the usual one."""
    rows = entry_rows(shifts)
    each = (1 / np.diff(shifts.indptr).astype(np.float32))[rows]
    usual = (with_values(shifts, each) @ memberships)[rows]
    unusual = memberships[shifts.indices] - usual
    return np.column_stack([unusual, np.einsum("eg,eg->e", unusual, usual)]) * each[:, None]


def _fit(shifts: sp.csr_array, memberships: np.ndarray) -> Float[np.ndarray, "groups+1"]:
    """The regression's slopes; zeros if they explain next to nothing, so that the test then stays exact."""
    rows, partners, features = entry_rows(shifts), np.diff(shifts.indptr), _features(shifts, memberships)
    spread = np.bincount(rows, (features[:, :-1] ** 2).sum(axis=1)) * partners

    def excess(slopes: np.ndarray) -> Float[np.ndarray, "nodes"]:
        """The size of each node's own shift, over what chance would give."""
        own = shifts.data - features @ slopes
        return ((with_values(shifts, own) @ memberships) ** 2).sum(axis=1) / (
            np.bincount(rows, own**2) * spread + 1e-12
        )

    slopes = nothing = np.zeros(features.shape[1], np.float32)
    for _ in range(ROUNDS):
        weighted = features.T * (partners / (1 + excess(slopes) / OUTLYING) ** 2)[rows].astype(np.float32)
        slopes = np.linalg.solve(weighted @ features + RIDGE * np.eye(len(slopes)), weighted @ shifts.data)
    explained = 1 - excess(slopes).sum() / (excess(nothing).sum() + 1e-12)
    return (slopes * np.interp(explained, EXPLAINED, (0, 1))).astype(np.float32)
