"""Weights, two modes and node attributes, from the shell."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmsbjax as mx

pytestmark = pytest.mark.usefixtures("no_pictures")

SEEN = "--every week --two-mode --groups 2,3"
PEOPLE = pd.DataFrame({"id": range(22), "name": ["=1+1", *(f"Person {at}" for at in range(1, 22))]})
PEOPLE = PEOPLE.assign(team=np.where(PEOPLE.id < 10, "red", "blue"), desk=np.where(PEOPLE.id % 2, "left", "right"))


@pytest.fixture
def films(log):
    """The sides share their labels."""
    return log.assign(weight=np.arange(len(log)) % 3 + 1)


def table(text):
    return pd.read_csv(io.StringIO(text))


def memberships(out):
    return Path(out, "memberships.csv").read_text()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit --two-mode --model mmsb", ["two modes", "--model degree-corrected"]),
        ("fit --two-mode --model cemmb --every week", ["two modes"]),
        ("track --two-mode --model mmsb --every week", ["two modes"]),
        ("fit --model mmsb --weighted", ["has no weights"]),
        ("track --model mmsb --weighted --every week", ["has no weights"]),
        ("fit --weighted --min-weight -5 --weight weight", ["above 0"]),
        ("fit --groups 2,3", ["one mode", "--two-mode"]),
        ("track --groups 2,3 --every week", ["one mode"]),
        ("fit --two-mode --groups 2,3,4", ["--groups", "3,4"]),
        ("fit --covariates team", ["--nodes"]),
        ("fit --nodes people.csv --covariates tean", ['"tean"', "team, desk"]),
        ("fit --nodes people.csv --covariates team,", ["commas"]),
        ("fit --nodes people.csv --covariates firm", ["same for all nodes"]),
        ("fit --nodes people.csv --covariates team --model cemmb --every week", ["takes no --covariates"]),
        ("track --nodes people.csv --covariates team --every week", ["takes no --covariates"]),
        ("fit --nodes people.csv --two-mode", ["people.csv, line 2", "--source-nodes"]),
        ("fit --source-nodes people.csv", ["one mode", "--nodes"]),
        ("fit --nodes people.csv --target-nodes people.csv", ["not both"]),
        ("fit --categories team", ["goes with --nodes"]),
        ("fit --nodes people.csv --nodes-option colour=red", ["NAME=VALUE"]),
        ("fit --nodes people.csv --nodes-option node=who", ["--nodes-option node=..."]),
    ],
)
def test_what_does_not_go_together_is_refused_at_once(run, log, line, words):
    log.assign(weight=-1 if "-5" in line else 1).to_csv("log.csv", index=False)
    PEOPLE.assign(firm=1.5).to_csv("people.csv", index=False)
    done = run(f"{line} log.csv --out out")
    assert done.refused(*words) and "Counted" not in done.err and not Path("out").exists()


def test_describe_reads_a_table_of_nodes_as_it_is_told(run, log):
    log.to_csv("log.csv", index=False)
    PEOPLE.assign(floor=PEOPLE.id * 100).rename(columns={"id": "who"}).to_csv("people.csv", index=False, sep="|")
    done = run("describe log.csv --nodes people.csv --nodes-option node=who --categories floor")
    assert "floor (categories); matched by who" in done.out and "2 rows of attributes with no node" in done.out


def test_covariates_go_with_a_counted_number_of_groups_and_leave_no_stale_table(run, log, monkeypatch):
    log.assign(weight=2).to_csv("log.csv", index=False)
    PEOPLE.to_csv("people.csv", index=False)
    done = run("fit log.csv --nodes people.csv --covariates team --binary --out out")
    assert "2 rows of attributes with no node" in done.err and "not the weights. Give --weighted" in done.err
    assert "Counted 2 groups" in done.err and "Covariates(['team']), weighted=False" in done.out
    shares, effects = pd.read_csv("out/memberships.csv"), pd.read_csv("out/coefficients.csv", index_col=[0, 1, 2])
    assert shares.name[:2].tolist() == ["'=1+1", "Person 1"]
    assert effects.loc[("team", "red", int(shares.loc[0, ["0", "1"]].idxmax())), "mean"] > 0
    assert pd.read_csv("out/associations.csv").attribute.tolist() == ["desk"]
    assert run("predict out --top 2 --weights").refused("did not model weights")

    fitted = mx.load("out")
    plain = replace(fitted, attributes=fitted.attributes[[]], covariates=None)
    monkeypatch.setattr(mx, "fit", lambda *_, seed: plain, raising=False)
    assert run("fit log.csv --groups 2 --out out").code == 0
    assert {file.name for file in Path("out").glob("*.csv")} == {
        "nodes.csv",
        "groups.csv",
        "memberships.csv",
        "blocks.csv",
    }


def test_a_weighted_two_mode_job_ends_as_in_python_and_predicts(track, run, films):
    films = films.astype({"target": str})
    films.loc[films.time > "2024-01-24", "target"] = films.target.replace({"7": "007"})
    assert "Modelling the links' weights" in track(films[films.time < "2024-01-10"], SEEN).err
    assert "Left out" not in track(films, "").err
    assert "Left out" not in track(films[films.time < "2024-01-20"], "").err  # the labels are numbers again
    tracker = mx.ParticleFilter(mx.DegreeCorrectedMMSB((2, 3)))
    for week in mx.Network.from_pandas(films, time="time", weight="weight", two_mode=True).snapshots("week")[:-1]:
        tracker.update(week)
    posterior, written = tracker.posterior, pd.read_csv("out/memberships.csv", index_col=["side", "node"])
    assert written.to_numpy() == pytest.approx(posterior.memberships.to_numpy(), abs=1e-6)
    assert list(pd.read_csv("out/blocks.csv")) == ["group", "2", "3", "4"]

    Path("pairs.csv").write_text("7,7\n7,007\n")
    found, pairs = table(run("predict out pairs.csv --weights --why").out), [(7, "7"), (7, "007")]
    assert list(found) == ["source", "target", "probability", "expected_weight", "reasons"]
    assert found.probability.to_numpy() == pytest.approx(posterior.predict(pairs)) and found.probability.min() > 0
    assert found.expected_weight.to_numpy() == pytest.approx(posterior.predict_weight(pairs))
    Path("pairs.csv").write_text("007,7\n")
    assert run("predict out pairs.csv").refused("source '007'")
    assert len(table(run("predict out --top 99 --source 7").out)) == 21
    assert run("predict out --top 1 --source 007").refused("no source '007'")
    for option in "--binary", "--one-mode", "--groups 3,2":
        assert track(films, option).refused(f"not {option}")


def test_evaluate_takes_two_modes(run, films):
    films.to_csv("films.csv", index=False)
    scores = table(run(f"evaluate films.csv {SEEN} --forecast --csv").out)
    model = scores[scores.predictor == "model"]
    assert model.auc.mean() > 0.65 and model.groupby("interval").pairs.sum().max() <= 20 * 20


def test_a_job_takes_attributes_on_any_night_and_keeps_them(track, run, log, contents):
    log = log[(log.time >= "2024-01-10") | ((log.source != 19) & (log.target != 19))]  # the last one comes later
    early = log[log.time < "2024-01-10"]
    PEOPLE.to_csv("people.csv", index=False)
    track(early)
    done = track(early[:0], "--nodes people.csv")
    assert "new attributes" in done.out and "3 rows with no node yet" in done.err and "Person 3" in memberships("out")
    before = contents("out")
    assert track(early[-1:], "--nodes people.csv").out == "Nothing new.\n" and contents("out") == before

    Path("people.csv").write_text("id,name\n3,Third\n")
    track(early[:0], "--nodes people.csv")
    track(log, "")
    names = pd.read_csv("out/memberships.csv", index_col="node").name
    assert names[[3, 4, 19]].tolist() == ["Third", "Person 4", "Person 19"]
    assert pd.read_csv("out/associations.csv", index_col="attribute").q_value.idxmin() == "team"
    likely = table(run("predict out --top 1 --source 3").out).iloc[0]
    assert (likely.source_name, likely.target_name) == ("Third", names[likely.target])
    track(log, out="whole")
    assert pd.read_csv("out/memberships.csv").drop(columns="name").equals(pd.read_csv("whole/memberships.csv"))
