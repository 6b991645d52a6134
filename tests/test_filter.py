"""The particle filter through the public API."""

import pickle
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, all_pairs, network_of, planted

import mmsbjax as mx
from mmsbjax.inference.mcmc.edge_gibbs import EDGE_KERNEL
from mmsbjax.inference.runtime import compilation
from mmsbjax.inference.smc.stages import rejuvenate_particle

MODEL = mx.DegreeCorrectedMMSB(3)
GROUPS = np.repeat([0, 1, 2], [28, 20, 12])
CHANCES = 0.005 + 0.25 * np.eye(3)
PAIRS = np.array(all_pairs(range(60)))


def track(networks, model=MODEL, **settings):
    tracker = mx.ParticleFilter(model, **settings)
    for network in networks:
        tracker.update(network)
    return tracker


def steady(count, groups=GROUPS, first_seed=0):
    return [planted(groups, CHANCES, first_seed + seed) for seed in range(count)]


def log_likelihood(posterior, network, **options):
    chance, linked = posterior.predict(PAIRS, **options), np.zeros((60, 60), bool)
    linked[*network.pairs.T] = True
    return np.log(np.where(linked[*PAIRS.T], chance, 1 - chance)).mean()


@pytest.mark.parametrize("model", [MODEL, mx.MMSB(3)], ids=repr)
def test_forgetting_follows_a_change_of_structure(model):
    shuffled = np.random.default_rng(0).permutation(GROUPS)
    *stream, following = steady(6) + steady(5, shuffled, 10)
    keeps, decays, discards = (
        track(stream, model, forgetting=forgetting, sweeps=20) for forgetting in (None, mx.Decay(1), mx.Discard(0.7))
    )
    scores = [log_likelihood(tracker.posterior, following, pair_effects=False) for tracker in (keeps, decays, discards)]
    assert min(scores[1:]) > scores[0]
    assert decays.history["shift"].idxmax() == discards.history["shift"].idxmax() == 6
    assert discards.history.discarded.gt(0).idxmax() == 6 and not keeps.history.discarded.any()


def test_groups_keep_their_identity_and_movers_are_found():
    moved = GROUPS.copy()
    moved[[0, 1, 30]] = 1, 2, 0
    tracker = track(steady(5) + steady(3, moved, 10), forgetting=mx.Decay(1.5))
    main = tracker.trajectories.argmax("group").to_numpy()
    assert (main[:, moved == GROUPS] == main[-1, moved == GROUPS]).mean() > 0.98
    assert accuracy(tracker.posterior.memberships, moved) >= 0.98
    changes = tracker.changes(3).set_index("node")
    assert set(changes.index) == {0, 1, 30}
    assert changes.loc[0, ["from", "to"]].tolist() == [main[0, 0], main[-1, 0]]


def test_a_surprise_is_scored_before_the_update():
    tracker = track(steady(4))
    expected = tracker.posterior.predict([(0, 59)])[0]
    inside = [pair for pair in steady(1, first_seed=9)[0].pairs.tolist() if GROUPS[pair[0]] == GROUPS[pair[1]]]
    first = tracker.update(network_of([*inside, (0, 59)])).surprises().iloc[0]
    assert (first.source, first.target, first.probability) == (0, 59, pytest.approx(expected, rel=1e-3))


def test_pair_memory_is_learned_only_where_pairs_repeat():
    regulars = steady(1)[0].pairs
    random = np.random.default_rng(0)
    *stream, following = (network_of(regulars[random.random(len(regulars)) < 0.9], nodes=range(60)) for _ in range(7))
    posterior = track(stream).posterior
    assert posterior.predict(regulars).mean() == pytest.approx(0.9, abs=0.05)
    assert log_likelihood(posterior, following) > 0.4 * log_likelihood(posterior, following, pair_effects=False)
    fresh = np.sort(posterior.predict(PAIRS[~posterior.observed.is_linked(*PAIRS.T)]))[::-1]
    assert posterior.top_links(9, new_only=True).probability.to_numpy() == pytest.approx(fresh[:9], rel=1e-4)

    *stream, following = steady(7)
    posterior = track(stream).posterior
    plain = log_likelihood(posterior, following, pair_effects=False)
    assert log_likelihood(posterior, following) == pytest.approx(plain, rel=0.02)


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("model", [MODEL, mx.MMSB(3)], ids=repr)
def test_a_forecast_has_one_intervals_volume(model, directed):
    stream = [planted(GROUPS, CHANCES / 3, seed, directed) for seed in range(5)]
    pairs = PAIRS if directed else PAIRS[PAIRS[:, 0] < PAIRS[:, 1]]
    forecast = track(stream, model).posterior.predict(pairs, pair_effects=False).sum()
    assert forecast == pytest.approx(len(stream[-1].pairs), rel=0.1)


