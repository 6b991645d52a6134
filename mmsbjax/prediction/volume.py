"""A forecast of how many links the next interval will have, with the daily and weekly cycles that a stream shows."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from scipy.special import xlogy

RETENTION = np.array([0.0, 0.5, 0.8, 0.95])  # of a level, an interval
HOURS, WEEKDAYS = 24, 7
CYCLE_RETENTION = 0.8  # of what a slot has shown, each time that it comes round
TREND_DAYS = 7  # a slot is compared with about this many days before it
PRIOR_VISITS = 0.1  # at which a slot had the usual volume
LOSS_RETENTION, PRIOR_LOSS = 0.98, 0.01
SMOOTHER_ODDS = 0.1  # before any evidence, against the last interval's count
DRIFT_RETENTION, WIDEST_ERROR, FEW_LINKS = 0.8, 0.7, 5  # errors are in logs
LEAST_LINKS = 0.1
QUIET = 0.75  # of the usual volume
DAY = pd.Timedelta(days=1)

type Levels = Float[np.ndarray, "2 retentions"]  # without the cycles, and with
type Forecasts = Float[np.ndarray, "2 2 retentions"]  # the levels as they are, and drifting as they have lately
type Slots = Float[np.ndarray, "hours+weekdays"]


_no_levels, _no_slots = partial(np.zeros, (2, len(RETENTION))), partial(np.zeros, HOURS + WEEKDAYS)


@dataclass(frozen=True)
class Volume:
    """A mixture of running levels at several time scales, with and without cycles and drift, by their past errors.

    Empty intervals count. Only dated intervals of less than a week have cycles.
    """

    links: Levels = field(default_factory=_no_levels)  # a level is one fading sum over the other
    sizes: Levels = field(default_factory=_no_levels)  # of the intervals, where a usual one is 1
    drift: Levels = field(default_factory=_no_levels)  # a fading mean of each level's errors
    losses: Forecasts = field(default_factory=partial(np.zeros, (2, 2, len(RETENTION))))
    scored: float = 0.0  # the forecasts behind the losses
    found: Slots = field(default_factory=_no_slots)  # links; a slot's factor is this over `usual`
    usual: Slots = field(default_factory=_no_slots)
    trend: Float[np.ndarray, "2"] = field(default_factory=partial(np.zeros, 2))  # links and sizes, over the last days
    starts: list[Any] = field(default_factory=list)  # of the last three intervals

    def expected(self, start: Any = None) -> float:
        """The links of the interval at `start`, by default the one after the last."""
        return float(np.average(self._forecasts(self._or_next(start)), weights=self._weights()))

    def cycle(self, start: Any = None) -> float:
        """The factor by which that interval's hour and day change it. 1 where the stream has no cycles."""
        return self.expected(start) / float(np.average(self._forecasts(None), weights=self._weights()))

    def importance(self, start: Any) -> float:
        """Up to 1: how far the interval at `start` should displace what earlier ones showed. A weekend does little."""
        return min(self.cycle(start) / QUIET, 1)

    def after(self, start: Any, links: int) -> Self:
        """With one more interval. Those before the first link teach nothing."""
        if not self.starts and not links:
            return self
        losses, scored, drift = self.losses, self.scored, self.drift
        if self.starts:
            forecasts = self._forecasts(start)
            losses = LOSS_RETENTION * losses + _deviance(links, forecasts)
            errors = np.log((links + FEW_LINKS) / (forecasts[0] + FEW_LINKS)).clip(-WIDEST_ERROR, WIDEST_ERROR)
            drift = DRIFT_RETENTION * drift + (1 - DRIFT_RETENTION) * errors
            scored = LOSS_RETENTION * scored + 1
        moves = (RETENTION > 0) | (links > 0)  # or one empty interval would forecast another for certain
        return replace(
            self._with_cycles(start, links),
            links=np.where(moves, RETENTION * self.links + links, self.links),
            sizes=np.where(moves, RETENTION * self.sizes + self._size(start), self.sizes),
            drift=drift,
            losses=losses,
            scored=scored,
            starts=[*self.starts[-2:], start],
        )

    def _weights(self) -> Forecasts:
        """The errors' own scale is unknown, and integrating it out leaves a power of the losses."""
        evidence = ((self.losses.min() + PRIOR_LOSS) / (self.losses + PRIOR_LOSS)) ** (self.scored / 2)
        return evidence * np.where(RETENTION > 0, SMOOTHER_ODDS, 1)

    def _forecasts(self, start: Any) -> Forecasts:
        levels = self._size(start) * self.links / np.maximum(self.sizes, 1e-9)
        return np.maximum([levels, levels * np.exp(self.drift)], LEAST_LINKS)

    def _size(self, start: Any) -> Float[np.ndarray, "2 1"]:
        return np.array([[1], [self._factors(start).prod()]])

    def _factors(self, start: Any) -> Float[np.ndarray, "2"]:
        """How busy the hour is, and the day, beside the usual."""
        if not isinstance(start, pd.Timestamp):
            return np.ones(2)
        slots, prior = _slots(start), PRIOR_VISITS * self._usual() + 1e-9
        return (self.found[slots] + prior) / (self.usual[slots] + prior)

    def _usual(self) -> float:
        return self.trend[0] / max(self.trend[1], 1e-9)

    def _with_cycles(self, start: Any, links: int) -> Self:
        if not isinstance(start, pd.Timestamp):
            return self
        days, factors = (start - self.starts[-1]) / DAY if self.starts else np.inf, self._factors(start)
        found, usual, seen = self.found.copy(), self.usual.copy(), np.array([days < 1, days < WEEKDAYS])
        slots, kept = _slots(start)[seen], CYCLE_RETENTION ** np.minimum([days * HOURS, days], 1)[seen]
        found[slots] = kept * found[slots] + links
        usual[slots] = kept * usual[slots] + self._usual() * factors[::-1][seen]
        trend = np.exp(-days / TREND_DAYS) * self.trend + [links, factors.prod()]
        return replace(self, found=found, usual=usual, trend=trend)

    def _or_next(self, start: Any) -> Any:
        """The next start is the shorter of the last two steps on, since empty intervals may have been left out."""
        steps = [later - earlier for earlier, later in pairwise(self.starts)]
        return self.starts[-1] + min(steps) if start is None and steps else start


def _slots(start: pd.Timestamp) -> Int[np.ndarray, "2"]:
    return np.array([start.hour, HOURS + start.weekday()])


def _deviance(links: int, forecasts: Forecasts) -> Forecasts:
    """Of a geometric count. Volumes vary in proportion to their size, far more than Poisson's."""
    return xlogy(links, links / forecasts) - (links + 1) * np.log((links + 1) / (forecasts + 1))
