"""What `predict` adds to the groups, with the defaults that users get."""

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, network_of, planted
from sklearn.metrics import average_precision_score, log_loss, roc_auc_score

import mmsbjax as mx
from mmsbjax.inference.gradient.svi import rehearse
from mmsbjax.inference.rehearsal import Hiding
from mmsbjax.models.links import LinkData
from mmsbjax.network.pairs import pair_keys
from mmsbjax.prediction import ranking

MODEL = mx.DegreeCorrectedMMSB(3)


def on_a_plane(nodes, seed, reach=0.11):
    """Near nodes link, which three groups cannot tell. Returns whether each pair does."""
    random = np.random.default_rng(seed)
    places = random.random((nodes, 2))
    near = np.linalg.norm(places[:, None] - places, axis=2) < reach
    return np.triu(random.random((nodes, nodes)) < 0.002 + 0.7 * near, 1)


def held_out(linked, seed=0, method=None, directed=False):
    """A fit without a fifth of the pairs, those pairs, and their outcomes."""
    hidden = (np.random.default_rng(seed + 99).random(linked.shape) < 0.2) & ~np.eye(len(linked), dtype=bool)
    hidden = hidden if directed else np.triu(hidden)
    options = {"directed": directed, "nodes": range(len(linked)), "unobserved": np.argwhere(hidden)}
    posterior = mx.fit(network_of(np.argwhere(linked), **options), MODEL, method, seed=seed)
    return posterior, np.argwhere(hidden), linked[hidden]


@pytest.fixture(scope="module")
def plane():
    return held_out(on_a_plane(250, 0, 0.16))


def test_the_neighbourhood_helps_and_stays_calibrated(plane):
    posterior, pairs, linked = plane
    found, plain = posterior.predict(pairs), posterior.predict(pairs, pair_effects=False)
    assert average_precision_score(linked, found) > 0.5 > 0.3 > average_precision_score(linked, plain)
    for part in found < 0.1, found >= 0.1:
        # The error is mostly that of the rehearsal, which has 0.4 times as many links.
        assert found[part].sum() == pytest.approx(linked[part].sum(), abs=3 * np.sqrt(3.5 * linked[part].sum()))
    assert (posterior.predict(pairs[:, ::-1]) == found).all()


def test_a_fit_knows_how_good_it_is(plane, tmp_path):
    posterior, pairs, linked = plane
    info, found = posterior.info, posterior.predict(pairs)
    assert info["held_out_auc"] == pytest.approx(roc_auc_score(linked, found), abs=0.03)
    assert info["held_out_average_precision"] == pytest.approx(average_precision_score(linked, found), abs=0.12)
    assert info["baselines"]["auc"] == "common neighbours" and 0.8 < info["baseline_auc"] < 1
    assert f"{info['held_out_auc']:.3f}" in repr(posterior)
    posterior.save(tmp_path)
    assert mx.load(tmp_path).info == info and (mx.load(tmp_path).predict(pairs) == found).all()


def test_any_method_gets_the_correction():
    posterior, pairs, linked = held_out(on_a_plane(150, 1, 0.2), method=mx.SVI())
    found, plain = posterior.predict(pairs), posterior.predict(pairs, pair_effects=False)
    assert log_loss(linked, found) < 0.8 * log_loss(linked, plain) and posterior.info["held_out_auc"] > 0.85


@pytest.mark.parametrize("nodes", [45, 150])
@pytest.mark.long
def test_no_harm_where_the_model_is_true(nodes):
    losses = []
    for seed in range(2):
        random = np.random.default_rng(seed)
        senders, receivers = random.dirichlet([0.2] * 3, nodes) * random.gamma(3, 1 / 3, (2, nodes, 1))
        linked = random.poisson(senders @ (0.02 + 0.4 * np.eye(3)) @ receivers.T) > 0
        posterior, pairs, outcomes = held_out(linked, seed, directed=True)
        losses.append([log_loss(outcomes, posterior.predict(pairs, pair_effects=way)) for way in (True, False)])
    corrected, plain = np.sum(losses, axis=0)
    assert corrected < 1.02 * plain


