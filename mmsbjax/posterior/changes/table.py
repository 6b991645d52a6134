"""The test of change, from a result to its table. docs/changes.md gives the method."""

from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from mmsbjax.errors import InputError
from mmsbjax.inference.merging import adjacency_of, flows_between
from mmsbjax.inference.pooling import Memberships, Pool
from mmsbjax.network import sides
from mmsbjax.network.pairs import Keys
from mmsbjax.posterior.changes.common_shift import common_shifts
from mmsbjax.posterior.changes.partners import Partners, Window
from mmsbjax.posterior.changes.permutation import Significance, permutation_test
from mmsbjax.posterior.reliability import Hold
from mmsbjax.prediction.memory import Memory

DEFAULT_LOOKBACK, DEFAULT_FDR = 3, 0.1
LEAST_FDR = 0.001  # the permutations needed grow as the rate falls
FOLDING_STEPS = 30
COLUMNS = {"node": object, "from": int, "to": int, "distance": float, "links": float, "q_value": float, "since": object}


class Assessment(NamedTuple):
    partners: Partners
    sizes: Float[np.ndarray, "tested"]  # the statistic
    significance: Significance


def require_fdr(fdr: object) -> float:
    if isinstance(fdr, bool) or not isinstance(fdr, Real) or not LEAST_FDR <= float(fdr) < 1:
        raise InputError(f"fdr is a false discovery rate, from {LEAST_FDR} to below 1, such as 0.1, not {fdr!r}.")
    return float(fdr)


def find_changes(
    nodes: pd.Index, pool: Pool, links: Keys, memory: Memory, hold: Hold, lookback: int, fdr: float
) -> pd.DataFrame:
    """`links` are the pairs ever linked, and `memory` knows when. Groups are given by position."""
    window = Window.of(links, memory, lookback)
    # Without groups that hold, who is listed would turn on each run's own division of the nodes.
    found = None if hold in (Hold.NONE, Hold.UNDIVIDED) else assess(window, pool, fdr)
    if found is None or not (passed := found.significance.q_values <= fdr).any():
        return no_changes(nodes)
    listed = np.flatnonzero(passed)[np.argsort(-found.sizes[passed], kind="stable")]
    partners, memberships = found.partners, pool.memberships
    earlier, recent = (period[listed] @ memberships for period in (partners.earlier, partners.recent))
    whom = _whom_groups_link_to(window, memberships)
    moved = _own_groups(recent, whom) - _own_groups(earlier, whom)
    if (node_sides := sides.of(nodes)) is not None:
        moved[~sides.own_groups(node_sides[partners.nodes[listed]], len(whom), pool.split)] = np.nan
    ages = _ages_of_changes(window, partners.nodes[listed], recent - earlier, memberships)
    table = {
        "node": sides.plain(nodes[partners.nodes[listed]]),
        "from": np.nanargmin(moved, axis=1),
        "to": np.nanargmax(moved, axis=1),
        "distance": np.sqrt(found.sizes[listed] / 2, dtype=float),
        "links": partners.links[listed].astype(float),
        "q_value": found.significance.q_values[listed],
        "since": pd.Index(memory.times)[-1 - ages],
    }
    if pool.split is not None:
        table = {"side": nodes[partners.nodes[listed]].get_level_values("side").astype(str)} | table
    return pd.DataFrame(table)


def no_changes(nodes: pd.Index) -> pd.DataFrame:
    columns = ({} if sides.of(nodes) is None else {"side": str}) | COLUMNS | {"node": sides.plain(nodes).dtype}
    return pd.DataFrame(columns=list(columns)).astype(columns)


def assess(window: Window, pool: Pool, fdr: float) -> Assessment | None:
    """Test every node that has partners enough, if there is any."""
    partners = Partners.of(window, len(pool.memberships))
    if not len(partners.nodes):
        return None
    # Side by side, the independent runs need no alignment, and one's quirks count for little.
    views = [np.where(np.isnan(view), pool.memberships, view) for view in pool.views]
    profiles, shifts = np.hstack(views, dtype=np.float32) / np.float32(np.sqrt(len(views))), partners.shifts
    own, common = shifts @ profiles, common_shifts(shifts, views) @ profiles
    # The smaller of the two, so that a node is listed neither for following the network nor for standing still.
    sizes = np.minimum(*(np.einsum("nw,nw->n", move, move) for move in (own, own - common)))
    return Assessment(partners, sizes, permutation_test(shifts, profiles, sizes, min(fdr, DEFAULT_FDR)))


def _whom_groups_link_to(window: Window, memberships: Memberships) -> Float[np.ndarray, "groups groups"]:
    flows = flows_between(memberships, adjacency_of(window.node, window.partner, len(memberships), True)) + 1e-9
    return flows / flows.sum(axis=1, keepdims=True)


def _own_groups(partners: Float[np.ndarray, "listed groups"], whom: np.ndarray) -> Float[np.ndarray, "listed groups"]:
    """The memberships that best explain partners of these groups, by EM: a group need not link to itself."""
    shares = np.full(partners.shape, 1 / len(whom))
    for _ in range(FOLDING_STEPS):
        shares *= (partners / (shares @ whom)) @ whom.T
    return shares


def _ages_of_changes(
    window: Window,
    nodes: Int[np.ndarray, "listed"],
    moves: Float[np.ndarray, "listed groups"],
    memberships: Memberships,
) -> Int[np.ndarray, "listed"]:
    """How many intervals ago each change began: the split that best parts the links along the node's move."""
    row = pd.Index(nodes).get_indexer(window.node)
    when, partner, row = (part[row >= 0] for part in (window.when, window.partner, row))
    along = np.einsum("eg,eg->e", moves[row], memberships[partner])
    linked = [(when >> np.uint64(age) & np.uint64(1)) > 0 for age in range(window.recent + window.earlier)]
    counts = np.cumsum([np.bincount(row[then], minlength=len(nodes)) for then in linked], axis=0)
    sums = np.cumsum([np.bincount(row[then], along[then], len(nodes)) for then in linked], axis=0)
    excess = sums - counts * sums[-1] / counts[-1]
    return (excess / np.sqrt(np.maximum(counts * (counts[-1] - counts), 1))).argmax(axis=0)
