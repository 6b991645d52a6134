"""The pictures draw what the result holds. Results are built by hand, so that the right picture is known."""

import io
import sys
import warnings
from dataclasses import replace

import helpers
import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import pool_of
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.spatial import KDTree
from scipy.stats import binomtest

import mmsbjax as mx
from mmsbjax import plot
from mmsbjax.evaluation.selection import GroupChoice
from mmsbjax.inference.members import Member
from mmsbjax.inference.pooling import Standing, pool_members
from mmsbjax.inference.run import MemberKind
from mmsbjax.models.covariates import EFFECTS, design_of
from mmsbjax.models.factors import Factors
from mmsbjax.network.observed import Observed
from mmsbjax.posterior.timeline import Frame, Timeline
from mmsbjax.prediction.memory import Arrival, Memory
from mmsbjax.prediction.predictor import Correction

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

STATIC = [plot.memberships, plot.blocks, plot.adjacency, plot.network, plot.group_sizes]
AWKWARD = ["$\\frac{a$ b", "<script>x</script>", "_東京 مرحبا 😀"]


def planted(nodes=12, groups=3, directed=True):
    """A posterior in which node i is mainly in group i % groups, and its network."""
    labels = pd.Index(range(nodes) if isinstance(nodes, int) else nodes)
    count, random = len(labels), np.random.default_rng(0)
    shares = 0.8 * np.eye(groups)[np.arange(count) % groups] + 0.2 * random.dirichlet(np.ones(groups), count)
    blocks = 0.6 * np.eye(groups) + 0.02 * np.tri(groups) + 0.01
    source = random.integers(count, size=5 * count)
    pairs = np.vstack([np.c_[source, (source + groups * random.integers(1, 4, len(source))) % count], [[0, 1]]])
    network = mx.Network.from_positions(labels, pairs, directed=directed)
    shares, blocks = shares.astype(np.float32), blocks.astype(np.float32)
    return mx.Posterior.of_network(
        network.nodes, "MMSB", pool_of(shares, blocks), Observed.from_network(network)
    ), network


def two_sided(sources=12, targets=8, groups=(3, 2)):
    """The same for two modes, whose labels overlap. A source of group g links to targets of group g, cyclically."""
    random, sizes = np.random.default_rng(0), (sources, targets)
    ends = [np.zeros((sources + targets, count), np.float32) for count in groups]
    for end, own, size, count in zip(ends, (slice(sources), slice(sources, None)), sizes, groups, strict=True):
        end[own] = 0.8 * np.eye(count)[np.arange(size) % count] + 0.2 * random.dirichlet(np.ones(count), size)
    source = np.arange(5 * max(sizes)) % sources
    target = (source % groups[0] % groups[1] + groups[1] * random.integers(targets, size=len(source))) % targets
    rows = pd.DataFrame({"source": source, "target": target})
    network = mx.Network.from_pandas(rows, two_mode=True, nodes={"target": range(targets)})
    blocks = (0.6 * np.eye(*groups) + 0.05).astype(np.float32)
    members = [Member(Factors.with_activities(ends[0], blocks, ends[1], True))]
    run, everyone = planted()[0].pool.run, np.ones(sources + targets, bool)
    pool = pool_members(run, members, Standing.by_fit(np.zeros(1), 1), everyone)
    return mx.Posterior.of_network(network.nodes, "MMSB", pool, Observed.from_network(network)), network


def described(posterior, **columns):
    return replace(posterior, attributes=pd.DataFrame(columns, posterior.nodes))


def with_covariate(posterior, name, kind=MemberKind.CHAIN):
    """The attribute's value number v favours group v % groups."""
    rows, groups = design_of(posterior.attributes, [name])[1], len(posterior.groups)
    effects = 2 * np.eye(groups)[np.arange(-1, len(rows) - 1) % groups] * (rows[["attribute"]] == name).to_numpy()
    sites = {EFFECTS: effects + np.random.default_rng(0).normal(0, 0.2, (1, 50, *effects.shape))}
    pool = replace(posterior.pool, sites=sites, group_axes={EFFECTS: 1}, run=replace(posterior.pool.run, kind=kind))
    return replace(posterior, pool=pool, covariates=rows)


