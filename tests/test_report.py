"""The report says what the result holds, keeps labels as text, and needs no other file."""

import base64
import json
from dataclasses import replace
from xml.etree import ElementTree

import helpers
import matplotlib as mpl
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from test_plot import AWKWARD, described, drawn, planted, two_sided, with_covariate

import mmsbjax as mx
from mmsbjax.evaluation.selection import GroupChoice
from mmsbjax.inference.run import MemberKind
from mmsbjax.network.pairs import key_ends
from mmsbjax.prediction.skill import Skill
from mmsbjax.report import page as report_page
from mmsbjax.report import pictures as drawing
from mmsbjax.report import render, write_gexf

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def read(*arguments, **options):
    return BeautifulSoup(render(*arguments, **options), "html5lib")


def words(page):
    texts = (text for text in page.body(string=True) if text.parent.name != "script")
    return " ".join("".join(texts).split())


def rows(page, heading):
    """The cells of the first table after a heading."""
    table = page(["h2", "h3"], string=lambda text: heading in (text or ""))[-1].find_next("table")
    return [[cell.get_text().strip() for cell in row("td")] for row in table("tr")[1:]]


def search_data(page):
    return json.loads(page.find(id="data").string)


def roster(branch):
    return [link.get_text() for link in branch.select(".roster a")]


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setattr(drawing, "_image", lambda *_: "")


def pictures(page):
    return [ElementTree.fromstring(base64.b64decode(image["src"].split(",")[1])) for image in page("img")]


def test_a_fit_is_reported_in_full_and_labels_stay_text():
    posterior, network = planted([*AWKWARD, '"><img src=x>', "{{ 7 * 7 }}", "bell\x07", *"abcdef"])
    posterior, network = posterior.rename_groups(AWKWARD), network.annotated(file="data/<b>&.csv")
    skill = Skill(40, {"model": [0.9, 0.5], "degrees": [0.6, 0.1]})
    posterior = replace(posterior, correction=replace(posterior.correction, skill=skill))
    table = pd.DataFrame({"log_likelihood": [-2, -1], "standard_error": [0.1, 0]}, [2, 3])
    settings = dict(mpl.rcParams.copy())
    page = read(posterior, network=network, selection=GroupChoice(table, 3, 1))
    assert dict(mpl.rcParams.copy()) == settings

    assert page.h1.string == "Groups in <b>&.csv"
    assert page("pre")[-1].string == network.describe()
    assert posterior.diagnostics().verdict in words(page)
    leading = posterior.describe_groups(4)["leading_members"].to_dict()
    assert {branch.summary.b.get_text(): roster(branch) for branch in page.select(".branch")} == leading
    likely = posterior.top_links(10, new_only=True)
    listed, reasons = rows(page, "likeliest"), posterior.explain(likely).reasons
    assert [row[:2] for row in listed if len(row) > 1] == likely[["source", "target"]].to_numpy().tolist()
    assert [row[0] for row in listed if len(row) == 1] == reasons[reasons != ""].tolist()
    assert rows(page, "How well")[0] == ["AUC", "0.900", "0.600 (degrees)"] and "On 40 links" in words(page)
    odds = 1 / posterior.predict([AWKWARD[:2]])[0]  # of the one link between groups
    assert rows(page, "least expected")[0] == [*AWKWARD[:2], f"1 in {float(f'{odds:.2g}'):,.0f}"]

    assert len(page("script")) == 2 and not page(["link", "iframe"])
    assert [
        entry[0] for _, entry in sorted(search_data(page)["entries"].items(), key=lambda item: int(item[0]))
    ] == list(posterior.nodes)
    assert all(page.find(id=link["href"][1:]) for link in page("a") if not link["href"].startswith("#node-"))
    assert len(pictures(page)) == 5
    for picture in pictures(page):
        assert not list(picture.iterfind(".//{*}script"))
    assert set(AWKWARD) <= set(pictures(page)[0].itertext())


