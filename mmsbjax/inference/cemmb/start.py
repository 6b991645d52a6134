"""A first guess for CEMMB: every snapshot starts at one spectral clustering."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from mmsbjax.inference.gradient.unconstrained import Position, position_of
from mmsbjax.inference.initialization import InitializationGraph, build_initial_values, initialize_spectrally
from mmsbjax.inference.runtime.replicas import map_replicas, stack_replicas
from mmsbjax.models.base import InitialValues
from mmsbjax.models.cemmb.dynamics import zero_sum_basis
from mmsbjax.models.cemmb.model import CEMMB
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.models.shape import Shape
from mmsbjax.numerics.random import Key

GAP = 2.0  # a node's cluster starts with e**GAP times the membership of all the others together
SWING, HIGHEST_BLOCK = 0.3, 0.8
EARLY_SHARE = 0.25  # of the snapshots that a node is in


class Guess(NamedTuple):
    parameters: Position  # in free coordinates
    node_logits: Float[np.ndarray, "nodes coordinates"]


def first_guesses(keys: Key, model: CEMMB, data: SnapshotData) -> Guess:
    """One for each key, stacked."""
    starts = _clusterings(keys, data, Shape.of(model.groups, False))
    corners = ((GAP + np.log(model.groups - 1)) * zero_sum_basis(model.groups).T).astype(np.float32)
    positions = map_replicas(
        _place, (stack_replicas([_values(model, start, data) for start in starts]),), (model, data)
    )
    return Guess(positions, corners[np.stack([start.clusters for start in starts])])


def _clusterings(keys: Key, data: SnapshotData, shape: Shape) -> list[InitialValues]:
    """Influence blurs the groups as time passes, so every other start looks only at each node's early links."""
    pooled, seen = data.pooled(), data.present.cumsum(axis=0)
    early = (seen <= np.ceil(EARLY_SHARE * seen[-1])).ravel()[data.links.used()].any(axis=0)
    graph, early_links = InitializationGraph.from_data(pooled, shape), pooled.map_edges(lambda column: column[early])
    starts = initialize_spectrally(keys, graph)
    for member, start in enumerate(initialize_spectrally(keys[::2], InitializationGraph.from_data(early_links, shape))):
        starts[2 * member] = build_initial_values(start.grouping, graph)
    return starts


def _place(values: dict[str, Any], model: CEMMB, data: SnapshotData) -> Position:
    return position_of(model.parameters, data, values)  # type: ignore[arg-type]


def _values(model: CEMMB, start: InitialValues, data: SnapshotData) -> dict[str, Any]:
    full_snapshots = (data.present.sum(axis=1, dtype=float) ** 2).sum() / data.num_nodes**2
    densities = start._replace(block_links=start.block_links / full_snapshots).block_densities()
    values: dict[str, Any] = {"susceptibility_spread": 0.5}
    if model.degree_corrected:
        values |= _rate_values(model, start, densities, data)
    else:
        values["blocks"] = np.minimum(densities / (1 - model.sparsity), 0.95)
    return {name: np.asarray(value, np.float32) for name, value in values.items()}


def _rate_values(
    model: CEMMB, start: InitialValues, densities: Float[np.ndarray, "groups groups"], data: SnapshotData
) -> dict[str, Any]:
    """Blocks must start apart: where they are equal no gradient parts them, and the memberships fade meanwhile.

    So they come from events, which still differ where nearly every pair is linked, and are scaled, never clipped.
    """
    seen, sizes = np.maximum(data.present.sum(axis=0), 1)[:, None], data.present.sum(axis=1, dtype=float)
    logs = np.log(start.activities() / seen)[:, : 1 + data.directed]
    logs -= logs.mean(axis=0)
    spread, activities = logs.std(axis=0) + 0.1, np.exp(logs)
    sent, received = (np.bincount(start.clusters, activities[:, end], model.groups) + 1e-3 for end in (0, -1))
    weights = start.data.weights  # with which a start counts events already
    blocks = start.block_shares() * (1 if weights else _events_per_link(densities)) / np.outer(sent, received)
    blocks = np.maximum(HIGHEST_BLOCK * blocks / blocks.max(), 1e-3)
    typical = sent @ blocks @ received / (sent.sum() * received.sum())
    pairs = (data.present @ activities[:, 0]) * (data.present @ activities[:, -1]) / (2 - data.directed)
    events = (
        np.bincount(data.links.used()[0] // data.num_nodes, weights and weights.estimate_event_counts(), data.num_times)
        + 0.5
    )
    if weights is None:
        events *= _events_per_link(events * (2 - data.directed) / (sizes**2 + 1))
    level = np.log(events / (typical * pairs * (1 - model.sparsity) / data.num_nodes + 0.1))
    activity = {"activity_spread": spread, "activity_offsets": logs / spread, "activity_swing": SWING}
    bursts = {} if weights is None else {"burstiness": weights.start(events.sum())}
    return activity | bursts | {"blocks": blocks, "level": level}


def _events_per_link(density: np.ndarray) -> np.ndarray:
    density = np.minimum(density, 0.99)
    return -np.log1p(-density) / density
