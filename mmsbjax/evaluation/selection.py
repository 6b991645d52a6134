"""Choosing the number of groups by held-out likelihood."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError, require_count
from mmsbjax.evaluation.folds import count_degrees, make_folds, sample_cases
from mmsbjax.fitting import fit_model, require_links
from mmsbjax.inference.limits import affordable_groups, require_groups_for
from mmsbjax.inference.mcmc.gibbs_sampler import KERNELS
from mmsbjax.inference.runtime.cost_model import check_replica_memory, get_cost_model, get_default_run
from mmsbjax.inference.runtime.gibbs_methods import Gibbs
from mmsbjax.models.base import Model
from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB
from mmsbjax.network import Network
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.observed import Observed
from mmsbjax.prediction.cases import Cases
from mmsbjax.prediction.scores import log_likelihoods, score
from mmsbjax.progress import progress_bar
from mmsbjax.words import score_text

FOLDS = 10
ENOUGH_LINKS = 500  # folds are added until they hold this many
FEWEST_SWEEPS, MOST_SWEEPS = 21, 90
NOISE = 2  # standard errors. They leave out the chains' own noise, so one would be too few.
FINE_BELOW = 16  # above this, a factor of two is as fine as the data can usually tell
COLUMNS = ["log_likelihood", "standard_error", "auc", "average_precision", "seconds"]


@dataclass(frozen=True, eq=False, repr=False)
class GroupChoice:
    """The result of `select_groups`.

    Attributes:
        table: A row for each number of `groups` tried. `log_likelihood` is the mean over held-out pairs, and
            `standard_error` is that of its difference from the highest, pair by pair.
        best: The fewest groups within two standard errors of the highest.
        folds: How many tenths of the pairs were held out, in turn. With 0, there was nothing to hold out.
    """

    table: pd.DataFrame
    best: int
    folds: int

    def __repr__(self) -> str:
        head = f"{self.best} group{'s' * (self.best > 1)}"
        if not self.folds:
            return f"{head}: the network has too few links to hold any out"
        shown = self.table.assign(**{"": np.where(self.table.index == self.best, "<- chosen", "")}).reset_index()
        formats = "{:.5g}".format, "{:.2g}".format, score_text, score_text, "{:.1f}".format
        text = shown.to_string(index=False, formatters=dict(zip(COLUMNS, formats, strict=True)))
        lines = [
            f"{head}: the fewest within two standard errors of the best held-out log-likelihood",
            *text.split("\n"),
        ]
        if 1 < self.best == self.table.index.max():
            lines.append("That is the most tried, and more may predict better.")
        return "\n".join(line.rstrip() for line in lines)


def select_groups(
    network: Network, model: Any = None, candidates: Iterable[int] | None = None, *, seed: int = 0
) -> GroupChoice:
    """Choose the number of groups: the fewest whose held-out log-likelihood is within the noise of the best.

    Args:
        network: One `Network`.
        model: A built-in model, whose other settings are kept, or a function from a number of groups to a model.
            By default `DegreeCorrectedMMSB`.
        candidates: The numbers to try. By default the search starts at one that suits the network's size, and
            doubles or halves it while that helps.
        seed: The same seed gives the same choice.
    """
    require_links(network)
    make_model, given = _model_maker(model), None if candidates is None else _checked(candidates)
    _require_room(network, make_model, given[-1] if given else 2)
    trials = _Trials(network, make_model, require_count(seed, "seed", 0))
    numbers = given or _search(trials, network)
    with progress_bar(0, "Choosing the number of groups", "fit") as bar:
        for groups in numbers:
            trials.run(groups)
            bar.update()
    return trials.choice()


class _Trials:
    """Short fits, all scored on the same held-out pairs so that their differences are paired."""

    def __init__(self, network: Network, make_model: Callable[[int], Any], seed: int) -> None:
        self.make_model, self.seed = make_model, seed
        self.folds: list[tuple[Network, pd.DataFrame]] = []
        self.results: dict[int, tuple[np.ndarray, dict[str, float]]] = {}
        truth, random = Observed.from_network(network), np.random.default_rng(seed)
        degrees = count_degrees(truth.links, len(network.nodes), network.directed)
        parts = [Cases(np.zeros(0, int), np.zeros(0, int), np.zeros(0, bool), np.zeros(0))]
        for fold in make_folds(network, FOLDS, seed):
            scored = HiddenBuckets(fold.scored.buckets(network.nodes), fold.scored.hidden)
            training, cases = fold.training(network), sample_cases(random, truth, scored, degrees, truth.links[:0])
            if len(training.pairs) and len(cases.linked):
                self.folds.append((training, cases.labelled(network.nodes)))
                parts.append(cases)
            if sum(part.linked.sum() for part in parts) >= ENOUGH_LINKS:
                break
        self.cases = Cases(*map(np.concatenate, zip(*parts, strict=True)))
        if not self.cases.linked.any():
            self.folds, self.cases = [], parts[0]

    def run(self, groups: int) -> None:
        started, model, predictions = time.perf_counter(), self.make_model(groups), [np.zeros(0)]
        for training, pairs in self.folds:
            posterior = fit_model(training, model, _short_run(model, training), self.seed, pair_effects=False)
            predictions.append(posterior.predict(pairs, pair_effects=False))
        probability = np.concatenate(predictions)
        figures = score(self.cases, probability) | {"seconds": time.perf_counter() - started}
        self.results[groups] = log_likelihoods(self.cases, probability), figures

    def choice(self) -> GroupChoice:
        index = pd.Index(sorted(self.results), name="groups")
        table = pd.DataFrame([self.results[groups][1] for groups in index], index, COLUMNS)
        if not self.folds:
            return GroupChoice(table, int(index[0]), 0)
        weight, highest = self.cases.weight, self.results[table.log_likelihood.idxmax()][0]
        gaps = np.array([highest - self.results[groups][0] for groups in index])
        mean_gaps = np.average(gaps, axis=1, weights=weight)
        table["standard_error"] = np.linalg.norm((gaps - mean_gaps[:, None]) * weight, axis=1) / weight.sum()
        return GroupChoice(table, int(index[mean_gaps <= NOISE * table.standard_error][0]), len(self.folds))


def _search(trials: _Trials, network: Network) -> Iterator[int]:
    """The numbers of groups to try, each given the results so far. Every one costs a compilation, so they are few."""
    links, nodes = len(network.pairs), min(len(network.source_nodes), len(network.target_nodes))
    most = int(max(min(affordable_groups(links), nodes // 2), 1)) if trials.folds else 1
    # Richer networks support more groups. On a huge one a fit is dear, so start well below the ceiling.
    low = high = min(int(2 ** np.round(np.log2(np.clip(np.sqrt(links) / 10, 2, max(most / 4, 2))))), most)
    yield low
    while trials.choice().best == high and 2 * high <= most:
        high *= 2
        yield high
    while trials.choice().best == low > 1:
        low //= 2
        yield low
    # The answer lies between the choice and the number below it or, if that is its neighbour, the one above.
    for _ in range(2):
        best, tried = trials.choice().best, sorted(trials.results)
        at = tried.index(best)
        sides = [other for other in tried[max(at - 1, 0) : at + 2] if abs(other - best) > 1]
        if sides and max(sides[0], best) <= FINE_BELOW:
            yield (sides[0] + best) // 2


def _require_room(network: Network, make_model: Callable[[int], Any], groups: int) -> None:
    """Refuse before the first trial what the last one, or the fit that the choice is for, would refuse."""
    nodes = len(network.nodes)
    require_groups_for(groups, nodes)
    model = make_model(groups)
    if type(model) in KERNELS:
        chains = get_default_run(get_cost_model(model).estimate_work(nodes, len(network.pairs)))[1]
        check_replica_memory(model, nodes, len(network.pairs), network.directed, chains, "chains")


def _short_run(model: Any, network: Network) -> Gibbs | None:
    """A third of a default fit's sweeps, on two chains, or one if the network is large."""
    if type(model) not in KERNELS:
        return None
    sweeps, chains = get_default_run(get_cost_model(model).estimate_work(len(network.nodes), len(network.pairs)))
    return Gibbs(int(np.clip(sweeps // 3, FEWEST_SWEEPS, MOST_SWEEPS)), chains // 2)


def _model_maker(model: Any) -> Callable[[int], Any]:
    if model is None or isinstance(model, Model):
        return DegreeCorrectedMMSB if model is None else model.with_groups
    cure = "Give a model such as mx.MMSB(2), or a function from a number of groups to a model."
    if not callable(model):
        raise InputError(f"{model!r} is not a model. {cure}")

    def make(groups: int) -> Any:
        try:
            return model(groups)
        except AttributeError as error:  # a NumPyro program, which took the number for its data
            raise InputError(f"The function could not make a model of {groups} groups ({error}). {cure}") from error

    return make


def _checked(candidates: Any) -> list[int]:
    numbers = list(candidates) if isinstance(candidates, Iterable) else []
    if not numbers:
        raise InputError(f"candidates must list numbers of groups, such as [2, 4, 8], not {candidates!r}.")
    return sorted({require_count(groups, "Each candidate") for groups in numbers})
