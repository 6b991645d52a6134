"""The result of a fit, keyed by the user's labels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from mmsbjax import storage
from mmsbjax.errors import InputError, require_count
from mmsbjax.inference.merging import Flows, Merge, greedy_merges, merged_groups
from mmsbjax.inference.pooling import Pool
from mmsbjax.inference.run import MemberKind
from mmsbjax.models.covariates import EFFECTS, covariate_names
from mmsbjax.models.factors import Factors
from mmsbjax.network import attributes, sides
from mmsbjax.network.observed import Observed
from mmsbjax.posterior import arviz_export, checks, lookup, pointwise, records
from mmsbjax.posterior.associations import associations
from mmsbjax.posterior.changes import DEFAULT_FDR, DEFAULT_LOOKBACK, find_changes
from mmsbjax.posterior.changes.table import require_fdr
from mmsbjax.posterior.coefficients import coefficient_table, testable
from mmsbjax.posterior.descriptions import group_table, node_table, summary_text
from mmsbjax.posterior.diagnostics import Diagnostics, diagnose
from mmsbjax.posterior.intervals import Intervals, credible_intervals, require_chains
from mmsbjax.posterior.predictions import Predictions
from mmsbjax.posterior.regrouping import group_flows, linkage_of, matching_labels, matching_numbers, require_fewer
from mmsbjax.posterior.twins import find_twins
from mmsbjax.prediction.teaching import static_correction
from mmsbjax.storage.archive import Record
from mmsbjax.words import counted

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Predictions):
    """Groups, memberships and link predictions. From a filter, predictions are for the next interval."""

    @classmethod
    def of_network(cls, nodes: pd.Index, model: str, pool: Pool, observed: Observed, **known: Any) -> Self:
        """A posterior whose correction is learned from the observed links, and from the pool's rehearsal."""
        correction = static_correction(pool, observed, len(nodes))
        known = {"attributes": attributes.none(nodes)} | known
        return cls(nodes, model, replace(pool, rehearsal=None), observed, correction, **known)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The posterior that `save` wrote. `mmsbjax.load` calls this."""
        return cls(**records.read_posterior(record))

    @property
    def memberships(self) -> pd.DataFrame:
        """Nodes by groups, as the consensus of all runs. With activities, a node's share of its links in each role.

        With two modes the sources' groups come first, and a node has no share in the other side's.
        """
        shares = self.pool.memberships.astype(float)
        if self.observed.sides is not None:
            shares *= sides.own_groups(self.observed.sides, len(self.groups), self.pool.split)
        shares /= shares.sum(axis=1, keepdims=True)
        return pd.DataFrame(shares, index=sides.titled(self.nodes), columns=self.groups, copy=False)

    @property
    def source_memberships(self) -> pd.DataFrame:
        """The sources of a two-mode network, by their own labels and groups. With one mode, `memberships`."""
        return self._side_memberships(0)

    @property
    def target_memberships(self) -> pd.DataFrame:
        """The same for the targets."""
        return self._side_memberships(1)

    @property
    def blocks(self) -> pd.DataFrame:
        """The probability of a link from a typical member of the row's group to one of the column's."""
        table = pd.DataFrame(self.pool.blocks.astype(float), index=self.groups, columns=self.groups)
        return table.iloc[: self.pool.split, self.pool.split :]

    @property
    def block_weights(self) -> pd.DataFrame:
        """The expected weight between typical members. It tells groups apart where nearly every pair is linked."""
        pool, size = self.pool, self._weight_per_event
        if "burstiness" not in pool.sites:
            return size * self.blocks
        rates = [pool.means[member].block_rates(pool.linked, pool.shown_as) for member in range(len(pool.shares))]
        table = pd.DataFrame(size * np.average(rates, 0, pool.shares), index=self.groups, columns=self.groups)
        return table.iloc[: pool.split, pool.split :]

    @property
    def coefficients(self) -> pd.DataFrame:
        """The effects of `priors.Covariates`, by attribute, value and group, with 90% intervals.

        A coefficient is the log of how many times as large a share of the group a node with that value is expected to
        have as the average node, other attributes aside. For a number, it is the change for one standard deviation.
        SVI gives only the `mean`.
        """
        if self.covariates is None:
            raise InputError(
                "This fit has no covariates. Fit with membership_prior=mx.priors.Covariates([...]) (--covariates)."
            )
        if EFFECTS not in self.pool.sites:
            raise InputError("Merged groups have no coefficients. Read them before coarsen, or fit fewer groups.")
        return coefficient_table(self.pool, self.covariates, self.groups)

    @property
    def trajectories(self) -> "xr.DataArray":
        """Memberships by `time`, `node` and `group`; NaN before a node is first seen. Two modes add a node's `side`."""
        import xarray as xr

        if self.timeline is None:
            raise InputError("This fit has no time. Trajectories come from a ParticleFilter, or from CEMMB.")
        times = pd.Index([frame.time for frame in self.timeline.frames])
        coordinates = {"time": times, "node": sides.plain(self.nodes).to_numpy(), "group": self.groups.to_numpy()}
        paths = xr.DataArray(self.timeline.table(), coordinates, list(coordinates), name="memberships")
        return (
            paths.assign_coords(side=("node", np.array(sides.SIDES)[self.observed.sides])) if self.two_mode else paths
        )

    @property
    def statistics(self) -> dict[str, np.ndarray]:
        """The method's traces, each chains by steps, such as `log_likelihood` or `elbo`."""
        return dict(self.pool.run.statistics)

    @property
    def info(self) -> dict[str, Any]:
        """Facts about the run, such as its length, why SVI stopped, or the estimated psi.

        Also how well it predicts pairs that it had not seen: `held_out_auc` and `held_out_average_precision`, from so
        many `held_out_links`. `baseline_auc` and `baseline_average_precision` are those of the best simple rules,
        which `baselines` names.
        """
        skill = self.correction.skill
        weights = {"weight_unit": self.weight_unit} if self.weighted else {}
        if "burstiness" in self.pool.sites and self.weighted:
            weights["burstiness"] = float(self.pool.weights @ self.pool.sites["burstiness"].mean(axis=1))
        return self.pool.run.info() | weights | (skill.info() if skill else {})

    def rename_groups(self, names: Any) -> Self:
        """A copy whose groups have new names, from a list of all of them or a mapping of some."""
        if hasattr(names, "get"):  # by text, since a renaming turns the other groups' numbers into text
            current, mapping = [str(group) for group in self.groups], {str(old): new for old, new in names.items()}
            if unknown := [group for group in dict(names) if str(group) not in current]:
                raise InputError(f"There is no group {unknown[0]!r}. The groups are {self.groups.tolist()}.")
            names = [mapping.get(group, group) for group in current]
        renamed = [str(name) for name in names]
        if not len(set(renamed)) == len(renamed) == len(self.groups):
            raise InputError(f"The {len(self.groups)} groups need as many distinct names, not {renamed}.")
        return replace(self, group_names=renamed)

    def describe_nodes(self) -> pd.DataFrame:
        """A row for each node. One with no link has no `group`, `share` or `confidence`.

        - `name`: if the attributes have a `name` or `label`.
        - `group`, `share`: its main group, and its membership of that.
        - `confidence`: the probability that a run with another seed gives it the same main group.
        - `links`: its distinct links, at either end.
        - `bridging`: from 0 to 1, and high only for a node with many links in each of several stable groups.
        """
        return node_table(self.pool, self.reliability, self._links, self.attributes, self.groups)

    def describe_groups(self, members: int = 5) -> pd.DataFrame:
        """A row for each group.

        - `size`: its summed membership, over the nodes that have a link.
        - `leading_members`: those most active in it, among the ones that are surest to be in it.
        - `stability`: from 0 to 1, how closely independent runs find it again.
        - `side`, with two modes, and `leading_names`, if the nodes have names.
        - `typical`: if they have other attributes, the values that are most over-represented in it, beyond chance.
          Covariates are left out, since they helped to make the groups.
        """
        most, used = require_count(members, "members"), covariate_names(self.covariates)
        return group_table(self.pool, self.reliability, self._links, self.attributes, self.groups, most, used)

    def associations(self, names: Any = None) -> pd.DataFrame:
        """A row for each attribute: whether it goes with the groups, by a permutation test.

        `strength` runs from 0, which is chance, to 1. `q_value` is the least false discovery rate at which it
        would be listed, and `nodes` counts those that have a value and a link.

        Args:
            names: The attributes to test. By default, all but the covariates, which made the groups and so cannot be
                tested against them.
        """
        table = attributes.traits(self.attributes)
        chosen = testable(table, covariate_names(self.covariates), names)
        return associations(table[chosen], self.pool.memberships, self._links > 0, self.observed.sides)

    @property
    def hierarchy(self) -> Float[np.ndarray, "merges 4"]:
        """The merges that `coarsen` makes, as a SciPy linkage matrix. Heights are the log-likelihood lost, in nats.

        With two modes, the last merge joins the sides, which `coarsen` never does.
        """
        return linkage_of([*self._merges, Merge(0, self.pool.split, 0.0)] if self.pool.split else self._merges)

    def coarsen(self, groups: int | tuple[int, int]) -> Self:
        """A copy with the groups merged into this many, most alike first. Its predictions are this fit's.

        With two modes, give one number for both sides together, or one for each.
        """
        count, split = len(self.groups), self.pool.split
        if isinstance(groups, tuple) and split is not None and len(groups) == 2:
            sizes = zip(groups, (split, count - split), strict=True)
            merges = greedy_merges(self._flows, [require_fewer(*side, 1) for side in sizes], split)
        else:
            merges = self._merges[: count - require_fewer(groups, count, 1 + self.two_mode)]
        return self._regrouped(merged_groups(merges, count), None) if merges else self

    def align(self, other: Posterior) -> Self:
        """A copy whose groups are numbered, or named, to match another result's, by the linked nodes that they share.

        Where one has more groups, those that match best are paired, and any left here get new numbers.
        """
        if not isinstance(other, Posterior):
            raise InputError(f"align takes the result of mx.fit, or tracker.posterior, not a {type(other).__name__}.")
        if self.two_mode != other.two_mode:
            raise InputError("Only one of these results has two modes, so their groups cannot be matched.")
        theirs = sides.find(other.nodes, self.nodes)
        shared = (theirs >= 0) & (self.reliability.main >= 0) & (other.reliability.main[theirs] >= 0)
        if not shared.any():
            raise InputError("These results share no node that has a link, so their groups cannot be matched.")
        own, others = self.pool.memberships[shared], other.pool.memberships[theirs[shared]]
        numbers = matching_numbers(own, others, self.pool.split, other.pool.split)
        return self._regrouped(*matching_labels(numbers, self.groups, other.groups, self.pool.split))

    def changes(
        self, n: int | None = None, *, lookback: int = DEFAULT_LOOKBACK, fdr: float = DEFAULT_FDR
    ) -> pd.DataFrame:
        """The nodes whose partners have come from other groups lately, beyond chance, largest first. Often none.

        `from` and `to` are the groups that the node left and joined, and `distance` is about the share
        of its links that moved. `links` counts them in the period that has fewer. `q_value` is the least `fdr` that
        lists the node, and `since` the start of the interval in which the change most likely began.

        Args:
            n: At most this many.
            lookback: The last so many intervals that had links are compared with three times as many before them.
            fdr: The false discovery rate: the share of the list that may be chance, on average.
        """
        if self.correction.memory is None:
            raise InputError("This fit has no time. Changes come from a ParticleFilter, or from CEMMB.")
        most = None if n is None else require_count(n, "n")
        test = require_count(lookback, "lookback"), require_fdr(fdr)
        if test not in self._tested:  # a table, a picture and a report all ask
            links, hold = self.observed.links, self.reliability.hold
            self._tested[test] = find_changes(self.nodes, self.pool, links, self.correction.memory, hold, *test)
        table = self._tested[test].iloc[:most]
        return table.assign(**{end: self.groups[table[end]] for end in ("from", "to")})

    def diagnostics(self) -> Diagnostics:
        """Whether the fit can be trusted: a `verdict` in plain words, and the `table` behind it."""
        twins = find_twins(self._fitted_factors(), self.observed.links, self.pool.shown_as)
        named = [(self.groups[one], self.groups[other]) for one, other in twins]
        return diagnose(self.pool, self.observed.links, self.reliability, named)

    def intervals(self, level: float = 0.9) -> Intervals:
        """Equal-tailed credible intervals for `memberships` and `blocks`, from the draws of all the chains.

        A filter, and SVI on a static model, have no chains, and refuse.
        """
        return credible_intervals(self.pool, self.memberships, self.blocks, level)

    def predictive_check(self, replicates: int | None = None, *, level: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """The network's degrees, reciprocity and triangles, beside those of networks drawn from the posterior.

        Args:
            replicates: How many networks. By default 200, falling to 20 as the network grows.
            level: The share of them between `lower` and `upper`. A statistic in that range is `consistent`.
            seed: The same seed gives the same table.
        """
        self._require_batch("A predictive check")
        return checks.predictive_check(self.pool, self.observed, replicates, level, seed)

    def to_arviz(self, log_likelihood: Any = None, *, approximate: bool = False) -> Any:
        """The draws for ArviZ, with your labels as coordinates and the groups aligned across chains.

        Args:
            log_likelihood: For `az.loo` and `az.compare`: pairs, linked and absent alike, or True for all of them.
                Self-pairs, repeats and unobserved pairs are left out.
            approximate: A filter, and SVI on a static model, have no draws of the posterior. Export what they have,
                as the group `approximation`. Its means are good, and its spread is not.
        """
        if not approximate:
            otherwise = " For means of its parameters, call to_arviz(approximate=True)."
            require_chains(self.pool, "draws of the posterior", otherwise)
        scored = None if log_likelihood is None or log_likelihood is False else self._pointwise(log_likelihood)
        return arviz_export.export(self.pool, self.model, self._variables(), self._coordinates(), scored)

    def save(self, path: storage.PathLike) -> None:
        """Write one file, whole or not at all, that `mmsbjax.load` reads."""
        storage.save(path, "posterior", records.posterior_record(self))

    def __repr__(self) -> str:
        nodes, links = f"{len(self.nodes):,} nodes", f"{len(self.observed.links):,} {'weighted ' * self.weighted}links"
        if self.observed.sides is not None:
            nodes = " and ".join(map(counted, np.bincount(self.observed.sides).tolist(), sides.SIDES, strict=True))
        title = f"{self.model} by {self.pool.run.method}: {nodes}, {links}"
        return summary_text(title, self.describe_groups(3), self.reliability, self.correction.skill)

    @cached_property
    def _tested(self) -> dict[tuple[int, float], pd.DataFrame]:
        return {}

    @cached_property
    def _flows(self) -> Flows:
        return group_flows(self.pool.memberships, self.observed, self._fitted_factors()[-1] if self.weighted else None)

    @cached_property
    def _merges(self) -> list[Merge]:
        return greedy_merges(self._flows, [1] * (1 + self.two_mode), self.pool.split)

    def _side_memberships(self, side: int) -> pd.DataFrame:
        if self.observed.sides is None:
            return self.memberships
        table = self.memberships.iloc[self.observed.sides == side, sides.parts(self.pool.split)[side]]
        return table.set_axis(sides.plain(table.index).rename("node"))

    def _fitted_factors(self) -> Factors:
        """The best member's, with an axis in front for the times at which its groups may differ."""
        return self.pool.means[[self.pool.agreement.argmax()]]

    def _regrouped(self, into: Int[np.ndarray, "groups"], names: list[Any] | None) -> Self:
        timeline = self.timeline and self.timeline.regrouped(into)
        return replace(self, pool=self.pool.regrouped(into), timeline=timeline, group_names=names)

    # A subclass extends these three to add its own variables and dimensions to `to_arviz`.

    def _variables(self) -> dict[str, arviz_export.Variable]:
        return arviz_export.model_variables(self.pool, len(self.nodes))

    def _coordinates(self) -> dict[str, Any]:
        nodes = [f"{side} {label}" for side, label in self.nodes] if self.two_mode else self.nodes
        split = self.pool.split
        return {
            "node": nodes,
            "group": self.groups,
            "source_group": self.groups[:split],
            "target_group": self.groups[split:],
        }

    def _pointwise(self, pairs: Any) -> arviz_export.Pointwise:
        self._require_batch("A pointwise log-likelihood")
        factors, count = self.pool.kept_samples(), len(self.nodes)
        if pairs is True:
            pointwise.require_room(factors, count * (count - 1) // (1 if self.observed.directed else 2))
        ends = (
            np.divmod(np.arange(count**2), count) if pairs is True else lookup.locate_pairs(self.nodes, pairs, "raise")
        )
        source, target = pointwise.observations(self.observed, *ends)
        linked = self.observed.is_linked(source, target)
        named = sides.pair_labels(self.nodes, source, target)
        return arviz_export.Pointwise(named, linked, pointwise.log_likelihoods(factors, source, target, linked))

    def _require_batch(self, what: str) -> None:
        if self.pool.run.kind is MemberKind.PARTICLE:
            raise InputError(
                f"{what} needs the network that was fitted, and a filter describes the next interval. "
                "Use mx.fit or, to score the filter, tracker.history.log_score or mx.evaluate."
            )
