"""Recombining two partitions of a network, which escapes the modes that moves of single nodes cannot leave.

A crossover gives only initial values. The sweeps that follow it are exact, and nothing before them is reported.
"""

import numpy as np
from jaxtyping import Float, Int

from mmsbjax.inference.alignment import matching_order
from mmsbjax.inference.initialization import Grouping, InitializationGraph, build_initial_values
from mmsbjax.inference.merging import greedy_merges, merged_groups, profile_likelihood
from mmsbjax.models.base import InitialValues
from mmsbjax.models.shape import Shape
from mmsbjax.network import sides
from mmsbjax.numerics.arrays import sum_columns
from mmsbjax.threads import map_on_threads

MAX_RECOMBINED_GROUPS = 128  # merging costs the cube of the groups


def can_recombine(shape: Shape) -> bool:
    return shape.width > 1 and shape.total <= MAX_RECOMBINED_GROUPS


def recombine_partitions(
    partitions: Float[np.ndarray, "partitions nodes groups"],
    partners: Int[np.ndarray, "recombined"],
    graph: InitializationGraph,
) -> list[InitialValues]:
    """Initial values for each of the first partitions, from its groups and its partner's, in its own group order."""
    pairs = [(min(index, partner), max(index, partner)) for index, partner in enumerate(partners)]
    distinct = sorted(set(pairs))
    merged = map_on_threads(lambda pair: _merge_partitions(partitions[pair[0]], partitions[pair[1]], graph), distinct)

    def build(index: int) -> InitialValues:
        partition = merged[distinct.index(pairs[index])]
        order = matching_order(partition, partitions[index], graph.shape.split)  # a prior may tell groups apart
        return build_initial_values(partition[:, order], graph)

    return map_on_threads(build, range(len(pairs)))


def _merge_partitions(first: Grouping, second: Grouping, graph: InitializationGraph) -> Grouping:
    """All the groups of both, at half weight each, merged back to the same number."""
    shape, split = graph.shape, graph.shape.split
    both = np.hstack([partition[:, side] for side in sides.parts(split) for partition in (first, second)]) / 2
    merges = greedy_merges(
        graph.count_block_edges(both).astype(np.float32), shape[: 1 + shape.two_mode], split and 2 * split
    )
    return sum_columns(both, merged_groups(merges, 2 * shape.total))


def pair_chains(num_chains: int) -> tuple[Int[np.ndarray, "chains"], Int[np.ndarray, "chains"]]:
    """Each chain's independent run and its crossover partner. Runs never mix, so their agreement means something."""
    chain = np.arange(num_chains)
    if num_chains < 4:
        return chain, chain
    return np.minimum(chain // 2, num_chains // 2 - 1), np.where(chain ^ 1 < num_chains, chain ^ 1, chain - 1)


def compute_gain_per_edge(before: Grouping, after: Grouping, graph: InitializationGraph) -> float:
    """How many more nats an edge the main groups of `after` explain."""
    old, new = (profile_likelihood(graph.count_block_edges(each.argmax(axis=1))) for each in (before, after))
    return (new - old) / graph.degrees[0].sum()
