"""The likeliest new links of many nodes at once. Each gets a few candidates of every kind, and those are predicted."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from mmsbjax.network import sides
from mmsbjax.network.pairs import Keys, Nodes, distinct, key_ends, pair_keys
from mmsbjax.prediction.cases import Probabilities
from mmsbjax.prediction.graph import EITHER
from mmsbjax.prediction.leaders import largest, mean_rate_factors
from mmsbjax.prediction.neighbourhood import VOTES
from mmsbjax.prediction.predictor import Predictor
from mmsbjax.prediction.sparse import rows_of, strongest, with_entries
from mmsbjax.threads import limit_blas_threads, map_on_threads

CANDIDATES_PER_LINK, FEWEST_CANDIDATES = 3, 10  # of each kind
BUSIEST = 4096  # by the groups, a node is tried with so many others, shared out among the groups
FOLLOWED = 64  # of a node's neighbours lead further
NODES_AT_ONCE = 256


class Suggestions(NamedTuple):
    """In the order of the nodes, and likeliest first."""

    node: Nodes
    source: Nodes
    target: Nodes
    probability: Probabilities


@limit_blas_threads()
def likeliest_for(predictor: Predictor, nodes: Nodes, count: int) -> Suggestions:
    observed, most = predictor.observed, max(CANDIDATES_PER_LINK * count, FEWEST_CANDIDATES)
    receives = ~sides.ends(observed.sides, predictor.nodes)[0, nodes]
    found = [_candidates(predictor, nodes, np.flatnonzero(receives == end), end, most) for end in (0, 1)]
    row, other = key_ends(distinct(np.concatenate(found)))
    source, target = np.where(receives[row], [other, nodes[row]], [nodes[row], other])
    probability = predictor.predict(source, target)
    order = np.lexsort((-probability, row))
    best = order[np.arange(len(row)) - np.searchsorted(row, row) < count]
    return Suggestions(nodes[row[best]], source[best], target[best], probability[best])


def _candidates(predictor: Predictor, nodes: Nodes, rows: Nodes, end: int, most: int) -> Keys:
    """For these `rows` of `nodes`, which stand at this end of a link: pairs of a row and the other end."""
    if not len(rows):
        return np.empty(0, np.int64)
    observed, around = predictor.observed, predictor.neighbourhood
    graph, tables = around.graph, mean_rate_factors(predictor.factors, predictor.weights)
    own, far = tables[end], tables[1 - end]
    able = np.flatnonzero(sides.ends(observed.sides, predictor.nodes)[1 - end])
    busiest = _busiest(far, able, max(BUSIEST, 4 * most))
    rarity = 1 / (graph.degrees[EITHER] + np.float32(1))
    near, onward = (strongest(graph.matrix(graph.either, *scales), FOLLOWED) for scales in ((None, rarity), ()))
    voted = None
    if VOTES[end] in predictor.correction.regression.names:
        voted = around.alike(end, nodes[rows]), graph.matrix((graph.sent, graph.received)[end])

    def best_new(node: Nodes, merits: sp.csr_array) -> tuple[Nodes, Nodes]:
        # A busy node's best are mostly its partners, and only the leading few need be looked up.
        merits = strongest(merits, most + 1 + int(graph.table.lengths[node].max()))
        source, target = (node[rows_of(merits)], merits.indices)[:: 1 - 2 * end]
        new = (source != target) & observed.can_link(source, target) & ~observed.is_linked(source, target)
        merits = strongest(with_entries(merits, merits.data * new), most)
        return rows_of(merits), merits.indices

    def search(part: Nodes) -> Keys:
        node = nodes[rows[part]]
        rates = sp.csr_array((own[node] @ far[busiest].T).astype(np.float32))
        kinds = [sp.csr_array((rates.data, busiest[rates.indices], rates.indptr), (len(node), len(rarity)))]
        if observed.sides is None:
            kinds.append(near[node] @ onward)
        if observed.has_reverses:
            kinds.append(near[node])
        if voted is not None:
            kinds.append(voted[0][part] @ voted[1])
        found = (best_new(node, merits) for merits in kinds)
        return np.concatenate([pair_keys(rows[part][row], other) for row, other in found])

    by_degree = np.argsort(graph.table.lengths[nodes[rows]], kind="stable")
    return np.concatenate(map_on_threads(search, np.array_split(by_degree, len(rows) // NODES_AT_ONCE + 1)))


def _busiest(factors: np.ndarray, among: Nodes, most: int) -> Nodes:
    """About so many: those that lead in each column."""
    if len(among) <= most:
        return among
    return distinct(np.concatenate([among[largest(column[among], -(-most // len(factors.T)))] for column in factors.T]))