def test_a_random_network_has_no_skill_and_no_reasons():
    """The verdict is a test that errs on about one network in twenty, so one of these five may pass it."""
    posteriors = [mx.fit(planted(np.zeros(200, int), [[0.06]], seed), MODEL, seed=seed) for seed in range(5)]
    assert np.mean([each.info["held_out_auc"] for each in posteriors]) == pytest.approx(0.5, abs=0.034)  # 4 errors
    assert sum("Guessing could do as well" in " ".join(repr(each).split()) for each in posteriors) >= 4
    for posterior in posteriors[:2]:
        assert (posterior.explain(all_pairs(range(30))).reasons != "").mean() < 0.02


def test_a_hidden_pair_changes_nothing():
    linked, holdout = on_a_plane(150, 2, 0.2), mx.Holdout(np.add.outer(*[np.arange(128)] * 2) % 20 == 0, 0)
    buckets = holdout.buckets(pd.RangeIndex(150))
    flipped = linked ^ np.triu(holdout.hidden[buckets][:, buckets], 1)
    first, second = (
        mx.fit(network_of(np.argwhere(table), directed=False, nodes=range(150)).hide(holdout), MODEL, mx.Gibbs(60))
        for table in (linked, flipped)
    )
    assert (linked != flipped).sum() > 200 and first.info == second.info
    assert (first.predict(all_pairs(range(150))) == second.predict(all_pairs(range(150)))).all()


@pytest.mark.parametrize("method", [mx.Gibbs(sweeps=48), mx.SVI(steps=20)])
def test_a_rehearsal_has_not_seen_the_links_that_it_is_tried_on(method):
    pairs = np.array(all_pairs(range(40)))
    hidden, random = Hiding.for_links(300, 0).hides(pair_keys(*pairs.T)), np.random.default_rng(0)
    shown, found = random.choice(np.flatnonzero(~hidden), 270, replace=False), []
    for _ in range(2):
        chosen = np.sort(np.r_[shown, random.choice(np.flatnonzero(hidden), 30, replace=False)])
        data = LinkData.from_pairs(40, pairs[chosen])
        found.append(
            rehearse(method, MODEL, data, 0) if isinstance(method, mx.SVI) else method.run(MODEL, data, 0).rehearsal
        )
    assert (found[0].factors.senders == found[1].factors.senders).all()


def test_a_link_does_not_vouch_for_itself():
    """A stray link between two far nodes is the only path between them, and must stay unlikely."""
    ring = [(node, (node + step) % 240) for node in range(240) for step in (1, 2, 3)]
    posterior = mx.fit(network_of([*ring, (0, 120)], directed=False), MODEL, mx.Gibbs(120))
    stray, usual = posterior.predict([(0, 120)]), posterior.predict(ring)
    assert stray < 0.02 and np.median(usual) > 0.5


@pytest.mark.parametrize("new_only", [False, True])
def test_top_links_from_candidates(plane, new_only, monkeypatch):
    posterior = plane[0]
    exact = posterior.top_links(100, new_only=new_only)
    monkeypatch.setattr(ranking, "FEWEST_CANDIDATES", 1000)
    monkeypatch.setattr(ranking, "CANDIDATES_PER_LINK", 10)
    assert len(exact.merge(posterior.top_links(100, new_only=new_only), on=["source", "target"])) >= 95


def test_reasons_can_be_checked(plane):
    posterior = plane[0]
    top = posterior.top_links(5, new_only=True)
    table = posterior.explain(iter(top[["source", "target"]].itertuples(index=False)))
    assert table.probability.to_numpy() == pytest.approx(top.probability)
    linked = np.zeros((250, 250), bool)
    linked[posterior.observed.links >> 32, posterior.observed.links & 0xFFFF] = True
    linked |= linked.T
    for source, target, _, reasons in table.itertuples(index=False):
        common = np.flatnonzero(linked[source] & linked[target])
        assert reasons.startswith(f"they have {len(common)} common neighbours (such as ")
        assert set(map(int, reasons.split("such as ")[1].split(")")[0].split(", "))) <= set(common)
    assert posterior.explain([(0, 0), (0, "new")], unknown="prior").reasons.tolist() == ["", ""]
    assert posterior.explain([]).empty
    with pytest.raises(mx.InputError, match="At most 10,000"):
        posterior.explain([(0, 1)] * 10_001)


