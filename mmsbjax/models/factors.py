"""The form that every model shares: a link function applied to `senders @ blocks @ receivers.T`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.models.link_function import LinkFunction
from mmsbjax.models.shape import Shape
from mmsbjax.network.pairs import Nodes
from mmsbjax.numerics.arrays import TINY, get_namespace, sum_columns

PAIRS_AT_ONCE = 1 << 13


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Factors:
    """U, B and V. Leading axes, if any, are chains, particles or draws.

    With activities, U and V are the memberships times each node's activity. Without, both are the memberships.
    With two modes, U has a column for each of the sources' groups and is 0 for the targets, and V is the reverse.
    """

    senders: Float[Any, "*batch nodes groups"]
    blocks: Float[Any, "*batch groups groups"]
    receivers: Float[Any, "*batch nodes groups"]
    link: LinkFunction = field(metadata={"static": True})
    has_activities: bool = field(metadata={"static": True})
    two_mode: bool = field(default=False, metadata={"static": True})

    @classmethod
    def with_activities(cls, senders: Any, blocks: Any, receivers: Any, two_mode: bool = False) -> Self:
        return cls(senders, blocks, receivers, LinkFunction.POISSON, has_activities=True, two_mode=two_mode)

    @classmethod
    def of_memberships(cls, memberships: Any, blocks: Any) -> Self:
        return cls(memberships, blocks, memberships, LinkFunction.BERNOULLI, has_activities=False)

    @classmethod
    def stack(cls, members: Sequence[Self]) -> Self:
        return jax.tree.map(lambda *parts: np.stack(parts), *members)

    @property
    def shape(self) -> Shape:
        return Shape(self.blocks.shape[-2], self.blocks.shape[-1], self.two_mode)

    def map(self, change: Callable[[Any], Any]) -> Self:
        return jax.tree.map(change, self)

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda part: part[index])

    def trimmed(self, nodes: int, shape: Shape) -> Self:
        """Without the padding."""
        senders, receivers = self.senders[..., :nodes, : shape.sending], self.receivers[..., :nodes, : shape.receiving]
        blocks = self.blocks[..., : shape.sending, : shape.receiving]
        return replace(self, senders=senders, blocks=blocks, receivers=receivers)

    def with_average_node(self, nodes: Int[np.ndarray, "2"]) -> Self:
        """With one more row, the mean of so many senders and receivers. Those that have no row count as silent."""
        senders, receivers = (
            np.concatenate([part, _column_sums(part)[..., None, :] / int(count)], axis=-2)
            for part, count in zip((self.senders, self.receivers), nodes, strict=True)
        )
        return replace(self, senders=senders, receivers=receivers)

    def relabelled(self, order: Int[np.ndarray, "groups"]) -> Self:
        """Group g of the result is group `order[g]` of this, which is on the same side."""
        split = self.shape.split
        rows, columns = (order, order) if split is None else (order[:split], order[split:] - split)
        senders, receivers = self.senders.take(rows, axis=-1), self.receivers.take(columns, axis=-1)
        blocks = self.blocks.take(rows, axis=-2).take(columns, axis=-1)
        return replace(self, senders=senders, blocks=blocks, receivers=receivers)

    def rates(self, source: Int[np.ndarray, "pairs"], target: Int[np.ndarray, "pairs"]) -> Float[np.ndarray, "..."]:
        """U B V^T at the given pairs, with the batch axes in front."""
        few = len(source) < self.senders.shape[-2]
        reach = self.senders if few else self.senders @ self.blocks
        rates = np.empty((*self.blocks.shape[:-2], len(source)))
        for first in range(0, len(source), PAIRS_AT_ONCE):
            chunk = slice(first, first + PAIRS_AT_ONCE)
            left, right = reach.take(source[chunk], axis=-2), self.receivers.take(target[chunk], axis=-2)
            rates[..., chunk] = np.einsum("...k,...k->...", left @ self.blocks if few else left, right)
        return rates

    def probabilities(self, source: Nodes, target: Nodes) -> Float[np.ndarray, "*batch pairs"]:
        return self.link.probability(self.rates(source, target))

    def outflow(self) -> Float[np.ndarray, "*batch groups"]:
        """The rate towards all nodes of one unit of `senders`, by group."""
        return (self.blocks @ _column_sums(self.receivers)[..., None])[..., 0]

    def inflow(self) -> Float[np.ndarray, "*batch groups"]:
        return (_column_sums(self.senders)[..., None, :] @ self.blocks)[..., 0, :]

    def memberships(self, nodes: slice = slice(None)) -> Float[np.ndarray, "*batch nodes groups"]:
        """With activities, each node's share of its expected events: the likelihood does not fix U's own scale."""
        weights, receivers = self.senders[..., nodes, :], self.receivers[..., nodes, :]
        if self.two_mode:
            sent, received = weights * self.outflow()[..., None, :], receivers * self.inflow()[..., None, :]
            # A node with no events is spread evenly, over both sides if nothing tells which is its own.
            own = [~other.any(axis=-1, keepdims=True) * np.float32(TINY) for other in (receivers, weights)]
            weights = get_namespace(sent).concatenate([sent + own[0], received + own[1]], axis=-1)
        elif self.has_activities:
            weights = weights * self.outflow()[..., None, :] + receivers * self.inflow()[..., None, :] + TINY
        return weights / weights.sum(axis=-1, keepdims=True)

    def block_probabilities(
        self, linked: Bool[np.ndarray, "nodes"] | None = None, into: Int[np.ndarray, "groups"] | None = None
    ) -> Float[np.ndarray, "*batch shown shown"]:
        """The probability of a link between typical members."""
        return self.link.probability(self.block_rates(linked, into)).astype(self.blocks.dtype)

    def block_rates(
        self, linked: Bool[np.ndarray, "nodes"] | None, into: Int[np.ndarray, "groups"] | None
    ) -> Float[np.ndarray, "*batch shown shown"]:
        """A block's events, spread over its pairs of members.

        Only the `linked` nodes are members, if those are given. Group g is shown as part of group `into[g]`.
        """
        if not self.has_activities and into is None:
            return self.blocks
        sizes = _column_sums(self.memberships(), linked).astype(float) + TINY
        sent, received = map(_column_sums, (self.senders, self.receivers)) if self.has_activities else (sizes, sizes)
        events = sent[..., :, None] * self.blocks * received[..., None, :]
        if self.two_mode:  # the corner of the blocks among all groups
            events = np.pad(events, [(0, 0)] * (events.ndim - 2) + [(0, self.shape.receiving), (self.shape.sending, 0)])
        if into is not None:
            sizes, events = sum_columns(sizes, into), sum_columns(sum_columns(events, into).mT, into).mT
        if self.has_activities:  # what is left of an empty group is too little to divide by
            sizes = np.maximum(sizes, 1)
        return events / sizes[..., :, None] / sizes[..., None, :]


def _column_sums(
    table: Float[np.ndarray, "*batch nodes groups"], among: Bool[np.ndarray, "nodes"] | None = None
) -> Float[np.ndarray, "*batch groups"]:
    weights = get_namespace(table).ones(table.shape[-2], table.dtype) if among is None else among.astype(table.dtype)
    return weights @ table  # BLAS is several times as fast as `sum` on this axis
