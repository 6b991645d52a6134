"""Teaching the predictor from snapshots that were fitted all at once."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mmsbjax.models.factors import Factors
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import count_links
from mmsbjax.prediction.balance import event_shares, scale_to_links
from mmsbjax.prediction.lessons import Exam, Lessons, stream_correction
from mmsbjax.prediction.memory import Arrival, Memory
from mmsbjax.prediction.predictor import Correction, Predictor

REHEARSED_SNAPSHOTS = 2  # each costs a short fit, and earlier ones would be fading from the regression
MANY_SIT_OUT = 0.05


class Replay(NamedTuple):
    forecasts: Factors  # (members, ...), of the snapshot after the last
    correction: Correction
    observed: Observed  # the pairs ever linked


def replay(
    snapshots: Sequence[Observed],
    amounts: Sequence[Float[np.ndarray, "links"]],
    times: Sequence[Any],
    present: Bool[np.ndarray, "times nodes"],
    forecasts: Factors,
    rehearse: Callable[[int], Factors],
    events_per_link: float | None,
    seed: int,
) -> Replay:
    """Go through the snapshots as a filter does, learning who will be active and what a pair's past adds.

    The model's `forecasts` take every node to be present. `rehearse(time)` must give the like for that snapshot, from
    the earlier ones alone. The fit itself has seen every snapshot, so its one-step predictions are too good, and would
    teach that a pair's past adds little.
    """
    random, memory, correction, lessons = np.random.default_rng(seed), Memory(), Correction(), Lessons()
    past = replace(snapshots[0], links=snapshots[0].links[:0])
    linked = [time for time, snapshot in enumerate(snapshots) if len(snapshot.links)]
    known, latest = np.zeros(present.shape[1], bool), np.zeros(0, int)
    sat_out = 0.0  # the share of known nodes that had no link, lately

    def as_active(factors: Factors, start: Any = None) -> Factors:
        # Where all nodes take part the model knows them better than their degrees do, which saturate.
        trust = min(sat_out / MANY_SIT_OUT, 1)
        blended = trust * memory.activity.shares(latest, known) + (1 - trust) * event_shares(factors, known)
        return scale_to_links(random, factors, blended, memory.activity.expected_links(start), past, events_per_link)

    for time, (start, snapshot) in enumerate(zip(times, snapshots, strict=True)):
        if not len(snapshot.links):
            memory = memory.after_nothing(start)
            continue
        past = replace(past, unobserved=snapshot.unobserved)
        arrival = Arrival(start, snapshot.links, amounts[time], known)
        if time in linked[1:][-REHEARSED_SNAPSHOTS:]:
            factors, correction = as_active(rehearse(time), start), replace(correction, memory=memory)
            predictor = Predictor(factors, np.ones(1), past, len(known), correction, start=start)
            exam = Exam.of(random, past, predictor.neighbourhood.graph, memory.activity.shares(latest, known), arrival)
            correction, lessons = stream_correction(random, predictor, lessons, exam.among(known))
        memory, past = memory.after(past, arrival, latest)
        known, latest = known | present[time], np.flatnonzero(present[time])
        sat_out = (sat_out + (count_links(snapshot.links, len(known))[known] == 0).mean()) / 2
    return Replay(as_active(forecasts), replace(correction, memory=memory), past)
