import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import mmsbjax as mx
from mmsbjax.cli import ensure_cache_directory

LABELS = ["007", "7", "NA", "Zoë", "=1+1", "a,b", "#x", *"abcdefghijklm"]


def read_csv(text):
    return pd.read_csv(io.StringIO(text), dtype={"source": str, "target": str}, keep_default_na=False)


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "mmsbjax", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    return done.stdout, {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


def test_help_and_describe_start_without_the_heavy_imports(tmp_path):
    text, modules = imported_by("--help")
    assert "track" in text and "typer" in modules and not {"jax", "pandas", "numpy"} & modules
    (tmp_path / "a.csv").write_text("source,target\n1,2\n")
    text, modules = imported_by("describe", tmp_path / "a.csv")
    assert "links      1" in text and "pandas" in modules and "jax" not in modules


def test_version(run):
    assert run("--version") == (0, f"mmsbjax {mx.__version__}\n", "")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems keep their caches elsewhere")
def test_an_unwritable_cache_is_replaced_for_the_run(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setattr(os, "environ", {"XDG_CACHE_HOME": str(tmp_path / "file" / "cache")})
    ensure_cache_directory()
    assert Path(os.environ["XDG_CACHE_HOME"]).is_dir()


def test_every_reader_option_is_passed_on(run, monkeypatch):
    Path("a.txt").write_bytes("1,5|Zoë|01/02/2024|7\n0,2|ann|02/02/2024|7\n".encode("mac-roman"))
    options = "--source 3 --target 1 --time 2 --weight 0 --min-weight 1 --undirected --no-header --separator | "
    done = run(f"describe a.txt {options} --decimal , --encoding mac-roman --date-format day-first")
    facts = dict(line.split(maxsplit=1) for line in done.out.splitlines())
    assert (facts["links"], facts["direction"]) == ("1", "undirected (as asked)")
    assert facts["span"] == "2024-02-01 to 2024-02-02"
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"source,target,time\n1,2,3\n")))
    assert "1970-01-04" in run("describe - --time-unit day").out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("describe nowhere.csv", ["nowhere.csv", "cannot be opened"]),
        ("fit broken.csv --out out", ["broken.csv, line 3"]),
        ("fit loops.csv --out out", ["no links"]),
        ("fit good.csv --out good.csv", ["is a file"]),
        ("fit good.csv --out out --groups 0", ["--groups"]),
        ("fit good.csv --out out --groups 1000000", ["--groups"]),
        ("fit good.csv --out out --every week", ["--model cemmb"]),
        ("fit good.csv --out out --model cemmb", ["--every"]),
        ("fit good.csv --out out --method collapsed-gibbs", ["gibbs, svi, nuts"]),
        ("evaluate good.csv --forecast", ["--every"]),
        ("predict out --top 3", ["does not exist"]),
        ("predict out", ["PAIRS or --top"]),
        ("predict out good.csv --new", ["--new goes with --top"]),
        ("predict out --top 3 --no-pair-effects", ["goes with PAIRS"]),
        ("predict out good.csv --why --no-pair-effects", ["--why explains the whole"]),
    ],
)
def test_bad_input_gets_one_message(run, line, words):
    Path("good.csv").write_text("source,target,time\n1,2,2024-01-31\n")
    Path("broken.csv").write_text("source,target\n1,2\n3,\n")
    Path("loops.csv").write_text("source,target\n1,1\n")
    assert run(line).refused(*words)
    assert not Path("out").exists()


