"""`select_groups`, and `fit` with no model."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, all_pairs, network_of, planted

import mmsbjax as mx
from mmsbjax.evaluation import selection


@pytest.fixture
def known_groups(monkeypatch):
    """A planted network whose fits are replaced by the truth, with the groups beyond K merged. Nothing is compiled."""

    def make(count, nodes, inside=0.8, outside=0.02):
        groups = np.arange(nodes) % count

        def fit(training, model, method, seed, pair_effects):
            merged = groups % model.groups
            purity = 1 / pd.Series(groups).groupby(merged).transform("nunique").to_numpy()

            def predict(pairs, pair_effects):
                source, target = pairs.to_numpy().T
                return outside + (inside - outside) * purity[source] * (merged[source] == merged[target])

            return SimpleNamespace(predict=predict)

        monkeypatch.setattr(selection, "fit_model", fit)
        return planted(groups, outside + (inside - outside) * np.eye(count), seed=0)

    return make


@pytest.mark.parametrize(("count", "nodes"), [(1, 150), (2, 400), (3, 30), (5, 300), (8, 120), (64, 640)])
def test_the_search_finds_the_fewest_groups_that_fit_in_a_few_tries(known_groups, count, nodes):
    choice = mx.select_groups(known_groups(count, nodes))
    assert choice.best == count
    assert len(choice.table) <= 8
    assert choice.table.index.name == "groups" and choice.table.index.is_monotonic_increasing


def test_tiny_networks_get_every_fold_and_large_ones_one(known_groups):
    assert [mx.select_groups(known_groups(2, nodes), candidates=[2]).folds for nodes in (20, 200)] == [10, 1]


def test_the_standard_error_is_that_of_the_paired_difference(known_groups):
    network = known_groups(2, 20)
    choice = mx.select_groups(network, candidates=[4, 1, 2, 2])
    linked = np.zeros((20, 20), bool)
    linked[tuple(network.pairs.T)] = True
    same = np.equal.outer(*[np.arange(20) % 2] * 2)
    one, two = (np.log(np.where(linked, p, 1 - p))[~np.eye(20, dtype=bool)] for p in (0.41, np.where(same, 0.8, 0.02)))
    np.testing.assert_allclose(choice.table.log_likelihood, [one.mean(), two.mean(), two.mean()])
    np.testing.assert_allclose(choice.table.standard_error, [(two - one).std() / np.sqrt(380), 0, 0])
    assert choice.best == 2
    assert [line.split()[0] for line in repr(choice).splitlines() if "chosen" in line] == ["2"]


def test_a_model_keeps_its_settings_and_a_function_is_given_the_number(known_groups, monkeypatch):
    network, fit, models = known_groups(2, 200), selection.fit_model, []
    monkeypatch.setattr(
        selection,
        "fit_model",
        lambda data, model, *rest, **more: models.append(model) or fit(data, model, *rest, **more),
    )
    for model in mx.MMSB(7, sparsity=0.5), lambda groups: mx.MMSB(groups, sparsity=0.5):
        assert "more may predict better" in repr(mx.select_groups(network, model, [1, 2]))
    assert [repr(model) for model in models] == [f"MMSB(groups={groups}, sparsity=0.5)" for groups in (1, 2, 1, 2)]


def test_fit_with_no_model_recovers_planted_groups():
    groups = np.arange(60) % 2
    posterior = mx.fit(planted(groups, [[0.5, 0.02], [0.05, 0.3]], seed=0))
    assert posterior.model == "DegreeCorrectedMMSB(groups=2)"
    assert accuracy(posterior.memberships, groups) == 1


@pytest.mark.parametrize("pairs", [[("a", "b")], all_pairs("ab"), all_pairs("abc"), all_pairs("abcde")])
def test_a_network_with_no_structure_gets_one_group(pairs):
    choice = mx.select_groups(network_of(pairs))
    assert choice.best == 1
    assert repr(choice).startswith("1 group:")


def test_bad_requests_are_refused():
    network = network_of(all_pairs("abc"))
    for options, message in [
        ({"candidates": []}, "must list"),
        ({"candidates": 4}, "must list"),
        ({"candidates": [2, 0]}, "Each candidate"),
        ({"model": "MMSB"}, "not a model"),
        ({"model": lambda data: data.num_nodes}, "from a number of groups"),
    ]:
        with pytest.raises(mx.InputError, match=message):
            mx.select_groups(network, **options)
    with pytest.raises(mx.InputError, match="Snapshots need a model"):
        mx.fit([network, network])
