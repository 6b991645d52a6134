"""Exports that could mislead `track`: a thin start, wrong times, a lost state, and rows that may be repeats."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mmsbjax as mx
from mmsbjax.cli.job import Job
from mmsbjax.cli.strays import count_over

pytestmark = pytest.mark.usefixtures("no_pictures")

START = "--every week --groups 2"


def rows_at(*times, source=1, target=2):
    return pd.DataFrame({"source": source, "target": target, "time": pd.to_datetime(list(times), format="ISO8601")})


def links(out="out"):
    return pd.read_csv(f"{out}/history.csv").links.tolist()


def held(out="out"):
    return Job.load(Path(out, "state.npz")).waiting.num_rows


def weekly(log, **options):
    return [len(week.pairs) for week in mx.Network.from_pandas(log, time="time", **options).snapshots("week")]


@pytest.fixture
def choices(monkeypatch):
    """The links that each choice of groups was made on. Every choice is the list's `best`."""

    class Choices(list):
        best = 2

    def count_groups(network, weighted):
        made.append(len(network.pairs))
        return made.best

    made = Choices()
    monkeypatch.setattr(mx, "count_groups", count_groups, raising=False)
    return made


@pytest.mark.parametrize("options", ["", "--until 2024-01-01"])
def test_two_rows_that_cross_a_monday_fix_no_number_of_groups(track, log, choices, options):
    start = rows_at("2023-12-31", "2024-01-01")
    assert "Or give --groups" in track(start, f"--every week {options}").err
    assert "keeps" not in track(log[log.time < "2024-01-04"], "").err and not choices
    assert "keeps --groups 2" in track(log[log.time >= "2024-01-04"], "").err
    assert links() == weekly(pd.concat([start, log]))[:-1]


