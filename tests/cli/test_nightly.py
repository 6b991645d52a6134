"""However a log reaches `track`, the folder must end as it does after one whole run."""

import errno
import json
import os
import re
import threading
from itertools import pairwise
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

import mmsbjax as mx
from mmsbjax import storage
from mmsbjax.cli import folder
from mmsbjax.cli import track as command

pytestmark = pytest.mark.usefixtures("no_pictures")

START = "--every week --groups 2"
TABLES = ["memberships.csv", "blocks.csv", "history.csv", "changes.csv", "surprises.csv"]


def tables(out):
    return {name: Path(out, name).read_text() for name in TABLES}


def history(out="out"):
    return pd.read_csv(f"{out}/history.csv")


def test_closed_intervals_are_absorbed_as_in_python_and_the_open_one_waits(track, log):
    done = track(log)
    tracker = mx.ParticleFilter(mx.DegreeCorrectedMMSB(2))
    for week in mx.Network.from_pandas(log, time="time").snapshots("week")[:-1]:
        tracker.update(week)
    written = pd.read_csv("out/memberships.csv", index_col="node")
    assert written.index.equals(tracker.posterior.nodes)
    assert written.to_numpy() == pytest.approx(tracker.posterior.memberships.to_numpy(), abs=1e-6)
    assert history().time.tolist() == ["2024-01-01", "2024-01-08", "2024-01-15", "2024-01-22"]
    assert done.out.startswith("Absorbed 4 intervals, up to 2024-01-29.")
    assert f"Holding {(log.time >= '2024-01-29').sum()} rows" in done.err and "--until 2024-02-05" in done.err


@pytest.mark.parametrize(("overlap", "options"), [(0, ""), (2, "--min-weight 2"), (99, "--undirected")])
def test_nightly_exports_end_as_one_run(track, log, overlap, options):
    track(log, f"{START} {options}", "whole")
    cuts = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 2, 4, 9, 14, 18, 23, 40], "D")
    for night, (start, end) in enumerate(pairwise(cuts)):
        rows = log[(log.time >= start - pd.Timedelta(days=overlap)) & (log.time < end)]
        done = track(rows.sample(frac=1, random_state=night), "" if night else f"{START} {options}")
        assert done.code == 0 and "Left out" not in done.err
    assert tables("out") == tables("whole")


def test_numbered_times_resume_across_a_gap(track, log):
    rows = log.assign(time=(log.time - log.time[0]).dt.days // 7)
    track(rows, "--every 1 --groups 2 --until 5", "whole")
    track(rows[rows.time < 2], "--every 1 --groups 2 --until 2")
    assert "Left out" not in track(rows[rows.time > 0].astype({"time": float}), "--until 5").err
    assert history().links.gt(0).tolist() == [True, True, False, True, True]
    assert tables("out") == tables("whole")


def test_a_node_stays_itself_when_labels_turn_to_text(track, log):
    rows = log.astype({"source": str})
    rows.loc[rows.time >= "2024-01-26", "source"] = rows.source.replace({"7": "007", "8": "NA"})
    track(rows, out="whole")
    track(rows[rows.time < "2024-01-25"])
    assert "Left out" not in track(rows).err
    assert tables("out") == tables("whole")
    assert {"7", "007", "NA"} < set(mx.load("out").posterior.nodes)


def test_the_order_of_day_and_month_is_remembered(track, log):
    track(log, out="whole")
    cut, day_first = log.time < "2024-02-01", {"date_format": "%d/%m/%Y %H:%M:%S"}
    track(log[cut], **day_first)
    assert track(log[~cut], "--date-format month-first", **day_first).refused("day-first")
    assert track(log[~cut], "--until 2024-02-05", **day_first).code == 0
    track(log, "--until 2024-02-05", "whole")
    assert tables("out") == tables("whole")


def test_until_closes_and_stops_but_loses_nothing(track, log):
    track(log, out="whole")
    track(log, f"{START} --until 2024-01-10")
    assert len(history()) == 1
    track(log[:0])
    assert tables("out") == tables("whole")
    assert "Holding" not in track(log[:0], "--until now").err
    assert len(history()) == 5  # and no empty weeks up to today, which would make every row to come a late one


def test_a_row_dated_in_the_future_closes_nothing(track, log):
    stray = pd.DataFrame({"source": [1], "target": [2], "time": [pd.Timestamp("2204-01-30")]})
    assert "1 row dated in the future" in track(pd.concat([log, stray])).err
    assert len(history()) == 4


def test_late_rows_are_counted_and_nothing_new_changes_nothing(track, log, contents):
    track(log)
    before = contents("out")
    times = pd.to_datetime(["2023-12-01", "2024-01-03", "2024-01-17"])
    late = pd.DataFrame({"source": [0, 0, log.source[0]], "target": [99, 99, log.target[0]], "time": times})
    same_pair_and_week = log[:1].assign(time=log.time[0] + pd.Timedelta(hours=1))
    done = track(pd.concat([log, late, same_pair_and_week]), "--every weekly")
    assert (done.code, done.out) == (0, "Nothing new.\n") and "Left out 3 late rows" in done.err
    assert contents("out") == before


def test_a_conflict_with_the_saved_state_changes_nothing(track, log, contents):
    track(log)
    before = contents("out")
    changed = [
        "--groups 3",
        "--every day",
        "--every 7d",
        "--seed 1",
        "--model mmsb",
        "--particles 1",
        "--half-life inf",
    ]
    for option in [*changed, "--undirected", "--min-weight 2"]:
        assert track(log, option).refused(f"not {option}")
    assert track(log, "--source target --target source").refused('--source "source"')
    assert track(log.assign(weight=1)).refused("without weights")
    assert track(log.assign(time=3)).refused("plain numbers")
    assert track(log.drop(columns="time")).refused("no times")
    assert track(log, "--until soon").refused("--until", "soon")
    assert contents("out") == before


def test_groups_are_chosen_once_on_closed_intervals(track, run, log, monkeypatch):
    spans = []

    def count_groups(network, weighted):
        spans.append(network.span)
        return count(network, weighted=weighted)

    count = mx.count_groups
    monkeypatch.setattr(mx, "count_groups", count_groups, raising=False)
    assert track(log[log.time < "2024-01-04"], "--every week").code == 0
    assert run("predict out --top 1").refused("no link yet")
    assert "keeps --groups 2" in track(log[log.time < "2024-01-25"], "").err
    assert "keeps" not in track(log, "").err
    assert spans == [(log.time[0], log.time[log.time < "2024-01-15"].max())]
    track(log, out="whole")
    assert tables("out") == tables("whole")


def test_a_disk_that_fills_at_any_write_loses_nothing(track, log, monkeypatch):
    """Each write is atomic, so this also covers every state that a kill can leave."""
    track(log, out="whole")
    monkeypatch.setattr(command, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(command, "WORK_PER_CHECKPOINT", 0)
    sync, room = os.fsync, []

    def fill(descriptor):
        if not room:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor), room.pop()

    for writes in range(13):  # the record, 4 checkpoints, the record, 6 results, the record
        room[:] = range(writes)
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fill)
            failed = track(log, out=writes)
        assert failed.code == 1 and re.search(rf"Error: {writes}.\w+\.\w+: No space left", failed.err)
        Path(f"{writes}/.state.npz.0{storage.PARTIAL_SUFFIX}").write_text("what a kill leaves")
        assert track(log if writes < 2 else log[:0], out=writes).code == 0  # a checkpoint holds all the rows
        assert tables(str(writes)) == tables("whole")
        assert sorted(os.listdir(str(writes))) == sorted(os.listdir("whole"))


