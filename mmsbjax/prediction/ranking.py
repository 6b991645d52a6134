"""The likeliest links, and the least likely. Only candidates get the whole prediction, which is too dear for all."""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Bool, Int

from mmsbjax.network import sides
from mmsbjax.network.pairs import Keys, Nodes, distinct, find, key_ends, pair_keys
from mmsbjax.prediction.cases import Probabilities
from mmsbjax.prediction.graph import EITHER
from mmsbjax.prediction.leaders import Leaders, Listed, highest_rates, largest
from mmsbjax.prediction.neighbourhood import LONG_WALKS, VOTES, WIDEST
from mmsbjax.prediction.predictor import Predictor
from mmsbjax.prediction.sparse import rows_of, strongest
from mmsbjax.threads import map_on_threads

FEWEST_CANDIDATES, CANDIDATES_PER_LINK = 10_000, 100  # of each kind
TOUCHED = 10  # times as many links and reverses, whose order the groups tell least
KINDS = 8  # with no more pairs than all kinds of candidate together, every pair is one
MOST_PATHS, PATHS_AT_ONCE = 1e8, 2e6
PAIRS_AT_ONCE = 1 << 20
DOUBTFUL = 5000


def likeliest(predictor: Predictor, count: int, sender: int | None, new_only: bool) -> tuple[Keys, Probabilities]:
    """The `count` pairs that `predict` ranks highest, among all or among those from `sender`."""
    nodes, observed = predictor.nodes, predictor.observed
    directed, budget = observed.directed or sender is not None, max(FEWEST_CANDIDATES, CANDIDATES_PER_LINK * count)
    sources, targets = map(np.flatnonzero, sides.ends(observed.sides, nodes))
    leaders, pairs = Leaders(count, directed), len(sources) * len(targets)

    def listed(source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
        possible = (source != target) & observed.can_link(source, target)
        return possible & ~observed.is_linked(source, target) if new_only else possible

    def offer(keys: Keys) -> None:
        source, target = key_ends(keys[listed(*key_ends(keys))])
        leaders.offer(source, target, predictor.predict(source, target))

    if sender is not None:
        offer(pair_keys(np.full(nodes, sender), np.arange(nodes)))
    elif pairs <= KINDS * budget * (2 - directed):
        for first in range(0, pairs, PAIRS_AT_ONCE):
            rows, columns = np.divmod(np.arange(first, min(first + PAIRS_AT_ONCE, pairs)), len(targets))
            source, target = sources[rows], targets[columns]
            offer(pair_keys(source, target)[directed | (source < target)])
    else:
        by_groups = highest_rates(predictor.factors, predictor.weights, budget, listed, directed)
        tried = distinct(np.concatenate([by_groups, *_touched(predictor, TOUCHED * budget, listed)]))
        if predictor.correction.regression.names:
            tried = distinct(np.concatenate([tried, *_near(predictor, budget, listed)]))
        offer(tried)
        # Likely links gather at a few nodes, so the leaders' ends are tried with each other.
        ends = distinct(np.concatenate(key_ends(leaders.keys[: int(np.sqrt(budget))])))
        among = distinct(pair_keys(np.repeat(ends, len(ends)), np.tile(ends, len(ends)), directed))
        offer(among[find(tried, among) < 0])
    return leaders.keys, leaders.scores


def doubtful(by_groups: Probabilities) -> Int[np.ndarray, "some"]:
    """The links that could be among the least likely."""
    return largest(-by_groups, DOUBTFUL)


def _touched(predictor: Predictor, budget: int, listed: Listed) -> list[Keys]:
    """Among the links and their reverses, the best by the groups and, in a stream, by their past."""
    observed, memory, found = predictor.observed, predictor.correction.memory, []
    ends = key_ends(observed.links)
    for source, target in [ends, ends[::-1]][: 1 + observed.has_reverses]:
        kept = np.flatnonzero(listed(source, target))
        merits = [predictor.rough(source[kept], target[kept])] + ([] if memory is None else [memory.lately()[kept]])
        found += [pair_keys(source[best], target[best]) for best in (kept[largest(each, budget)] for each in merits)]
    return found


def _near(predictor: Predictor, budget: int, listed: Listed) -> list[Keys]:
    """The pairs with most neighbours in common, each over its degree, and those with most votes or walks."""
    around, names, found = predictor.neighbourhood, predictor.correction.regression.names, []
    graph, everyone = around.graph, np.arange(predictor.nodes)
    roots = (graph.degrees[EITHER] + np.float32(1)) ** -0.5
    if predictor.observed.sides is None:
        first, second = (strongest(graph.matrix(graph.either, rows), WIDEST) for rows in (None, roots**2))
        found += _largest_entries(first, second, [np.ones_like(roots), roots], budget, listed, graph.directed)
    for end, way in enumerate([graph.sent, graph.received][: 1 + graph.directed]):
        if VOTES[end] in names:
            turned = listed if end == 0 else lambda target, source: listed(source, target)
            # Many votes are unanimous, and the busier nodes among those are the likelier.
            votes = around.alike(end, everyone), graph.matrix(way), [roots**-0.2]
            (keys,) = _largest_entries(*votes, budget, turned, graph.directed)
            own, other = key_ends(keys)
            found.append(keys if end == 0 else pair_keys(other, own))
    if LONG_WALKS in names:
        reach = around.get_reach_table(LONG_WALKS, everyone)[1][: len(everyone)]
        found += _largest_entries(reach, reach.T.tocsr(), [np.ones_like(roots)], budget, listed, graph.directed)
    return found


def _largest_entries(
    first: sp.csr_array, second: sp.csr_array, scales: list[np.ndarray], budget: int, listed: Listed, directed: bool
) -> list[Keys]:
    """Of the product, with its rows and columns under each of the `scales`. Past `MOST_PATHS`, the fullest rows do."""
    order = np.argsort(-np.diff(first.indptr), kind="stable")
    work = (first.sign() @ np.diff(second.indptr))[order].cumsum(dtype=float)
    blocks, leaders = work[work <= MOST_PATHS] // PATHS_AT_ONCE, [Leaders(budget, directed) for _ in scales]

    def search(rows: Nodes) -> list[tuple[Nodes, Nodes, np.ndarray]]:
        reached, found = first[rows] @ second, []
        source, target = rows[rows_of(reached)], reached.indices
        for scale in scales:
            merit = reached.data * scale[source] * scale[target]
            best = largest(merit, 4 * budget)
            best = best[listed(source[best], target[best])]
            found.append((source[best], target[best], merit[best]))
        return found

    for found in map_on_threads(search, np.split(order[: len(blocks)], np.flatnonzero(np.diff(blocks)) + 1)):
        for each, offered in zip(leaders, found, strict=True):
            each.offer(*offered)
    return [each.keys for each in leaders]