def moving(posterior, times=(10, 20, 40)):
    """Node 4 has crossed from group 0 to group 1, and the last node arrives late."""
    frames = []
    for index, time in enumerate(times):
        shares = posterior.pool.memberships[: -1 if index == 0 else None].copy()
        shares[4, :2] = shares[4, :2] if index else shares[4, 1::-1]
        frames.append(Frame(index, time, shares, np.full(len(shares), 20.0)))
    links, known = posterior.observed.links, np.zeros(len(posterior.nodes), bool)
    arrival = Arrival(0, links, np.ones(len(links)), known)
    memory = Memory().after(replace(posterior.observed, links=links[:0]), arrival, links[:0])[0]
    return replace(posterior, timeline=Timeline(1e9, frames=frames), correction=Correction(memory=memory))


def drawn(picture, *arguments, **options):
    ax = Figure().subplots()
    assert picture(*arguments, **options, ax=ax) is ax
    return ax


def texts(ax):
    return [text.get_text() for text in ax.findobj(Text)]


def lines(ax, label):
    return next(part for part in ax.findobj(LineCollection) if part.get_label() == label).get_segments()


@pytest.mark.parametrize("picture", STATIC)
@pytest.mark.parametrize(("nodes", "groups"), [(2, 1), (5, 12), (600, 30)])
def test_every_size_is_drawn(picture, nodes, groups):
    ax = drawn(picture, planted(nodes, groups)[0])
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert ax.has_data()


@pytest.mark.parametrize("picture", [*STATIC, plot.simplex, plot.trajectories])
def test_labels_stay_text(picture):
    if mpl.__version_info__ < (3, 11):  # it ships no font of last resort
        warnings.filterwarnings("ignore", "Glyph .* missing from")
    posterior = moving(planted([*"abcd", *AWKWARD, "bell\x07"])[0]).rename_groups(AWKWARD)
    settings = dict(mpl.rcParams.copy())
    ax = drawn(picture, posterior)
    ax.figure.savefig(io.BytesIO(), dpi=20)  # broken maths would raise, and a missing letter warn
    names = AWKWARD[:1] if picture is plot.trajectories else AWKWARD
    assert all(any(name in text for text in texts(ax)) for name in names)
    assert not any("\x07" in text for text in texts(ax))
    assert dict(mpl.rcParams.copy()) == settings


def test_pyplot_is_used_only_without_axes(monkeypatch):
    from matplotlib import pyplot

    ax = plot.blocks(planted()[0])
    assert ax.figure is pyplot.gcf()
    pyplot.close(ax.figure)
    monkeypatch.delattr(mpl, "pyplot")
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    assert drawn(plot.blocks, planted()[0]).has_data()


def test_a_group_has_one_colour():
    posterior, expected = moving(planted()[0]), plot.colours(3)
    assert np.array_equal(plot.colours(100)[:3], expected)
    assert len(np.unique(plot.colours(12), axis=0)) == 12
    found = [
        [patch.get_facecolor() for patch in drawn(plot.memberships, posterior).patches],
        [band.get_facecolor()[0] for band in drawn(plot.group_sizes, posterior).collections],
        [line.get_color() for line in drawn(plot.trajectories, posterior, 0, groups=[0, 1, 2]).lines],
        drawn(plot.blocks, posterior).collections[0].get_facecolor()[:3],
        drawn(plot.network, posterior).collections[-1].get_facecolor()[:1],
    ]
    for colours in found:
        assert np.allclose(colours, expected[: len(colours)])


@pytest.mark.parametrize("nodes", [12, 1001])
def test_membership_areas_are_the_group_sizes(nodes):
    posterior, _ = planted(nodes)
    ax = drawn(plot.memberships, posterior)
    areas = [(top - base) @ np.diff(edges) for top, edges, base in (patch.get_data() for patch in ax.patches)]
    assert np.allclose(areas, posterior.memberships.sum(), rtol=1e-4)
    assert any("mean of" in text for text in texts(ax)) == (nodes > 400)