def test_a_shared_group_is_a_reason():
    posterior = mx.fit(planted(np.arange(90) % 3, 0.01 + 0.3 * np.eye(3), 0), MODEL, mx.Gibbs(120)).rename_groups(
        ["a", "b", "c"]
    )
    same, other = posterior.explain([(0, 3), (0, 1)]).reasons
    assert f"they share group {posterior.describe_nodes().group[0]} (" in same and "group" not in other


def habits(intervals, unit=1.0, seed=0):
    """Half of the pairs that have met are close, which only their weight shows. Newcomers only send."""
    random = np.random.default_rng(seed)
    close, log = random.integers(100, size=(150, 2)), []
    for time in range(intervals):
        close[random.integers(150, size=50)] = random.integers(100, size=(50, 2))
        newcomers = np.c_[100 + 5 * time + np.arange(40) // 8, random.integers(100, size=40)]
        ends = np.vstack([close, random.integers(100, size=(150, 2)), newcomers])
        weight = unit * np.r_[random.poisson(6, 150) + 1, np.ones(190)]
        log.append(pd.DataFrame({"source": ends[:, 0], "target": ends[:, 1], "weight": weight, "time": time}))
    return mx.Network.from_pandas(pd.concat(log), time="time", weight="weight").snapshots(1)


def followed(snapshots):
    tracker = mx.ParticleFilter(MODEL)
    for snapshot in snapshots:
        tracker.update(snapshot)
    return tracker


@pytest.fixture(scope="module")
def stream():
    snapshots = habits(11)
    return snapshots, followed(snapshots[:-1])


def test_a_stream_learns_from_weights_in_any_unit(stream):
    snapshots, tracker = stream
    last = snapshots[-2].links.query("source < 100")
    found = tracker.posterior.predict(last)
    assert found[last.weight > 3].mean() == pytest.approx(0.72, abs=0.1) and found[last.weight == 1].mean() < 0.15
    assert followed(habits(11, unit=1024.0)[:-1]).posterior.predict(last) == pytest.approx(found)
    assert tracker.posterior.info["held_out_average_precision"] > tracker.posterior.info["baseline_average_precision"]


def test_a_newcomer_is_like_earlier_ones(stream):
    pairs = np.c_[np.full(100, -1), np.arange(100)]
    sent, received = (stream[1].posterior.predict(ends, unknown="prior").sum() for ends in (pairs, pairs[:, ::-1]))
    assert sent == pytest.approx(8, rel=0.3) and received < 0.5  # an average node has 3 of each


def test_a_past_is_a_reason(stream):
    snapshots, tracker = stream
    source, target, _, reasons = tracker.posterior.explain(tracker.posterior.top_links(1)).iloc[0]
    times = [
        each.start for each in snapshots[:-1] if len(each.links.query(f"source == {source} and target == {target}"))
    ]
    assert f"{source} linked to {target} in {len(times)} intervals (the last starting at {times[-1]})" in reasons


def test_an_interval_is_judged_by_the_forecast_from_before_it(stream, tmp_path):
    snapshots, tracker = stream
    tracker.save(tmp_path)
    surprises = mx.load(tmp_path).update(snapshots[-1]).surprises(1000).query("not new_node")
    assert surprises.probability.to_numpy() == pytest.approx(tracker.posterior.predict(surprises), rel=1e-4)


@pytest.mark.long
def test_cemmb_learns_from_weights_too(stream):
    snapshots = stream[0][:4]
    posterior = mx.fit(snapshots, mx.CEMMB(3), mx.SVI(steps=100, sampling_steps=300))
    last = snapshots[-1].links.query("source < 100")
    found = posterior.predict(last)
    assert found[last.weight > 3].mean() > 0.5 > 0.2 > found[last.weight == 1].mean()
    assert posterior.info["held_out_auc"] > 0.6