def test_lost_tables_and_a_restored_state_are_healed(track, log):
    track(log[log.time < "2024-01-10"])
    backup, earlier = Path("out/state.npz").read_bytes(), tables("out")
    track(log)
    later = tables("out")
    Path("out/blocks.csv").unlink()
    assert track(log).code == 0 and tables("out") == later
    Path("out/state.npz").write_bytes(backup)
    assert track(log[:0]).code == 0 and tables("out") == earlier


def test_a_second_run_waits_and_then_goes_on_from_the_first(track, log, monkeypatch):
    track(log, out="whole")
    Path("out").mkdir()
    lock = FileLock(f"out/{folder.LOCK}", thread_local=False)
    (first := threading.Thread(target=lock.acquire)).start()
    first.join()

    def finish_first_run():
        for name in "state.npz", folder.RECORD:
            Path("out", name).write_bytes(Path("whole", name).read_bytes())
        lock.release()

    monkeypatch.setattr(
        folder, "note", lambda text: "Waiting" in text and threading.Thread(target=finish_first_run).start()
    )
    assert track(log[log.time < "2024-01-10"]).out == "Nothing new.\n"
    assert tables("out") == tables("whole")


def test_a_state_that_cannot_be_used_is_named_and_kept(track, log, monkeypatch, contents):
    track(log)
    whole = Path("out/state.npz").read_bytes()
    mx.load("out").posterior.save("posterior.npz")
    with monkeypatch.context() as patch:
        patch.setattr(storage.archive, "VERSION", storage.VERSION + 1)
        storage.save("newer.npz", "filter", {})
    for state, word in [
        (whole[: len(whole) // 2], "damaged"),
        (b"", "damaged"),
        (Path("newer.npz").read_bytes(), "newer release"),
        (Path("posterior.npz").read_bytes(), "not saved by `mmsbjax track`"),
    ]:
        Path("out/state.npz").write_bytes(state)
        before = contents("out")
        assert track(log).refused("state.npz", word)
        assert contents("out") == before


def test_only_our_own_files_are_overwritten(track, run, log, contents):
    track(log, out="tracked")
    before = contents("tracked")
    assert run("fit export.csv --groups 2 --out tracked").refused("mmsbjax track")
    assert run("demo --out tracked").refused("mmsbjax track")
    assert contents("tracked") == before
    Path("tracked", folder.RECORD).unlink()
    assert run("fit export.csv --groups 2 --out tracked").refused("mmsbjax track")

    Path("out").mkdir()
    Path("out/notes.txt").write_text("mine")
    outside = json.dumps({"command": "track", "files": ["notes.txt"]})
    for name, text in ("history.csv", "mine"), ("state.npz", "mine"), (folder.RECORD, "mine"), (folder.RECORD, outside):
        Path("out", name).write_text(text)
        assert track(log).refused(name)
        assert Path("out", name).read_text() == text
        Path("out", name).unlink()
    assert track(log).code == 0 and Path("out/notes.txt").read_text() == "mine"
    assert track(log, out="export.csv/below").refused("is a file")


def test_bad_input_leaves_no_folder(track, log):
    assert track(log, "--groups 2").refused("--every")
    assert track(log, "--every fortnightish").refused("not a length")
    assert track(log, "--every 1s").refused("limit is 10,000")
    assert track(log, f"{START} --half-life 0").refused("--half-life")
    assert track(log.assign(time=3)).refused("plain numbers")
    assert track(log[:0]).refused("no rows")
    assert not Path("out").exists()
