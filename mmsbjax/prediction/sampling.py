"""Drawing pairs to stand for all of them, with the likelier ones drawn more often."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mmsbjax.network.pairs import Keys, Nodes, distinct, find, key_ends, pair_keys
from mmsbjax.prediction.cases import Cases, PairFunction, in_parts
from mmsbjax.prediction.graph import Graph


class Draws(NamedTuple):
    source: Nodes
    target: Nodes
    expected: PairFunction  # how often any ordered pair is drawn, on average


def by_shares(random: np.random.Generator, shares: Float[np.ndarray, "2 nodes"], count: int) -> Draws:
    """Each end on its own, in proportion to these."""
    shares = shares / shares.sum(axis=1, keepdims=True, dtype=float)
    source, target = (random.choice(len(share), count, p=share) for share in shares)
    return Draws(source, target, lambda source, target: count * shares[0, source] * shares[1, target])


def by_walks(random: np.random.Generator, graph: Graph, count: int) -> list[Draws]:
    """Neighbours, and the pairs that are two steps apart."""
    places, totals = graph.table.matrix, np.r_[0, graph.either.cumsum(dtype=float)]

    def entries(low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
        return np.searchsorted(totals[1:-1], low + random.random(count) * (high - low), "right")

    def neighbours(source: Nodes, target: Nodes) -> np.ndarray:
        entry = find(graph.table.keys, pair_keys(source, target))
        return count / totals[-1] * graph.either[entry] * (entry >= 0)

    def two_steps(source: Nodes, target: Nodes) -> np.ndarray:
        ends = (np.minimum(end, graph.nodes) for end in (source, target))
        found = in_parts(lambda *ends: {"allocation": graph.allocation(*graph.common(*ends))}, *ends)
        return count / totals[-1] * found["allocation"]

    between, first = key_ends(graph.table.keys[entries(0, totals[-1])])
    second = places.indices[entries(totals[places.indptr[between]], totals[places.indptr[between + 1]])]
    return [Draws(between, first, neighbours), Draws(first, second, two_steps)]


def sample_cases(
    links: Keys, share: float, draws: Sequence[Draws], is_absent: Callable[[Nodes, Nodes], np.ndarray], directed: bool
) -> tuple[Cases, Float[np.ndarray, "pairs"]]:
    """The `links`, which are a random `share` of all, and the absent pairs that were drawn.

    Also returns by how much the sampling raises each pair's log odds of being a link.
    """
    drawn = distinct(np.concatenate([pair_keys(each.source, each.target, directed) for each in draws]))
    source, target = key_ends(drawn)
    source, target = key_ends(np.concatenate([links, drawn[(source != target) & is_absent(source, target)]]))
    expected = np.asarray(sum(each.expected(source, target) for each in draws)) * (1 if directed else 2)
    linked, chance = np.arange(len(source)) < len(links), -np.expm1(-np.maximum(expected, 1e-12))
    return Cases(source, target, linked, 1 / np.where(linked, share, chance)), np.log(share / chance)
