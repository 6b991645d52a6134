"""Getting an island out of a poor partition, such as one with two teams merged and a group wasted.

Sweeps move one node at a time, and never split a group. So the islands take turns to be recombined with a new spectral
clustering of their edges.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Int

from mmsbjax.inference.crossover import can_recombine, compute_gain_per_edge, recombine_partitions
from mmsbjax.inference.initialization import InitializationGraph, cluster_spectrally
from mmsbjax.inference.smc.filtering import Restart
from mmsbjax.models.links import LinkData
from mmsbjax.models.shape import Shape
from mmsbjax.numerics.random import Key
from mmsbjax.tracking.stream import ParticleSet

MIN_EDGES = 100
MIN_GAIN = 0.02  # nats an edge; a smaller gain is not worth disturbing the groups for


def propose_restart(
    key: Key,
    interval: int,
    previous: ParticleSet,
    previous_slots: Int[np.ndarray, "slots"],
    data: LinkData,
    shape: Shape,
) -> Restart | None:
    """For the island whose turn it is, if the recombined partition explains its edges better.

    `data` has the edges that `previous` retains. The interval's own would favour any new clustering.
    """
    turn, island = divmod(interval, int(previous.islands.max()) + 1)
    particle = np.where(previous.islands == island, previous.log_weights, -np.inf).argmax()
    edge_mask = previous.retained.masks[particle]
    if edge_mask.sum() < MIN_EDGES or not can_recombine(shape):
        return None
    node_mask = previous.present[particle, previous_slots] & (previous_slots >= 0)
    data = replace(
        data.map_edges(lambda column: column[edge_mask]), exposure=np.float32(edge_mask.sum()), node_mask=node_mask
    )
    graph, uniform = InitializationGraph.from_data(data, shape), shape.even(data.sides, data.num_nodes)
    current = np.where(node_mask[:, None], previous.means[particle].memberships()[previous_slots], uniform)
    # Communities come first. The other embeddings disturb a good partition more, and are for networks that have none.
    for embedding in ["directed"] if shape.two_mode else ["communities", ("mixing", "directed")[turn % 2]]:
        labels = cluster_spectrally(key, graph, embedding, is_approximate=True)
        clustering = np.where(node_mask[:, None], np.eye(shape.total, dtype=np.float32)[labels], uniform)
        (recombined,) = recombine_partitions(np.stack([current, clustering]), np.ones(1, int), graph)
        if compute_gain_per_edge(current, recombined.grouping, graph) > MIN_GAIN:
            return Restart(island, recombined)
    return None
