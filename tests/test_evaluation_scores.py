"""Folds, sampled pairs and scores, against listing every pair. Nothing here is compiled."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import mmsbjax as mx
from mmsbjax.evaluation.folds import count_degrees, make_folds, sample_cases
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.observed import Observed
from mmsbjax.prediction.cases import Cases
from mmsbjax.prediction.scores import score


def uneven_network(nodes, directed):
    """A network with hubs, and the probabilities that made it."""
    random = np.random.default_rng(0)
    activity = random.gamma(0.7, size=(2, nodes))
    chance = 1 - np.exp(-0.03 * np.outer(activity[0], activity[int(directed)]))
    linked = random.random(chance.shape) < chance
    pairs = np.argwhere(linked if directed else np.triu(linked))
    return mx.Network.from_positions(range(nodes), pairs, directed=directed), chance


def cases_of(network, fold, size, seed=0):
    truth = Observed.from_network(network)
    degrees = count_degrees(truth.links, len(network.nodes), network.directed)
    scored, likely = HiddenBuckets.of(fold.scored, network.nodes), np.unique(truth.both_directions())
    return sample_cases(np.random.default_rng(seed), truth, scored, degrees, likely, size)


@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_weighted_scores_match_scikit_learn_with_ties(levels):
    random = np.random.default_rng(levels)
    probability = (random.integers(levels, size=500) + 0.5) / levels
    linked, weight = random.random(500) < probability**2, random.gamma(0.5, size=500)
    assert score(Cases(None, None, linked, weight), probability) == pytest.approx(
        {
            "log_likelihood": -log_loss(linked, probability, sample_weight=weight),
            "auc": roc_auc_score(linked, probability, sample_weight=weight),
            "average_precision": average_precision_score(linked, probability, sample_weight=weight),
        }
    )


def test_a_certain_miss_is_finite_and_a_ranking_of_one_kind_is_undefined():
    scores = score(Cases(None, None, np.array([True, True]), np.ones(2)), np.array([0.0, 1.0]))
    assert np.isfinite(scores["log_likelihood"])
    assert np.isnan([scores["auc"], scores["average_precision"]]).all()


@pytest.mark.parametrize("directed", [True, False])
def test_folds_hold_every_pair_and_link_once(directed):
    network, _ = uneven_network(150, directed)
    times, links = np.zeros((150, 150), int), 0
    for fold in make_folds(network, 5, seed=3):
        cases = cases_of(network, fold, 10_000)
        np.add.at(times, (cases.source, cases.target), 1)
        links += cases.linked.sum()
        assert (cases.weight == 1).all()
        assert len(fold.training(network).pairs) == len(network.pairs) - cases.linked.sum()
        assert fold.test.hidden.sum() == pytest.approx(fold.scored.hidden.sum() / 2, rel=0.1)
        assert not (fold.test.hidden & ~fold.scored.hidden).any()
    assert (times == (1 - np.eye(150) if directed else np.triu(np.ones((150, 150)), 1))).all()
    assert links == len(network.pairs)


@pytest.mark.parametrize("directed", [True, False])
def test_a_sample_of_absent_pairs_is_unbiased(directed):
    network, chance = uneven_network(600, directed)
    fold = make_folds(network, 5, seed=0)[1]

    def figures(size, seed=0):
        cases = cases_of(network, fold, size, seed)
        return [*score(cases, chance[cases.source, cases.target]).values(), cases.weight.sum(), len(cases.weight)]

    *exact, listed = figures(10**6)
    sampled = np.array([figures(5000, seed) for seed in range(30)])
    assert sampled[:, -1].max() < listed / 4
    error = sampled[:, :-1].std(axis=0, ddof=1) / np.sqrt(30)
    assert (np.abs(sampled[:, :-1].mean(axis=0) - exact) < 4 * error).all()
    assert (error < 0.01 * np.abs(exact)).all()


def test_a_fold_of_a_billion_pairs_is_not_listed():
    pairs = np.random.default_rng(0).integers(80_000, size=(100_000, 2))
    network = mx.Network.from_positions(range(80_000), pairs)
    cases = cases_of(network, make_folds(network, 5, seed=0)[0], 20_000)
    assert len(cases.weight) < 60_000
    assert cases.weight.sum() == pytest.approx(80_000**2 / 5, rel=0.03)
