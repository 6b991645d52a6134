"""Moves on the roles of the Bernoulli model. Each takes a whole row or diagonal of pairs at once."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from mmsbjax.inference.mcmc.moves import move_memberships
from mmsbjax.inference.mcmc.pair_state import ABSENT, LINKED, UNOBSERVED, Likelihoods, PairGibbsState, PairStatus
from mmsbjax.models.links import LinkData
from mmsbjax.models.mmsb import MMSB
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import TINY, cumulative_sum, dot, gather, scatter_add
from mmsbjax.numerics.random import Key

NEWTON_STEPS = 3

type Nodes = Int[Array, "nodes"]


def _index_by_neighbour(likelihoods: Likelihoods, num_endpoints: int) -> Float[Array, "endpoints 3*groups groups"]:
    """For a sender, then a receiver: the likelihood of each role, by the pair's status and the neighbour's role."""
    return jnp.stack([likelihoods.mT, likelihoods][:num_endpoints]).reshape(num_endpoints, -1, likelihoods.shape[-1])


def _get_roles(state: PairGibbsState, endpoint: int, node: Array, neighbour: Array) -> Nodes:
    return gather(state.roles, jnp.full_like(node, endpoint % len(state.roles)), node, neighbour).astype(jnp.int32)


def _set_roles(state: PairGibbsState, source: Nodes, target: Nodes, roles: tuple[Nodes, Nodes], mask: Array) -> Array:
    num_endpoints, num_nodes, _ = state.roles.shape
    endpoint = jnp.repeat(jnp.array([0, num_endpoints - 1]), len(source))
    node = jnp.where(jnp.tile(mask, 2), jnp.concatenate([source, target]), num_nodes)
    values = jnp.concatenate(roles).astype(jnp.uint8)
    return state.roles.at[endpoint, node, jnp.concatenate([target, source])].set(values, mode="drop")


def _add_block_counts(counts: Array, status: Array, roles: tuple[Nodes, Nodes], amount: Array) -> Array:
    cell = (status * counts.shape[1] + roles[0]) * counts.shape[1] + roles[1]
    return scatter_add(counts.ravel(), cell, amount).reshape(counts.shape)


def resample_diagonal(
    key: Key,
    model: MMSB,
    state: PairGibbsState,
    pair_status: PairStatus,
    likelihoods: Likelihoods,
    offset: Array,
    probability: Array,
    data: LinkData,
) -> PairGibbsState:
    """Redraw both roles of the pairs (p, p + offset), each with this `probability`: the paper's Eq. 2 and 3.

    A diagonal holds each node once at each endpoint, so given the blocks its senders are independent, and then its
    receivers are. Under a Dirichlet prior the memberships are summed out, as in the paper.
    """
    mask_key, *role_keys = random.split_key(key, 3)
    num_nodes, node = data.num_used_nodes, jnp.arange(data.num_nodes)
    target, source = (
        jnp.where(node < num_nodes, node + step - num_nodes * (node + step >= num_nodes), node)
        for step in (offset, num_nodes - offset)
    )
    status = gather(pair_status, node, target).astype(jnp.int32)
    mask = (status != UNOBSERVED) & (random.sample_uniform(mask_key, node.shape) < probability)
    if not data.directed:
        mask &= (2 * offset != num_nodes) | (node < offset)  # the middle diagonal lists each pair twice
    role_likelihoods, prior = _index_by_neighbour(likelihoods, 2), model.memberships

    def resample_roles(
        endpoint: int, counts: Array, role: Nodes, neighbour_role: Nodes, status: Array, mask: Array
    ) -> tuple[Array, Array]:
        cells = node * model.groups
        others = scatter_add(counts.ravel(), cells + role, -1 * mask).reshape(counts.shape)
        weights = prior.concentration + others if prior.other is None else state.memberships
        weights *= gather(role_likelihoods[endpoint], status * model.groups + neighbour_role)
        role, _ = random.sample_categorical(role_keys[endpoint], weights)
        return scatter_add(others.ravel(), cells + role, mask).reshape(counts.shape), role

    old = _get_roles(state, 0, node, target), _get_roles(state, -1, target, node)
    counts, sender = resample_roles(0, state.node_counts, *old, status, mask)
    counts, receiver = resample_roles(1, counts, *(gather(part, source) for part in (old[1], sender, status, mask)))
    new = sender, gather(receiver, target)
    blocks = _add_block_counts(_add_block_counts(state.block_counts, status, old, -1 * mask), status, new, mask)
    return state._replace(roles=_set_roles(state, node, target, new, mask), node_counts=counts, block_counts=blocks)


class IncidentPairs(NamedTuple):
    """What a node's move reads of the large arrays."""

    status: Int[Array, "endpoints nodes"]
    roles: Int[Array, "endpoints nodes"]
    neighbour_roles: Int[Array, "endpoints nodes"]
    memberships: Float[Array, "groups"]


def read_incident_pairs(state: PairGibbsState, pair_status: PairStatus, node: Array) -> IncidentPairs:
    status = jnp.stack([pair_status[node], pair_status[:, node]][: len(state.roles)])
    columns = status, state.roles[:, node], state.roles[:, :, node][::-1]
    return IncidentPairs(*(column.astype(jnp.int32) for column in columns), state.memberships[node])  # type: ignore[call-arg]