def test_two_nodes_in_one_group():
    posterior, _ = planted(2, 1, directed=False)
    unscored = GroupChoice(pd.DataFrame({"log_likelihood": [np.nan]}, [1]), 1, 0)
    html = render(posterior, selection=unscored)
    text = words(BeautifulSoup(html, "html5lib"))
    for phrase in ("2 nodes and 1 link are", "no division", "too few links", "Every pair is linked"):
        assert phrase in text
    assert render(posterior, selection=unscored) == html


@pytest.mark.parametrize(("links", "is_listed"), [(50, False), (500, True)])
def test_no_link_is_singled_out_unless_the_model_beats_a_guess(links, is_listed, no_pictures):
    posterior, _ = planted(30, 3)
    skill = Skill(links, {"model": [0.58, 0.1], "degrees": [0.5, 0.1]})
    page = read(replace(posterior, correction=replace(posterior.correction, skill=skill)))
    assert ("Guessing could do as well" in words(page)) != is_listed
    assert ("Missing links that are likeliest" in words(page)) == is_listed
    assert any(card["likely"] for card in search_data(page)["details"].values()) == is_listed


def test_two_modes_with_names_and_attributes():
    posterior, network = two_sided(60, 8)
    names = [f"<i>{at}</i>" for at in range(60)] + [None] * 8
    posterior = described(posterior, name=names, plan=[f"<u>{at % 3}" for at in range(60)] + [None] * 8)
    page = read(posterior, network=network, selection=GroupChoice(pd.DataFrame({"log_likelihood": [-1]}), 3, 1))
    for phrase in "from 60 sources to 8 targets", "with no weights", "3 on each side. This fit uses 3 and 2 instead":
        assert phrase in words(page)
    groups, first = page.select(".branch"), posterior.describe_groups()["leading_members"][1][0]
    sizes = posterior.describe_nodes()["group"].value_counts()
    assert f"{sizes[1]} sources" in groups[1].get_text() and f"{sizes[4]} targets" in groups[4].get_text()
    for phrase in f"Leading: <i>{first}</i> ({first}), ", "Typical: plan = <u>1", "link with those of group 4":
        assert phrase in groups[1].get_text()
    assert "link with those of group 1" in groups[4].get_text()
    data = search_data(page)  # a target's likely links come from sources, and the reverse
    assert all((int(node) < 60) != (row[0] < 60) for node, own in data["details"].items() for row in own["likely"])
    assert rows(page, "Which attributes")[0][::3] == ["plan", "60"] and not page("u")
    likely = posterior.top_links(1, new_only=True).iloc[0]
    assert rows(page, "likeliest")[0][:2] == [
        f"<i>{likely.source:.0f}</i> ({likely.source:.0f})",
        f"{likely.target:.0f}",
    ]


def test_many_groups_open_from_a_dozen(no_pictures):
    posterior = planted(200, 20)[0].coarsen(18)
    page, main = read(posterior), posterior.describe_nodes()["group"]
    top = page.select("body > .branch")
    assert len({branch.summary.i["style"] for branch in top}) == len(top) == 12
    for group in posterior.groups:
        assert sorted(map(int, roster(page.find(id=f"group-{group}")))) == main.index[main == group].tolist()
    coarse = posterior.coarsen(12).describe_nodes()["group"]
    assert [sorted(map(int, roster(branch))) for branch in top] == [
        main.index[coarse == at].tolist() for at in range(12)
    ]


def test_a_card_has_the_heaviest_partners_and_the_likeliest_links(no_pictures):
    posterior, network = planted(60)
    links = network.links.assign(weight=np.arange(len(network.pairs)) + 1.0)
    network = mx.Network.from_pandas(links, weight="weight", nodes=network.nodes)
    card, weights = search_data(read(posterior, network=network))["details"]["7"], links.set_index(["source", "target"])
    both = [[other, *(weights["weight"].get(pair) for pair in ((7, other), (other, 7)))] for other in range(60)]
    assert card["partners"] == sorted(both, key=lambda row: -sum(filter(None, row[1:])))[: len(card["partners"])]
    assert len(card["partners"]) == 5
    likely = posterior.explain(posterior.top_links(3, source=7, new_only=True))
    assert [row[::2] for row in card["likely"]] == likely[["target", "reasons"]].to_numpy().tolist()
    # The weights of another network say nothing of these links.
    other = mx.Network.from_pandas(links[1:], weight="weight", nodes=network.nodes)
    assert not search_data(read(posterior, network=other))["hasAmounts"]


