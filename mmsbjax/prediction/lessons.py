"""Learning a stream's correction, from forecasts that were made before their interval was seen."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.network import sides
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Nodes, count_links, find, key_ends, pair_keys
from mmsbjax.numerics.arrays import pad
from mmsbjax.prediction import sampling
from mmsbjax.prediction.cases import Cases, Features
from mmsbjax.prediction.graph import Graph
from mmsbjax.prediction.memory import NEWCOMER, Arrival
from mmsbjax.prediction.neighbourhood import SHORT_WALKS
from mmsbjax.prediction.predictor import Correction, Predictor
from mmsbjax.prediction.regression import LogOdds, Regression, can_learn, learn
from mmsbjax.prediction.skill import Skill

INTERVAL_LINKS, FEWEST_DRAWS = 3000, 500
REMEMBERED_LINKS = 12_000
LEVELLING_LINKS = 300  # the latest intervals that have so many set the intercept
FRESH_SHARE = 0.3  # of the lessons must be new, for the regression to be worth fitting again

_nothing = partial(np.zeros, 0, np.float32)


class Exam(NamedTuple):
    """A sample of an interval's pairs, among the nodes known before it and those that it brings."""

    cases: Cases
    boost: LogOdds  # by which the sampling raises each pair's log odds
    links: int  # among the known nodes

    @classmethod
    def of(
        cls, random: np.random.Generator, observed: Observed, graph: Graph, shares: np.ndarray, arrival: Arrival
    ) -> Self:
        """`shares` are the known nodes' forecast shares of each end."""
        links, known = arrival.links, arrival.known
        share, count = min(INTERVAL_LINKS / len(links), 1), int(np.clip(len(links), FEWEST_DRAWS, INTERVAL_LINKS))
        new = ~known & (count_links(links, len(known)) > 0)
        new_ends = np.mean([new[end] for end in key_ends(links)])
        # An even share too, or a node that is forecast to be silent would never be tried.
        shares = pad(shares.T, len(known)).T + known / known.sum() / 4 + new / max(new.sum(), 1) * new_ends
        shares *= sides.ends(observed.sides, len(known))
        draws = [sampling.by_shares(random, shares, count), *sampling.by_walks(random, graph, count * 2 // 3)]

        def is_absent(source: Nodes, target: Nodes) -> Bool[np.ndarray, "pairs"]:
            return (find(links, pair_keys(source, target)) < 0) & ~observed.is_unobserved(source, target)

        chosen = links[random.random(len(links)) < share]
        familiar = np.logical_and(*(known[end] for end in key_ends(links))).sum()
        return cls(*sampling.sample_cases(chosen, share, draws, is_absent, observed.directed), int(familiar))

    def among(self, nodes: Bool[np.ndarray, "nodes"]) -> Self:
        kept = nodes[self.cases.source] & nodes[self.cases.target]
        return self._replace(cases=self.cases.take(kept), boost=self.boost[kept])


@dataclass(frozen=True)
class Lessons:
    """A sample of past forecasts and their outcomes. Each fades as further links come, not as time passes."""

    features: Features = field(default_factory=dict)
    log_odds: LogOdds = field(default_factory=_nothing)
    boost: LogOdds = field(default_factory=_nothing)
    linked: Bool[np.ndarray, "pairs"] = field(default_factory=partial(np.zeros, 0, bool))
    ages: Int[np.ndarray, "pairs"] = field(default_factory=partial(np.zeros, 0, np.int32))  # in intervals
    fresh: int = 0  # links, since the regression was fitted

    def adding(self, random: np.random.Generator, features: Features, log_odds: LogOdds, exam: Exam) -> Self:
        linked, missing = exam.cases.linked, np.full(len(self.linked), np.nan, np.float32)
        kept = np.flatnonzero(random.random(len(self.linked)) > linked.sum() / REMEMBERED_LINKS)

        def joined(old: np.ndarray, new: np.ndarray) -> Float[np.ndarray, "pairs"]:
            return np.concatenate([old[kept], new], dtype=old.dtype)

        return type(self)(
            {name: joined(self.features.get(name, missing), new) for name, new in features.items()},
            joined(self.log_odds, log_odds),
            joined(self.boost, exam.boost),
            joined(self.linked, linked),
            joined(self.ages + 1, np.zeros(len(linked), np.int32)),
            self.fresh + int(linked.sum()),
        )

    def taught(self, regression: Regression) -> tuple[Regression, Self]:
        """The regression fitted again if that is due, and set to the level of the latest intervals."""
        familiar, fresh = ~np.any([self.features[name] for name in NEWCOMER], axis=0), self.fresh
        if not can_learn(self.linked[familiar]):
            return regression, self
        if fresh >= FRESH_SHARE * self.linked.sum():
            guess = regression(self.features)
            offset, fresh = self.log_odds + self.boost, 0
            regression = learn(self.features, offset, self.linked, guess, needs_left_out=False).regression
        ages = np.sort(self.ages[familiar & self.linked])
        latest = np.flatnonzero(familiar & (self.ages <= ages[:LEVELLING_LINKS][-1]))
        features, linked = {name: values[latest] for name, values in self.features.items()}, self.linked[latest]
        weights = np.where(linked, 1, np.exp(self.boost[latest].astype(float)))
        return regression.recalibrated(features, self.log_odds[latest], linked, weights), replace(self, fresh=fresh)


def stream_correction(
    random: np.random.Generator, predictor: Predictor, lessons: Lessons, exam: Exam
) -> tuple[Correction, Lessons]:
    """Score the predictor on an interval that it has not seen, and learn from that."""
    cases, correction = exam.cases, predictor.correction
    assert correction.memory is not None
    # A pair's past leaves little for the other far features to add, and they would be most of an update's cost.
    far = {SHORT_WALKS} & predictor.neighbourhood.affordable()
    log_odds, features = predictor.describe(*predictor.oriented(*cases[:2]), predictor.neighbourhood, far)
    known = predictor.are_known(*cases[:2])
    forecast = (log_odds + correction.regression(features))[known]
    skill = Skill.of(cases.take(known), {name: values[known] for name, values in features.items()}, forecast)
    # A swing in volume is no lesson about pairs, so it is taken out.
    growth = (exam.links + 1) / (correction.memory.activity.expected_links(predictor.start) + 1)
    lessons = lessons.adding(random, features, log_odds + np.log(growth * min(predictor.cycle, 1)), exam)
    regression, lessons = lessons.taught(correction.regression)
    skill = skill.following(correction.skill) if skill else correction.skill
    return replace(correction, regression=regression, skill=skill), lessons
