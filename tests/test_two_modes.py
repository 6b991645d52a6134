"""Fitting, tracking and scoring networks of two kinds of node. Both sides are numbered from 0."""

import numpy as np
import pandas as pd
import pytest
from helpers import accuracy

import mmsbjax as mx
from mmsbjax.evaluation import summarize
from mmsbjax.posterior.reliability import Hold

USERS, FILMS = np.arange(60) % 2, np.arange(45) % 3
CHANCES = np.array([[0.6, 0.02, 0.25], [0.02, 0.6, 0.25]])
MODEL = mx.DegreeCorrectedMMSB((2, 3))


def links(chances, seed=0):
    linked = np.random.default_rng(seed).random((len(USERS), len(FILMS))) < chances
    return pd.DataFrame(np.argwhere(linked), columns=["source", "target"])


def network(chances=CHANCES[USERS][:, FILMS], seed=0):
    return mx.Network.from_pandas(links(chances, seed), two_mode=True)


@pytest.fixture(scope="module")
def fitted():
    return mx.fit(network(), MODEL)


def test_each_side_has_its_own_groups(fitted):
    users, films = fitted.source_memberships, fitted.target_memberships
    assert accuracy(users, USERS) == 1 and accuracy(films[FILMS < 2].reset_index(drop=True), FILMS[FILMS < 2]) > 0.9
    assert (list(users), list(films)) == (list(fitted.blocks.index), list(fitted.blocks)) == ([0, 1], [2, 3, 4])
    assert np.allclose(films.sum(axis=1), 1) and fitted.memberships.loc["source"][[2, 3, 4]].eq(0).all(axis=None)
    assert fitted.describe_groups().side.tolist() == ["source"] * 2 + ["target"] * 3
    assert fitted.describe_nodes().links["target", 7] == (links(CHANCES[USERS][:, FILMS]).target == 7).sum()
    assert fitted.predictive_check().consistent[["links", "source_degree_max", "target_degree_max"]].all()
    assert len(fitted.intervals().memberships) == 60 * 2 + 45 * 3
    assert fitted.to_arviz(log_likelihood=True)["log_likelihood"].sizes["pair"] == 60 * 45


def test_labels_are_looked_up_on_their_own_side(fitted):
    pairs = [(user, film) for user in range(60) for film in range(45)]
    chances = fitted.predict(pairs).reshape(60, 45)
    assert np.abs(chances - CHANCES[USERS][:, FILMS]).mean() < 0.07 and chances[0, 0] > 0.3
    top = fitted.top_links(10_000)
    assert len(top) == len(pairs) and top.probability.tolist() == pytest.approx(sorted(chances.ravel())[::-1])
    assert fitted.top_links(1, source=59).target[0] == chances[59].argmax()
    with pytest.raises(mx.InputError, match="The target 59 is not"):
        fitted.predict([(0, 59)])
    assert fitted.predict([(99, 99)], unknown="prior")[0] == pytest.approx(chances.mean(), rel=0.3)


def test_groups_are_merged_and_matched_within_a_side(fitted, tmp_path):
    assert fitted.coarsen((2, 2)).blocks.shape == (2, 2) and fitted.coarsen(2).blocks.shape == (1, 1)
    assert fitted.coarsen(2).blocks.iloc[0, 0] == pytest.approx(CHANCES.mean(), rel=0.25)
    assert len(fitted.hierarchy) == 4
    mx.fit(network(), MODEL, seed=1).save(tmp_path / "fit")
    again = mx.load(tmp_path / "fit").align(fitted)
    assert (
        again.nodes.equals(fitted.nodes)
        and np.abs(again.source_memberships - fitted.source_memberships).max(axis=None) < 0.2
    )


def test_a_random_network_has_no_groups_and_cannot_be_predicted():
    noise = network(0.1)
    assert mx.fit(noise, MODEL).reliability.hold is not Hold.FIRM
    table = mx.evaluate(noise, MODEL, mx.Gibbs(40, 2))
    assert table[table.predictor == "model"].pairs.sum() == len(noise.source_nodes) * len(noise.target_nodes)
    assert (summarize(table).auc < 0.6).all()  # four standard errors


def test_the_choice_of_groups():
    assert mx.count_groups(network()) == mx.select_groups(network(), candidates=[1, 2, 4]).best == 2
    assert mx.count_groups(network(0.1)) == 1


def test_svi_finds_them_too():
    posterior = mx.fit(network(), MODEL, mx.SVI(400, starts=1))
    assert accuracy(posterior.source_memberships, USERS) == 1 and posterior.blocks.shape == (2, 3)


def test_a_filter_takes_late_nodes_finds_who_moved_and_resumes(tmp_path):
    tracker, movers = mx.ParticleFilter(MODEL), [3, 4]
    for time in range(9):
        teams = np.where(np.isin(np.arange(60), movers) & (time >= 6), 1 - USERS, USERS)
        table = links(CHANCES[teams][:, FILMS] / 2, time)
        if time == 8:
            tracker.save(tmp_path / "filter")
        latest = mx.Network.from_pandas(table[(table.source < 50) | (time > 1)], two_mode=True)
        tracker.update(latest)
    assert mx.load(tmp_path / "filter").update(latest).posterior.memberships.equals(tracker.posterior.memberships)
    changes, users = tracker.changes(), tracker.posterior.source_memberships
    assert sorted(changes.node[:2]) == movers and (changes.side[:2] == "source").all() and len(changes) < 5
    team_groups = users.groupby(teams[users.index]).mean().idxmax(axis=1)
    assert changes["to"][:2].tolist() == team_groups[teams[changes.node[:2]]].tolist()
    assert accuracy(users, teams) > 0.95
    expected = tracker.posterior.predict([(user, film) for user in range(60) for film in range(45)]).sum()
    assert expected == pytest.approx(len(table), rel=0.2)
    assert tracker.trajectories.side.to_numpy().tolist() == ["source"] * 50 + ["target"] * 45 + ["source"] * 10
    with pytest.raises(mx.InputError, match="two modes, and this interval has one"):
        tracker.update(mx.Network.from_pandas(table))


def test_a_simulation_has_the_stated_sides():
    data, truth = MODEL.simulate(
        {"source": 200, "target": list("abcdefghij")}, blocks=CHANCES / 3, evenness=9.0, links=600
    )
    assert data.two_mode and set(data.links.target) == set("abcdefghij") and len(data.source_nodes) == 200
    assert truth["block_probabilities"].shape == (2, 3) and not truth["membership_shares"][:200, 2:].any()


def test_other_pairings_are_refused():
    one_mode = mx.Network.from_pandas(links(0.1))
    for attempt, message in [
        (lambda: mx.fit(network(), mx.MMSB(2)), "MMSB takes one kind"),
        (lambda: mx.ParticleFilter(mx.MMSB(2)).update(network()), "MMSB takes one kind"),
        (lambda: mx.fit([network(), network()], mx.CEMMB(2)), "CEMMB takes one kind"),
        (lambda: mx.CEMMB((2, 3)), "CEMMB takes one kind"),
        (lambda: mx.fit(one_mode, MODEL), "this one has one mode"),
        (lambda: mx.ParticleFilter(MODEL).update(one_mode), "this one has one mode"),
        (lambda: mx.DegreeCorrectedMMSB((2, 3), mx.priors.LogisticNormal(3)), "suits both sides"),
    ]:
        with pytest.raises(mx.InputError, match=message):
            attempt()
