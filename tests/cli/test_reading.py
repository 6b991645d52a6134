"""What the commands make of the way in which a file was read."""

from pathlib import Path

import pytest

from mmsbjax import cli

pytestmark = pytest.mark.usefixtures("no_pictures")

START = "--every day --groups 2"


@pytest.fixture
def night(run):
    def night(text, options=""):
        Path("export.csv").write_text(text)
        return run(f"track export.csv --out out {options}")

    return night


def test_an_equal_day_and_month_do_not_fix_a_jobs_order(night, contents):
    assert night("a,b,01/01/2024\n", START).code == 0
    before = contents("out")
    assert night("b,c,01/02/2024\n").refused("day-first or month-first", "--date-format")
    assert contents("out") == before
    assert night("b,c,01/02/2024\n", "--date-format month-first").code == 0
    assert "2024-01-03" in night("c,a,01/03/2024\n").err


def test_an_order_that_a_later_night_proves_is_kept(night):
    assert night("a,b,01/01/2024\n", "--every year --groups 2").code == 0
    assert night("b,c,01/13/2024\n").code == 0
    assert "2024-02-01" in night("c,a,02/01/2024\n").err


def test_a_job_keeps_the_separator_of_its_lists(night):
    assert night("from,to,date\na,b+c,2024-01-01\n", f"{START} --split +").code == 0
    assert "3 nodes" in night("from,to,date\nb,a+c,2024-01-01\n").err


def test_the_advice_on_an_unnamed_column_can_be_followed(night):
    assert night("a,b,2024-01-01\n", f"{START} --source 1 --target 0").code == 0
    assert night("b,c,2024-01-01\n").refused('--source "column 1"')
    assert cli.run(["track", "export.csv", "--out", "out", "--source", "column 1"]) == 0


def test_a_stray_date_keeps_its_line_after_a_list_of_recipients(night):
    mails = "".join(f"a@x.org,b@x.org;c@x.org,2024-01-{day:02}\n" for day in range(1, 21))
    assert night(f"from,to,date\n{mails}b@x.org,a@x.org,1970-01-01\n", START).refused("line 22", "1970")


def test_a_two_mode_file_is_described(run):
    Path("seen.csv").write_text("user,film,time\n1,1,1\n1,2,2\n2,1,3\n")
    assert run("describe seen.csv").refused("--two-mode", "--one-mode")
    assert "4: 2 sources and 2 targets" in run("describe seen.csv --two-mode").out
    assert "1 self-loop" in run("describe seen.csv --one-mode").out
