"""The protocol of `evaluate`. Most tests give it a method that only counts, so that they compile nothing."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, network_of, planted, pool_of

import mmsbjax as mx
from mmsbjax.evaluation import rate_of_increase, summarize
from mmsbjax.evaluation.folds import make_folds
from mmsbjax.evaluation.rounds import training_snapshot, union

GROUPS = np.arange(60) % 2
CHANCES = [[0.4, 0.01], [0.04, 0.2]]
MODEL = mx.DegreeCorrectedMMSB(2)


class Flat:
    """A method that gives every pair one probability, and remembers the data that it saw."""

    def __init__(self, probability=0.25):
        self.probability, self.seen = probability, []

    def run(self, model, data, seed):
        self.seen.append(data)
        return pool_of(np.ones((data.num_nodes, 1)), np.full((1, 1), self.probability))


def stream_of(networks, **options):
    rows = pd.concat([network.links.assign(time=time) for time, network in enumerate(networks)])
    return mx.Network.from_pandas(rows, time="time", **options)


def planted_stream(intervals, **options):
    return stream_of([planted(GROUPS, CHANCES, seed) for seed in range(intervals)], **options)


def rows_of(table, predictor="model"):
    return table[table.predictor == predictor]


@pytest.mark.parametrize("directed", [True, False])
def test_every_observed_pair_is_scored_once_by_a_fit_that_never_saw_it(directed):
    unobserved = [(0, q) for q in range(1, 31)]
    links = planted(GROUPS, CHANCES, 0, directed).pairs
    network, method = network_of(links, directed=directed, nodes=range(60), unobserved=unobserved), Flat()
    table = mx.evaluate(network, MODEL, method)
    rows = rows_of(table)
    assert rows.pairs.sum() == 60 * 59 // (1 if directed else 2) - 30
    assert rows.links.sum() == len(network.pairs)
    held_out = rows.groupby("fold").links.sum()
    assert [len(data.source) for data in method.seen] == (len(network.pairs) - held_out).tolist()
    share = rows.links / rows.pairs
    np.testing.assert_allclose(rows.log_likelihood, share * np.log(0.25) + (1 - share) * np.log(0.75))
    np.testing.assert_allclose(rows.average_precision, share)
    assert ("reverse link" in set(table.predictor)) == directed and "model + pair effects" in set(table.predictor)
    # The constant is the density of the training pairs.
    trained = (len(network.pairs) - held_out + 0.5) / (rows.pairs.sum() - rows.groupby("fold").pairs.sum() + 1)
    density, share = trained.repeat(2).to_numpy(), share.to_numpy()
    expected = share * np.log(density) + (1 - share) * np.log1p(-density)
    np.testing.assert_allclose(rows_of(table, "constant").log_likelihood, expected)
    np.testing.assert_allclose(rows.gain, 1 - rows.log_likelihood / expected)


def test_a_networks_own_holdout_is_never_scored():
    holdout = mx.Holdout(np.tri(128, dtype=bool), seed=7)
    network = planted(GROUPS, CHANCES, 0).hide(holdout)
    bucket = holdout.buckets(network.nodes)
    rows = rows_of(mx.evaluate(network, MODEL, Flat()))
    assert rows.pairs.sum() == (~holdout.hidden[bucket][:, bucket]).sum()
    assert rows.links.sum() == len(network.pairs)


def test_each_baseline_finds_what_it_knows():
    hubs = planted((np.arange(60) < 10).astype(int), [[0.02, 0.3], [0.3, 0.9]], 0, directed=False).pairs
    mutual = network_of([*hubs, *hubs[:, ::-1]])
    static = summarize(mx.evaluate(mutual, MODEL, Flat()))
    assert static.auc["constant"] == 0.5
    assert static.auc["reverse link"] > 0.95 > static.auc["degrees"] > 0.75
    assert static.gain["reverse link"] > static.gain["degrees"] > 0.1
    ring = network_of([(node, (node + step) % 90) for node in range(90) for step in range(1, 6)], directed=False)
    local = summarize(mx.evaluate(ring, MODEL, Flat()))
    assert local.auc["common neighbours"] > 0.95 and local.gain["common neighbours"] > 0.4 > local.gain["degrees"]
    steady = summarize(mx.evaluate(stream_of([mutual] * 4).snapshots(), MODEL, Flat()))
    assert steady.average_precision["own count"] == pytest.approx(1)
    assert steady.gain["own count"] > steady.gain["degrees"] > 0.1


def test_an_interval_is_scored_from_its_past_alone():
    first, second, third, other = (planted(GROUPS, CHANCES, seed) for seed in range(4))
    method = Flat()
    table = mx.evaluate(stream_of([first, second, third]).snapshots(), MODEL, method, folds=None)
    assert [len(data.source) for data in method.seen] == [len(first.pairs), len(union([first, second]).pairs)]
    assert rows_of(table).groupby("interval").links.sum().tolist() == [len(second.pairs), len(third.pairs)]
    changed = mx.evaluate(stream_of([first, second, other]).snapshots(), MODEL, Flat(), folds=None)
    early = [run[run.interval == 1].drop(columns=["seconds", "cpu_seconds"]) for run in (table, changed)]
    pd.testing.assert_frame_equal(*early)


def test_a_refit_on_the_whole_past_is_scaled_to_one_interval():
    snapshots = planted_stream(6).snapshots()
    density = len(union(snapshots[:5]).pairs) / (60 * 59)
    table = mx.evaluate(snapshots, MODEL, Flat(density), folds=None, intervals=[5])
    assert set(table.interval) == {5}
    assert rows_of(table).gain.abs().max() < 1e-3


def test_a_held_out_link_does_not_bring_its_nodes_into_training():
    network = stream_of([network_of((2 * n, 2 * n + 1) for n in range(50))] * 2)
    fold = make_folds(network, 2, seed=0)[0]
    for snapshot in network.snapshots()[0], network_of(network.pairs):
        training = training_snapshot(snapshot, fold)
        assert 20 < len(training.nodes) == 2 * len(training.pairs) < 80
        assert (training.start, training.holdout) == (snapshot.start, fold.scored)


def test_new_nodes_are_not_scored_and_an_empty_interval_is():
    rows = [("a", "b", 0), ("b", "c", 0), ("a", "c", 2), ("d", "a", 2), ("d", "b", 3)]
    network = mx.Network.from_pandas(pd.DataFrame(rows, columns=["source", "target", "time"]), time="time")
    table = rows_of(mx.evaluate(network.snapshots(1), MODEL, Flat(), folds=None))
    assert table.groupby("time")[["pairs", "links"]].sum().to_numpy().tolist() == [[6, 0], [6, 1], [12, 1]]


@pytest.mark.parametrize("pairs", [all_pairs("ab"), all_pairs("abcde")])
def test_tiny_and_complete_networks_give_finite_likelihoods(pairs):
    for data in network_of(pairs), stream_of([network_of(pairs)] * 3).snapshots():
        table = mx.evaluate(data, MODEL, Flat())
        assert np.isfinite(table.log_likelihood[table.pairs > 0]).all()


def test_some_folds_give_the_same_rows_and_equation_8_compares_runs():
    snapshots = planted_stream(3).snapshots()
    whole, part = mx.evaluate(snapshots, MODEL, Flat(0.9)), mx.evaluate(snapshots, MODEL, Flat(0.2), only=[3])
    ours, theirs = (rows_of(run).query("fold == 3 and split == 'test'").log_likelihood for run in (part, whole))
    increase = rate_of_increase(part, whole)
    assert increase.index.tolist() == [(3, 1), (3, 2)]
    np.testing.assert_allclose(increase, 1 - ours.to_numpy() / theirs.to_numpy())
    by_fold = rows_of(whole).query("split == 'test'").groupby("fold").gain.mean()
    assert summarize(whole).loc["model", ["gain", "gain_se"]].tolist() == pytest.approx([by_fold.mean(), by_fold.sem()])
    with pytest.raises(mx.InputError, match="different pairs"):
        rate_of_increase(mx.evaluate(snapshots, MODEL, Flat(), seed=1), whole)


def test_a_filter_beats_the_baselines_on_planted_groups():
    snapshots = planted_stream(3).snapshots()
    table = mx.evaluate(snapshots, MODEL, tracker={"particles": 1}, only=[0])
    gain = summarize(table).gain
    assert gain["model"] > gain["common neighbours"] > max(gain.drop(["model", "common neighbours"])) + 0.05
    made = mx.evaluate(snapshots, tracker=lambda: mx.ParticleFilter(MODEL, particles=1), only=[0], intervals=[2])
    assert made.log_likelihood.tolist() == table[table.interval == 2].log_likelihood.tolist()
    assert made.attrs["model"] == repr(MODEL)


def test_cemmb_forecasts_from_two_snapshots():
    table = mx.evaluate(planted_stream(3).snapshots(), mx.CEMMB(2), mx.SVI(steps=200), only=[0])
    assert set(table.interval) == {2}
    assert summarize(table).gain["model"] > 0.1


@pytest.mark.parametrize(
    ("stream", "options", "message"),
    [
        (False, {"folds": 1}, "folds must be"),
        (False, {"folds": 1000}, "at most 100"),
        (False, {"folds": None}, "for a stream"),
        (False, {"tracker": {}}, "for a stream"),
        (False, {"only": [5]}, "from 0 to 4"),
        (False, {"only": 2}, "must list"),
        (True, {"intervals": [0]}, "from 1 to 1"),
        (True, {"tracker": {}, "method": mx.Gibbs()}, "not both"),
        (True, {"tracker": mx.ParticleFilter(MODEL)}, "new filter"),
        (True, {"model": mx.CEMMB(2)}, "a third to score"),
    ],
)
def test_bad_requests_are_refused(stream, options, message):
    network = planted_stream(2)
    with pytest.raises(mx.InputError, match=message):
        mx.evaluate(network.snapshots() if stream else network, **{"model": MODEL} | options)


def test_bad_data_is_refused():
    network = planted_stream(2)
    for data, message in [
        (network.links, "a Network or its snapshots"),
        ("links.csv", "a Network or its snapshots"),
        (network.snapshots()[:1], "another after it"),
        (network_of([], nodes=["a", "b"]), "no links"),
    ]:
        with pytest.raises(mx.InputError, match=message):
            mx.evaluate(data, MODEL)
