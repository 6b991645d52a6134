"""Cross-validation over pairs, after Kobayashi and Eguchi (2014, section 5.1)."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError, require_count
from mmsbjax.evaluation.folds import SAMPLED_PAIRS, make_folds
from mmsbjax.evaluation.learners import Learner, make_learner, require_learnable
from mmsbjax.evaluation.rounds import Round, network_rounds, stream_rounds, union
from mmsbjax.fitting import count_groups, require_links
from mmsbjax.models.cemmb.model import CEMMB
from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB
from mmsbjax.network import Network
from mmsbjax.prediction.scores import score
from mmsbjax.progress import progress_bar
from mmsbjax.tracking import ParticleFilter

MOST_FOLDS = 100
COLUMNS = [
    *("fold", "interval", "time", "split", "predictor", "pairs", "links"),
    *("log_likelihood", "gain", "auc", "average_precision", "seconds", "cpu_seconds"),
]


def evaluate(
    data: Network | Sequence[Network],
    model: Any = None,
    method: Any = None,
    *,
    tracker: Mapping[str, Any] | Callable[[], ParticleFilter] | None = None,
    folds: int | None = 5,
    only: Iterable[int] | None = None,
    intervals: Iterable[int] | None = None,
    sample: int = SAMPLED_PAIRS,
    seed: int = 0,
) -> pd.DataFrame:
    """Score a model on pairs that it never saw, beside simple baselines. `summarize` condenses the result.

    Args:
        data: A `Network`, or its snapshots. Then each interval is scored from those before it, and a fold's pairs
            are held out of all intervals.
        model: Any model. By default `DegreeCorrectedMMSB`, with groups counted on the first fold's training pairs.
        method: As for `fit`. On snapshots, the model is fitted again to the whole past of each interval. With no
            method, a model that `ParticleFilter` takes is filtered instead.
        tracker: For snapshots: the filter's settings, such as `{"particles": 8}`, or a function that makes a filter.
        folds: How many. With None, snapshots are forecast with no pair held out.
        only: The folds to run, counted from 0. By default all.
        intervals: The snapshots to score, counted from 0. By default all but the first (for CEMMB, the first two).
        sample: In a large fold, about this many absent pairs stand for all of them. Every link is scored.
        seed: Fixes the folds, the sample and the fits. Runs with one seed are scored on the same pairs.

    Returns:
        A row for each `fold`, `interval`, `split` and `predictor`. `log_likelihood` is the mean over the `pairs`
        (the paper's Eq. 7), and `gain` is its rate of increase over the constant's (a term of Eq. 8).
        `attrs["model"]` names the model.
    """
    stream = not isinstance(data, Network)
    seed = require_count(seed, "seed", 0)
    sample = require_count(sample, "sample")
    first = 2 if isinstance(model, CEMMB) else 1  # a model of change needs two snapshots to learn from
    networks = [data] if isinstance(data, Network) else _checked_snapshots(data, first)
    _check_request(networks, stream, method, tracker, folds, intervals)
    all_folds = make_folds(networks[0], folds or 1, seed)
    chosen = _positions(only, 0, len(all_folds), "only")
    wanted = _positions(intervals, first, len(networks), "intervals")
    if stream:
        require_learnable(model, method, tracker, networks[: wanted[-1]])
    if model is None and not callable(tracker):
        training = all_folds[0].training(union(networks) if stream else networks[0])
        model = DegreeCorrectedMMSB(count_groups(training) if len(training.pairs) else 1)
    pair_effects = folds is None or not stream  # a pair that is hidden throughout a stream has no past to go by
    rows: list[dict[str, Any]] = []
    with progress_bar(len(chosen) * max(len(wanted), 1), "Evaluating", "round") as bar:
        for number in chosen:
            fold, learner = all_folds[number], make_learner(model, method, tracker, seed, stream)
            if stream:
                rounds = stream_rounds(networks, fold, (seed, number), sample, set(wanted))
            else:
                rounds = network_rounds(networks[0], fold, np.random.default_rng([seed, number]), sample)
            for round in rounds:
                scored, name = _score_round(round, learner, pair_effects)
                rows += [row | {"fold": number, "interval": round.interval, "time": round.time} for row in scored]
                bar.update()
    if not rows:
        raise InputError("Too few links are left to learn from once a fold is held out. Use more data.")
    table = pd.DataFrame(rows, columns=COLUMNS)
    table.attrs["model"] = name
    return table if stream else table.drop(columns="time")


def _score_round(round: Round, learner: Learner, pair_effects: bool) -> tuple[list[dict[str, Any]], str]:
    """A row for each split and predictor, and the model's name."""
    cases, pairs, predictions = round.cases, round.cases.labelled(round.nodes), {}
    with _timed() as learning:
        posterior, scale = learner(round)
    for name in ["model", "model + pair effects"][: 1 + pair_effects]:
        probability = posterior.predict(pairs, pair_effects=name != "model", unknown="prior")
        predictions[name] = scale * probability, learning
    for name, rule in round.baselines.items():
        with _timed() as cost:
            predictions[name] = rule(cases), cost
    rows = []
    for split, which in ("development", ~round.is_test), ("test", round.is_test):
        part = cases.take(which)
        scores = {name: score(part, found[which]) | cost for name, (found, cost) in predictions.items()}
        base = scores["constant"]["log_likelihood"]
        facts = {"split": split, "pairs": int(part.weight.sum().round()), "links": int(part.linked.sum())}
        for name, figures in scores.items():
            rows.append(facts | figures | {"predictor": name, "gain": (figures["log_likelihood"] - base) / abs(base)})
    return rows, posterior.model


@contextmanager
def _timed() -> Iterator[dict[str, float]]:
    cost: dict[str, float] = {}
    wall, cpu = time.perf_counter(), time.process_time()
    yield cost
    cost.update(seconds=time.perf_counter() - wall, cpu_seconds=time.process_time() - cpu)


def _checked_snapshots(data: Any, first: int) -> list[Network]:
    snapshots = list(data) if isinstance(data, Sequence) else [data]
    if not all(isinstance(snapshot, Network) for snapshot in snapshots):
        raise InputError(
            f"evaluate takes a Network or its snapshots, not this {type(data).__name__}. Make one with mx.read_network."
        )
    if not any(len(snapshot.pairs) for snapshot in snapshots[:-1]):
        raise InputError("A forecast needs an interval with links, and another after it. Use shorter intervals.")
    if len(snapshots) <= first:
        raise InputError("CEMMB needs two snapshots to learn from, and a third to score. Use shorter intervals.")
    if len({(snapshot.directed, snapshot.two_mode, snapshot.holdout) for snapshot in snapshots}) > 1:
        raise InputError("These snapshots differ in direction, modes or holdout. Take them all from one network.")
    return snapshots


def _check_request(
    networks: list[Network], stream: bool, method: Any, tracker: Any, folds: Any, intervals: Any
) -> None:
    if folds is not None and require_count(folds, "folds", 2) > MOST_FOLDS:
        raise InputError(f"folds can be at most {MOST_FOLDS}, not {folds}.")
    if method is not None and tracker is not None:
        raise InputError("Give a method, to fit each interval's past afresh, or a tracker, to filter it, but not both.")
    if not stream:
        require_links(networks[0])
        if tracker is not None or intervals is not None or folds is None:
            raise InputError("tracker=, intervals= and folds=None are for a stream. Pass network.snapshots(every).")


def _positions(given: Any, first: int, count: int, name: str) -> list[int]:
    if given is None:
        return list(range(first, count))
    positions = list(given) if isinstance(given, Iterable) else []
    if not positions or not all(position in range(first, count) for position in positions):
        raise InputError(f"{name} must list whole numbers from {first} to {count - 1}, not {given!r}.")
    return sorted(set(map(int, positions)))
