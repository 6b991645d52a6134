"""The two likelihoods, with the role indicators summed out, and the statement that ends a NumPyro program."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax import Array
from jaxtyping import Float

from mmsbjax.errors import InputError
from mmsbjax.models.factors import Factors
from mmsbjax.models.link_function import LinkFunction
from mmsbjax.models.links import LinkData
from mmsbjax.models.weights import log_count_odds, require_choice, sample_burstiness
from mmsbjax.numerics.arrays import dot, for_chunks, gather, get_chunk_size, get_loop_bound, sum_rows

FACTOR_SITES = ("link_senders", "link_blocks", "link_receivers")
LIKELIHOOD_SITES = {LinkFunction.POISSON: "poisson_links", LinkFunction.BERNOULLI: "bernoulli_links"}

CELLS_AT_ONCE = 1 << 21


def observe(
    data: LinkData,
    memberships: Float[Array, "nodes groups"],
    blocks: Float[Array, "groups groups"],
    *,
    sending: Float[Array, "nodes"] | None = None,
    receiving: Float[Array, "nodes"] | None = None,
    weighted: bool | None = None,
) -> None:
    """End a NumPyro model of `data` with the likelihood of its links.

    With `x = memberships[p] @ blocks @ memberships[q]`, p links to q with probability `x` or, given activities,
    `1 - exp(-sending[p] * receiving[q] * x)`. One activity alone serves for both ends. On an undirected network,
    `blocks` is averaged with its transpose and only one activity is allowed.

    With activities, weights are modelled as `weighted` says (see `DegreeCorrectedMMSB`), which adds the site
    `burstiness`. There may also be two modes: a source's memberships are then of the rows of `blocks`, and a target's
    are of the columns.
    """
    groups = jnp.shape(memberships)[-1] if jnp.ndim(memberships) else 0
    for name, value, shape in (
        ("memberships", memberships, (data.num_nodes, groups)),
        ("blocks", blocks, (groups, groups)),
        ("sending", sending, (data.num_nodes,)),
        ("receiving", receiving, (data.num_nodes,)),
    ):
        if value is not None and jnp.shape(value) != shape:
            raise InputError(f"observe: {name} has shape {jnp.shape(value)}, and needs {shape}.")
    if not data.directed:
        if not (sending is None or receiving is None or sending is receiving):
            raise InputError("observe: an undirected network has one activity a node. Pass `sending` alone.")
        blocks = (blocks + blocks.T) / 2
    activities = [activity for activity in (sending, receiving) if activity is not None]
    if activities:
        senders, receivers = (activities[end][:, None] * memberships for end in (0, -1))
        if data.two_mode:
            senders, receivers = senders * data.endpoint_mask[:, :1], receivers * data.endpoint_mask[:, 1:]
        observe_links(
            Factors.with_activities(senders, blocks, receivers, data.two_mode), data, require_choice(weighted)
        )
    elif weighted or data.two_mode:
        what = "weights" if weighted else "a two-mode network"
        raise InputError(
            f"observe needs activities to model {what}. Pass `sending`, if only as jnp.ones(data.num_nodes)."
        )
    else:
        observe_links(Factors.of_memberships(memberships, blocks), data, False)


def observe_links(factors: Factors, data: LinkData, weighted: bool | None) -> None:
    burstiness = None if data.weights is None or weighted is False else sample_burstiness(data.weights)
    observe_factors(factors, log_likelihood(factors, data, burstiness), weighted)


def observe_factors(factors: Factors, log_density: Float[Array, ""], weighted: bool | None = False) -> None:
    """Leave the factors and the choice of weights in the program's trace, and add the log-likelihood to it."""
    for name, value in zip(FACTOR_SITES, (factors.senders, factors.blocks, factors.receivers), strict=True):
        numpyro.deterministic(name, value)
    facts = {"is_auxiliary": True, "weighted": weighted, "two_mode": factors.two_mode}
    numpyro.sample(LIKELIHOOD_SITES[factors.link], dist.Unit(log_density), obs=jnp.zeros(0), infer=facts)


def traced_weighting(trace: dict[str, Any]) -> bool | None:
    """The `weighted` that a run of a program passed to `observe`."""
    return trace[LIKELIHOOD_SITES[traced_factors(trace).link]]["infer"]["weighted"]


def traced_factors(trace: dict[str, Any]) -> Factors:
    """The factors that a run of a program passed to `observe`."""
    if FACTOR_SITES[0] not in trace:
        raise InputError("The model never calls mx.observe(data, memberships, blocks). Make that its last line.")
    senders, blocks, receivers = (trace[name]["value"] for name in FACTOR_SITES)
    if site := trace.get(LIKELIHOOD_SITES[LinkFunction.POISSON]):
        return Factors.with_activities(senders, blocks, receivers, site["infer"]["two_mode"])
    return Factors.of_memberships(senders, blocks)