def test_blocks_have_senders_in_rows():
    posterior, _ = planted()
    ax = drawn(plot.blocks, posterior)
    assert np.allclose(ax.images[0].get_array(), posterior.blocks)
    assert [text.get_text() for text in ax.texts[:4]] == ["63%", "1%", "1%", "3%"]


@pytest.mark.parametrize("directed", [True, False])
def test_adjacency_marks_exactly_the_links(directed):
    posterior, network = planted(directed=directed)
    ax = drawn(plot.adjacency, posterior)
    order = np.array([int(text.get_text()) for text in ax.get_yticklabels()])
    expected = set(map(tuple, network.pairs)) | (set() if directed else set(map(tuple, network.pairs[:, ::-1])))
    assert set(map(tuple, order[np.argwhere(ax.images[0].get_array() == 2)])) == expected
    assert (np.diff(order % 3) >= 0).all()


def test_pooled_adjacency_keeps_every_link():
    posterior, network = planted(1000)
    ax = drawn(plot.adjacency, posterior)
    pairs = 16 - 4 * np.eye(250)
    assert (ax.images[0].get_array() * pairs).sum() == pytest.approx(len(network.pairs))
    assert any("pooled about 4" in text for text in texts(ax))


def test_network_follows_a_layout_and_admits_sampling():
    posterior, network = planted()
    ax = drawn(plot.network, posterior, layout={node: (node, node**2) for node in network.nodes})
    assert np.array_equal(np.array(ax.collections[0].get_segments())[..., 0], network.pairs)
    assert any("The 5,000 best linked of 6,000" in text for text in texts(drawn(plot.network, planted(6000)[0])))


@pytest.mark.parametrize("nodes", [150, 600])
def test_only_the_links_place_the_nodes(nodes):
    def beside_their_like(chances):
        """The share of the nodes whose nearest in the picture is in their group, by memberships that never change."""
        network = helpers.planted(np.arange(nodes) % 3, np.array(chances) / nodes, 0)
        ax = drawn(plot.network, replace(planted(nodes)[0], observed=Observed.from_network(network)))
        assert len([text for text in ax.texts if text.get_text().isdigit()]) >= 5
        places = ax.collections[1].get_offsets()
        return np.mean(KDTree(places).query(places, 2)[1][:, 1] % 3 == np.arange(nodes) % 3)

    assert beside_their_like(1 + 25 * np.eye(3)) > 0.95
    assert beside_their_like(np.full((3, 3), 9)) < 0.45  # chance gives a third


def test_nodes_of_one_group_have_lines_of_their_own():
    ax = drawn(plot.trajectories, moving(planted(15)[0]), [0, 3, 6, 9, 12], groups=0)
    assert len({line.get_color() for line in ax.lines}) == len({line.get_marker() for line in ax.lines}) == 5


def test_simplex_places_paths_and_matches_the_truth():
    shares = np.array([[[1, 0, 0], [0, 0, 1]], [[0.5, 0.5, 0], [0, 0, 1]], [[0, 1, 0], [0, 0, 1]]])
    array = xr.DataArray(shares, {"time": [1, 2, 3], "node": ["a", "b"], "group": list("xyz")})
    shuffled = array.isel(node=[1, 0], group=[1, 2, 0]).transpose("group", "node", "time")
    for truth in (shares[..., [2, 0, 1]], shuffled):
        ax = drawn(plot.simplex, array, nodes="a", truth=truth)
        assert np.allclose(lines(ax, "estimate"), [[[0, 0], [0.5, 0], [1, 0]]])
        assert np.allclose(lines(ax, "truth"), lines(ax, "estimate"))


def test_trajectories_show_the_mover_and_a_reference():
    posterior = moving(planted()[0], pd.date_range("2024-01-01", periods=3))
    assert drawn(plot.trajectories, posterior.trajectories).get_legend().get_texts()[0].get_text() == "4"
    assert any("none changed beyond chance" in text for text in texts(drawn(plot.trajectories, posterior)))
    reference = pd.Series([0.1, 0.2, 0.3], posterior.trajectories.get_index("time"), name="poll")
    ax = drawn(plot.trajectories, posterior, [4, 11], groups=1, reference=reference)
    expected = [*posterior.trajectories.sel(node=[4, 11], group=1).T.to_numpy(), reference]
    assert np.allclose([line.get_ydata() for line in ax.lines], expected, equal_nan=True)
    assert len(drawn(plot.trajectories, posterior, 4, reference=100 * reference).figure.axes) == 2