def test_a_large_page_keeps_to_its_budget_and_says_what_it_left_out(no_pictures, monkeypatch):
    monkeypatch.setattr(report_page, "MOST_BYTES", 300_000)
    html = render(planted([f'<{"東" * 100}&"{at}' for at in range(900)])[0])
    page = BeautifulSoup(html, "html5lib")
    listed, detailed = (len(search_data(page)[part]) for part in ("entries", "details"))
    assert 200_000 < len(html.encode()) < 400_000 and 10 < detailed < listed < 900
    assert f"have {listed} of the 900 nodes" in words(page) and f"given for {detailed} nodes" in words(page)
    assert sum(len(roster(branch)) for branch in page.select(".branch")) == listed
    assert "of its 300 members" in words(page)


def test_only_groups_that_hold_have_bridges(no_pictures):
    groups, chances = np.arange(90) % 3, np.where(np.eye(4), 0.8, 0.01)
    groups[0], chances[3, :2], chances[:2, 3] = 3, 0.8, 0.8
    page = read(mx.fit(helpers.planted(groups, chances, 0), mx.DegreeCorrectedMMSB(3)))
    assert [link.get_text() for link in page.select("#bridges a")] == ["0"]
    assert int(page.select_one("#placed .figure").string) >= 89
    page = read(mx.fit(helpers.planted(groups, np.full((4, 4), 0.1), 0), mx.DegreeCorrectedMMSB(3)))
    assert "The groups do not hold" in words(page) and "Leading:" not in words(page) and not page.select("#bridges a")


def test_gephi_gets_the_groups_the_attributes_and_the_weights(tmp_path):
    posterior, network = planted([*AWKWARD, 'a"&b', "bell\x07", *map(str, range(35))], 14)
    network = mx.Network.from_pandas(network.links.assign(weight=2.5), weight="weight", nodes=network.nodes)
    posterior = described(posterior, group=["x", None] * 20, age=np.arange(40.0), active=[True, False] * 20)
    write_gexf(posterior, tmp_path / "a.gexf", network=network)
    graph, table = nx.read_gexf(tmp_path / "a.gexf"), posterior.describe_nodes()
    nodes = pd.DataFrame([facts for _, facts in graph.nodes(data=True)])
    assert nodes["label"].tolist() == [label.replace("\x07", "\ufffd") for label in posterior.nodes]
    assert nodes["group"].tolist() == table["group"].astype(str).tolist() and nodes["larger group"].nunique() == 12
    assert np.allclose(nodes.filter(like="share in"), posterior.memberships, atol=1e-4)
    assert nodes.iloc[2][["group_attribute", "age", "active"]].tolist() == ["x", 2, True]
    assert len({str(look) for look in nodes["viz"]}) == 12
    assert {(int(a), int(b), w) for a, b, w in graph.edges(data="weight")} == {
        (a, b, 2.5) for a, b in zip(*key_ends(posterior.observed.links), strict=True)
    }

    posterior = two_sided()[0]
    write_gexf(posterior, tmp_path / "b.gexf")
    nodes = [(facts["side"], int(facts["label"])) for _, facts in nx.read_gexf(tmp_path / "b.gexf").nodes(data=True)]
    assert nodes == posterior.nodes.tolist()


