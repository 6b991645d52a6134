"""Commands run in this process, so that they share compiled code."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from mmsbjax import cli
from mmsbjax.cli import results


class Run(NamedTuple):
    code: int
    out: str
    err: str

    def refused(self, *words):
        """Whether it ended on bad input, with one message that has these words."""
        last = self.err.splitlines()[-1] if self.err else ""
        return (self.code, self.out, self.err.count("Error: ")) == (2, "", 1) and all(word in last for word in words)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        capsys.readouterr()
        return Run(cli.run(line.split()), *capsys.readouterr())

    return run


@pytest.fixture
def track(run):
    def track(rows, options="--every week --groups 2", out="out", **saving):
        rows.to_csv("export.csv", index=False, **saving)
        return run(f"track export.csv --out {out} {options}")

    return track


@pytest.fixture
def no_pictures(monkeypatch):
    """Drawing the report would take most of these tests' time."""
    monkeypatch.setattr(
        results, "_to_explore", lambda *_, **__: {"report.html": lambda stream: stream.write(b"<html>")}
    )


@pytest.fixture(scope="session")
def log():
    """Two teams of ten, who write mostly within the team, for five weeks from a Monday. The third week is silent."""
    random = np.random.default_rng(0)
    days = np.sort(random.choice([*range(14), *range(21, 33)], 400) + random.random(400))
    source = random.integers(20, size=len(days))
    target = (source // 10 * 10 + random.integers(10, size=len(days)) + 10 * (random.random(len(days)) < 0.03)) % 20
    time = (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).round("s")
    return pd.DataFrame({"source": source, "target": target, "time": time})


@pytest.fixture
def contents():
    """Every file of a folder but its lock, with the time that it was written."""

    def contents(folder):
        files = (file for file in Path(folder).iterdir() if file.suffix != ".lock")
        return {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in files}

    return contents
