"""In a weighted job every row counts, so none may be counted twice or lost in silence."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mmsbjax.cli.job import Job

pytestmark = pytest.mark.usefixtures("no_pictures")

START = "--every week --groups 2"


def day(*weights, date="2024-01-02"):
    return pd.DataFrame({"source": 1, "target": 2, "time": date, "weight": weights})


def held():
    return Job.load(Path("out/state.npz")).waiting.amounts.sum()


@pytest.mark.parametrize(("kind", "total"), [("new", 2), ("overlapping", 1), ("totals", 1)])
@pytest.mark.parametrize(("rows", "options"), [(day(1), ""), (day(1).drop(columns="weight"), "--weighted")])
def test_a_repeated_row_is_asked_about(track, contents, rows, options, kind, total):
    assert "--exports" in track(rows, f"{START} {options}").err
    before = contents("out")
    assert track(rows, "").refused("--exports new") and contents("out") == before
    assert track(rows, f"--exports {kind}").code == 0 and held() == total


@pytest.mark.parametrize(("kind", "total"), [("new", 8), ("overlapping", 8), ("totals", 5)])
@pytest.mark.parametrize("date", ["2024-01-02", "2024-01-02 10:11:12"])
def test_a_weight_that_may_be_a_revised_total_is_asked_about(track, date, kind, total):
    track(day(3, date=date))
    assert track(day(5, date=date), "").refused("another weight", "--exports totals") and held() == 3
    assert "1 new row" in track(day(5, date=date), f"--exports {kind}").out and held() == total


def test_an_old_export_of_totals_undoes_nothing(track):
    old = day(*[3] * 12).assign(target=range(2, 14))
    track(old, f"{START} --exports totals")
    track(old.assign(weight=5), "")
    assert track(old, "").out == "Nothing new.\n" and held() == 60


def test_the_same_weights_on_other_pairs_are_another_export(track):
    rows = day(*range(1, 13)).assign(target=range(2, 14))
    track(rows, f"{START} --exports new")
    track(rows.assign(weight=np.roll(rows.weight, 2)[::-1]), "")
    assert held() == 2 * rows.weight.sum()


def test_a_binary_job_is_not_asked_and_stays_binary(track):
    assert "not the weights. Start a new job with --weighted" in track(day(3), f"{START} --binary").err
    assert track(day(5), "").code == 0 and Job.load(Path("out/state.npz")).tracker.model.weighted is False
    assert track(day(5), "--weighted").refused("started with --binary, not --weighted")


def test_a_job_that_has_not_begun_can_turn_to_a_model_with_no_weights(track):
    track(day(3))
    assert "--model degree-corrected --weighted" in track(day(5), "--model mmsb").err


def test_a_late_row_on_a_link_is_counted(track):
    assert track(day(1, 1), f"{START} --exports overlapping --until 2024-01-08").code == 0
    assert "Left out" not in track(day(1, 1), "").err
    assert "Left out 2 late rows" in track(day(1, 1, 1, 4), "").err
    assert "Left out 1 late row" in track(day(1), "--exports new").err