def test_it_says_what_was_modelled(no_pictures):
    posterior, network = planted()
    heavy = mx.Network.from_pandas(network.links.assign(weight=2), weight="weight")
    assert "weights, which were ignored" in words(read(posterior, network=heavy))
    assert "weights were modelled." in words(read(replace(posterior, weight_unit=1), network=heavy))
    assert "number of rows as its weight" in words(read(replace(posterior, weight_unit=1), network=network))

    posterior = with_covariate(
        described(posterior, desk=[f"<u>{at % 3}" for at in range(12)]), "desk", MemberKind.START
    )
    page, best = read(posterior), posterior.coefficients["mean"].idxmax()
    assert "depend on the covariates desk." in words(page) and "Which attributes" not in words(page)
    assert rows(page, "effects of the covariates")[0][:3] == [*best[:2], f"group {best[2]}"] and not page("u")
    assert "effects of the covariates" not in words(read(posterior.coarsen(2)))


def two_cliques(time, switched):
    side = np.arange(12) < 6
    side[0] ^= switched
    return pd.DataFrame(np.argwhere(side[:, None] == side), columns=["source", "target"]).assign(time=time)


def test_a_stream_from_before_its_first_link():
    tracker = mx.ParticleFilter(mx.DegreeCorrectedMMSB(2), particles=1, forgetting=mx.Decay(0.5))
    assert "No link has been seen yet, in 0 intervals" in words(read(tracker))
    stream = mx.Network.from_pandas(pd.concat([two_cliques(time, time > 1) for time in range(3)]), time="time")
    first, *later = stream.snapshots()
    page = read(tracker.update(first))
    assert "over 1 interval," in words(page)
    assert "Who changed" not in words(page)

    for snapshot in later:
        tracker.update(snapshot)
    page, change = read(tracker, network=stream), tracker.changes().iloc[0]
    assert rows(page, "Who changed")[0][:3] == ["0", f"group {change['from']:.0f}", f"group {change['to']:.0f}"]
    assert page.select_one("#changed time").string == "2"
    groups, *path = search_data(page)["details"]["0"]["path"]
    assert np.allclose(path, 100 * tracker.posterior.trajectories.sel(node=0, group=groups), atol=0.5)
    assert "No change passed the test, over the last 2 intervals" in words(read(tracker, lookback=2, fdr=0.001))
    assert "No change passed the test, over the last 2 intervals" in words(read(tracker, lookback=5, fdr=0.001))
    assert "over the last 1 interval." in words(read(tracker, lookback=1, fdr=0.001))
    assert all("0" in row[:2] for row in rows(page, "least expected"))
    assert "shift" in pictures(page)[-1].itertext()


def test_a_small_score_keeps_two_digits(no_pictures):
    posterior, _ = planted(list("abcdefghijkl"))
    skill = Skill(4000, {"model": [0.9, 0.00123], "degrees": [0.6, 0.000081]})
    page = read(replace(posterior, correction=replace(posterior.correction, skill=skill)))
    assert [row[1:] for row in rows(page, "How well")] == [
        ["0.900", "0.600 (degrees)"],
        ["0.0012", "0.000081 (degrees)"],
    ]
    assert "0.0012 (by degrees alone, 0.000081)" in skill.sentence()


def test_cemmb_has_bands_and_susceptibilities():
    stream = mx.Network.from_pandas(pd.concat([two_cliques(time, time > 0) for time in range(2)]), time="time")
    posterior = mx.fit(stream.snapshots(), mx.CEMMB(2), mx.SVI(steps=100, starts=1))
    assert "Who follows their neighbours" in words(read(posterior))

    band = drawn(mx.plot.trajectories, posterior, 0, groups=1, level=0.8).collections[0].get_paths()[0].vertices
    interval = posterior.trajectory_intervals(0.8).sel(node=0, group=1, time=1)
    assert sorted(set(band[band[:, 0] == 1, 1])) == pytest.approx([interval["lower"].item(), interval["upper"].item()])
    ax, table = drawn(mx.plot.susceptibility, posterior), posterior.susceptibility.sort_values("mean")
    assert [text.get_text() for text in ax.get_yticklabels()] == list(map(str, table.index))
    assert np.allclose(np.array(ax.collections[0].get_segments())[..., 0], table[["lower", "upper"]])
