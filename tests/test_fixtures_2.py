"""Files saved by release 0.2.0 still open, whole, and go on. Never regenerate them: write a migration."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmsbjax as mx
from mmsbjax import cli
from mmsbjax.cli.job import Job

FOLDER = Path(__file__).parent / "fixtures" / "version-2"
NAMES = [
    "cemmb.npz",
    "coarsened.npz",
    "covariates.npz",
    "filter.npz",
    "job",
    "nuts.npz",
    "pair-filter.npz",
    "svi.npz",
    "two-mode.npz",
]
PAIRS = [("007", "7"), ("7", "007"), ("Zoë", "NA"), ("NA", "l"), ("k", "l")]


def contents(result):
    """What expected.json has, from the release that saved each file."""
    posterior = result.posterior if isinstance(result, mx.ParticleFilter) else result
    tables = {
        "nodes": posterior.nodes.map(str),
        "groups": posterior.groups,
        "memberships": posterior.memberships[:3],
        "blocks": posterior.blocks,
        "confidence": posterior.describe_nodes().confidence[:3],
        "attributes": posterior.attributes.iloc[[0, 7, -1]].map(str),
        "predictions": posterior.predict(PAIRS),
        "plain": posterior.predict(PAIRS, pair_effects=False),
    } | {name: trace[:2, -2:] for name, trace in posterior.statistics.items()}
    if posterior.weighted:
        tables["weights"] = posterior.predict_weight(PAIRS)
    if posterior.covariates is not None:
        tables["coefficients"] = posterior.coefficients
    if posterior.timeline is not None:
        tables["trajectories"] = posterior.trajectories[:, 0]
    elif posterior.info["method"] != "SVI":
        tables["intervals"] = posterior.intervals(0.5).blocks
    if isinstance(result, mx.ParticleFilter):
        tables |= {"history": result.history.drop(columns="time"), "surprises": result.surprises(3).probability}
    if isinstance(posterior, mx.DynamicPosterior):
        tables["susceptibility"] = posterior.susceptibility[:2]
    return {name: np.ravel(table).tolist() for name, table in tables.items()}


@pytest.mark.parametrize("name", NAMES)
def test_everything_that_a_file_held_is_there(name, tmp_path):
    expected, result = json.loads((FOLDER / "expected.json").read_text("utf-8"))[name], mx.load(FOLDER / name)
    result.save(tmp_path)
    for found in contents(result), contents(mx.load(tmp_path)):
        for what, values in expected.items():
            is_text = any(isinstance(value, str) for value in values)
            assert found[what] == (values if is_text else pytest.approx(values, rel=1e-4, abs=1e-5, nan_ok=True)), what


@pytest.mark.parametrize("name", ["filter.npz", "pair-filter.npz"])
def test_a_saved_filter_resumes(name):
    tracker = mx.load(FOLDER / name)
    before = tracker.history
    rows = pd.DataFrame({"source": ["007", "Zoë"], "target": ["7", "newcomer"], "weight": [1, 9]})
    tracker.update(mx.Network.from_pandas(rows, weight="weight"))
    pd.testing.assert_frame_equal(tracker.history[:-1], before)
    assert tracker.history.iloc[-1][["time", "links", "new_nodes"]].tolist() == [pd.Timestamp("2024-01-22"), 2, 1]
    assert tracker.posterior.weighted == (name == "filter.npz")


def test_a_saved_job_resumes_with_its_terms_and_its_waiting_rows(tmp_path):
    job = shutil.copytree(FOLDER / "job", tmp_path / "job")
    (tmp_path / "new.csv").write_text("source,target,time,weight\nnewcomer,007,2024-01-19 10:00:01,2\n")
    assert cli.run(["track", str(tmp_path / "new.csv"), "--out", str(job), "--until", "2024-01-22"]) == 0
    resumed = Job.load(job / "state.npz")
    assert resumed.terms.change_test == {"lookback": 2, "fdr": 0.2}
    assert len(resumed.tracker.history) == 3 and resumed.tracker.history.links.iloc[-1] > 30
    assert "west" in (job / "nodes.csv").read_text("utf-8")