def test_nodes_that_left_do_not_inflate_a_bernoulli_forecast():
    stream = [network_of(network.pairs + 60 * (index > 1)) for index, network in enumerate(steady(7))]
    posterior = track(stream, mx.MMSB(3), forgetting=mx.Decay(0.2)).posterior
    gone, staying = (posterior.predict(PAIRS + offset, pair_effects=False).sum() for offset in (0, 60))
    assert gone < 0.05 * staying


def test_64_bit_mode_works():
    expected = track(steady(2)).posterior.memberships
    jax.config.update("jax_enable_x64", True)
    try:
        assert np.allclose(track(steady(2)).posterior.memberships, expected, atol=0.05)
    finally:
        jax.config.update("jax_enable_x64", False)


def test_nothing_depends_on_later_intervals():
    tracker = track(steady(3))
    early = tracker.posterior
    memberships, chances = early.memberships, early.predict(PAIRS)
    tracker.update(network_of([("late", 3), (4, 5)]))
    assert early.memberships.equals(memberships) and np.array_equal(early.predict(PAIRS), chances)
    assert np.allclose(tracker.trajectories[2, :60], memberships, atol=1e-6)
    assert tracker.trajectories[:3].sel(node="late").isnull().all()


def test_empty_intervals_age_nothing():
    stream, nothing = steady(3), network_of([])
    gapped = track([nothing, stream[0], nothing, nothing, *stream[1:]])
    assert gapped.history.links.eq(0).tolist() == [True, False, True, True, False, False]
    assert gapped.posterior.memberships.equals(track(stream).posterior.memberships)
    with pytest.raises(mx.InputError, match="no link yet"):
        _ = track([nothing]).posterior


@pytest.mark.long
def test_a_long_stream_has_bounded_state_and_compilations(monkeypatch):
    monkeypatch.setattr(compilation, "_PROGRAMS", programs := {})
    random = np.random.default_rng(0)
    tracker = mx.ParticleFilter(MODEL, particles=2, sweeps=2, trajectory_megabytes=0.25)
    for interval in range(120):  # ten new nodes an interval, and old ones fall silent
        tracker.update(network_of(random.integers(40, size=(random.integers(1, 300), 2)) + 10 * interval))
    assert 1 <= sum(function is rejuvenate_particle for function, *_ in programs) <= 3 and len(programs) <= 25
    assert tracker.history.active_nodes.max() < 350 and len(tracker.posterior.nodes) > 1100
    assert len(tracker._stream.particle_set.retained.pairs) < 2500
    assert tracker.trajectories.nbytes <= 0.25e6 and tracker.trajectories.time[[0, -1]].values.tolist() == [0, 119]
    silent, busy = tracker.posterior.predict([(5, 6), (1200, 1201)], pair_effects=False)
    assert 0 < silent < busy / 100


def test_a_weight_that_is_not_finite_names_the_interval():
    stream = steady(3)
    tracker = track(stream[:2])
    particle_set = tracker._stream.particle_set
    blocks = particle_set.particles.blocks * np.array([1, np.nan, 1, 1], np.float32)[:, None, None]
    particle_set = particle_set._replace(particles=particle_set.particles._replace(blocks=blocks))
    tracker._stream = replace(tracker._stream, particle_set=particle_set)
    with pytest.raises(mx.InferenceError, match="Interval 2"):
        tracker.update(stream[2])
    assert len(tracker.history) == 2


def test_intervals_come_once_and_in_order():
    rows = pd.DataFrame({"source": [1, 2, 3], "target": [2, 3, 1], "time": ["2020-01-01", "2020-01-08", "2020-01-15"]})
    weeks = mx.Network.from_pandas(rows, time="time").snapshots("week")
    tracker = track(weeks[:2])
    for seen in weeks[:2]:
        with pytest.raises(mx.InputError, match="seen already"):
            tracker.update(seen)
    with pytest.raises(mx.InputError, match="undirected"):
        tracker.update(network_of([(1, 2)], directed=False))
    assert tracker.update(network_of([(1, 2)])).history.time.iloc[-1] == weeks[2].start


def test_unobserved_pairs_are_not_taken_for_absent():
    hidden = [(p, q) for p, q in all_pairs(range(28)) if (p + q) % 2]
    stream = [network_of(network.pairs, unobserved=hidden) for network in steady(4)]
    tracker = track(stream, forgetting=None)
    shown = [pair for pair in all_pairs(range(20)) if pair not in hidden]
    assert tracker.posterior.predict(shown, pair_effects=False).mean() == pytest.approx(0.255, abs=0.05)
    with pytest.raises(mx.InputError, match="unobserved in another"):
        tracker.update(network_of(hidden[:1]))


@pytest.mark.parametrize(
    "settings",
    [{"particles": 0}, {"forgetting": 0.5}, {"ess_threshold": 4}, {"rejuvenation": 10}, {"seed": -1}, {"islands": 5}],
)
def test_bad_settings_are_refused_by_name(settings):
    with pytest.raises(mx.InputError, match=next(iter(settings))):
        mx.ParticleFilter(MODEL, **settings)


