"""A tracking job: a filter, the rows that it has not absorbed yet, and its terms, saved together in one file."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

import mmsbjax as mx
from mmsbjax.cli import ledger, overlap, roster, strays
from mmsbjax.cli.clock import parse_time, past
from mmsbjax.cli.console import note
from mmsbjax.cli.models import ModelName, ModelPlan
from mmsbjax.cli.nodes import NodeFiles
from mmsbjax.cli.terms import ORDERS, TERMS_KEYS, Terms, check_export
from mmsbjax.errors import InputError
from mmsbjax.network import Network, intervals
from mmsbjax.tracking import ParticleFilter

ATTACHMENT = "track"
LINKS_PER_NODE, FEWEST_LINKS, PLENTY_OF_LINKS = 3, 50, 10_000
FEWEST_LINKS_OF_ONE = 1_000  # a first interval may be a sliver
LONG_WAIT, LINKS_AFTER_LONG_WAIT = 20, 500  # a stream that is sparse for this many intervals will stay so


@dataclass
class Job:
    """`held` keeps the notes of the first export, so its columns and unit of time stay known when it has no rows."""

    terms: Terms
    tracker: ParticleFilter
    held: Network
    absorbed: list[ledger.Hashes] = field(default_factory=list)
    senders: list[int] = field(default_factory=list)  # of the latest intervals absorbed
    exports: ledger.Hashes = field(default_factory=lambda: np.empty(0, np.uint64))  # their fingerprints

    @classmethod
    def start(cls, export: Network, given: dict[str, Any], written: int = 0) -> Self:
        """A job that holds the whole of its first export. Options that were not given take the library's defaults."""
        usual = ParticleFilter(mx.DegreeCorrectedMMSB(1)).settings
        assert isinstance(usual.forgetting, mx.Decay)
        defaults: dict[str, Any] = {
            "model": ModelName.DegreeCorrectedMMSB,
            "seed": usual.seed,
            "particles": usual.particles,
        }
        defaults |= {"half_life": usual.forgetting.half_life, "directed": export.directed, "two_mode": export.two_mode}
        defaults["weighted"] = ModelPlan(ModelName((defaults | given)["model"])).weighs(export)
        terms = Terms(**{name: (defaults | given).get(name) for name in Terms.__annotations__})  # type: ignore[arg-type]
        job = cls(terms, _new_filter(terms, export), export)
        if overlap.rows_add_up(terms.weighted, export):
            job.exports = ledger.fingerprint(export, written)
        return job

    @classmethod
    def load(cls, path: Path) -> Self:
        tracker = mx.load(path)
        if not isinstance(tracker, ParticleFilter) or ATTACHMENT not in tracker.attachments:
            raise InputError(
                f"{path} was not saved by `mmsbjax track`, which cannot go on from it. Choose another --out."
            )
        saved = tracker.attachments[ATTACHMENT]
        terms, held = Terms.from_record(saved["terms"]), Network.from_arrays(saved["held"])
        return cls(terms, tracker, held, [saved["absorbed"]], saved["senders"], saved["exports"])

    def save(self, path: Path) -> None:
        self.tracker.attachments[ATTACHMENT] = {
            "terms": TERMS_KEYS.serialize(self.terms),
            "held": self.waiting.to_arrays(),
            "absorbed": self._ledger(),
            "senders": self.senders,
            "exports": self.exports,
        }
        self.tracker.save(path)

    @property
    def started(self) -> bool:
        """Whether it has absorbed an interval."""
        return self.tracker.end is not None

    @property
    def since(self) -> Any:
        return parse_time(self.terms.since, self.held, "--since")

    @property
    def waiting(self) -> Network:
        """The rows after the last interval that was absorbed."""
        return self.held.between(self.tracker.end if self.started else self.since)

    def agree(self, given: dict[str, Any]) -> None:
        """Refuse options that contradict the terms."""
        self._set_terms(self.terms.agree(given, self.held, self.started))

    def refuse_strays(self, export: Network) -> None:
        """Refuse a later export with a time far before the log's."""
        if self.terms.since is not None or not export.span or export.dated != self.held.dated:
            return
        known, history = self.held.to_arrays()["times"], self.tracker.history
        if self.started:
            if export.span[0] >= history.time[0]:
                return
            starts = history.time.to_numpy("M8[us]" if export.dated else None)
            known = np.concatenate([np.repeat(starts, history.links + 1), known])
        strays.refuse_far_past(export, self.terms.every, known)

    def take(self, export: Network, written: int) -> tuple[int, int]:
        """Hold a later export's new rows. Returns how many there were, and how many came too late.

        `written` is the time of its file.
        """
        check_export(export, self.held)
        if not export.num_rows:
            return 0, 0
        self.refuse_strays(export)
        before, rows = self.waiting, export.between(self.since)
        fresh = rows.between(self.tracker.end)
        adds_up = overlap.rows_add_up(self.terms.weighted, before, export)
        is_unseen = adds_up and (mark := ledger.fingerprint(export, written)) not in self.exports
        merged, news = self._merge(before, fresh, rows, is_unseen)
        if is_unseen:
            self.exports = np.concatenate([self.exports, mark])
        late, all_new = 0, is_unseen and self.terms.exports == "new"
        if self.started:
            old, starts = rows.between(None, self.tracker.end), self.tracker.history.time.to_numpy()
            late = ledger.count_late(old, self._ledger(), starts, all_new, self.terms.weighted)
        first = self.held.notes
        unit = export.notes.time_unit if export.notes.time_unit in ORDERS else first.time_unit  # once proved, it holds
        self.held = merged.annotated(columns=first.columns, time_unit=unit)
        return news, late

    def take_attributes(self, files: NodeFiles | None, earlier: int) -> bool:
        """Lay these over the job's attributes. Returns whether those now differ from an `earlier` checksum."""
        if files is not None:
            self.held = roster.with_files(self.held, self.tracker, files)
        if changed := roster.checksum(self.held) != earlier:
            roster.share(self.held, self.tracker)
        return changed

    def closed(self, until: Any = None) -> intervals.Snapshots[Network]:
        """The intervals that are over and not yet absorbed, up to the last that has a row.

        An interval is over by `until` or, without that, once more than a few stray rows follow it.
        """
        snapshots = past(self.waiting, until).snapshots(self.terms.every, start=self.tracker.end)
        if until is None:
            return snapshots[: strays.count_over(self.senders, [strays.count_senders(each) for each in snapshots])]
        return snapshots if len(snapshots) and snapshots[-1].end <= until else snapshots[:-1]

    def choose_groups(self, closed: intervals.Snapshots[Network]) -> None:
        """Settle the number of groups on these intervals, if they are enough to settle it for good."""
        if not (linked := sum(len(snapshot.pairs) > 0 for snapshot in closed)):
            return
        network = self.waiting.between(None, closed[-1].end)
        if not _is_enough(network, linked):
            return
        count = self.terms.plan(self.held).count_groups(network)
        if count > 1 or linked >= LONG_WAIT:  # groups that do not show yet may show with more links
            self._set_terms(replace(self.terms, groups=count))
            note(f"The job keeps --groups {self.terms.groups} from now on.")

    def absorb(self, closed: intervals.Snapshots[Network]) -> Iterator[Network]:
        """Update the filter. The job can be saved after each interval that this yields."""
        for snapshot in closed:
            self.tracker.update(snapshot)
            self.absorbed.append(ledger.entries(snapshot, self.terms.weighted))
            self.senders = [*self.senders, strays.count_senders(snapshot)][-strays.RECENT :]
            yield snapshot

    def _merge(self, before: Network, fresh: Network, export: Network, is_unseen: bool) -> tuple[Network, int]:
        """The held rows with an export's `fresh` ones, and how many are new or revised.

        An export that is run again adds nothing, and undoes nothing.
        """
        kind, union = self.terms.exports, Network.concat([before, fresh], overlapping=True)
        news = union.num_rows - before.num_rows
        if is_unseen and kind == "totals":
            merged = overlap.superseded(before, fresh)
            return merged, max(news, union.num_rows - merged.num_rows)
        if kind == "totals":
            merged = overlap.superseded(fresh, before)
            return merged, merged.num_rows - before.num_rows
        if is_unseen and kind == "new":
            return Network.concat([before, fresh]), fresh.num_rows
        if is_unseen and kind is None:
            if self.terms.weighted:
                overlap.refuse_revisions(before, fresh)
            overlap.require_overlap(before, export, fresh.num_rows - news)
        return union, news

    def _set_terms(self, terms: Terms) -> None:
        if not self.started:
            attachments = self.tracker.attachments if terms.groups == self.terms.groups else {}
            self.tracker = _new_filter(terms, self.held)
            self.tracker.attachments = attachments
        self.terms = terms

    def _ledger(self) -> ledger.Hashes:
        return np.concatenate([np.empty(0, np.uint64), *self.absorbed])


def _is_enough(network: Network, linked_intervals: int) -> bool:
    """On fewer links, the choice is well below the one that the stream's next intervals would give."""
    links, nodes = len(network.pairs), len(np.unique(network.pairs))
    if linked_intervals >= LONG_WAIT and links >= LINKS_AFTER_LONG_WAIT:
        return True
    fewest = FEWEST_LINKS if linked_intervals > 1 else FEWEST_LINKS_OF_ONE
    return links >= np.clip(LINKS_PER_NODE * nodes, fewest, PLENTY_OF_LINKS)


def _new_filter(terms: Terms, held: Network) -> ParticleFilter:
    """Until the number of groups is settled, a filter of one group stands in, and absorbs nothing."""
    forgetting = None if terms.half_life == math.inf else mx.Decay(terms.half_life)
    model = terms.plan(held).build(terms.groups or 1)
    return ParticleFilter(model, particles=terms.particles, sweeps=terms.sweeps, forgetting=forgetting, seed=terms.seed)
