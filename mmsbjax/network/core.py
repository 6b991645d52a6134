"""`Network`: labelled nodes and the links between them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int, Int32

from mmsbjax.errors import InputError
from mmsbjax.network import graphs, intervals, labels, matching, sides, sources
from mmsbjax.network.faults import option
from mmsbjax.network.holdout import Holdout
from mmsbjax.network.nodetable import NodeTable
from mmsbjax.network.notes import NOTES_KEYS, Notes, Outline, describe, headline, summary
from mmsbjax.network.pairs import key_pairs
from mmsbjax.network.rows import LabelledPairs, Rows, prefixed, unprefixed
from mmsbjax.network.tally import Tally, count_rows, tally
from mmsbjax.network.times import is_numeric, parse_moment, scalar


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """An immutable network. A pair of its nodes is a link, absent, or unobserved.

    Make one with `read_network` or a `from_` method. `start` and `end` are None unless it is a snapshot.
    """

    _rows: Rows
    directed: bool = True
    min_weight: float | None = None
    holdout: Holdout | None = None
    start: Any = None
    end: Any = None
    _listed: LabelledPairs | None = None
    _origin: Notes = field(default_factory=Notes)
    _table: NodeTable = field(default_factory=NodeTable)

    @classmethod
    def from_pandas(
        cls,
        frame: pd.DataFrame,
        *,
        source: Any = "source",
        target: Any = "target",
        time: Any = None,
        weight: Any = None,
        min_weight: float | None = None,
        directed: bool | None = None,
        two_mode: bool = False,
        nodes: Any = None,
        unobserved: Any = None,
        time_unit: str | None = None,
        date_format: str | None = None,
    ) -> Network:
        """A network with a link for each row. A column is given by name, or by position from 0.

        `nodes` adds nodes that may have no link. `unobserved` lists pairs whose state is unknown. `min_weight`
        applies to a pair's total weight or, with no weight column, to its number of rows. Links are directed unless
        `directed` is False. With `two_mode`, sources and targets are different things, each with labels of their own,
        and `nodes` is by side: `{"source": [...], "target": [...]}`.
        """
        roles = {"source": source, "target": target, "time": time, "weight": weight}
        options = {"directed": directed, "min_weight": min_weight, "nodes": nodes, "unobserved": unobserved}
        options |= {"two_mode": two_mode, "time_unit": time_unit, "date_format": date_format}
        return cls._of(sources.from_frame(frame, roles, **options))

    @classmethod
    def from_positions(
        cls, nodes: Any, pairs: Any, *, directed: bool | None = None, times: Any = None, weights: Any = None
    ) -> Network:
        """A network on `nodes`, in that order, from an array of pairs of positions among them.

        The `nodes` of a two-mode network make another.
        """
        return cls._of(sources.from_positions(nodes, pairs, directed, times, weights))

    @classmethod
    def from_networkx(
        cls, graph: Any, *, time: str | None = None, weight: str | None = None, **options: Any
    ) -> Network:
        """A network with the graph's nodes, their attributes and its direction. `time` and `weight` name edge data.

        Other options are those of `from_pandas`. An attribute called "weight" is used unless another is named.
        Nodes with `bipartite` marks make a two-mode network, unless `two_mode` is False.
        """
        return cls._of(sources.from_graph(graph, time, weight, options))

    @classmethod
    def from_adjacency(
        cls,
        matrix: Any,
        nodes: Any = None,
        *,
        directed: bool | None = None,
        two_mode: bool | None = None,
        min_weight: float | None = None,
    ) -> Network:
        """A network from a NumPy, pandas or SciPy sparse matrix, whose rows send and whose columns receive.

        NaN marks an unobserved pair. Unless `directed` says otherwise, a symmetric matrix is undirected.
        Unless `two_mode` says otherwise, rows and columns that differ in number or in all their labels are two modes.
        """
        return cls._of(sources.from_matrix(matrix, nodes, directed, two_mode, min_weight))

    @classmethod
    def concat(cls, networks: Iterable[Network], *, overlapping: bool = False) -> Network:
        """All the networks' rows, with nodes matched by text.

        With `overlapping`, they are exports of one log, so a row that several of them hold counts once.
        """
        parts = list(networks)
        if not parts:
            raise InputError("There is nothing to join. Give at least one network.")
        filled = [part for part in parts if part.num_rows]
        settings: dict[str, set] = {
            "number of modes": {part.two_mode for part in parts},
            "direction": {part.directed for part in parts},
            "min_weight": {part.min_weight for part in parts},
            "holdout": {part.holdout for part in parts},
            "kind of time (dates, plain numbers or none)": {(part.timed, part.dated) for part in filled},
            "use of weights": {part._rows.weights is None for part in filled},
        }
        for what, values in settings.items():
            if len(values) > 1:
                raise InputError(f"These networks differ in their {what}. Read them with the same options.")
        last = (filled or parts)[-1]
        rows = Rows.concat([part._rows for part in parts])
        if overlapping:
            rows = rows.without_overlap([part.num_rows for part in parts], last.directed)
        joined = replace(last._part(rows), start=None, end=None, _table=NodeTable.concat(p._table for p in parts))
        lists = list(dict.fromkeys(part._listed for part in parts if part._listed))
        if not lists:
            return joined
        listed = lists[0] if len(lists) == 1 else LabelledPairs(Rows.concat([each.rows for each in lists]))
        return replace(joined, _listed=listed)._without_unobserved_rows()

    @property
    def nodes(self) -> pd.Index:
        """The user's own labels, which key every result. With two modes, (side, label) pairs, the sources first."""
        return self._tagged_nodes if self.two_mode else self._rows.nodes.rename("node")

    @property
    def two_mode(self) -> bool:
        """Whether sources and targets are different things, each with labels of their own."""
        return self._rows.split is not None

    @property
    def source_nodes(self) -> pd.Index:
        """The labels that a link can start from: all of `nodes`, unless there are two modes."""
        return self._rows.side_labels[0].rename("node")

    @property
    def target_nodes(self) -> pd.Index:
        """The labels that a link can lead to."""
        return self._rows.side_labels[1].rename("node")

    @cached_property
    def attributes(self) -> pd.DataFrame:
        """What is known of each node, indexed like `nodes`. It has no columns if nothing is."""
        return self._table.frame_for(self._rows.labels_by_mode, self.nodes)

    def with_attributes(self, table: Any) -> Network:
        """The same network, with these columns added to `attributes` or replacing those of the same name.

        `table` is a DataFrame, a Series or a dict of columns, indexed by node or with a column such as `node` or `id`.
        With two modes it may be by side: `{"source": users, "target": films}`.
        """
        newer, facts = matching.match(table, self._rows)
        return replace(self, _table=self._table.with_columns(newer)).annotated(**facts)

    def locate(self, nodes: Any, side: str = "source") -> Int[np.ndarray, " labels"]:
        """Each label's position in `nodes`, or -1. With two modes, it is looked up among the sources or the targets."""
        if side not in sides.SIDES:
            raise InputError(f'side must be "source" or "target", not {side!r}.')
        return self._rows.locate(nodes, sides.SIDES.index(side))

    @cached_property
    def pairs(self) -> Int32[np.ndarray, "links 2"]:
        """The distinct links, as sorted positions in `nodes`. If undirected, source < target."""
        return key_pairs(self._tally.links)

    @cached_property
    def amounts(self) -> Float[np.ndarray, " links"]:
        """For each of `pairs`, its total weight or, with no weight column, its number of rows."""
        links, weights = self._tally.links, self._tally.weights
        return count_rows(links, self._candidates(), self.directed) if weights is None else weights

    @property
    def has_weights(self) -> bool:
        """Whether it has a weight column."""
        return self._rows.weights is not None

    @property
    def weighted(self) -> bool:
        """Whether models take in its weights unless told otherwise: it has a weight column, and no `min_weight`."""
        return self.has_weights and self.min_weight is None

    @cached_property
    def links(self) -> pd.DataFrame:
        """`source` and `target` by label, with `time` and `weight` if given.

        With times, there is a row for each event, in order. Without, there is a row for each link.
        """
        if self.timed:
            rows = self._candidates()
            rows = rows.take(np.isin(rows.keys(self.directed), self._tally.links))
            keys = rows.keys(self.directed)
            order = np.lexsort([column for column in (rows.weights, keys, rows.times) if column is not None])
            rows = rows.take(order)
            return self._frame(key_pairs(keys[order]), time=rows.times, weight=rows.weights)
        return self._frame(self.pairs, weight=self._tally.weights)

    @cached_property
    def unobserved(self) -> Int32[np.ndarray, "unobserved 2"]:
        """The listed unknown pairs among `nodes`, in the form of `pairs`."""
        none = np.zeros(0, np.int64)
        return key_pairs(self._listed.keys_among(self._rows, self.directed) if self._listed else none)

    @property
    def unobserved_labels(self) -> pd.DataFrame | None:
        """All the listed unknown pairs by label, those among nodes that a snapshot lacks included."""
        return self._listed.frame if self._listed else None

    @property
    def num_rows(self) -> int:
        """How many rows are held, self-loops and repeats included."""
        return len(self._rows)

    @property
    def timed(self) -> bool:
        return self._rows.times is not None

    @property
    def dated(self) -> bool:
        """Whether the times are dates, and not plain numbers."""
        return self._rows.times is not None and self._rows.times.dtype.kind == "M"

    @cached_property
    def span(self) -> tuple[Any, Any] | None:
        """The times of the first and last rows, if there are any."""
        times = self._rows.times
        return None if times is None or len(times) == 0 else (scalar(times.min()), scalar(times.max()))

    @cached_property
    def notes(self) -> Notes:
        """What was read, inferred, dropped and merged."""
        loops = int((self._rows.source == self._rows.target).sum())
        return replace(
            self._origin,
            attributes=self._table.readings,
            rows=self.num_rows + self._origin.unobserved_rows,
            self_loops=loops,
            held_out_rows=self.num_rows - loops - len(self._candidates()),
            repeats=self._tally.repeats,
            light_pairs=self._tally.light_pairs,
        )

    def describe(self) -> str:
        """The notes, with a line for each fact."""
        return describe(self._outline(), self.notes)

    def summary(self) -> str:
        """The notes on one line."""
        return summary(self._outline(), self.notes)

    def __repr__(self) -> str:
        return f"<Network: {headline(self._outline())}>"

    def annotated(self, **facts: Any) -> Network:
        """The same network, with these fields of `notes` set."""
        return replace(self, _origin=replace(self._origin, **facts))

    def relabelled(self, names: pd.Index) -> Network:
        """The same rows, with node 7 called `names[7]`. Nodes of one side that get the same name become one."""
        assert self._listed is None and self.holdout is None
        named = [labels.narrow(names[side.to_numpy()]) for side in self._rows.labels_by_mode]
        nodes = sides.join(*named) if self.two_mode else named[0]
        table = self._table.relabelled(self._rows.labels_by_mode, named)
        return replace(self, _rows=Rows.concat([replace(self._rows, nodes=nodes)]), _table=table)

    def subgraph(self, nodes: Any) -> Network:
        """The network among these nodes. Labels that it lacks are passed over.

        With two modes they may be given by side, as `{"source": [...]}`; a side that is left out stays whole.
        """
        position = self._rows.select(nodes)
        if len(position) and len(self._rows.nodes) and (position < 0).all() and self.start is None:
            raise InputError(f'None of these nodes is in the network, whose labels look like "{self._rows.nodes[0]}".')
        keep = np.zeros(len(self._rows.nodes), bool)
        keep[position[position >= 0]] = True
        return self._part(self._rows.among(keep))

    def hide(self, holdout: Holdout) -> Network:
        """The same nodes, with the holdout's pairs unobserved."""
        if not self.directed and (holdout.hidden != holdout.hidden.T).any():
            raise InputError("An undirected network needs a symmetric holdout. Use hidden | hidden.T.")
        if self.holdout is not None:
            if self.holdout.seed != holdout.seed:
                raise InputError("This network has a holdout with another seed. Use one seed for both.")
            holdout = Holdout(self.holdout.hidden | holdout.hidden, holdout.seed)
        return replace(self, holdout=holdout)

    def snapshots(
        self, every: Any = None, *, start: Any = None, limit: int = intervals.MAX_INTERVALS
    ) -> intervals.Snapshots[Network]:
        """One network for each interval from the first to the last, empty ones included.

        `every` is "hour", "day", "week" (from Monday), "month", "quarter", "year", a duration or a number;
        None gives one snapshot for each distinct time. An interval holds its `start` and not its `end`.
        A `start` before the first row adds the empty intervals since then, as when a stream is resumed.
        """
        times = self._times()
        reach = times if start is None or not len(times) else np.append(times, pd.Index([self.as_time(start)]))
        starts, ends = intervals.bounds(reach, every, self._origin.time_unit, limit)
        rows_of = intervals.group(times, starts)

        def build(position: int) -> Network:
            return self._during(rows_of(position), scalar(starts[position]), scalar(ends[position]))

        return intervals.Snapshots(build, range(len(starts)))

    def between(self, start: Any = None, end: Any = None) -> Network:
        """The rows from `start` up to, but not at, `end`. Either may be None."""
        times = pd.Index(self._times(), copy=False)
        keep = np.ones(len(times), bool)
        if start is not None and len(times):
            keep &= times >= self.as_time(start)
        if end is not None and len(times):
            keep &= times < self.as_time(end)
        return self._during(keep, None, None)

    def as_time(self, value: Any) -> Any:
        """A date, a number or the text of one, as a time that compares with this network's."""
        dated = self.dated if self.num_rows else not is_numeric(pd.Series([value]))
        return parse_moment(value, dated, self._origin.time_unit)

    def to_networkx(self, memberships: pd.DataFrame | None = None) -> Any:
        """A networkx graph with the nodes' attributes. `memberships` adds each group's share, and the main `group`."""
        return graphs.to_graph(self._rows, self.pairs, self._tally.weights, self.directed, self.attributes, memberships)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Everything, as arrays that `np.savez` stores without pickle."""
        arrays = self._rows.to_arrays() | prefixed("attributes_", self._table.to_arrays())
        settings = {
            "directed": self.directed,
            "min_weight": self.min_weight,
            "notes": NOTES_KEYS.serialize(self._origin),
        }
        if self.start is not None:
            arrays["interval"] = pd.Index([self.start, self.end]).to_numpy()
        if self._listed:
            arrays |= prefixed("unobserved_", self._listed.rows.to_arrays())
        if self.holdout is not None:
            arrays["hidden"], settings["seed"] = self.holdout.hidden, self.holdout.seed
        return arrays | {"settings": np.frombuffer(json.dumps(settings).encode(), np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> Network:
        """The inverse of `to_arrays`."""
        settings = json.loads(arrays["settings"].tobytes())
        start, end = map(scalar, arrays["interval"]) if "interval" in arrays else (None, None)
        listed = unprefixed("unobserved_", arrays)
        return cls(
            Rows.from_arrays(arrays),
            settings["directed"],
            settings["min_weight"],
            Holdout(arrays["hidden"], settings["seed"]) if "hidden" in arrays else None,
            start,
            end,
            LabelledPairs(Rows.from_arrays(listed)) if listed else None,
            Notes(**{name: _tuples(value) for name, value in NOTES_KEYS.deserialize(settings["notes"]).items()}),
            NodeTable.from_arrays(unprefixed("attributes_", arrays)),
        )

    @classmethod
    def _of(cls, made: sources.Ingredients) -> Network:
        network = cls(made.rows, made.directed, made.min_weight, _listed=made.unobserved, _origin=made.origin)
        network = network if made.attributes is None else network.with_attributes(made.attributes)
        return network if made.unobserved is None else network._without_unobserved_rows()

    def _without_unobserved_rows(self) -> Network:
        """Rows on unobserved pairs go at once, so that nothing later can depend on them."""
        assert self._listed
        unknown = np.isin(self._rows.keys(self.directed), self._listed.keys_among(self._rows, self.directed))
        return replace(self, _rows=self._rows.take(~unknown)).annotated(unobserved_rows=int(unknown.sum()))

    def _part(self, rows: Rows) -> Network:
        counts = ("blank_rows", "comment_rows", "unobserved_rows", "unmatched_rows", "unlisted_nodes")
        return replace(self, _rows=rows).annotated(**dict.fromkeys(counts, 0))

    def _during(self, which: Any, start: Any, end: Any) -> Network:
        rows = self._rows.take(which)
        if self.holdout is not None:
            rows = rows.take(~self._held_out(rows))  # a held-out link must not bring its nodes along
        return replace(self._part(rows.trimmed()), start=start, end=end)

    def _times(self) -> np.ndarray:
        if self._rows.times is None:
            raise InputError(f"This network has no times. Name the column that holds them, with {option('time')}.")
        return self._rows.times

    @cached_property
    def _tagged_nodes(self) -> pd.MultiIndex:
        return sides.tagged(*self._rows.side_labels)

    @cached_property
    def _buckets(self) -> Int32[np.ndarray, " nodes"]:
        assert self.holdout is not None
        return self.holdout.buckets(self._rows.nodes)

    def _held_out(self, rows: Rows) -> Bool[np.ndarray, " rows"]:
        assert self.holdout is not None
        hidden = self.holdout.hidden[self._buckets[rows.source], self._buckets[rows.target]]
        return hidden & (rows.source != rows.target)

    def _candidates(self) -> Rows:
        """The rows that count towards a link."""
        keep = self._rows.source != self._rows.target
        return self._rows.take(keep if self.holdout is None else keep & ~self._held_out(self._rows))

    @cached_property
    def _tally(self) -> Tally:
        return tally(self._candidates(), self.directed, self.min_weight)

    def _outline(self) -> Outline:
        held_out = None if self.holdout is None else float(self.holdout.hidden.mean())
        counts = len(self._rows.nodes), len(self.pairs), len(self.unobserved)
        interval = None if self.start is None else (self.start, self.end)
        return Outline(*counts, self.directed, self.min_weight, held_out, self.span, interval, self._rows.split)

    def _frame(self, pairs: np.ndarray, **columns: np.ndarray | None) -> pd.DataFrame:
        ends = self._rows.label(pairs[:, 0], pairs[:, 1])
        return pd.DataFrame(ends | {name: column for name, column in columns.items() if column is not None})


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