def move_node(
    key: Key, model: MMSB, state: PairGibbsState, pairs: IncidentPairs, likelihoods: Likelihoods, node: Array
) -> tuple[PairGibbsState, Bool[Array, ""]]:
    """Move a node's memberships with its roles on absent pairs summed out, then redraw all its roles.

    Those roles, two for each other node, would otherwise keep the memberships where they are.
    """
    move_key, role_key = random.split_key(key)
    num_endpoints, num_groups = len(state.roles), model.groups
    pair_class = (jnp.arange(num_endpoints)[:, None] * 3 + pairs.status) * num_groups + pairs.neighbour_roles
    role_likelihoods = _index_by_neighbour(likelihoods, num_endpoints)

    def count_roles(roles: Array) -> Int[Array, "endpoints 3 neighbour_role role"]:
        zeros = jnp.zeros(num_endpoints * 3 * num_groups**2, jnp.int32)
        counts = scatter_add(zeros, pair_class * num_groups + roles, pairs.status != UNOBSERVED)
        return counts.reshape(num_endpoints, 3, num_groups, num_groups)

    before = count_roles(pairs.roles)
    num_absent = before[:, ABSENT].sum(axis=-1).ravel().astype(jnp.float32)
    link_probabilities = role_likelihoods[:, LINKED * num_groups : (LINKED + 1) * num_groups].reshape(-1, num_groups)
    concentration = model.memberships.concentration + before[:, LINKED].sum(axis=(0, 1))
    # Linearize the absent pairs' log-likelihood at zero, then again at the centre of the proposal that this gives.
    rates = _compute_proposal_rates(concentration, dot(num_absent, link_probabilities))
    centre = random.to_simplex(concentration / rates)
    costs = dot(num_absent / jnp.maximum(1 - dot(link_probabilities, centre), 1e-6), link_probabilities)

    def compute_log_ratio(old: Array, new: Array) -> Array:
        log_absent = [jnp.log1p(-jnp.minimum(dot(link_probabilities, row), 1 - 1e-7)) for row in (old, new)]
        return dot(num_absent, log_absent[1] - log_absent[0])

    rates = _compute_proposal_rates(concentration, costs)
    memberships, is_accepted = move_memberships(
        move_key, model.memberships, pairs.memberships, concentration, rates, compute_log_ratio
    )
    cdfs = cumulative_sum(role_likelihoods.reshape(-1, num_groups) * memberships + TINY)
    roles = random.sample_from_cdfs(role_key, cdfs, pair_class.ravel()).reshape(pair_class.shape)
    after = count_roles(roles)
    change = after - before
    state = state._replace(
        roles=state.roles.at[:, node].set(roles.astype(jnp.uint8)),
        node_counts=state.node_counts.at[node].set(after.sum(axis=(0, 1, 2))),
        block_counts=state.block_counts + change[0].mT + (change[1] if num_endpoints == 2 else 0),
        memberships=state.memberships.at[node].set(memberships),
    )
    return state, is_accepted


def _compute_proposal_rates(concentration: Float[Array, "groups"], costs: Float[Array, "groups"]) -> Array:
    """The rates `shift + costs` at which `concentration / rates` sums to 1, by Newton's method from below."""
    costs, total = costs - costs.min(), concentration.sum()

    def update(_: Array, shift: Array) -> Array:
        centre = concentration / (shift + costs)
        return shift + centre.sum() * (centre.sum() - 1) / (centre / (shift + costs)).sum()

    shift = jnp.maximum((concentration - costs).max(), total - (concentration * costs).sum() / total)
    return jnp.maximum(lax.fori_loop(0, NEWTON_STEPS, update, shift), concentration.min()) + costs


def update_pairs(
    key: Key, state: PairGibbsState, likelihoods: Likelihoods, source: Nodes, target: Nodes, old: Array, new: Array
) -> tuple[PairGibbsState, Float[Array, ""]]:
    """Draw roles for distinct pairs whose status changes from `old` to `new`.

    Returns the log of the ratio of the new statuses' probability to the old ones', with the roles summed out.
    """
    sender_key, receiver_key = random.split_key(key)
    num_groups, is_changed = len(state.blocks), old != new
    senders, receivers = gather(state.memberships, source), gather(state.memberships, target)
    linked = dot(receivers, likelihoods[LINKED].T)
    probability = jnp.clip((senders * linked).sum(axis=1), TINY, 1 - 1e-7)
    by_role = jnp.select([new[:, None] == LINKED, new[:, None] == ABSENT], [linked, jnp.maximum(1 - linked, 0)], 1)
    sender, _ = random.sample_categorical(sender_key, senders * by_role)
    receiver, _ = random.sample_categorical(receiver_key, receivers * gather(likelihoods, new, sender))

    def compute_log_probability(status: Array) -> Array:
        return jnp.select([status == LINKED, status == ABSENT], [jnp.log(probability), jnp.log1p(-probability)], 0)

    before = _get_roles(state, 0, source, target), _get_roles(state, -1, target, source)
    roles = jnp.concatenate([before[0], sender]), jnp.concatenate([before[1], receiver])
    status = jnp.concatenate([old, new])
    amount = jnp.concatenate([-1 * is_changed, is_changed]) * (status != UNOBSERVED)
    cells = [jnp.tile(node, 2) * num_groups + role for node, role in zip((source, target), roles, strict=True)]
    node_counts = scatter_add(state.node_counts.ravel(), jnp.concatenate(cells), jnp.tile(amount, 2))
    state = state._replace(
        roles=_set_roles(state, source, target, (sender, receiver), is_changed),
        node_counts=node_counts.reshape(-1, num_groups),
        block_counts=_add_block_counts(state.block_counts, status, roles, amount),
    )
    return state, (compute_log_probability(new) - compute_log_probability(old)).sum()
