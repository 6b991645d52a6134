"""Batch fits through the public API."""

import numpy as np
import pandas as pd
import pytest
from helpers import accuracy, all_pairs, network_of, planted

import mmsbjax as mx

MODEL = mx.DegreeCorrectedMMSB(3)
QUICK = mx.Gibbs(sweeps=30, chains=2)
GROUPS = np.repeat([0, 1, 2], [45, 30, 15])
STRUCTURES = {
    "communities": 0.02 + 0.4 * np.eye(3),
    "directional": 0.2 + 0.19 * np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]]),
}


@pytest.fixture(scope="module")
def communities():
    network = planted(GROUPS, STRUCTURES["communities"], 0)
    return network, mx.fit(network, MODEL, QUICK)


@pytest.mark.parametrize("model", [MODEL, mx.MMSB(3)], ids=repr)
@pytest.mark.parametrize("structure", ["communities", "directional"])
def test_planted_structure_is_recovered(model, structure):
    assert accuracy(mx.fit(planted(GROUPS, STRUCTURES[structure], 1), model).memberships, GROUPS) >= 0.95


def test_a_bipartite_graph_is_recovered():
    sides = np.repeat([0, 1], [50, 25])
    network = planted(sides, [[0, 0.3], [0.3, 0]], 2, directed=False)
    posterior = mx.fit(network, mx.DegreeCorrectedMMSB(2))
    assert accuracy(posterior.memberships, sides) == 1
    assert np.sort(posterior.blocks.to_numpy().ravel()) == pytest.approx([0, 0, 0.3, 0.3], abs=0.04)
    assert posterior.predict([(0, 60)]) == posterior.predict([(60, 0)])


@pytest.mark.parametrize(
    ("model", "blocks"), [(MODEL, 0.01 + 0.4 * np.eye(3)), (mx.MMSB(3), 0.02 + 0.5 * np.eye(3))], ids=["links", "pairs"]
)
def test_a_simulation_is_recovered(model, blocks):
    extra = {"evenness": 4.0, "links": 4000} if model is MODEL else {}
    network, truth = model.simulate(120, seed=3, blocks=blocks, **extra)
    posterior = mx.fit(network, model)
    order = (truth["membership_shares"].T @ posterior.memberships.to_numpy()).argmax(axis=1)
    assert np.abs(posterior.memberships.to_numpy()[:, order] - truth["membership_shares"]).mean() < 0.06
    assert posterior.blocks.to_numpy()[order][:, order] == pytest.approx(truth["block_probabilities"], abs=0.06)


def test_the_seed_decides_the_result(communities):
    network, posterior = communities
    pd.testing.assert_frame_equal(mx.fit(network, MODEL, QUICK).memberships, posterior.memberships, check_exact=True)
    assert not mx.fit(network, MODEL, QUICK, seed=1).memberships.equals(posterior.memberships)


def test_flipping_an_unobserved_pair_changes_nothing(communities):
    links, hidden = communities[0].links.to_numpy().tolist(), [(0, 89), (5, 6)]
    links = [pair for pair in links if tuple(pair) not in hidden]
    first, second = (mx.fit(network_of(links + extra, unobserved=hidden), MODEL, QUICK) for extra in ([], hidden))
    assert np.array_equal(first.predict(all_pairs(range(90))), second.predict(all_pairs(range(90))))


