"""Places for the nodes, from the links alone, so that a picture shows a cluster only where the links have one.

Each node is drawn to the few that it is most closely tied to, and pushed from others taken at random, as in LargeVis
(Tang, Liu, Zhang and Mei, 2016). A step costs no more than the nodes, where networkx's layouts cost their square.
"""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.spatial.distance import cdist

from mmsbjax.inference.merging import adjacency_of
from mmsbjax.network.pairs import Keys, Nodes, key_ends
from mmsbjax.prediction.sparse import rows_of, strongest

TIES, FOLLOWED = 8, 64  # for each node; and the neighbours of a go-between that it ties together
STEPS, STRANGERS = 240, 12
PUSH, GRAVITY = 4.0, 0.05

type Places = Float[np.ndarray, "nodes 2"]


def ties(links: Keys, shown: Nodes, degree: Int[np.ndarray, "nodes"]) -> sp.csr_array:
    """Among the `shown`: their links, and their paths of two links through any node. A hub ties loosely."""
    source, target = key_ends(links)
    touching = np.isin(source, shown) | np.isin(target, shown)
    source, target = source[touching], target[touching]
    closeness = ((degree[source] * degree[target].astype(float)) ** -0.5).astype(np.float32)
    steps = adjacency_of(source, target, len(degree), False, closeness)[shown]
    both = steps[:, shown] + steps @ strongest(steps.T.tocsr(), FOLLOWED)
    both.data *= rows_of(both) != both.indices
    both.eliminate_zeros()
    return strongest(both, TIES)


def arrange(tied: sp.csr_array, seed: int) -> Places:
    """Within 1 of the origin. Points are complex numbers here."""
    random, count = np.random.default_rng(seed), tied.shape[0]
    tied = sp.diags_array(1 / (tied.sum(axis=1) + 1e-12)) @ tied
    tied = sp.csr_array(tied + tied.T) / 2
    near, far, gather = (
        rows_of(tied),
        tied.indices,
        sp.csr_array((tied.data, np.arange(tied.nnz), tied.indptr), (count, tied.nnz)),
    )
    points = (random.normal(size=count) + 1j * random.normal(size=count)).astype(np.complex64)
    damping = 1 / np.maximum(tied.sum(axis=1), 1)
    for rate in np.linspace(1, 0, STEPS, endpoint=False):
        along, away = points[far] - points[near], points - points[random.integers(count, size=(STRANGERS, count))]
        apart = np.abs(away) ** 2
        pull = gather @ (along / np.sqrt(1 + np.abs(along) ** 2))
        push = PUSH * (away / (0.1 + apart)).mean(axis=0)
        points += rate * damping * (pull + push - GRAVITY * points)
    points -= points.mean()
    return np.stack([points.real, points.imag], axis=1).astype(float) / (np.abs(points).max() or 1)


def apart(places: Places, gap: float) -> Places:
    """Push apart the nodes that are nearer than `gap`, so that no pie hides another."""
    for _ in range(40):
        distance = cdist(places, places) + 1e-9
        push = np.maximum(gap - distance, 0) / distance * (1 - np.eye(len(places))) / 2
        places = places + push.sum(axis=1, keepdims=True) * places - push @ places
    return places
