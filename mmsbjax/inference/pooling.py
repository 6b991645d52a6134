"""The one way from a method's members to its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.errors import InputError
from mmsbjax.inference.alignment import ALIGNED_ROWS, matching_order, overlap
from mmsbjax.inference.members import Member, Order, Sites, relabelled_sites, stack_sites
from mmsbjax.inference.rehearsal import Rehearsal
from mmsbjax.inference.run import Run
from mmsbjax.models.factors import Factors
from mmsbjax.numerics.arrays import TINY, sum_columns

ALIGNING_ROUNDS = 4
AGREEMENT = 0.8  # a member that shares this much of its memberships with the best one is in its mode
LAG_PER_LINK = 0.3  # a member this many nats a link behind the best has missed the structure

type Memberships = Float[np.ndarray, "*times nodes groups"]


class Standing(NamedTuple):
    """How members compare."""

    scores: Float[np.ndarray, "members"]  # the best one's groups keep their numbers
    weights: Float[np.ndarray, "members"]
    families: Int[np.ndarray, "members"]  # members of different families have had no effect on each other

    @classmethod
    def by_fit(cls, scores: Float[np.ndarray, "members"], links: int, families: np.ndarray | None = None) -> Self:
        """Equal weights for the members whose log-likelihood or ELBO is not far behind the best."""
        kept = scores >= scores.max() - LAG_PER_LINK * links - 10
        return cls(scores, kept / kept.sum(), np.arange(len(scores)) if families is None else families)


@dataclass(frozen=True)
class Pool:
    """Members whose groups have the same numbers, and their consensus. A fit to snapshots has an axis of time.

    Members may sit in different modes, where the mean of their parameters would predict badly, so each keeps its own.
    """

    run: Run
    means: Factors  # (members, [times,] ...)
    weights: Float[np.ndarray, "members"]  # in predictions
    shares: Float[np.ndarray, "members"]  # in memberships, blocks and intervals
    families: Int[np.ndarray, "members"]
    agreement: Float[np.ndarray, "members"]  # the share of membership that each has in common with the best
    memberships: Memberships
    blocks: Float[np.ndarray, "*times groups groups"]  # with two modes, 0 but from the sources' to the targets'
    linked: Bool[np.ndarray, "nodes"]  # the nodes that `blocks` takes for members
    samples: Factors | None = None  # (members, draws, ...), of the latest time
    sites: Sites = field(default_factory=dict)  # other parameters, each (members, draws, ...)
    group_axes: Mapping[str, int] = field(default_factory=dict)  # how many of a site's last axes are groups
    forecasts: Factors | None = None  # (members, ...), of the interval after the last
    remembered: Float[np.ndarray, "families nodes groups"] | None = None  # `views`, where the means do not give them
    shown_as: Int[np.ndarray, "fitted"] | None = None  # the group of `memberships` for each of the factors' own
    rehearsal: Rehearsal | None = None  # of a static fit, until the predictor has learned from it

    @cached_property
    def views(self) -> Float[np.ndarray, "families *times nodes groups"]:
        """The memberships as each independent family found them. A lagging one counts only as a second opinion."""
        if self.remembered is not None:
            return self.shown(self.remembered)
        weights = self.weights if len(set(self.families[self.weights > 0])) > 1 else self.weights + 1e-6
        tables = [self.means[member].memberships() for member in range(len(weights))]
        return self.shown(by_family(tables, weights, self.families))

    @property
    def split(self) -> int | None:
        """How many of the groups that are shown are the sources', if there are two modes."""
        split = self.means.shape.split
        return split if split is None or self.shown_as is None else int(self.shown_as[:split].max()) + 1

    def at(self, time: int) -> Self:
        """Without the axis of time."""
        return replace(self, means=self.means[:, time], memberships=self.memberships[time], blocks=self.blocks[time])

    def regrouped(self, into: Int[np.ndarray, "groups"]) -> Self:
        """With group g shown as, or as part of, group `into[g]`. The factors, and so the predictions, stay."""
        shown_as = into if self.shown_as is None else into[self.shown_as]
        order, group_axes = np.argsort(into), self.group_axes
        if into.max() + 1 == len(into):
            blocks, sites = self.blocks[..., order, :][..., order], relabelled_sites(self.sites, order, group_axes)
        else:  # shares add up, and other parameters by group do not
            blocks = pooled_blocks(self.means, self.shares, self.linked, shown_as)
            sites = {name: values for name, values in self.sites.items() if not group_axes.get(name)}
            group_axes = {name: axes for name, axes in group_axes.items() if name == "trajectories"}
            sites |= {name: sum_columns(self.sites[name], into) for name in group_axes}
        memberships = sum_columns(self.memberships, into)
        return replace(
            self, memberships=memberships, blocks=blocks, sites=sites, group_axes=group_axes, shown_as=shown_as
        )

    def shown(self, memberships: Float[np.ndarray, "*rows fitted"]) -> Float[np.ndarray, "*rows groups"]:
        return memberships if self.shown_as is None else sum_columns(memberships, self.shown_as)

    def summarise(self, factors: Factors) -> tuple[np.ndarray, np.ndarray]:
        """A result's `memberships` and `blocks`, for some of the samples."""
        blocks = factors.block_probabilities(self.linked, self.shown_as)
        return self.shown(factors.memberships()), blocks[..., : self.split, self.split :]

    def kept_samples(self) -> Factors:
        if self.samples is None:
            raise InputError(
                f"This fit by {self.run.method} kept no draws. Fit with mx.Gibbs(), mx.SVI() or mx.NUTS()."
            )
        return self.samples


