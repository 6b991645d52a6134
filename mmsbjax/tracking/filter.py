"""The particle filter that users hold."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mmsbjax import storage
from mmsbjax.errors import InferenceError, InputError, require_count, require_positive
from mmsbjax.inference.pooling import Pool, pooled_blocks
from mmsbjax.inference.runtime.chains import summarize_hyperparameters
from mmsbjax.inference.smc.forgetting import Decay, Discard
from mmsbjax.inference.smc.settings import DEFAULT_FORGETTING
from mmsbjax.models import recipes
from mmsbjax.network import Network, attributes, sides
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import has_link
from mmsbjax.numerics.random import derive_keys, to_numpy_rng
from mmsbjax.posterior import Posterior
from mmsbjax.posterior.changes import DEFAULT_FDR, DEFAULT_LOOKBACK
from mmsbjax.posterior.changes.table import no_changes
from mmsbjax.posterior.timeline import Frame
from mmsbjax.prediction.memory import Arrival, Memory
from mmsbjax.storage.archive import Record
from mmsbjax.threads import limit_blas_threads, run_in_background
from mmsbjax.tracking import intake, records
from mmsbjax.tracking.forecast import forecast
from mmsbjax.tracking.particles import advance_particles, describe_run
from mmsbjax.tracking.scoring import Scores, score_interval
from mmsbjax.tracking.stream import Settings, Stream, Surprises

HISTORY = ["time", "links", "new_nodes", "log_score", "shift", "ess", "discarded", "active_nodes", "log_evidence"]


class ParticleFilter:
    """Follows a stream of links one interval at a time, by resample-move sequential Monte Carlo.

    Args:
        model: A `DegreeCorrectedMMSB` or an `MMSB`.
        particles: How many, on all islands together. One is the incremental Gibbs sampler.
        islands: Independent filters that share the particles out. By default 4, or 1 with `sweeps=0`. One island is
            the plain filter of Kobayashi and Eguchi (2014), which cannot say how far its groups hold.
        forgetting: `Decay`, `Discard`, or `None` to keep everything.
        sweeps: Gibbs sweeps for each particle and interval. By default 20, or 5 sweeps of node moves for `MMSB`.
        rejuvenation: For `MMSB`, the random pairs redrawn for each link, as in Kobayashi and Eguchi (2014).
        ess_threshold: Resample when the effective sample size is below this share of an island's particles.
        seed: The same seed and stream give the same results.
        trajectory_megabytes: Beyond this, older intervals are thinned out of the trajectories.
    """

    def __init__(
        self,
        model: Any,
        *,
        particles: int = 4,
        islands: int | None = None,
        forgetting: Decay | Discard | None = DEFAULT_FORGETTING,
        sweeps: int | None = None,
        rejuvenation: int = 0,
        ess_threshold: float = 0.5,
        seed: int = 0,
        trajectory_megabytes: float = 64,
    ) -> None:
        others = {"forgetting": forgetting, "rejuvenation": rejuvenation, "ess_threshold": ess_threshold, "seed": seed}
        self.model, self.settings = model, Settings.from_arguments(model, particles, islands, sweeps, **others)
        self.attachments: dict[str, Any] = {}
        """Arrays and JSON values of the caller's own, saved and loaded with the filter in one atomic file."""
        self._trajectory_bytes = 1e6 * require_positive(trajectory_megabytes, "trajectory_megabytes")
        self._stream: Stream | None = None
        self._posterior: Posterior | None = None

    def update(self, network: Network) -> Self:
        """Absorb the next interval. If this raises, the filter is as it was."""
        if not isinstance(network, Network):
            raise InputError(f"update takes one Network, such as an item of network.snapshots(), not {type(network)}.")
        old = self._stream or intake.empty_stream(network, self.model, self._trajectory_bytes)
        start, end = intake.interval_of(old, network)
        stream, nodes, arrival = intake.admit(old, self.model, network, start)
        if self.settings.get_kernel(self.model).update_roles is not None:
            intake.require_same_mask(old, stream)
        row = dict.fromkeys(HISTORY, np.nan) | {"time": start, "links": len(arrival.links), "discarded": 0.0}
        row["new_nodes"] = len(stream.nodes) - len(old.nodes)
        stream = replace(stream, surprises=None, end=end)
        if len(arrival.links):
            try:
                stream, figures = self._absorb(old, stream, nodes, arrival)
            except InferenceError as error:
                raise InferenceError(
                    f"Interval {len(old.history)} (time {start}): {error}. The filter is unchanged. "
                    "Use less extreme priors."
                ) from error
            row |= figures
        else:
            stream = replace(stream, correction=replace(stream.correction, memory=stream.memory.after_nothing(start)))
        links, particle_set = np.zeros(len(stream.nodes), np.float32), stream.particle_set
        row["active_nodes"] = 0 if particle_set is None else int(particle_set.present.any(axis=0).sum())
        if particle_set is not None:
            links = particle_set.retained.count_degrees(len(links))
            if not len(arrival.links):
                row |= {"ess": 1 / (particle_set.weights**2).sum(), "log_evidence": 0.0}
        timeline = stream.timeline.add(Frame(len(old.history), start, stream.memberships, links))
        self._stream, self._posterior = replace(stream, history=[*old.history, row], timeline=timeline), None
        return self

    @limit_blas_threads()
    def _absorb(self, old: Stream, stream: Stream, nodes: np.ndarray, arrival: Arrival) -> tuple[Stream, dict]:
        settings, activity, previous = self.settings, old.memory.activity, old.particle_set

        def learn_from_forecast() -> tuple[Scores, Memory, Observed]:
            scores = Scores(np.nan, np.full(settings.particles, np.nan), None, old.correction, old.lessons)
            if previous is not None:
                rng = to_numpy_rng(derive_keys(1, settings.seed, old.memory.intervals, 2)[0])
                scores = score_interval(rng, old, stream.observed, arrival, settings.forgetting is not None)
            return scores, *old.memory.after(
                stream.observed, arrival, nodes[:0] if previous is None else previous.active
            )

        # The forecast needs only the old state, so the host scores it while the particles move.
        with run_in_background(learn_from_forecast) as future:
            step = advance_particles(
                stream, self.model, settings, arrival, nodes, lambda: future.result()[0].by_particle
            )
        scores, memory, observed = future.result()
        fit = scores.pooled - np.log(activity.expected_links(arrival.start))
        shift = activity.volume.importance(arrival.start) * (old.last_fit - fit)
        stream = replace(
            stream,
            memberships=step.memberships,
            views=step.run_memberships,
            observed=observed,
            correction=replace(scores.correction, memory=memory),
            lessons=scores.lessons,
            particle_set=step.particle_set,
            surprises=scores.surprises,
            last_fit=float(fit if np.isnan(shift) else old.last_fit - shift),
        )
        figures = {"log_score": scores.pooled, "shift": shift}
        return stream, figures | {"ess": step.ess, "discarded": step.num_discarded, "log_evidence": step.log_evidence}

    @property
    def history(self) -> pd.DataFrame:
        """A row for each interval.

        - `time`, `links`, `new_nodes`: its start, its distinct links, and the nodes first seen in it.
        - `log_score`: the mean log probability of its links among known nodes, forecast before it was seen.
        - `shift`: how far that fell since the last interval, volume aside. A change of structure is a peak.
        - `ess`: the effective number of particles, before resampling.
        - `discarded`: the links that a particle forgot, on average.
        - `active_nodes`: the nodes that the particles hold.
        - `log_evidence`: the log of the factor by which it changed the marginal likelihood.
        """
        return pd.DataFrame(self._stream.history if self._stream else [], columns=HISTORY)

    @property
    def nodes(self) -> pd.Index:
        """The nodes seen so far, in order of arrival."""
        return pd.Index([]) if self._stream is None else self._stream.nodes

    def add_attributes(self, table: Any) -> Self:
        """Add or update attributes, as `Network.with_attributes` does. An interval brings only its own nodes'."""
        if (stream := self._stream) is None or not len(stream.nodes):
            raise InputError(
                "The filter has seen no node yet. Give the attributes to its intervals, or call update first."
            )
        order = sides.sources_first(stream.nodes)
        given = Network.from_positions(stream.nodes[order], []).with_attributes(table).attributes
        known = attributes.updated(stream.attributes, stream.nodes, given, order)
        self._stream, self._posterior = replace(stream, attributes=known), None
        return self

    @property
    def end(self) -> Any:
        """The end of the last interval absorbed, or None."""
        return self._stream and self._stream.end

    @property
    def posterior(self) -> Posterior:
        """The latest memberships, and predictions for the next interval. Later updates leave it as it is."""
        stream = self._stream
        if stream is None or stream.particle_set is None:
            raise InputError("The filter has seen no link yet. Call update with an interval that has some.")
        if self._posterior is None:
            particle_set, everyone, forgets = (
                stream.particle_set,
                np.arange(len(stream.nodes)),
                self.settings.forgetting is not None,
            )
            means, samples = (
                forecast(stream, factors, everyone, forgets) for factors in (particle_set.means, particle_set.samples)
            )
            learned = summarize_hyperparameters(self.model, particle_set.particles)
            weights, linked = particle_set.weights, has_link(particle_set.retained.pairs, len(everyone))
            pool = Pool(
                run=describe_run(len(stream.history), stream.history[-1]["ess"], learned),
                means=means,
                weights=weights,
                shares=weights,
                families=particle_set.islands,
                agreement=particle_set.agreement,
                memberships=stream.memberships,
                blocks=pooled_blocks(means, weights, linked),
                linked=linked,
                remembered=stream.views,
                samples=samples[:, None],
                sites={name: values[:, None] for name, values in particle_set.sites.items()},
            )
            self._posterior = Posterior(
                stream.nodes,
                repr(self.model),
                pool,
                stream.observed,
                stream.correction,
                stream.timeline,
                attributes=stream.attributes,
                weight_unit=particle_set.weight_unit,
            )
        return self._posterior

    @property
    def trajectories(self) -> Any:
        """The same as `posterior.trajectories`."""
        return self.posterior.trajectories

    def changes(
        self, n: int | None = None, *, lookback: int = DEFAULT_LOOKBACK, fdr: float = DEFAULT_FDR
    ) -> pd.DataFrame:
        """The nodes that have changed groups, at a false discovery rate of `fdr`. See `Posterior.changes`."""
        if self._stream is None:
            raise InputError("The filter has seen no interval yet. Call update first.")
        if self._stream.particle_set is None:
            return no_changes(self._stream.nodes)
        return self.posterior.changes(n, lookback=lookback, fdr=fdr)

    def surprises(self, n: int = 20) -> pd.DataFrame:
        """The last interval's least expected links, up to 1,000, with the probability that was forecast for them.

        At an hour or on a day that is always quiet, that is raised to what it would be at the usual volume.
        Where `new_node` is true, an end had never been seen, and was taken for a typical newcomer.
        """
        nothing = Surprises(np.empty((0, 2), int), np.empty(0), np.empty(0, bool))
        found = (self._stream and self._stream.surprises) or nothing
        table = sides.pair_labels(self.nodes, *found.pairs.T).assign(
            probability=found.probability, new_node=found.new_node
        )
        return table.head(require_count(n, "n"))

    def save(self, path: storage.PathLike) -> None:
        """Write one file, whole or not at all. `mmsbjax.load` gives a filter that goes on exactly as this one would."""
        record = {
            "model": repr(self.model),
            "signature": recipes.get_signature(self.model),
            "recipe": recipes.recipe_or_none(self.model),
            "settings": records.settings_record(self.settings),
            "trajectory_bytes": self._trajectory_bytes,
            "stream": self._stream and records.stream_record(self._stream, self.settings.get_kernel(self.model)),
            "attachments": self.attachments,
        }
        storage.save(path, "filter", record)

    @classmethod
    def from_record(cls, saved: Record, model: Any = None) -> Self:
        """The filter that `save` wrote. `mmsbjax.load` calls this."""
        if model is None and saved["recipe"] is None:
            raise InputError(
                f"This filter's {saved['model']} has a prior that a file cannot describe, such as a class of your own. "
                "Pass the model again: mx.load(path, model=...)."
            )
        model = recipes.rebuild(saved["recipe"]) if model is None else model
        if recipes.get_signature(model) != saved["signature"]:
            raise InputError(f"This filter was saved with {saved['model']}, and cannot go on with {model!r}.")
        if not recipes.could_describe(saved["recipe"], model):
            cure = "Pass the model that it had." if saved["recipe"] is None else "Leave the model out: the file has it."
            raise InputError(f"This filter's {saved['model']} was saved with other priors. {cure}")
        tracker = cls(
            model, **records.read_settings(saved["settings"]), trajectory_megabytes=saved["trajectory_bytes"] / 1e6
        )
        tracker._stream = saved["stream"] and records.read_stream(saved["stream"])
        tracker.attachments = saved["attachments"]
        return tracker

    def __repr__(self) -> str:
        settings, history = self.settings, self.history
        shown = f"particles={settings.particles}, islands={settings.islands}, forgetting={settings.forgetting}"
        head = f"ParticleFilter({self.model!r}, {shown})"
        if not len(history):
            return f"{head}: no interval yet"
        totals = f"{len(history):,} intervals, {history.new_nodes.sum():,} nodes, {history.links.sum():,} links"
        return f"{head}: {totals}\n{history.tail(3).to_string(index=False, float_format='{:.2f}'.format)}"
