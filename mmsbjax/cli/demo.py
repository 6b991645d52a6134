"""`mmsbjax demo`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import mmsbjax as mx
from mmsbjax.cli.console import moment, print_changes, print_table
from mmsbjax.cli.options import MOST_GROUPS, Out, Seed

SHOWN = 5
INTRODUCTION = """\
CollegeMsg: {rows:,} private messages among {nodes:,} students at the University of California, Irvine, in 2004.
Collected by Pietro Panzarasa, Tore Opsahl and Kathleen M. Carley (2009), doi:10.1002/asi.21015.

Tracking {groups} groups, a week at a time. Each week is forecast before it is seen: "forecast" is how many times
likelier its links among known students were than if the last week's links had been spread evenly.

week of      links  new students  forecast"""


def demo(
    out: Out = Path("mmsbjax-demo"),
    groups: Annotated[int, Option(min=1, max=MOST_GROUPS, metavar="K", help="The number of groups.")] = 8,
    seed: Seed = 0,
) -> None:
    """Track a real stream of messages week by week, on bundled data."""
    from mmsbjax.cli.folder import Folder

    folder, messages = Folder(out, "demo"), mx.datasets.load("collegemsg")
    with folder.locked():
        print(INTRODUCTION.format(rows=messages.num_rows, nodes=len(messages.nodes), groups=groups), flush=True)
        from mmsbjax.cli.job import Job
        from mmsbjax.cli.results import publish_stream

        job = Job.start(messages, {"every": "week", "groups": groups, "seed": seed})
        for _ in job.absorb(job.closed()):
            print(_week(job.tracker.history), flush=True)
        _show(job.tracker)
        folder.save(job)
        publish_stream(folder, job, messages)
    print(f"\nOpen {folder.path / 'report.html'} in a browser. Then try a file of your own:")
    print("  mmsbjax track EDGES --every week --out results")


def _week(history: Any) -> str:
    import numpy as np

    week, known = history.iloc[-1], history.new_nodes.iloc[:-1].sum()
    line = f"{moment(week.time)} {week.links:>7,} {week.new_nodes:>13,}"
    if np.isnan(week.log_score):
        return line
    guess = history.links.iloc[-2] / (known * (known - 1))  # last week's links, spread evenly
    return f"{line} {np.exp(week.log_score) / guess:>8,.1f}x"


def _show(tracker: Any) -> None:
    posterior = tracker.posterior
    print(f"\n{posterior}")
    print_changes(posterior)
    print_table("Next week's likeliest first contacts", posterior.top_links(SHOWN, new_only=True), probability=".1%")
    print(flush=True)
