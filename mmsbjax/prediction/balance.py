"""Rescaling factors to a forecast of who will be active. Each node's mix of roles stays."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float
from scipy.optimize import brentq

from mmsbjax.models.factors import Factors
from mmsbjax.network.observed import Observed
from mmsbjax.prediction.sampling import by_shares

SAMPLED_PAIRS = 100_000
WIDEST_SCALING = 5.0  # in logs


def balance(factors: Factors, wanted: Float[np.ndarray, "2 members nodes"]) -> Factors:
    """Rescale each node's rows so that it sends and receives about the wanted events."""
    ends, flows = (factors.senders, factors.receivers), (factors.outflow(), factors.inflow())
    # Both ends move at once, which keeps an undirected network symmetric; the total is then put right.
    senders, receivers = (
        rows * (goal[..., None] / (rows @ flow[..., None] + 1e-20))
        for rows, flow, goal in zip(ends, flows, wanted, strict=True)
    )
    factors = replace(factors, senders=senders, receivers=receivers)
    excess = np.einsum("png,pg->p", senders, factors.outflow()) / wanted[0].sum(axis=1)
    return replace(factors, blocks=factors.blocks / excess[:, None, None])


def event_shares(factors: Factors, among: Bool[np.ndarray, "nodes"]) -> Float[np.ndarray, "2 nodes"]:
    """Each node's share of the events sent, and of those received, over all the members."""
    ends = (factors.senders, factors.outflow()), (factors.receivers, factors.inflow())
    events = np.stack([np.einsum("mng,mg->n", rows, flow, dtype=float) for rows, flow in ends]) * among
    return events / events.sum(axis=1, keepdims=True)


def scale_to_links(
    random: np.random.Generator,
    factors: Factors,
    shares: Float[np.ndarray, "2 nodes"],
    links: float,
    past: Observed,
    events_per_link: float | None,
) -> Factors:
    """Factors that expect so many links among the pairs that are observed, spread over the nodes by `shares`.

    With weights the events are matched instead: where most pairs are linked, the links would leave them wide open.
    """
    wanted = np.repeat(links * shares[:, None], len(factors.blocks), axis=1).astype(np.float32)
    factors = balance(factors, wanted)
    # A link can be several events, and some events fall on self-pairs and unobserved ones.
    source, target, expected = by_shares(random, shares, SAMPLED_PAIRS)
    counted = (source != target) & ~past.is_unobserved(source, target)
    weights = counted / (expected(source, target) * (1 if past.directed else 2))

    def scale(rates: Float[np.ndarray, "pairs"]) -> float:
        if events_per_link is not None:
            return events_per_link * links / (weights @ rates)

        def excess(log_scale: float) -> float:
            return weights @ factors.link.probability(np.exp(log_scale) * rates) - links

        if excess(WIDEST_SCALING) < 0 or excess(-WIDEST_SCALING) > 0:
            return np.exp(-np.sign(excess(0)) * WIDEST_SCALING)
        return np.exp(brentq(excess, -WIDEST_SCALING, WIDEST_SCALING, xtol=1e-3))

    scales = np.array([scale(rates) for rates in factors.rates(source, target)], np.float32)
    return replace(factors, blocks=factors.blocks * scales[:, None, None])
