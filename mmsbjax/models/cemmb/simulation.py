"""Drawing snapshots from CEMMB. Each snapshot's links decide the next step, so they are drawn in turn."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
import scipy.sparse as sp
from numpyro import handlers

from mmsbjax.errors import InputError, require_memory
from mmsbjax.models.base import ONE_MODE
from mmsbjax.models.cemmb.dynamics import scaled
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.models.factors import Factors
from mmsbjax.models.simulation import draw_links, draw_sites, node_labels
from mmsbjax.models.weights import Weights
from mmsbjax.network import Network, sides
from mmsbjax.network.pairs import has_link

BYTES_PER_EVENT = 60


def simulate_snapshots(
    model: Any, nodes: Any, times: int, seed: int, directed: bool, pinned: dict[str, Any]
) -> tuple[Network, dict[str, np.ndarray]]:
    labels = node_labels(nodes)
    if sides.of(labels) is not None:
        raise InputError(ONE_MODE.format("CEMMB"))
    size, random = len(labels), np.random.default_rng(seed)
    require_memory(40.0 * times * size * model.groups, f"{times:,} snapshots of {size:,} nodes", "Simulate fewer.")
    blank = SnapshotData.from_pairs(np.ones((times, size), bool), [np.empty((0, 2), int)] * times, directed)
    blank = replace(blank, weights=Weights.of(np.zeros(len(blank.links.ends[0]))) if model.weighted else None)
    sites, _ = draw_sites(model, blank, seed, pinned)

    @jax.jit
    def unpack(sites: dict[str, Any]) -> Any:
        with handlers.trace() as trace:
            parameters = handlers.substitute(model.parameters, sites)(blank)
        moves = jax.vmap(scaled)(parameters.dynamics.scales[:-1], sites["innovations"])
        return parameters, moves, {name: site["value"] for name, site in trace.items()}

    parameters, moves, values = jax.device_get(unpack(sites))
    mean, positions, factors, links, weights = parameters.dynamics.initial_mean, [], [], [], []
    for time in range(times):
        positions.append(now := mean + moves[time])
        activities = parameters.activities[time] if model.degree_corrected else None
        factors.append(jax.device_get(jax.jit(type(model).factors)(model, now, parameters.blocks[time], activities)))
        events = float(factors[-1].senders.sum(axis=0) @ factors[-1].outflow())
        require_memory(BYTES_PER_EVENT * events, f"About {events:,.0f} links a snapshot", "Pin lower blocks or level.")
        pairs, amounts = draw_links(random, factors[-1], directed, parameters.burstiness)
        links.append(pairs)
        weights.append(np.ones(len(pairs)) if amounts is None else amounts)
        follows = model.influence == "neighbours"
        towards = _neighbour_means(pairs, weights[-1], now, directed) if follows else now.mean(axis=0)
        mean = (now + values["susceptibility"][:, None] * (towards - now)).astype(np.float32)

    stacked, when = Factors.stack(factors), np.repeat(np.arange(times), [len(pairs) for pairs in links])
    blocks = stacked.block_probabilities(has_link(np.concatenate(links), size))
    derived = {"trajectories": stacked.memberships(), "block_probabilities": blocks}
    amounts = np.concatenate(weights) if model.weighted else None
    network = Network.from_positions(labels, np.concatenate(links), directed=directed, times=when, weights=amounts)
    return network, sites | values | derived | {"positions": np.stack(positions)}


def _neighbour_means(links: np.ndarray, weights: np.ndarray, positions: np.ndarray, directed: bool) -> np.ndarray:
    adjacency = sp.csr_array((weights, tuple(links.T)), shape=(len(positions),) * 2)
    adjacency = adjacency if directed else adjacency + adjacency.T
    degree = adjacency.sum(axis=1)[:, None]
    return np.where(degree > 0, adjacency @ positions / np.maximum(degree, 1), positions)