def pool_members(
    run: Run,
    members: Sequence[Member],
    standing: Standing,
    degrees: Float[np.ndarray, "nodes"],
    group_axes: Mapping[str, int] | None = None,
    earlier: Float[np.ndarray, "nodes groups"] | None = None,
) -> Pool:
    """Align the members to their consensus, and report that.

    Groups are numbered after the `earlier` memberships, if there are any. A node that they lack has a row of zeros,
    and so has, in the result, a node that no member holds.
    """
    scores, weights, families = standing
    best, group_axes, linked = int(np.argmax(scores)), group_axes or {}, degrees > 0
    tables = [_memberships(member) for member in members]
    groups, split = tables[best].shape[-1], members[0].mean.shape.split
    rows = np.flatnonzero(tables[best].any(axis=-1) & linked)
    rows = rows[:: -(-len(rows) // ALIGNED_ROWS)]
    sketches = [table.reshape(-1, groups)[rows] for table in tables]
    # A node has a say for each of its links, or a crowd of barely known ones could swap two clear groups.
    say = degrees[rows % len(degrees), None].astype(np.float32)
    orders = _consensus_orders(sketches, say, weights, best, None if earlier is None else earlier[rows], split)
    members = [member.relabelled(order, group_axes) for member, order in zip(members, orders, strict=True)]
    tables = [table.take(order, axis=-1) for table, order in zip(tables, orders, strict=True)]
    sketches = [sketch[:, order] for sketch, order in zip(sketches, orders, strict=True)]
    means = Factors.stack([member.mean for member in members])
    agreement, shares = np.array([overlap(sketch, sketches[best]) for sketch in sketches]), weights
    if tables[best].ndim > 2:  # paths from different modes follow different dynamics, and their mean follows none
        shares = weights * (agreement >= AGREEMENT) / weights[agreement >= AGREEMENT].sum()
    return Pool(
        run=run,
        means=means,
        weights=weights,
        shares=shares,
        families=families,
        agreement=agreement,
        memberships=_average(tables, shares),
        blocks=pooled_blocks(means, shares, linked),
        linked=linked,
        samples=_stacked([member.samples for member in members]),
        sites=stack_sites([member.sites for member in members]),
        group_axes=group_axes,
        forecasts=_stacked([member.forecast for member in members]),
        remembered=None if earlier is None else by_family(tables, weights, families),
    )


def pooled_blocks(
    means: Factors, shares: Float[np.ndarray, "members"], linked: np.ndarray, into: np.ndarray | None = None
) -> Float[np.ndarray, "*times groups groups"]:
    counted = np.flatnonzero(shares)
    blocks = np.array([means[member].block_probabilities(linked, into) for member in counted])
    return np.average(blocks, axis=0, weights=shares[counted])


def by_family(tables: Sequence[Memberships], weights: np.ndarray, families: np.ndarray) -> np.ndarray:
    """The mean memberships of each family that has any weight."""
    own = [np.flatnonzero(families == family) for family in np.unique(families[weights > 0])]
    return np.stack([_average([tables[member] for member in members.tolist()], weights[members]) for members in own])


def _consensus_orders(
    sketches: list[Float[np.ndarray, "rows groups"]],
    say: Float[np.ndarray, "rows 1"],
    weights: np.ndarray,
    best: int,
    earlier: np.ndarray | None,
    split: int | None,
) -> list[Order]:
    """Match each member to the best, then a few times to the mean, which has less of any one's quirks."""
    consensus = sketches[best]
    orders: list[Order] = []
    for _ in range(ALIGNING_ROUNDS):
        last, orders = orders, [matching_order(sketch, say * consensus, split) for sketch in sketches]
        if np.array_equal(last, orders):
            break
        consensus = _average([sketch[:, order] for sketch, order in zip(sketches, orders, strict=True)], weights)
    numbering = np.argsort(orders[best]) if earlier is None else matching_order(consensus, say * earlier, split)
    return [order[numbering] for order in orders]


def _average(tables: Sequence[Memberships], weights: Float[np.ndarray, "members"]) -> Memberships:
    total: Any = sum(np.float32(weight / weights.max()) * table for weight, table in zip(weights, tables, strict=True))
    return total / np.maximum(total.sum(axis=-1, keepdims=True), TINY)


def _memberships(member: Member) -> Memberships:
    table = member.mean.memberships()
    return table if member.held is None else table * member.held[:, None]


def _stacked(parts: list[Any]) -> Factors | None:
    return None if parts[0] is None else Factors.stack(parts)