def test_group_sizes_add_up_to_the_nodes_seen():
    top = drawn(plot.group_sizes, moving(planted()[0])).collections[-1].get_paths()[0].vertices
    assert [top[top[:, 0] == time, 1].max() for time in (10, 20, 40)] == pytest.approx([11, 12, 12])
    assert any("15 largest of 30" in text for text in texts(drawn(plot.group_sizes, moving(planted(60, 30)[0]))))


@pytest.mark.parametrize("picture", STATIC)
@pytest.mark.parametrize("shape", [(1, 2, (1, 1)), (900, 30, (5, 8))])
def test_every_size_of_two_modes_is_drawn(picture, shape):
    ax = drawn(picture, two_sided(*shape)[0])
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert ax.has_data()


def test_two_modes_are_sources_by_targets():
    posterior, network = two_sided()
    assert np.allclose(drawn(plot.blocks, posterior).images[0].get_array(), posterior.blocks)
    ax = drawn(plot.adjacency, posterior)
    rows, columns = ([int(text.get_text()) for text in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
    marks = {(rows[row], columns[column]) for row, column in np.argwhere(ax.images[0].get_array())}
    assert (len(rows), len(columns)) == (12, 8) and marks == set(network.links.itertuples(index=False))
    posterior, network = two_sided(1000, 8)
    assert 4 * drawn(plot.adjacency, posterior).images[0].get_array().sum() == pytest.approx(len(network.pairs))


def test_the_sides_are_told_apart():
    posterior, network = two_sided()
    ax = drawn(plot.memberships, posterior)
    areas = [(top - base) @ np.diff(edges) for top, edges, base in (patch.get_data() for patch in ax.patches)]
    assert np.allclose(areas, posterior.memberships.sum(), rtol=1e-4) and {"12 sources", "8 targets"} < set(texts(ax))
    layout = {(side, label): (label, side == "target") for side, label in network.nodes}
    circles, squares = drawn(plot.network, posterior, layout=layout).collections[1:3]
    assert (circles.get_offsets()[:, 1].tolist(), squares.get_offsets()[:, 1].tolist()) == ([0] * 12, [1] * 8)
    assert len(squares.get_paths()[0]) == 5 < len(circles.get_paths()[0])
    assert len(drawn(plot.simplex, posterior).collections[-1].get_offsets()) == 12
    assert len(drawn(plot.simplex, two_sided(groups=(2, 3))[0]).collections[-1].get_offsets()) == 8


def test_paths_keep_to_one_side():
    posterior = moving(two_sided()[0])
    expected = posterior.trajectories.isel(node=12 + 3, group=4)
    for result in posterior, posterior.trajectories:
        assert np.allclose(drawn(plot.trajectories, result, ("target", 3), groups=4).lines[0].get_ydata(), expected)
        assert any("among the targets" in text for text in texts(drawn(plot.trajectories, result, groups=3)))
        top = drawn(plot.group_sizes, result, side="source").collections[-1].get_paths()[0].vertices
        assert top[:, 1].max() == pytest.approx(12)


@pytest.mark.parametrize("picture", [plot.memberships, plot.adjacency, plot.network, plot.simplex, plot.trajectories])
def test_nodes_go_by_their_names(picture):
    posterior = described(moving(planted()[0]), name=[None, *(f"name {at}" for at in range(1, 12))])
    options = {"nodes": [0, 1]} if picture in (plot.simplex, plot.trajectories) else {}
    assert {"0", "name 1"} <= set(texts(drawn(picture, posterior, **options)))


@pytest.mark.parametrize(("values", "rows", "intervals"), [(3, 3, 9), (42, 42, 42), (70, 60, 60)])
def test_coefficients_are_drawn_with_their_intervals(values, rows, intervals):
    posterior = described(planted(210)[0], desk=[f"${at % values:02}" for at in range(210)])
    posterior = with_covariate(posterior, "desk")
    ax, table = drawn(plot.coefficients, posterior), posterior.coefficients.loc["desk"]
    names = [text.get_text().removeprefix("desk = ") for text in ax.get_yticklabels()]
    segments = np.array(ax.findobj(LineCollection)[0].get_segments())
    assert (len(names), len(segments)) == (rows, intervals)
    shown = table if values == 3 else table.loc[[(name, int(name[1:]) % 3) for name in names]]
    assert np.allclose(segments[..., 0], shown[["lower", "upper"]])
    assert [names[row] for row in segments[:, 0, 1].round().astype(int)] == list(shown.index.get_level_values("value"))


def test_history_has_a_panel_for_each_column():
    table = pd.DataFrame({"time": [1, 2], "log_score": [np.nan, -3], "shift": np.nan, "ess": [4, 1.5]})
    panels = drawn(plot.history, table).child_axes
    assert np.allclose([panel.lines[0].get_ydata() for panel in panels], table.T[1:], equal_nan=True)
    assert list(drawn(plot.history, table, "ess").lines[0].get_ydata()) == [4, 1.5]


def test_selection_rings_the_choice():
    table = pd.DataFrame({"log_likelihood": [-3, -1.1, -1], "standard_error": [0.2, 0.1, 0]}, [2, 8, 32])
    ax = drawn(plot.selection, GroupChoice(table, 8, 1))
    assert ax.collections[-1].get_offsets().tolist() == [[8, -1.1]]
    assert np.allclose(ax.collections[0].get_segments()[0], [[2, -3.4], [2, -2.6]])


def test_calibration_counts_each_bin():
    outcomes = np.r_[np.arange(1000) < 30, np.arange(10) < 9]
    ax = drawn(plot.calibration, np.repeat([0.01, 0.6], [1000, 10]), outcomes)
    assert np.allclose(ax.lines[1].get_xydata(), [[0.01, 0.03], [0.6, 0.9]])
    assert np.allclose(ax.collections[0].get_segments()[1][:, 1], binomtest(9, 10).proportion_ci(0.9))
    assert "no link" in texts(drawn(plot.calibration, np.zeros(5), np.zeros(5)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: plot.blocks(fit.blocks), "result of mx.fit"),
        (lambda fit: plot.memberships(fit, nodes=["nobody"]), "no node 'nobody'"),
        (lambda fit: plot.network(fit, layout={0: (0, 0)}), "every node"),
        (lambda fit: plot.trajectories(fit), "has no time"),
        (lambda fit: plot.trajectories(moving(fit), [0, 1], groups=[0, 1]), "one node and several groups"),
        (lambda fit: plot.trajectories(moving(fit), level=90), "level"),
        (lambda fit: plot.simplex(fit, groups=[0, 0]), "different groups"),
        (lambda fit: plot.simplex(moving(fit), truth=np.ones((2, 12, 3))), r"needs \(3, 12, 3\)"),
        (lambda fit: plot.simplex(planted(groups=2)[0]), "three groups"),
        (lambda fit: plot.simplex(fit, side="source"), "Only a two-mode"),
        (lambda _: plot.simplex(two_sided()[0], side="target"), "three groups or more on the side"),
        (lambda _: plot.trajectories(moving(two_sided()[0]), 3), "Name its side"),
        (lambda _: plot.trajectories(moving(two_sided()[0]), ("source", 3), groups=4), "one side at a time"),
        (lambda _: plot.network(two_sided()[0], layout=dict.fromkeys(range(12), (0, 0))), "share labels"),
        (lambda fit: plot.coefficients(fit), "no covariates"),
        (lambda fit: plot.susceptibility(fit), "CEMMB"),
        (lambda fit: plot.history(fit), "ParticleFilter"),
        (lambda fit: plot.selection(fit), "select_groups"),
        (lambda fit: plot.calibration([1, 0], [0.2, 0.7]), "in that order"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(mx.InputError, match=message):
        call(planted()[0])