def test_many_nodes_with_a_link_each_are_not_enough_to_choose_on(track, choices):
    sparse = pd.DataFrame({"source": range(900), "target": range(1, 901), "time": np.arange(900) // 100})
    assert track(sparse, "--every 1").code == 0 and not choices and held() == 900


def test_a_choice_of_one_group_is_tried_again(track, log, choices):
    choices.best = 1
    assert "keeps" not in track(log[log.time < "2024-01-25"], "--every week").err and links() == []
    choices.best = 2
    assert "keeps --groups 2" in track(log, "").err and len(choices) == 2
    assert links() == weekly(log)[:-1]


STRAYS = {
    "20 hours ahead": rows_at("2024-01-15 08:00"),
    "a year ahead": rows_at("2025-01-14"),
    "a few": rows_at(*["2024-01-16"] * 5, source=range(5), target=9),
    "one mailing": rows_at(*["2024-01-16"] * 19, source=0, target=range(1, 20)),
    "one wrong clock": rows_at(*pd.date_range("2024-01-15", periods=40, freq="h")),
    "scattered": rows_at(*pd.date_range("2024-03-01", periods=15, freq="30D"), source=range(15), target=19),
}


@pytest.mark.parametrize("kind", STRAYS)
def test_stray_rows_ahead_close_nothing(track, log, kind):
    early = log.time < "2024-01-14"
    assert track(pd.concat([log[early], STRAYS[kind]])).code == 0 and len(links()) == 1
    assert "Left out" not in track(log[~early], "").err
    assert links() == weekly(pd.concat([log, STRAYS[kind]]))[:4]


@pytest.mark.parametrize(
    ("earlier", "waiting", "over"),
    [
        ([], [50, 50, 11], 2),
        ([], [50, 50, 10], 1),
        ([50], [2, 5], 0),  # the open interval has only just begun
        ([], [10_000, 100], 0),
        ([], [10_000, 500], 1),
        ([], [50, 0, 0, 0, 50], 4),  # a real silence
        ([], [50, *[3] * 20], 19),  # a stream that dwindles goes on
        ([], [1, 0, 0] * 20, 48),  # and so does a sparse one
        ([], [50, *[0, 1] * 20], 0),
        ([], [50, *[0, 1] * 60], 114),  # too many for strays
        ([], [2, 3], 0),
        ([], [], 0),
    ],
)
def test_the_senders_that_close_an_interval(earlier, waiting, over):
    assert count_over(earlier, waiting) == over


@pytest.mark.parametrize("time", ["1970-01-01", "2023-01-20", "1900-01-01"])
@pytest.mark.parametrize("every", ["week", "hour"])
def test_a_stray_time_far_in_the_past_is_refused_with_its_line(track, log, time, every):
    rows = pd.concat([log[:5], rows_at(time), log[5:], rows_at("2204-01-01")])
    assert track(rows, f"--every {every} --groups 2").refused("export.csv, line 7", time, "--since 2024-01-01 ")
    assert not Path("out").exists()


def test_a_stray_number_is_refused_too(track, log):
    waves = log.assign(time=[0, *(log.time[1:].dt.day_of_year // 7 + 100)])
    assert track(waves, "--every 1 --groups 2").refused("line 2", "--since 100 ")


def test_since_leaves_a_stray_out_or_vouches_for_it(track, log, contents):
    stray = rows_at("2023-05-01")
    track(log[log.time < "2024-01-10"])
    before, rows = contents("out"), pd.concat([stray, log])
    assert track(rows, "").refused("line 2") and contents("out") == before
    assert track(rows.astype(str).replace("2023-05-01 00:00:00", "0224-01-09 00:00:00"), "").refused("line 2", "0224")
    assert track(rows, "--since 2034-01-01").refused("after the intervals") and contents("out") == before
    assert track(rows, f"{START} --since 2034-01-01", "all").refused("after every row")
    assert "Left out 1 row before --since" in track(rows, "--since 2024-01-01").err
    assert "late row" not in track(rows, "").err and links() == weekly(log)[:-1]
    assert track(rows, f"{START} --since 2023-05-01", "all").code == 0 and links("all") == weekly(rows)[:-1]


def test_a_stray_that_was_the_whole_first_export_is_refused_later(track, log):
    assert track(rows_at("1970-01-01")).code == 0
    assert track(log, "").refused("holds a row", "1970-01-01")
    assert track(log, "--since 2024-01-01").code == 0 and links() == weekly(log)[:-1]


def test_a_job_without_its_state_is_not_started_again(track, run, log, contents):
    track(log[log.time < "2024-01-25"])
    shutil.move("out/state.npz", "backup.npz")
    before = contents("out")
    for options in START, "":
        assert track(log[log.time >= "2024-01-25"], options).refused("state.npz is missing")
    assert run("fit export.csv --groups 2 --out out").refused("mmsbjax track")
    assert run("demo --out out").refused("mmsbjax track")
    assert contents("out") == before
    shutil.move("backup.npz", "out/state.npz")
    assert track(log, "").code == 0 and links() == weekly(log)[:-1]


@pytest.mark.parametrize(("kind", "expected"), [("new", [1]), ("overlapping", [0])])
@pytest.mark.parametrize("weights", [{}, {"weight": 1}])
def test_a_row_in_two_exports_is_asked_about(track, contents, kind, expected, weights):
    row = rows_at("2024-01-02").assign(**weights)
    assert "--exports" in track(row, f"{START} --min-weight 2").err
    before, earlier = contents("out"), os.stat("export.csv").st_mtime_ns
    assert track(row, "").refused("--exports new", "--exports overlapping") and contents("out") == before
    assert os.stat("export.csv").st_mtime_ns > earlier
    assert track(row, f"--exports {kind} --until 2024-01-08").code == 0 and links() == expected


def test_exports_of_new_rows_add_up_and_a_rerun_adds_nothing(track, run, log):
    days = log.assign(time=log.time.dt.normalize())
    for night, rows in enumerate(np.array_split(np.arange(len(days)), 9)):
        done = track(days.iloc[rows], "" if night else f"{START} --min-weight 2 --exports new")
        assert done.code == 0 and "Left out" not in done.err
        assert track(days.iloc[rows[::-1]], "").out == "Nothing new.\n"
    assert links() == weekly(days, min_weight=2)[:-1]
    count = held()
    track(days[-1:], "")
    assert run("track export.csv --out out").out == "Nothing new.\n" and held() == count + 1


@pytest.mark.parametrize("days_back", [2.5, 99])
def test_exports_that_plainly_overlap_are_not_asked_about(track, log, days_back):
    days = log.assign(time=log.time.dt.normalize())
    for night, end in enumerate(pd.date_range("2024-01-03 02:00", "2024-01-13 02:00", freq="D")):
        rows = days[(log.time >= end - pd.Timedelta(days=days_back)) & (log.time < end)]
        assert track(rows, "" if night else f"{START} --min-weight 2").code == 0
    assert links() == weekly(days, min_weight=2)[:1]


def test_a_late_row_of_an_export_of_new_rows_is_counted(track):
    track(rows_at("2024-01-02"), f"{START} --min-weight 2 --exports new --until 2024-01-08")
    assert "Left out 1 late row" in track(rows_at("2024-01-02", "2024-01-09"), "").err


@pytest.mark.parametrize("command", ["fit --out out", "evaluate", "track --every week --out out"])
def test_hopeless_sizes_are_refused(run, log, command):
    log.to_csv("log.csv", index=False)
    assert run(f"{command} log.csv --groups 1000").refused("1,000 groups are too many for 20 nodes")
    pd.DataFrame({"source": range(50_000), "target": range(1, 50_001), "time": "2024-01-01"}).to_csv(
        "large.csv", index=False
    )
    assert run(f"{command} large.csv --model mmsb").refused("at most 30,000 nodes")
    assert not Path("out").exists()


def test_a_job_whose_first_interval_is_refused_can_take_fewer_groups(track):
    rows = pd.DataFrame({"source": range(300), "target": range(1, 301), "time": np.arange(300) // 20})
    assert track(rows, "--every 1 --groups 200 --until 0").code == 0
    assert track(rows[:0], "--until 1").refused("Use fewer groups")
    assert track(rows[:0], "--until 1 --groups 2").code == 0 and links() == [20] and held() == 280
