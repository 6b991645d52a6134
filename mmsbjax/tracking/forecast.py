"""From the particles to the next interval's link probabilities."""

from dataclasses import replace
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.models.factors import Factors
from mmsbjax.network.pairs import find
from mmsbjax.prediction.balance import balance, event_shares
from mmsbjax.tracking.stream import ParticleSet, Stream

EVEN_SHARE = 0.1  # of a silent node's memberships, since groups drift while it is away
AVERAGE_LINKS = 10


def forecast(
    stream: Stream, factors: Factors, nodes: Int[np.ndarray, "chosen"], forgets: bool, start: Any = None
) -> Factors:
    """The particles' `factors`, for any known nodes, scaled to the interval at `start`: by default the next."""
    particle_set, activity = stream.particle_set, stream.memory.activity
    assert particle_set is not None
    scale = activity.expected_links(start) / particle_set.exposures
    factors = replace(factors, blocks=factors.blocks * scale[:, None, None].astype(np.float32))
    slots = find(particle_set.active, nodes)
    held = particle_set.present[:, slots] & (slots >= 0)
    shares = activity.shares(particle_set.active, np.ones(len(stream.nodes), bool), stream.observed.sides).astype(
        np.float32
    )
    active_shares, own_shares, last_memberships = (
        shares[:, particle_set.active],
        shares[:, nodes],
        stream.memberships[nodes],
    )
    if not factors.has_activities:
        # Even so, a node that has left must not be forecast at the rate of those that stay.
        quietness = np.minimum(own_shares.mean(axis=0) / active_shares.mean(), 1)
        memberships = np.where(held[..., None], factors.senders[:, slots], last_memberships * quietness[:, None])
        return replace(factors, senders=memberships, receivers=memberships)

    events = _events_with_held_nodes(factors, active_shares, particle_set.present)
    if particle_set.sites:  # the shares are of links, and some nodes' links have more events than others'
        active_shares = active_shares * _events_per_link(factors, particle_set, stream.observed.directed)
    if forgets:
        factors = balance(factors, events[..., None] * active_shares[:, None] * particle_set.present)
    sent, received = events[..., None] * own_shares[:, None]
    sending, receiving = last_memberships[:, : factors.shape.sending], last_memberships[:, -factors.shape.receiving :]
    senders = _with_silent_nodes(factors.senders[:, slots], held, sending, factors.outflow(), sent)
    receivers = _with_silent_nodes(factors.receivers[:, slots], held, receiving, factors.inflow(), received)
    return replace(factors, senders=senders, receivers=receivers)


def _events_per_link(factors: Factors, particle_set: ParticleSet, directed: bool) -> Float[np.ndarray, "2 active"]:
    """For each end, each node's over the average. A node with few links is taken for nearly average."""
    pairs, kept = (
        np.searchsorted(particle_set.active, particle_set.retained.pairs),
        particle_set.retained.masks.mean(axis=0),
    )
    links = np.stack([np.bincount(end, kept, len(particle_set.active)) for end in pairs.T])
    links = links if directed else links + links[::-1]
    events = event_shares(factors, particle_set.present.sum(axis=0) > 0) * links.sum(axis=1, keepdims=True)
    return ((events + AVERAGE_LINKS) / (links + AVERAGE_LINKS)).astype(np.float32)


def _events_with_held_nodes(
    factors: Factors, shares: Float[np.ndarray, "2 active"], present: Bool[np.ndarray, "particles active"]
) -> Float[np.ndarray, "2 particles"]:
    """For each end of a link, the events whose other end is a node that the particle holds."""
    return factors.blocks.sum(axis=(1, 2)) * (shares[::-1] @ present.T.astype(np.float32))


def _with_silent_nodes(
    rows: Float[np.ndarray, "particles chosen groups"],
    held: Bool[np.ndarray, "particles chosen"],
    memberships: Float[np.ndarray, "chosen groups"],
    flow: Float[np.ndarray, "particles groups"],
    events: Float[np.ndarray, "particles chosen"],
) -> Float[np.ndarray, "particles chosen groups"]:
    """Fill in the rows that a particle does not hold, from their last memberships and the events wanted of them."""
    particle, silent = np.nonzero(~held)
    roles = (1 - EVEN_SHARE) * memberships[silent] + EVEN_SHARE / flow.shape[1]
    # Memberships are shares of events, so a busy group needs less weight; the mean keeps an empty one in bounds.
    profile = roles / (flow + flow.mean(axis=1, keepdims=True))[particle]
    events_given = np.einsum("ng,ng->n", profile, flow[particle])
    rows[particle, silent] = profile * (events[particle, silent] / events_given)[:, None]
    return rows
