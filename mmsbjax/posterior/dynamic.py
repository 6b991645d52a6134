"""The result of fitting CEMMB to snapshots."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from mmsbjax import storage
from mmsbjax.errors import InputError
from mmsbjax.inference.cemmb.methods import SnapshotFit
from mmsbjax.inference.members import central_interval
from mmsbjax.inference.pooling import Pool
from mmsbjax.models.factors import Factors
from mmsbjax.models.snapshots import AlignedSnapshots
from mmsbjax.models.weights import mean_burst
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import count_links, pair_keys
from mmsbjax.network.times import parse_moment
from mmsbjax.posterior import records
from mmsbjax.posterior.arviz_export import Pointwise, Variable
from mmsbjax.posterior.core import Posterior
from mmsbjax.posterior.intervals import require_draws
from mmsbjax.posterior.timeline import Frame, Timeline
from mmsbjax.prediction.replay import replay
from mmsbjax.storage.archive import Record

if TYPE_CHECKING:
    import xarray as xr

SITE_DIMS = {
    "trajectories": ("time", "node", "group"),
    "susceptibility": ("node",),
    "level": ("time",),
    "initial_mean": ("group",),
    "initial_scale": ("source_group", "target_group"),
    "noise": ("source_group", "target_group"),
    "activity_spread": ("end",),
    "activity_swing": ("end",),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DynamicPosterior(Posterior):
    """A fit of `CEMMB`. Memberships and blocks are the latest snapshot's, and predictions are for the next."""

    timeline: Timeline
    by_time: Pool  # `pool` is this at the latest time
    pulls: Float[np.ndarray, "nodes 4"]  # the columns of `susceptibility`
    snapshots: list[Observed]
    presence: Bool[np.ndarray, "times nodes"]

    @classmethod
    def of_snapshots(
        cls, snapshots: AlignedSnapshots, model: str, fit: SnapshotFit, rehearse: Callable[[int], Factors], seed: int
    ) -> Self:
        """`rehearse` forecasts a snapshot from the earlier ones alone."""
        seen = [
            Observed(snapshots.directed, pair_keys(*links.T), pair_keys(*unobserved.T), snapshots.buckets)
            for links, unobserved in zip(snapshots.links, snapshots.unobserved, strict=True)
        ]
        present = snapshots.present()
        assert fit.pool.forecasts is not None
        forecasts, correction, observed = replay(
            seen,
            snapshots.amounts,
            snapshots.times,
            present,
            fit.pool.forecasts,
            rehearse,
            _events_per_link(snapshots, fit.pool),
            seed,
        )
        pool = replace(fit.pool, forecasts=forecasts)
        common = {"nodes": snapshots.nodes, "model": model, "observed": observed, "correction": correction}
        common |= {"attributes": snapshots.attributes, "weight_unit": snapshots.unit}
        return cls._assemble(snapshots.times, pool, seen, pulls=fit.susceptibility, presence=present, **common)

    @classmethod
    def from_record(cls, record: Record) -> Self:
        """The posterior that `save` wrote. `mmsbjax.load` calls this."""
        return cls._assemble(**records.read_snapshot_fit(record))

    @classmethod
    def _assemble(cls, times: list[Any], by_time: Pool, snapshots: list[Observed], **fields: Any) -> Self:
        frames = [
            Frame(index, time, table, count_links(snapshot.links, len(table)).astype(np.float32))
            for index, (time, table, snapshot) in enumerate(zip(times, by_time.memberships, snapshots, strict=True))
        ]
        timeline = Timeline(by_time.memberships.nbytes, frames=frames)
        return cls(pool=by_time.at(-1), timeline=timeline, by_time=by_time, snapshots=snapshots, **fields)

    @property
    def times(self) -> pd.Index:
        """The start of each snapshot or, if they have none, 0, 1 and so on."""
        return pd.Index([frame.time for frame in self.timeline.frames], name="time")

    @property
    def present(self) -> pd.DataFrame:
        """Times by nodes: whether the node is in the snapshot. Where it is not, its trajectory rests on the rest."""
        return pd.DataFrame(self.presence, index=self.times, columns=self.nodes.rename("node"), copy=True)

    @property
    def susceptibility(self) -> pd.DataFrame:
        """The share of the way that each node moves towards its neighbours in a step, with a 90% interval."""
        columns = ["mean", "sd", "lower", "upper"]
        return pd.DataFrame(self.pulls, index=self.nodes.rename("node"), columns=columns, copy=True)

    def trajectory_intervals(self, level: float = 0.9) -> "xr.Dataset":
        """Equal-tailed credible intervals for `trajectories`, as `lower` and `upper`."""
        import xarray as xr

        require_draws(self.pool, level)
        means, drawn = self.trajectories, np.concatenate(self.pool.sites["trajectories"][self.pool.shares > 0])
        lower, upper = central_interval(drawn, level)
        return xr.Dataset({"lower": means.copy(data=lower), "upper": means.copy(data=upper)}, attrs={"level": level})

    def at(self, time: Any) -> Posterior:
        """One snapshot's memberships, blocks and predictions, as if from a fit to that network. `time` is its start."""
        index = self._position(time)
        samples = self.pool.samples if index == len(self.snapshots) - 1 else None
        sites = {name: values for name, values in self.pool.sites.items() if name == "burstiness"}
        pool = replace(self.by_time.at(index), samples=samples, sites=sites, group_axes={}, forecasts=None)
        observed = _without_missing(self.snapshots[index], self.presence[index])
        known = {name: getattr(self, name) for name in ("attributes", "weight_unit", "group_names")}
        return Posterior.of_network(self.nodes, self.model, pool, observed, **known)

    def predict(
        self, pairs: Any, *, time: Any = None, pair_effects: bool = True, unknown: Literal["raise", "prior"] = "raise"
    ) -> Float[np.ndarray, "pairs"]:
        """The probability of a link for each pair of labels.

        A forecast allows for nodes that may sit the snapshot out. In a fitted one, both are taken to be present.

        Args:
            pairs: A two-column DataFrame or array, or a sequence of 2-tuples.
            time: The start of a fitted snapshot. By default the one after the last.
            pair_effects: Add the pair's neighbourhood and past or, within a fitted snapshot, its reverse link.
            unknown: With `"prior"`, a node that was never seen is taken for an average one.
        """
        predict = super().predict if time is None else self.at(time).predict
        return predict(pairs, pair_effects=pair_effects, unknown=unknown)

    def predict_weight(
        self, pairs: Any, *, time: Any = None, pair_effects: bool = True, unknown: Literal["raise", "prior"] = "raise"
    ) -> Float[np.ndarray, "pairs"]:
        """The expected weight of each pair, where no link counts as 0. The arguments are those of `predict`."""
        predict = super().predict_weight if time is None else self.at(time).predict_weight
        return predict(pairs, pair_effects=pair_effects, unknown=unknown)

    def predictive_check(self, replicates: int | None = None, *, level: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """The check of `Posterior.predictive_check`, on the latest snapshot."""
        return self._latest().predictive_check(replicates, level=level, seed=seed)

    def save(self, path: storage.PathLike) -> None:
        """Write one file, whole or not at all, that `mmsbjax.load` reads."""
        storage.save(path, "snapshots", records.snapshot_fit_record(self))

    def _fitted_factors(self) -> Factors:
        means, times = self.by_time.means, np.flatnonzero([len(snapshot.links) for snapshot in self.snapshots])
        return means[self.pool.agreement.argmax(), np.unique(times[[0, len(times) // 2, -1]])]

    def _regrouped(self, into: Int[np.ndarray, "groups"], names: list[Any] | None) -> Self:
        return replace(super()._regrouped(into, names), by_time=self.by_time.regrouped(into))

    def _latest(self) -> Posterior:
        if not len(self.snapshots[-1].links):
            raise InputError("This looks at the latest snapshot, which has no link. Fit without it: snapshots[:-1].")
        return self.at(self.times[-1])

    def _position(self, time: Any) -> int:
        times = self.times
        index = int(times.get_indexer([parse_moment(time, isinstance(times, pd.DatetimeIndex), None)])[0])
        if index < 0:
            raise InputError(
                f"No snapshot starts at {time}. They start from {times[0]} to {times[-1]}: see posterior.times. "
                "For the next snapshot, leave the time out."
            )
        return index

    def _variables(self) -> dict[str, Variable]:
        variables = super()._variables()
        for name in SITE_DIMS.keys() & variables.keys():
            if variables[name].dims:
                variables[name] = variables[name]._replace(dims=SITE_DIMS[name])
        return variables

    def _coordinates(self) -> dict[str, Any]:
        ends = ["sending", "receiving"] if self.observed.directed else ["both"]
        return super()._coordinates() | {"time": self.times, "end": ends}

    def _pointwise(self, pairs: Any) -> Pointwise:
        return self._latest()._pointwise(pairs)


def _events_per_link(snapshots: AlignedSnapshots, pool: Pool) -> float | None:
    """In the latest snapshot that has a link, if the weights were modelled."""
    if snapshots.counts is None:
        return None
    latest = next(len(links) for links in snapshots.links[::-1] if len(links))
    return float(snapshots.counts[-latest:].mean() / mean_burst(pool.sites["burstiness"]).mean())


def _without_missing(observed: Observed, present: Bool[np.ndarray, "nodes"]) -> Observed:
    """The missing nodes go in a bucket of their own, all of whose pairs are unobserved."""
    bucket, hidden = observed.buckets or (np.zeros(len(present), np.int32), np.zeros((1, 1), bool))
    buckets = HiddenBuckets(np.where(present, bucket, len(hidden)), np.pad(hidden, (0, 1), constant_values=True))
    return replace(observed, buckets=buckets)
