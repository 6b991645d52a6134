"""The likelihood of all the snapshots at once."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from mmsbjax.models.cemmb_data import LINKS_AT_ONCE, Cells, SnapshotData
from mmsbjax.models.factors import Factors
from mmsbjax.models.likelihoods import CELLS_AT_ONCE, log_likelihood
from mmsbjax.models.link_function import LinkFunction
from mmsbjax.models.links import LinkData
from mmsbjax.models.weights import log_count_odds
from mmsbjax.numerics.arrays import dot, for_chunks, gather, get_chunk_size, scatter_add, slice_chunk, sum_unrolled

type Rows = Float[Array, "cells groups"]
type Gradients = tuple[Rows, Rows, Any]
type Term = Callable[[Array, Any, Any], Array]  # of the cells' rates and counts, and the burstiness


def snapshots_log_likelihood(factors: Factors, data: SnapshotData, burstiness: Any = None) -> Float[Array, ""]:
    """Each snapshot scored as if it had no link, then the links and unobserved pairs of all of them put right."""
    blank = LinkData.from_pairs(data.num_nodes, np.empty((0, 2), int), directed=data.directed)

    def all_absent(snapshot: tuple[Factors, Array]) -> Array:
        return log_likelihood(snapshot[0], replace(blank, node_mask=snapshot[1], buckets=data.buckets))

    at_once = factors.link is LinkFunction.POISSON or data.num_times * data.num_nodes**2 <= CELLS_AT_ONCE
    each = jax.vmap(all_absent) if at_once else partial(lax.map, jax.checkpoint(all_absent))
    reach, receivers = (
        part.reshape(data.present.size, -1) for part in (dot(factors.senders, factors.blocks), factors.receivers)
    )
    total, link = each((factors, data.present)).sum(), factors.link
    if data.weights is None or burstiness is None:
        total += _sum_over(lambda rate, *_: link.log_odds(rate), reach, receivers, None, data.links, None)
    else:
        total += _sum_over(log_count_odds, reach, receivers, burstiness, data.links, data.weights.counts)
    if data.listed:
        total -= _sum_over(lambda rate, *_: link.log_absent(rate), reach, receivers, None, data.listed, None)
    return total


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sum_over(term: Term, reach: Rows, receivers: Rows, burstiness: Any, cells: Cells, counts: Any) -> Float[Array, ""]:
    """The sum of the term over the cells."""
    return _sum_with_gradients(term, reach, receivers, burstiness, cells, counts)[0]


def _sum_with_gradients(
    term: Term, reach: Rows, receivers: Rows, burstiness: Any, cells: Cells, counts: Any
) -> tuple[Array, Gradients]:
    """Both in one pass, a chunk at a time, so that no array of links by groups leaves the cache."""
    size = get_chunk_size(LINKS_AT_ONCE, cells.ends.shape[1])
    columns = *cells.ends, *([] if counts is None else [counts])

    def add(first: Array, carry: tuple[Array, Gradients]) -> tuple[Array, Gradients]:
        total, (by_reach, by_receivers, by_burstiness) = carry
        used, (source, target, *count) = slice_chunk(first, size, cells.length, *columns)
        left, right = gather(reach, source), gather(receivers, target)

        def part(rates: Array, burstiness: Any) -> Array:
            return jnp.where(used, term(rates, count and jnp.maximum(count[0], 1), burstiness), 0).sum()

        terms, (slopes, slope) = jax.value_and_grad(part, (0, 1))(sum_unrolled(left * right), burstiness)
        slopes = jnp.where(used, slopes, 0)[:, None]
        by_ends = scatter_add(by_reach, source, slopes * right), scatter_add(by_receivers, target, slopes * left)
        return total + terms, (*by_ends, jax.tree.map(jnp.add, by_burstiness, slope))

    nothing = jnp.zeros((), reach.dtype), jax.tree.map(jnp.zeros_like, (reach, receivers, burstiness))
    return for_chunks(cells.length, size, add, nothing)


_sum_over.defvjp(
    _sum_with_gradients, lambda _, gradients, weight: (*jax.tree.map(lambda part: weight * part, gradients), None, None)
)