@pytest.mark.parametrize("declared", [None, range(61)], ids=["gone", "declared"])
def test_a_silent_node_keeps_its_memberships(declared):
    tracker = track(steady(2), forgetting=mx.Decay(0.5))
    before = tracker.posterior.memberships.loc[:3]
    for network in steady(6, first_seed=2):
        tracker.update(network_of(network.pairs[(network.pairs > 3).all(axis=1)], nodes=declared))
    assert tracker.posterior.memberships.loc[:3].equals(before) and not tracker.changes().node.le(3).any()
    assert tracker.history.active_nodes.iloc[-1] == 56


def test_a_pair_counted_as_absent_cannot_become_unobserved():
    tracker = track(steady(1), mx.MMSB(3))
    with pytest.raises(mx.InputError, match=r"\(0, 59\) is absent"):
        tracker.update(network_of([(1, 2)], unobserved=[(0, 59)]))
    assert len(tracker.update(network_of([(1, 2)], unobserved=[(0, 60)])).history) == 2


def test_a_filter_with_numpy_settings_goes_on_in_a_copy():
    stream = steady(2)
    copied = pickle.loads(pickle.dumps(track(stream[:1], sweeps=np.uint8(20), particles=np.int64(4))))
    assert np.array_equal(copied.update(stream[1]).posterior.predict(PAIRS), track(stream).posterior.predict(PAIRS))


def mail(random, rows, staff=200):
    """Four teams, which keep 95% of their mail among themselves."""
    source = random.integers(staff, size=rows)
    team = np.where(random.random(rows) < 0.95, source % 4, random.integers(4, size=rows))
    return np.c_[source, random.integers(staff // 4, size=rows) * 4 + team]


@pytest.mark.parametrize("outsiders", [1000, 6000])
def test_groups_keep_their_identity_through_a_mass_mailing(outsiders):
    random = np.random.default_rng(outsiders)
    batches = [mail(random, 1000) for _ in range(9)]
    batches[4] = np.r_[batches[4], np.c_[np.zeros(outsiders, int), 200 + np.arange(outsiders)]]
    tracker = track(map(network_of, batches), mx.DegreeCorrectedMMSB(4))
    main = tracker.trajectories.sel(node=range(200)).argmax("group").to_numpy()
    assert accuracy(tracker.posterior.memberships, np.arange(200) % 4) == 1 and (main[1:] == main[-1]).mean() > 0.995
    assert (tracker.posterior.memberships[200:].max(axis=1) > 0.4).all()  # left out or not, each one is placed


@pytest.mark.parametrize(("islands", "recovers"), [(4, True), (1, False)])
def test_islands_recover_from_merged_teams(islands, recovers):
    """Two teams mail as one, and two halves of a third keep apart, until the true four begin."""
    random, true = np.random.default_rng(0), np.arange(200) % 4
    early = np.choose(true, [0, 0, 1, 2 + np.arange(200) // 100])
    stream = [
        planted(groups, 0.001 + 0.1 * np.eye(4), int(random.integers(999))) for groups in [early] * 4 + [true] * 12
    ]
    tracker = track(stream, mx.DegreeCorrectedMMSB(4), islands=islands, sweeps=4)
    assert (accuracy(tracker.posterior.memberships, true) > 0.98) == recovers


def test_islands_are_never_resampled_across():
    tracker = track(steady(3), particles=7, islands=3, ess_threshold=1)
    weights = tracker.posterior.diagnostics().members.groupby("family").weight
    assert weights.size().tolist() == [3, 2, 2] and weights.sum().tolist() == pytest.approx([1 / 3] * 3)
    assert track(steady(3)).history.ess.tolist() == pytest.approx([4, 4, 4])
    assert mx.ParticleFilter(mx.MMSB(3), particles=24, sweeps=0).settings.islands == 1


def test_a_large_first_interval_is_swept_no_longer_than_a_batch_fit_unless_more_was_asked():
    def get_initial_sweeps(sweeps, work):
        return mx.ParticleFilter(MODEL, sweeps=sweeps).settings.get_initial_sweeps(EDGE_KERNEL, work)

    assert [get_initial_sweeps(20, work) for work in (1e3, 1e5, 3e5, 1e7)] == [80, 80, 63, 40]
    assert [get_initial_sweeps(sweeps, 1e7) for sweeps in (0, 5, 100)] == [20, 20, 200]


@pytest.mark.long
def test_weighted_forecast_scales_by_newest_interval_on_many_nodes():
    """Above `TILE_SIZE` nodes, edges are ordered by target, which would put these old ones last."""
    rng, num_nodes = np.random.default_rng(0), 40_000

    def build_interval(first_node, num_links):
        source = first_node + np.arange(num_links)
        links = pd.DataFrame({"source": source, "target": source + 1, "weight": rng.integers(1, 3, num_links)})
        return mx.Network.from_pandas(links, weight="weight", nodes=range(num_nodes))

    tracker = track([build_interval(39_900, 10), build_interval(0, 20)], forgetting=None, particles=2, sweeps=2)
    assert tracker._stream.particle_set.exposures == pytest.approx([30, 30], rel=0.1)