def log_likelihood(factors: Factors, data: LinkData, burstiness: Any = None) -> Float[Array, ""]:
    """Every observed pair scored as absent, plus the log odds of the records. Undirected blocks must be symmetric.

    The weights count if there are any, and a `burstiness` for them.
    """
    reach = dot(factors.senders * data.node_mask[:, None], factors.blocks)
    receivers = factors.receivers * data.node_mask[:, None]
    factorises = factors.link is LinkFunction.POISSON
    absent = -_observed_rate(reach, receivers, data) if factorises else _observed_absences(reach, receivers, data)

    def log_odds(at: Array, rate: Array) -> Array:
        share = gather(data.exposure_fraction, at)
        rate *= jnp.where(share > 0, share, 1)
        if data.weights is None or burstiness is None:
            return jnp.where(share > 0, factors.link.log_odds(rate), 0)
        return jnp.where(
            share > 0, log_count_odds(rate, jnp.maximum(gather(data.weights.counts, at), 1), burstiness), 0
        )

    records = _sum_over(reach, receivers, data.source, data.target, data.num_used_edges, log_odds)
    return records + (absent if data.directed else absent / 2)


def _sum_over(
    reach: Array, receivers: Array, source: Any, target: Any, count: Any, term: Callable[[Array, Array], Array]
) -> Float[Array, ""]:
    """The sum of `term(position, rate)` over the first `count` listed pairs."""
    if not len(source):
        return jnp.zeros(())
    # A chunk's gradient costs a pass over the nodes, so chunks grow with them.
    chunks = -(-len(source) // max(get_chunk_size(1 << 14, len(source), reach.shape[1]), 4 * len(reach)))
    size = -(-len(source) // chunks)

    def add(first: Array, total: Array) -> Array:
        position = first + jnp.arange(size)
        at = jnp.minimum(position, len(source) - 1)
        rate = sum_rows(gather(reach, gather(source, at)) * gather(receivers, gather(target, at)))
        return total + jnp.where(position < count, term(at, rate), 0).sum()

    return for_chunks(get_loop_bound(count, len(source)), size, add, jnp.zeros(()))


def _sum_over_listed(reach: Array, receivers: Array, data: LinkData, term: Callable[[Array], Array]) -> Array:
    if data.missing_pairs is None:
        return jnp.zeros(())
    source, target, row_starts = data.missing_pairs
    count = len(source) if data.used_sizes is None else row_starts[-1]
    return _sum_over(reach, receivers, source, target, count, lambda _, rate: term(rate))


def _observed_rate(reach: Array, receivers: Array, data: LinkData) -> Float[Array, ""]:
    """The total rate of the observed ordered pairs. It factorises, so its cost is linear in the nodes."""
    own = (reach * receivers).sum(axis=1)
    if data.buckets is None:
        total = dot(reach.sum(axis=0), receivers.sum(axis=0)) - own.sum()
    else:
        bucket, hidden = map(jnp.asarray, data.buckets)
        sent, received = (jax.ops.segment_sum(part, bucket, len(hidden)) for part in (reach, receivers))
        total = (dot(sent, received.T) * ~hidden).sum() - (own * ~hidden[bucket, bucket]).sum()
    return total - _sum_over_listed(reach, receivers, data, lambda rate: rate)


def _observed_absences(reach: Array, receivers: Array, data: LinkData) -> Float[Array, ""]:
    """The log probability that every observed ordered pair is absent, a few rows at a time to bound the memory."""
    nodes, log_absent = len(reach), LinkFunction.BERNOULLI.log_absent
    chunks = -(-nodes * nodes // CELLS_AT_ONCE)
    rows = -(-nodes // chunks)

    def add(first: Array, total: Array) -> Array:
        row = first + jnp.arange(rows)
        at = jnp.minimum(row, nodes - 1)
        observed = (row < nodes)[:, None] & (row[:, None] != jnp.arange(nodes))
        if data.buckets is not None:
            bucket, hidden = map(jnp.asarray, data.buckets)
            observed &= ~hidden[bucket[at]][:, bucket]
        return total + jnp.where(observed, log_absent(dot(gather(reach, at), receivers.T)), 0).sum()

    total = for_chunks(nodes, rows, jax.checkpoint(add) if chunks > 1 else add, jnp.zeros(()))
    return total - _sum_over_listed(reach, receivers, data, log_absent)


def observed_pairs(data: LinkData) -> Float[Array, ""]:
    """The number of pairs that are linked or absent."""
    present = jnp.asarray(data.node_mask, jnp.float32)[:, None]
    return _observed_rate(present, present, data) / (1 if data.directed else 2)