def test_fit_then_predict(run, log, no_pictures):
    log[["source", "target"]].map(LABELS.__getitem__).to_csv("mail.csv", index=False)
    done = run("fit mail.csv --groups 2 --out out")
    assert done.code == 0 and "leading members" in done.out and "mail.csv: 20 nodes" in done.err
    memberships = pd.read_csv("out/memberships.csv", index_col="node", keep_default_na=False)
    main = memberships.rename(index={"'=1+1": "=1+1"}).loc[LABELS].idxmax(axis=1)
    assert main[:10].nunique() == main[10:].nunique() == 1 and main.nunique() == 2
    posterior = mx.load("out")

    top = run("predict out --top 380").out
    assert top.startswith("source,target,probability\n") and '"=' not in top and "'=1+1" in top
    Path("top.csv").write_text(top, encoding="utf-8")
    again, top = read_csv(run("predict out top.csv").out), read_csv(top)
    pd.testing.assert_frame_equal(again, top, rtol=1e-5)
    assert top.probability.to_numpy() == pytest.approx(posterior.top_links(380).probability.to_numpy())

    new = read_csv(run("predict out --top 3 --source 007 --new").out)
    assert new.target.tolist() == posterior.top_links(3, source="007", new_only=True).target.tolist()
    explained = read_csv(run("predict out --top 3 --source 007 --new --why").out)
    assert explained.reasons.tolist() == posterior.explain(new).reasons.tolist() and explained.target.equals(new.target)
    assert run("predict out --top 3 --source 0007").refused("no node '0007'")
    Path("pairs.csv").write_text("from;to\n7;NA\n7;nobody\n")
    assert run("predict out pairs.csv").refused("nobody", "--unknown prior")
    plain = read_csv(run("predict out pairs.csv --unknown prior --no-pair-effects").out).probability
    expected = posterior.predict([("7", "NA"), ("7", "nobody")], pair_effects=False, unknown="prior")
    assert plain.to_numpy() == pytest.approx(expected)

    assert run("track mail.csv --out out").refused("mmsbjax fit")
    Path("mine").mkdir()
    posterior.save("mine")
    assert run("fit mail.csv --groups 2 --out mine").refused("state.npz")


def test_cemmb_adds_its_tables_and_a_later_fit_removes_them(run, log, no_pictures, monkeypatch):
    log.to_csv("log.csv", index=False)
    monkeypatch.setattr(mx, "SVI", lambda svi=mx.SVI: svi(steps=50, starts=1), raising=False)
    assert run("fit log.csv --model cemmb --method svi --every week --groups 2 --out out").code == 0
    posterior = mx.load("out")
    paths = pd.read_csv("out/trajectories.csv", index_col=["time", "node"])
    expected = posterior.trajectories.sel(time="2024-01-08", node=3).to_numpy()
    assert paths.loc["2024-01-08", 3].to_numpy() == pytest.approx(expected, abs=1e-6)
    assert list(pd.read_csv("out/susceptibility.csv")) == ["node", "mean", "sd", "lower", "upper"]
    assert len(read_csv(run("predict out --top 4").out)) == 4
    assert run("fit log.csv --groups 2 --out out").code == 0
    assert {file.name for file in Path("out").glob("*.csv")} == {
        "nodes.csv",
        "groups.csv",
        "memberships.csv",
        "blocks.csv",
    }


def test_evaluate(run, log):
    log.to_csv("log.csv", index=False)
    assert "over 2 folds" in run("evaluate log.csv --groups 2 --folds 2").out
    table = pd.read_csv(io.StringIO(run("evaluate log.csv --groups 2 --every week --forecast --csv").out))
    auc = table.groupby("predictor").auc.mean()
    assert table.interval.max() == 4 and auc["model"] > 0.65 > auc["constant"]


def test_the_demo_runs_twice_and_writes_a_report(run, log, monkeypatch, request):
    monkeypatch.setattr(
        mx.datasets, "load", lambda name: mx.Network.from_pandas(log[log.time < "2024-01-23"], time="time")
    )
    first = run("demo --groups 2")
    assert first.code == 0 and "Panzarasa" in first.out and "\n2024-01-08 " in first.out
    assert "<html" in Path("mmsbjax-demo/report.html").read_text(encoding="utf-8")
    request.getfixturevalue("no_pictures")
    again = run("demo --groups 2")
    assert (again.code, again.out) == (0, first.out)
    assert len(read_csv(run("predict mmsbjax-demo --top 2").out)) == 2
