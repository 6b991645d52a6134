"""The state of the Bernoulli model's kernel: two roles for every pair, their counts, and the parameters."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import digamma
from jaxtyping import Float, Int, UInt8

from mmsbjax.errors import InputError
from mmsbjax.inference.mcmc.base import BlockShape
from mmsbjax.inference.mcmc.moves import move_blocks, move_memberships, sample_dirichlet
from mmsbjax.models.base import InitialValues
from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData
from mmsbjax.models.mmsb import DEFAULT_PSI, MMSB
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import TINY
from mmsbjax.numerics.random import Key

ABSENT, LINKED, UNOBSERVED = 0, 1, 2
MAX_GROUPS = 256  # a role is one byte
MINKA_STEPS = 5
INITIAL_PROPORTION = 0.9  # of a node's memberships, on its cluster

type PairStatus = UInt8[Array, "nodes nodes"]
type Likelihoods = Float[Array, "3 groups groups"]


class PairGibbsState(NamedTuple):
    """One sample of the parameters and the latent roles of `MMSB`.

    Attributes:
        memberships: The site `memberships`, with a row for each node.
        blocks: The site `blocks`.
        psi: The Beta prior's parameters for linked and absent pairs, if the model estimates them.
        roles: `roles[0, p, q]` is p's role when it sends to q, and `roles[-1, p, q]` its role when it receives from q.
        node_counts: Each node's roles, over the observed pairs.
        block_counts: The absent and the linked pairs, by roles. An undirected pair may be in either orientation.
    """

    memberships: Float[Any, "nodes groups"]
    blocks: Float[Any, "groups groups"]
    psi: Float[Any, "2"]
    roles: UInt8[Any, "endpoints nodes nodes"]
    node_counts: Int[Any, "nodes groups"]
    block_counts: Int[Any, "3 groups groups"]


def init(model: MMSB, initial_values: InitialValues) -> PairGibbsState:
    """`update_roles` then draws the roles, given the clustering."""
    values = model.get_initial_values(initial_values, INITIAL_PROPORTION)
    return _build_state(values["memberships"], values["blocks"], initial_values.data.directed)


def init_uniform(model: MMSB, initial_values: InitialValues) -> PairGibbsState:
    """For uniformly random roles, as in the paper."""
    data, num_groups = initial_values.data, model.groups
    memberships = np.full((data.num_nodes, num_groups), 1 / num_groups, np.float32)
    return _build_state(memberships, np.full((num_groups, num_groups), 0.5, np.float32), data.directed)


def _build_state(memberships: np.ndarray, blocks: np.ndarray, directed: bool) -> PairGibbsState:
    num_nodes, num_groups = memberships.shape
    if num_groups > MAX_GROUPS:
        raise InputError(f"Sampling MMSB takes at most {MAX_GROUPS} groups. Use mx.SVI(), or DegreeCorrectedMMSB.")
    return PairGibbsState(
        memberships=memberships,
        blocks=blocks,
        psi=np.array(DEFAULT_PSI, np.float32),
        roles=np.zeros((1 + directed, num_nodes, num_nodes), np.uint8),
        node_counts=np.zeros((num_nodes, num_groups), np.int32),
        block_counts=np.zeros((3, num_groups, num_groups), np.int32),
    )


def reindex(state: PairGibbsState, order: Int[Any, "nodes"], _: BlockShape) -> PairGibbsState:
    """A new node copies the first, with no counts, until `extend` draws it."""
    index = order.clip(min=0)
    return state._replace(
        memberships=state.memberships[index],
        roles=state.roles.take(index, axis=1).take(index, axis=2),
        node_counts=state.node_counts[index] * (order >= 0)[:, None],
    )


def compute_factors(model: MMSB, state: PairGibbsState, data: LinkData) -> Factors:
    return Factors.of_memberships(state.memberships, model.link_blocks(state.blocks, data))


def compute_pair_status(data: LinkData) -> PairStatus:
    num_nodes, node = data.num_nodes, jnp.arange(data.num_nodes)
    is_observed = data.node_mask[:, None] & data.node_mask & (node[:, None] != node)
    if data.buckets is not None:
        bucket, hidden = map(jnp.asarray, data.buckets)
        is_observed &= ~hidden[bucket][:, bucket]
    status = jnp.where(is_observed, jnp.uint8(ABSENT), jnp.uint8(UNOBSERVED))

    def set_status(status: PairStatus, source: Array, target: Array, is_valid: Array, value: int) -> PairStatus:
        return status.at[jnp.where(is_valid, source, num_nodes), target].set(value, mode="drop")

    if data.missing_pairs is not None:
        source, target, row_starts = data.missing_pairs
        status = set_status(status, source, target, jnp.arange(len(source)) < row_starts[-1], UNOBSERVED)
    status = set_status(status, data.source, data.target, data.edge_mask, LINKED)
    return status if data.directed else set_status(status, data.target, data.source, data.edge_mask, LINKED)


def compute_likelihoods(model: MMSB, blocks: Array, data: LinkData) -> Likelihoods:
    """The probability of each status, given the sender's and the receiver's role."""
    linked = model.link_blocks(blocks, data)
    return jnp.stack([1 - linked, linked, jnp.ones_like(linked)])


def sample_blocks(key: Key, model: MMSB, state: PairGibbsState, data: LinkData) -> PairGibbsState:
    """The blocks given the roles, after psi's fixed-point steps if the model asks for them."""
    thin_key, gamma_key, move_key = random.split_key(key, 3)
    counts = state.block_counts[:UNOBSERVED]
    # Undirected counts are folded onto the upper triangle, which the model uses.
    absent, linked = (counts if data.directed else jnp.triu(counts) + jnp.triu(counts.mT, 1)).astype(jnp.float32)
    if model.sparsity:
        # An absent pair failed either its block's trial or rho's, which says nothing of the block.
        ceiling = model.ceiling(data)
        block_failure = ceiling * (1 - state.blocks) / (1 - ceiling * state.blocks)
        absent = jax.random.binomial(random.to_jax_key(thin_key), absent, jnp.clip(block_failure, 0, 1))
    counts = jnp.stack([linked, absent])
    psi = estimate_psi(state.psi, counts) if model.estimates_psi else state.psi
    shapes = counts + (psi[:, None, None] if model.estimates_psi else jnp.stack(model.blocks[:2]))
    logs = random.sample_log_gamma(gamma_key, shapes)
    proposal = jnp.clip(jax.nn.sigmoid(logs[0] - logs[1]), TINY, 1 - 2e-7)
    conditional = shapes[0], lambda blocks: (1 - shapes[1]) * jnp.log1p(-blocks)
    return state._replace(blocks=move_blocks(move_key, model.blocks, state.blocks, proposal, *conditional), psi=psi)


def estimate_psi(psi: Float[Array, "2"], counts: Float[Array, "2 groups groups"]) -> Float[Array, "2"]:
    """Steps of Minka's (2000) fixed point for the Beta-binomial likelihood of the blocks' counts."""

    def update(_: Array, psi: Array) -> Array:
        numerator = (digamma(counts + psi[:, None, None]) - digamma(psi)[:, None, None]).sum(axis=(1, 2))
        denominator = (digamma(counts.sum(axis=0) + psi.sum()) - digamma(psi.sum())).sum()
        return jnp.where(denominator > 0, jnp.clip(psi * numerator / denominator, 1e-3, 1e4), psi)

    return lax.fori_loop(0, MINKA_STEPS, update, psi)


def sample_memberships(key: Key, model: MMSB, state: PairGibbsState) -> PairGibbsState:
    """Every node's memberships given all its roles."""
    prior = model.memberships
    concentration = prior.concentration + state.node_counts
    if prior.other is None:
        return state._replace(memberships=sample_dirichlet(key, concentration))
    columns = state.memberships.T, concentration.T, jnp.ones_like(concentration.T)
    return state._replace(memberships=move_memberships(key, prior, *columns, lambda *_: jnp.zeros(()))[0].T)