@pytest.mark.parametrize(
    ("links", "model"),
    [
        ([(0, 1)], MODEL),
        ([(0, 1)], mx.MMSB(3)),
        (all_pairs(range(12)), MODEL),
        (all_pairs(range(6)), mx.MMSB(3)),
        ([(0, 1), (1, 2), (3, 0)], mx.DegreeCorrectedMMSB(1)),
        ([(0, 1), (1, 2), (3, 4)], mx.DegreeCorrectedMMSB(100)),
        ([(0, 1), (1, 2), (3, 0)], mx.DegreeCorrectedMMSB(3, 0.01)),
        ([(0, 1), (1, 2), (3, 0)], mx.MMSB(3, 0.01)),
    ],
    ids=["one link", "one link, pairs", "complete", "complete, pairs", "K=1", "K>N", "sparse", "sparse, pairs"],
)
def test_extreme_input_gives_finite_results(links, model):
    network = network_of(links)
    posterior = mx.fit(network, model, mx.Gibbs(sweeps=120, chains=2))
    assert posterior.memberships.sum(axis=1).to_numpy() == pytest.approx(1)
    chances = posterior.predict(all_pairs(network.nodes), pair_effects=False)
    for values in chances, posterior.predict(all_pairs(network.nodes)), posterior.blocks.to_numpy():
        assert ((values >= 0) & (values <= 1)).all()
    assert len(links) < 30 or (chances.mean() > 0.8 and chances.min() > 0.6)
    assert len(posterior.top_links(1000)) == len(chances)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: mx.fit(network_of([], nodes=[1, 2]), MODEL), "no links"),
        (lambda: mx.fit(pd.DataFrame(), MODEL), "Network"),
        (lambda: mx.fit(network_of([(0, 1)]), mx.MMSB), "not a model"),
        (lambda: mx.fit(network_of([(0, 1)]), MODEL, mx.Gibbs), "not a method"),
        (lambda: mx.fit(network_of([(0, 1)]), MODEL, mx.CollapsedGibbs()), "MMSB only"),
        (
            lambda: mx.fit(network_of([(0, 1)], nodes=range(2_000_000)), mx.MMSB(3)),
            "at most 30,000 nodes",
        ),
        (lambda: mx.fit(network_of([(0, 1)]), mx.DegreeCorrectedMMSB(0)), "groups"),
        (lambda: mx.MMSB(3, sparsity=1), "sparsity"),
        (lambda: mx.Gibbs(sweeps=2.5), "sweeps"),
        (lambda: MODEL.simulate(5, block=1.0), "no parameter 'block'"),
        (lambda: MODEL.simulate(5, memberships=1.0), "sum to 1"),
        (lambda: MODEL.simulate(["a", "a"]), "Two nodes"),
        (lambda: mx.ParticleFilter(mx.MMSB), "is a class"),
    ],
)
def test_refusals_name_the_cause(attempt, cause):
    with pytest.raises(mx.InputError, match=cause):
        attempt()


def test_a_subclass_does_not_inherit_the_kernel():
    class Other(mx.DegreeCorrectedMMSB):
        pass

    with pytest.raises(mx.InputError, match="SVI"):
        mx.fit(network_of([(0, 1)]), Other(3), QUICK)


def test_a_subclass_may_annotate_with_names_that_only_a_type_checker_imports():
    class Other(mx.DegreeCorrectedMMSB):
        def __init__(self, groups: NeverImported):
            super().__init__(groups)

    assert Other(3).arguments == {"groups": 3}


def test_reciprocity_is_learned():
    one_way = planted(GROUPS, 0.1 * np.ones((3, 3)), 4, directed=False).links.sample(frac=1, random_state=0).to_numpy()
    mutual = mx.fit(network_of(np.r_[one_way, one_way[20:, ::-1]]), MODEL, QUICK)
    assert mutual.predict(one_way[:20, ::-1]).mean() > 0.7
    assert mutual.predict(one_way[:20, ::-1], pair_effects=False).mean() < 0.3
    independent = mx.fit(planted(GROUPS, 0.1 * np.ones((3, 3)), 4), MODEL, QUICK)
    assert 0.5 < independent.correction.odds_ratio < 2


@pytest.mark.parametrize("options", [{}, {"new_only": True}, {"source": 7}, {"source": 7, "new_only": True}])
def test_top_links_are_the_best_of_all_pairs(communities, options):
    network, posterior = communities
    linked = set(map(tuple, network.links.to_numpy())) if options.get("new_only") else set()
    pairs = [pair for pair in all_pairs(range(90)) if pair not in linked and pair[0] == options.get("source", pair[0])]
    top = posterior.top_links(25, **options)
    assert top.probability.to_numpy() == pytest.approx(np.sort(posterior.predict(pairs))[::-1][:25], rel=1e-5)
    assert top.probability.to_numpy() == pytest.approx(posterior.predict(top[["source", "target"]]), rel=1e-5)


def test_unknown_nodes(communities):
    posterior = communities[1]
    with pytest.raises(mx.InputError, match="'stranger'"):
        posterior.predict([(0, "stranger")])
    found = posterior.predict([(0, "a"), ("a", "b"), ("a", "a"), (3, 3), ("0", "1")], unknown="prior")
    assert (found[:2] > 0.05).all() and found[2:].tolist() == [0, 0, pytest.approx(posterior.predict([(0, 1)])[0])]
    assert posterior.predict([]).shape == (0,)


def test_groups_can_be_renamed_and_described(communities):
    posterior = communities[1].rename_groups({0: "core"})
    assert posterior.memberships.columns.tolist() == posterior.blocks.index.tolist() == ["core", "1", "2"]
    groups = posterior.describe_groups(3)
    assert sorted(groups["size"]) == pytest.approx([15, 30, 45], abs=4)
    assert all(len(set(GROUPS[members])) == 1 for members in groups.leading_members)
    assert "90 nodes" in repr(posterior) and "core" in repr(posterior)
