"""Drawing a network from a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpyro import handlers

from mmsbjax.errors import InputError, require_count, require_memory
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import CELLS_AT_ONCE, traced_factors
from mmsbjax.models.link_function import LinkFunction
from mmsbjax.models.links import LinkData
from mmsbjax.models.weights import Weights, draw_weights
from mmsbjax.network import Network, sides
from mmsbjax.network.labels import as_nodes
from mmsbjax.network.pairs import distinct, has_link, key_ends, pair_keys

BYTES_PER_EVENT = 64
UNOPTIMISED_NODES = 5000


def node_labels(nodes: Any) -> pd.Index:
    """Labels from a number of nodes, from the labels themselves, or from either of those for each side."""
    if isinstance(nodes, Mapping) and set(nodes) == set(sides.SIDES):
        return sides.tagged(*(node_labels(nodes[side]) for side in sides.SIDES))
    if isinstance(nodes, pd.MultiIndex) and (by_side := sides.by_side(nodes)):
        return node_labels(by_side)
    if isinstance(nodes, str) or not np.iterable(nodes):
        return pd.RangeIndex(require_count(nodes, "nodes"))
    require_count(len(index := as_nodes(nodes)), "The number of nodes")
    return index


def draw_sites(
    program: Callable[[Any], None], data: Any, seed: int, pinned: dict[str, Any]
) -> tuple[dict[str, np.ndarray], Factors]:
    """Run a program forwards with some sites pinned. Returns the sites' values, and the factors that they give."""

    def run(key: jax.Array) -> tuple[dict[str, Any], Factors]:
        trace = handlers.trace(handlers.seed(handlers.substitute(program, substitute_fn=pin), key)).get_trace(data)
        sites = {name: site["value"] for name, site in trace.items() if is_latent(site)}
        if unknown := sorted(set(pinned) - set(sites)):
            raise InputError(f"The model has no parameter {unknown[0]!r}. It has {', '.join(sites)}.")
        return sites, traced_factors(trace)

    def pin(site: dict[str, Any]) -> Any:
        if site["name"] not in pinned:
            return None
        value, shape = np.asarray(pinned[site["name"]], np.float32), site["fn"].shape()
        if value.shape not in (shape, ()):
            raise InputError(f"{site['name']} has shape {value.shape}, and needs {shape}.")
        if site["name"] == "memberships" and not np.allclose(np.broadcast_to(value, shape).sum(axis=-1), 1, atol=0.02):
            raise InputError("Each node's pinned memberships must sum to 1. Divide each row by its sum.")
        return jax.numpy.broadcast_to(value, shape)

    # It runs once, and on a small network optimising it would be most of the time.
    num_rows = data.num_nodes * getattr(data, "num_times", 1)
    options = {"xla_backend_optimization_level": 0} if num_rows <= UNOPTIMISED_NODES else None
    key = jax.random.key(require_count(seed, "seed", 0))
    sites, factors = jax.device_get(jax.jit(run, compiler_options=options)(key))
    parts = np.concatenate([part.ravel() for part in jax.tree.leaves(factors)])
    if not (parts >= 0).all() or (factors.link is LinkFunction.BERNOULLI and parts.max() > 1):
        raise InputError("Pinned parameters must not be negative, nor probabilities above 1.")
    return sites, factors


def is_latent(site: dict[str, Any]) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def simulate(
    program: Callable[[LinkData], None],
    nodes: pd.Index,
    seed: int,
    pinned: dict[str, Any],
    weights: Weights | None = None,
    **data: Any,
) -> tuple[Network, dict[str, np.ndarray]]:
    """`data` are fields of the `LinkData` that the program is given, which has no link."""
    blank = replace(
        LinkData.from_pairs(len(nodes), np.empty((0, 2), int), weights=weights, sides=sides.of(nodes)), **data
    )
    sites, factors = draw_sites(program, blank, seed, pinned)
    pairs, amounts = draw_links(np.random.default_rng(seed), factors, blank.directed, sites.get("burstiness"))
    blocks, (rows, columns, _) = factors.block_probabilities(has_link(pairs, len(nodes))), factors.shape
    truth = sites | {"membership_shares": factors.memberships(), "block_probabilities": blocks[:rows, -columns:]}
    return Network.from_positions(nodes, pairs, directed=blank.directed, weights=amounts), truth


def draw_links(
    random: np.random.Generator, factors: Factors, directed: bool, burstiness: Any = None
) -> tuple[Int[np.ndarray, "links 2"], Float[np.ndarray, "links"] | None]:
    """Distinct, sorted links, with weights if there is a `burstiness`. With activities the cost follows the events."""
    source, target = (_draw_events if factors.link is LinkFunction.POISSON else _draw_pairs)(random, factors)
    kept = source != target if directed else source < target
    events = np.sort(pair_keys(source[kept], target[kept]))
    links = distinct(events)
    counts = np.searchsorted(events, links, "right") - np.searchsorted(events, links)
    return np.stack(key_ends(links), axis=1), None if burstiness is None else draw_weights(random, counts, burstiness)


def _draw_events(random: np.random.Generator, factors: Factors) -> tuple[np.ndarray, np.ndarray]:
    ends = [np.cumsum(part.T, axis=1, dtype=float) for part in (factors.senders, factors.receivers)]
    expected = np.outer(ends[0][:, -1], ends[1][:, -1]) * factors.blocks
    require_memory(BYTES_PER_EVENT * expected.sum(), f"Drawing {expected.sum():.3g} events", "Lower links, or blocks.")
    events = random.poisson(expected)
    roles = np.divmod(np.repeat(np.arange(events.size), events.ravel()), events.shape[1])
    nodes = np.empty((2, events.sum()), int)
    for end in (0, 1):
        for group, totals in enumerate(ends[end]):
            chosen = roles[end] == group
            nodes[end, chosen] = np.searchsorted(totals, random.random(chosen.sum()) * totals[-1])
    return nodes[0], nodes[1]


def _draw_pairs(random: np.random.Generator, factors: Factors) -> tuple[np.ndarray, np.ndarray]:
    nodes = len(factors.senders)
    rows, cells = max(CELLS_AT_ONCE // nodes, 1), []
    for first in range(0, nodes, rows):
        probability = factors.senders[first : first + rows] @ factors.blocks @ factors.receivers.T
        cells.append(first * nodes + np.flatnonzero(random.random(probability.shape) < probability))
    return np.divmod(np.concatenate(cells), nodes)
