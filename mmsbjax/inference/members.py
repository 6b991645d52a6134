"""A member is one chain, variational start or particle. Here its draws are reduced, as they come, to what is kept."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.inference.alignment import match_overlap, sketch
from mmsbjax.inference.runtime.devices import fetch
from mmsbjax.inference.runtime.replicas import call_in_place, count_replicas, map_in_place, select_replicas
from mmsbjax.models.covariates import EFFECTS
from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData

DRAW_MEGABYTES = 64.0  # the default budget for all the draws of a fit

type Sites = dict[str, Any]
type Order = Int[np.ndarray, "groups"]


class Draw(NamedTuple):
    """Every member at one step, stacked. Factors may have an axis of time after that of the members."""

    factors: Factors
    sites: Sites
    statistics: Sites  # kept at every step
    forecast: Factors | None = None  # of the interval after the last
    recent_mean: Factors | None = None  # over the sweeps since the last step, where a step is several


@dataclass(frozen=True)
class Member:
    mean: Factors  # ([times,] ...)
    samples: Factors | None = None  # (draws, ...), of the latest time
    sites: Sites = field(default_factory=dict)  # each (draws, ...)
    forecast: Factors | None = None
    held: Bool[np.ndarray, "nodes"] | None = None  # the nodes that it knows of, if not all

    def relabelled(self, order: Order, group_axes: Mapping[str, int]) -> Self:
        if (order == np.arange(len(order))).all():
            return self
        return replace(
            self,
            mean=self.mean.relabelled(order),
            samples=self.samples and self.samples.relabelled(order),
            sites=relabelled_sites(self.sites, order, group_axes),
            forecast=self.forecast and self.forecast.relabelled(order),
        )


def relabelled_sites(sites: Sites, order: Order, group_axes: Mapping[str, int]) -> Sites:
    """`group_axes` says how many of a site's last axes are indexed by group. Other sites stay as they were drawn."""
    relabelled = dict(sites)
    for name, axes in group_axes.items():
        for axis in range(-axes, 0):
            relabelled[name] = relabelled[name].take(order, axis=axis)
    return relabelled


def group_axes_for(data: LinkData) -> dict[str, int]:
    """Of a static model's sites, only the covariates' effects are known to be by group."""
    return {} if data.design is None else {EFFECTS: 1}


def affordable_draws(shape: tuple[int, ...], members: int, megabytes: float) -> int:
    """How many draws each member can keep, when memberships have this shape."""
    nodes, groups = shape
    return max(int(1e6 * megabytes / (4 * groups * (2 * nodes + groups) * members)), 1)


def steps_per_draw(steps: int, kept: int) -> int:
    """The least spacing that keeps at most `kept` of the steps."""
    return -(-steps // kept)


def collect(
    steps: Iterable[Draw], count: int, kept: int, group_axes: Mapping[str, int], all_sites: bool = False
) -> tuple[list[Member], Sites]:
    """From `count` steps: the members, and each statistic by member and step.

    Sites are thinned as the samples are, unless `all_sites` are small enough to keep.
    """
    accumulator, statistics = DrawAccumulator(group_axes), []
    for draw in steps:
        statistics.append(draw.statistics)
        is_stored = (count - len(statistics)) % steps_per_draw(count, kept) == 0
        accumulator.add(draw, is_stored, is_stored or all_sites)
        del draw  # or its memory is held throughout the next step
    return accumulator.build_members(), stack_sites(fetch(statistics), axis=1)


def stack_sites(parts: Sequence[Sites], axis: int = 0) -> Sites:
    return {name: np.stack([part[name] for part in parts], axis=axis) for name in parts[0]}


class DrawAccumulator:
    """Sums the draws where they are. Labels can switch within a chain, so each draw is first aligned to the sum.

    Only the overlaps between groups, and the draws that are stored, come to the host.
    """

    def __init__(self, group_axes: Mapping[str, int]) -> None:
        self.group_axes, self.num_steps = group_axes, 0
        self.totals: tuple[Factors, Factors | None] | None = None  # of the factors and of the forecast
        self.samples: list[list[Factors]] = []  # by step and member
        self.sites: list[list[Sites]] = []

    def add(self, draw: Draw, store_factors: bool, store_sites: bool) -> None:
        terms, shape = (draw.recent_mean or draw.factors, draw.forecast), draw.factors.shape
        orders = identity = np.tile(np.arange(shape.total), (count_replicas(terms), 1))
        if self.totals is None:
            self.totals = terms
        else:
            overlaps = fetch(call_in_place(_compute_overlaps, terms[0], self.totals[0]))
            orders = np.array([match_overlap(overlap, shape.split) for overlap in overlaps], np.int32)
            if (orders == identity).all():  # as in most steps
                self.totals = call_in_place(_add_factors, self.totals, terms)
            else:
                self.totals = map_in_place(_add_relabelled, (self.totals, terms, orders))
        self.num_steps += 1
        if store_factors:
            latest = fetch(draw.factors if draw.factors.blocks.ndim == 3 else draw.factors[:, -1])
            self.samples.append([latest[member].relabelled(order) for member, order in enumerate(orders)])
        if store_sites:
            sites = [select_replicas(fetch(draw.sites), member) for member in range(len(orders))]
            self.sites.append([relabelled_sites(*each, self.group_axes) for each in zip(sites, orders, strict=True)])

    def build_members(self) -> list[Member]:
        mean, forecast = jax.tree.map(lambda total: total / self.num_steps, fetch(self.totals))
        by_member = zip(zip(*self.samples, strict=True), zip(*self.sites, strict=True), strict=True)
        return [
            Member(mean[member], Factors.stack(samples), stack_sites(sites), forecast and forecast[member])
            for member, (samples, sites) in enumerate(by_member)
        ]


def _compute_overlaps(factors: Factors, reference: Factors) -> Float[Any, "members groups groups"]:
    return sketch(reference).mT @ sketch(factors)


def _add_relabelled(totals: tuple, terms: tuple, order: Order) -> tuple:
    return _add_factors(totals, tuple(term and term.relabelled(order) for term in terms))


def _add_factors(totals: tuple, terms: tuple) -> tuple:
    return jax.tree.map(operator.add, totals, terms)


def central_interval(draws: Float[np.ndarray, "draws *shape"], level: float) -> Float[np.ndarray, "2 *shape"]:
    """At these plotting positions a further draw falls inside with probability `level`, however few there are."""
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull")
