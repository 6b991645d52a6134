"""Why a pair is likely, in words that can be checked against the data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.inference.pooling import Pool
from mmsbjax.network import sides
from mmsbjax.network.pairs import Nodes, find, pair_keys
from mmsbjax.network.times import moment_text
from mmsbjax.posterior.descriptions import called
from mmsbjax.posterior.reliability import STABLE, Hold, Reliability
from mmsbjax.prediction.effects import effects_on
from mmsbjax.prediction.graph import Graph
from mmsbjax.prediction.predictor import Predictor
from mmsbjax.prediction.sparse import Overlap
from mmsbjax.words import counted

MOST_PAIRS = 10_000
LEAST_EFFECT = np.log(1.5)
NAMED_NEIGHBOURS = 3
BUSY = 1.5  # times the mean number of links


@dataclass(frozen=True)
class Reasons:
    """A method for each kind of effect. It gives no words where the data show nothing of the kind."""

    predictor: Predictor
    known: pd.DataFrame  # the nodes' attributes
    names: pd.Index  # of the groups
    pool: Pool
    found: Reliability

    def for_pairs(self, source: Nodes, target: Nodes) -> list[str]:
        if len(source) > MOST_PAIRS:
            raise InputError(f"At most {MOST_PAIRS:,} pairs can be explained at once, not {len(source):,}. Give fewer.")
        effects, told = effects_on(self.predictor, source, target), [""] * len(source)
        sizes, tellers = np.stack(list(effects.values()), axis=1), [getattr(self, kind) for kind in effects]
        ranked = np.argsort(-sizes, axis=1, kind="stable")
        for at in np.flatnonzero(self.predictor.are_known(source, target) & (source != target)):
            words = (tellers[kind](source[at], target[at]) for kind in ranked[at] if sizes[at, kind] >= LEAST_EFFECT)
            told[at] = "; ".join(filter(None, words))
        return told

    def groups(self, source: int, target: int) -> str:
        if self.found.hold in (Hold.NONE, Hold.UNDIVIDED):
            return ""
        sending, receiving = self.pool.memberships[[source, target]]
        first, second = divmod(int((sending[:, None] * self.pool.blocks * receiving).argmax()), len(self.names))
        if self.found.stability[[first, second]].min() < STABLE:
            return "their groups often link, though another run may draw those differently"
        shares = f"{sending[first]:.0%} of {self.nodes[source]}", f"{receiving[second]:.0%} of {self.nodes[target]}"
        if first == second:
            return f"they share group {self.names[first]} ({shares[0]}, {shares[1]})"
        return f"group {self.names[first]} ({shares[0]}) often links to group {self.names[second]} ({shares[1]})"

    def activity(self, source: int, target: int) -> str:
        verbs = ("links to", "is linked to by") if self.predictor.observed.directed else ("is linked with",) * 2
        busy = [
            f"{self.nodes[node]} {verb} {degrees[node]:,.0f} nodes"
            for node, verb, degrees, least in zip(
                (source, target), verbs, self._graph.degrees, self._busy, strict=False
            )
            if degrees[node] >= least
        ]
        return " and ".join(busy)

    def neighbours(self, source: int, target: int) -> str:
        if self.predictor.observed.sides is not None:
            return self._like_sources(source, target)
        table = self._graph.table
        if not len(common := np.intersect1d(table.row(source), table.row(target), assume_unique=True)):
            return ""
        rarest = common[np.argsort(table.lengths[common], kind="stable")[:NAMED_NEIGHBOURS]]
        named = "such as " * (len(common) > len(rarest)) + ", ".join(map(str, self.nodes[rarest]))
        return f"they have {counted(len(common), 'common neighbour')} ({named})"

    def reverse(self, source: int, target: int) -> str:
        return self.past(target, source)

    def past(self, source: int, target: int) -> str:
        observed, memory = self.predictor.observed, self.predictor.correction.memory
        (at,) = find(observed.links, pair_keys(np.array([source]), np.array([target]), observed.directed))
        if at < 0:
            return ""
        if memory is None:
            return f"{self.nodes[source]} links to {self.nodes[target]}"
        ends = f"{self.nodes[source]} linked to {self.nodes[target]}" if observed.directed else "they were linked"
        age, times = memory.intervals - memory.last[at], round(memory.counts[at, -1])
        start = memory.times[-1 - age] if age < len(memory.times) else None
        latest = "" if start is None else f" ({'the last ' * (times > 1)}starting at {moment_text(start)})"
        return f"{ends} in {counted(times, 'interval')}{latest}"

    def _like_sources(self, source: int, target: int) -> str:
        """Two modes have no common neighbours, but paths of three links."""
        table = self._graph.table
        others = table.row(target)
        common = Overlap.of(table, others, table, np.full(len(others), source))
        shared = np.bincount(common.pair, minlength=len(others))
        alike = others[np.argsort(-shared, kind="stable")[: np.count_nonzero(shared)]]
        if not len(alike := alike[alike != source]):
            return ""
        named = "such as " * (len(alike) > NAMED_NEIGHBOURS) + ", ".join(map(str, self.nodes[alike[:NAMED_NEIGHBOURS]]))
        who = f"{counted(len(alike), 'source')} with a target in common with {self.nodes[source]}"
        return f"{self.nodes[target]} is linked to by {who} ({named})"

    @cached_property
    def nodes(self) -> np.ndarray:
        """As they are called."""
        return np.array(called(self.known, np.arange(len(self.known))), object)

    @cached_property
    def _busy(self) -> list[float]:
        """The fewest links that are worth a mention, at each end."""
        ends = sides.ends(self.predictor.observed.sides, len(self.nodes))
        return [
            max(BUSY * degrees[:-1][own].mean(), 2) for degrees, own in zip(self._graph.degrees, ends, strict=False)
        ]

    @cached_property
    def _graph(self) -> Graph:
        """Every link counts, however old, as it would for a reader."""
        observed = self.predictor.observed
        return Graph.of(observed.links, np.ones(len(observed.links)), len(self.nodes), observed.directed)
