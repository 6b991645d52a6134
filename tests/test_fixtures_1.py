"""Files saved by release 0.1.0 still open, whole, and go on. Never regenerate them: write a migration."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, network_of

import mmsbjax as mx
from mmsbjax import cli
from mmsbjax.inference.members import central_interval
from mmsbjax.inference.run import MemberKind
from mmsbjax.network.pairs import key_ends

FOLDER = Path(__file__).parent / "fixtures" / "version-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text("utf-8"))
DETAILS = json.loads((FOLDER / "details.json").read_text("utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_saved_result_gives_what_it_gave(name):
    result, expected = mx.load(FOLDER / name), EXPECTED[name]
    posterior = getattr(result, "posterior", result)
    assert posterior.nodes.tolist() == expected["nodes"]
    assert posterior.memberships.to_numpy().ravel() == pytest.approx(expected["memberships"], abs=1e-5)
    assert posterior.predict(all_pairs(posterior.nodes[:3])) == pytest.approx(expected["predictions"], abs=1e-5)
    assert posterior.diagnostics().verdict


@pytest.mark.parametrize("name", DETAILS)
@pytest.mark.parametrize("saved_again", [False, True])
def test_everything_that_a_file_held_is_there(name, saved_again, tmp_path):
    result = mx.load(FOLDER / name)
    if saved_again:
        result.save(tmp_path)
        result = mx.load(tmp_path)
    found, held = details(result), dict(DETAILS[name])
    if isinstance(result, mx.ParticleFilter):
        del held["blocks"]  # a filter saves none: it works them out from its particles
    if name in ("svi.npz", "cemmb.npz"):
        with pytest.raises(mx.InputError, match="too little spread"):
            result.intervals()
    for what, expected in held.items():
        assert found[what] == pytest.approx(expected, abs=1e-5, nan_ok=True), what


def details(result):
    """What details.json has, from the release that saved each file."""
    posterior = result.posterior if isinstance(result, mx.ParticleFilter) else result
    pairs = all_pairs(posterior.nodes[:3])
    tables = {"blocks": posterior.blocks, "predictions": posterior.predict(pairs), "groups": posterior.groups}
    tables |= {"memberships": posterior.memberships[:3], "plain": posterior.predict(pairs, pair_effects=False)}
    tables |= {name: trace[:, -2:] for name, trace in posterior.statistics.items()}
    tables |= {name: posterior.info[name] for name in ("stopped", "divergences", "evenness") if name in posterior.info}
    if isinstance(result, mx.ParticleFilter):
        tables |= {"history": result.history.drop(columns="time"), "surprises": result.surprises(3).probability}
    # Where the release gave intervals that do not cover, the draws behind them are still there.
    if posterior.timeline is None:
        as_chains = replace(posterior.pool, run=replace(posterior.pool.run, kind=MemberKind.CHAIN))
        tables["intervals"] = replace(posterior, pool=as_chains).intervals(0.5).blocks
    else:
        tables["trajectories"] = posterior.trajectories[:, 0]
    if isinstance(posterior, mx.DynamicPosterior):
        tables |= {
            "susceptibility": posterior.susceptibility[:2],
            "at": posterior.predict(pairs, time=posterior.times[1]),
        }
        paths = np.concatenate(posterior.pool.sites["trajectories"][posterior.pool.shares > 0])
        tables["bands"] = central_interval(paths, 0.5)[1, :, 0]
    return {name: np.ravel(table).tolist() for name, table in tables.items()}


@pytest.mark.parametrize("name", ["held-filter.npz", "discard.npz", "unused-filter.npz"])
def test_a_saved_filter_goes_on_as_it_does_once_saved_again(name, tmp_path):
    mx.load(FOLDER / name).save(tmp_path)
    first, second = mx.load(FOLDER / name), mx.load(tmp_path)
    following = network_of([("007", "a"), ("a", "b"), ("b", "newcomer")])
    if name == "held-filter.npz":
        following = following.hide(first._stream.mask.holdout)
    assert first.update(following).posterior.memberships.equals(second.update(following).posterior.memberships)


def test_a_saved_job_keeps_its_choice_of_groups(tmp_path):
    job = shutil.copytree(FOLDER / "chosen-job", tmp_path / "job")
    (tmp_path / "new.csv").write_text("source,target,time\n" + "".join(f"{node},7,4\n" for node in "abcdefgh"))
    assert cli.run(["track", str(tmp_path / "new.csv"), "--out", str(job)]) == 0
    assert len(mx.load(job).history) == 4
    assert mx.load(job).attachments["group_selection"]["table"]["groups"] == [1, 2, 3, 4]
    assert "The score of each number of groups" in (job / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["filter.npz", "pair-filter.npz"])
def test_a_saved_filter_resumes(name):
    tracker = mx.load(FOLDER / name)
    before = tracker.history
    rows = pd.DataFrame({"source": ["007", "Zoë"], "target": ["7", "newcomer"], "weight": [1, 9]})
    assert not tracker.update(
        mx.Network.from_pandas(rows, weight="weight", unobserved=[("NA", "7")])
    ).posterior.weighted
    pd.testing.assert_frame_equal(tracker.history[:-1], before)
    assert tracker.history.iloc[-1][["time", "links", "new_nodes"]].tolist() == [pd.Timestamp("2024-01-22"), 2, 1]
    assert tracker.posterior.memberships.sum(axis=1).to_numpy() == pytest.approx(1)


def test_a_saved_nightly_job_resumes_with_its_open_interval(tmp_path):
    job = shutil.copytree(FOLDER / "job", tmp_path / "job")
    (tmp_path / "new.csv").write_text("source,target,time\nnewcomer,007,2024-01-18\n007,7,2024-01-23\n")
    assert cli.run(["track", str(tmp_path / "new.csv"), "--out", str(job)]) == 0
    assert len(mx.load(job).history) == 2  # one later row closes nothing
    assert cli.run(["track", str(tmp_path / "new.csv"), "--out", str(job), "--until", "2024-01-22"]) == 0
    assert mx.load(job).history.links.tolist() == [*EXPECTED["job"]["links"][:2], EXPECTED["job"]["links"][2] + 1]


def test_a_saved_filter_becomes_islands_and_keeps_its_groups_numbers():
    tracker = mx.load(FOLDER / "held-filter.npz")
    before, links = tracker.posterior.describe_nodes(), tracker.posterior.observed.links
    assert before.confidence.isna().all() and tracker.changes().empty
    again = network_of(zip(*(tracker.posterior.nodes[end] for end in key_ends(links)), strict=True))
    after = tracker.update(again.hide(tracker._stream.mask.holdout)).posterior.describe_nodes()
    assert after.group.equals(before.group) and (after.confidence > 0.5).all()


def test_a_saved_cemmb_fit_knows_when_each_pair_was_linked():
    posterior = mx.load(FOLDER / "cemmb-nuts.npz")
    for age, snapshot in enumerate(posterior.snapshots[::-1]):
        linked = (posterior.correction.memory.linked_when() >> np.uint64(age) & np.uint64(1)) > 0
        assert posterior.observed.links[linked].tolist() == snapshot.links.tolist()
