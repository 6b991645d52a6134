"""The tables of nodes, groups and paths, and the options that shape them."""

from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import mmsbjax as mx
from mmsbjax.cli import results


def test_fit_describes_the_nodes_and_the_groups(run, log):
    log.to_csv("log.csv", index=False)
    people = pd.DataFrame(
        {"node": range(20), "name": [f"=n{at}" for at in range(20)], "Group": np.repeat(["x", "y"], 10)}
    )
    people.to_csv("people.csv", index=False)
    assert run("fit log.csv --nodes people.csv --groups 2 --sweeps 24 --out out").code == 0
    posterior, nodes, groups = mx.load("out"), pd.read_csv("out/nodes.csv", index_col=0), pd.read_csv("out/groups.csv")
    assert posterior.info["sweeps"] == 24
    expected = posterior.describe_nodes()
    assert list(nodes) == [*expected, "Group_attribute"] and nodes["Group_attribute"].tolist() == people.Group.tolist()
    assert nodes["name"].tolist() == ("'" + people.name).tolist()
    assert np.allclose(nodes.iloc[:, 1:-1], expected.iloc[:, 1:].astype(float))
    expected = posterior.describe_groups()
    assert list(groups) == ["group", *expected] and np.allclose(groups.stability, expected.stability)
    assert groups.leading_members[0] == "; ".join(map(str, expected.leading_members[0]))
    assert sorted(groups.typical) == ["Group = x (100%)", "Group = y (100%)"]
    weights = nx.get_edge_attributes(nx.read_gexf("out/network.gexf"), "weight")
    assert sum(weights.values()) == (log.source != log.target).sum()


@pytest.mark.filterwarnings("error::pandas.errors.PerformanceWarning")
def test_over_a_hundred_groups_are_written_without_a_warning(run, monkeypatch):
    monkeypatch.setattr("mmsbjax.report.render", lambda *_, **__: "")
    pd.DataFrame({"source": np.arange(600) // 2, "target": np.arange(600) % 299}).to_csv("log.csv", index=False)
    assert run("fit log.csv --groups 130 --sweeps 3 --out out").code == 0
    assert pd.read_csv("out/memberships.csv", index_col=0).shape == (300, 130)


def test_a_network_too_large_for_gephi_is_not_exported(run, log, monkeypatch):
    monkeypatch.setattr(results, "GEPHI_LINKS", 10)
    monkeypatch.setattr("mmsbjax.report.render", lambda *_, **__: "")
    log.to_csv("log.csv", index=False)
    assert "too large for network.gexf" in run("fit log.csv --groups 2 --sweeps 6 --out out").err
    assert not Path("out/network.gexf").exists()


def test_track_writes_trajectories_and_keeps_its_test_of_changes(track, log, no_pictures):
    late = (log.time >= "2024-01-22") & ((log.source == 0) ^ (log.target == 0))
    log = log.assign(**{end: log[end].mask(late & (log[end] != 0), log[end] % 10 + 10) for end in ("source", "target")})
    log = log[(log.time >= "2024-01-08") | ((log.source != 19) & (log.target != 19))]
    done = track(log, "--every week --groups 2 --until 2024-02-05 --sweeps 7 --lookback 2 --fdr 0.3")
    tracker = mx.load("out")
    assert tracker.settings.sweeps == 7 and "in the last 2 intervals, at a false discovery rate of 30%" in done.out
    assert pd.read_csv("out/changes.csv").node.tolist() == tracker.changes(lookback=2, fdr=0.3).node.tolist() == [0]
    paths = pd.read_csv("out/trajectories.csv", index_col=[0, 1], parse_dates=[0])
    expected = tracker.posterior.trajectories.stack(row=["time", "node"]).T.to_pandas().dropna()
    assert len(paths) == 5 * 20 - 1 and paths.index.tolist() == expected.index.tolist() and np.allclose(paths, expected)

    assert "Wrote" not in track(log, "").err
    done = track(log, "--fdr 0.001")
    assert "No node changed groups beyond chance in the last 2 intervals" in done.out
    assert pd.read_csv("out/changes.csv").empty
    assert "in the last 3 intervals" in track(log, "--lookback 9").out  # four of the weeks have links
    assert track(log, "--sweeps 9").refused("--sweeps 7")


def test_one_interval_says_nothing_of_change(track, log, no_pictures):
    done = track(log[log.time < "2024-01-08"], "--every week --groups 2 --until 2024-01-08 --sweeps 7")
    assert "takes a second interval" in done.out and "No node changed" not in done.out


@pytest.mark.parametrize(
    ("line", "word"),
    [
        ("fit a.csv --method svi --sweeps 9", "--sweeps is for Gibbs"),
        ("fit a.csv --model cemmb --sweeps 9", "--sweeps is for Gibbs"),
        ("fit a.csv --sweeps 0", "--sweeps"),
        ("track a.csv --every week --fdr nan", "false discovery rate"),
        ("track a.csv --every week --fdr 10", "false discovery rate"),
        ("track a.csv --every week --lookback 33", "--lookback"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_written(run, log, line, word):
    log.to_csv("a.csv", index=False)
    assert run(f"{line} --out out").refused(word) and not Path("out").exists()
