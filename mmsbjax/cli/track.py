"""`mmsbjax track`."""

import math
import time
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from mmsbjax.cli.clock import first_end, parse_time, past
from mmsbjax.cli.console import moment, note, print_changes, print_table
from mmsbjax.cli.models import ModelName, ModelPlan, most_of
from mmsbjax.cli.options import MOST_SEED, MOST_SWEEPS, EdgeFile, Groups, Out, Weighted, parse_groups, reads_edges
from mmsbjax.errors import InputError, require_positive
from mmsbjax.inference.limits import require_few_pairs, require_groups_for
from mmsbjax.words import counted

if TYPE_CHECKING:
    from mmsbjax.cli.folder import Folder
    from mmsbjax.cli.job import Job
    from mmsbjax.network import Network

CHECKPOINT_SECONDS = 30.0
WORK_PER_CHECKPOINT = 20  # a large state is saved less often, so that saving stays a small share of the run
SHOWN_INTERVALS = 10
MOST_LOOKBACK = 32  # the test would refuse more only once the job had grown so long


@reads_edges
def track(
    edges: EdgeFile,
    out: Out,
    every: Annotated[
        str | None, Option(metavar="LENGTH", help='An interval: hour, day, week, month, "3 days" or a number.')
    ] = None,
    groups: Groups = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="Absorb the intervals that end by this time, or by now, and no others.")
    ] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="The log starts here: leave out earlier rows, and trust later ones.")
    ] = None,
    exports: Annotated[
        Literal["new", "overlapping", "totals"] | None,
        Option(
            help="Whether each export has only new rows, repeats rows, or revises each pair's total for a time. "
            "Needed where rows that share a time add up, as weights do."
        ),
    ] = None,
    model: Annotated[Literal["degree-corrected", "mmsb"] | None, Option(help="By default degree-corrected.")] = None,
    weighted: Weighted = None,
    particles: Annotated[
        int | None, Option(min=1, metavar="N", help="The filter's particles, on up to four islands.")
    ] = None,
    sweeps: Annotated[
        int | None, Option(min=1, max=MOST_SWEEPS, metavar="N", help="For each interval. By default 20, or 5 for mmsb.")
    ] = None,
    lookback: Annotated[
        int | None,
        Option(min=1, max=MOST_LOOKBACK, metavar="N", help="Test the last N intervals for changes. By default 3."),
    ] = None,
    fdr: Annotated[
        float | None, Option(metavar="RATE", help="The share of the listed changes that may be chance. By default 0.1.")
    ] = None,
    half_life: Annotated[
        float | None, Option(metavar="INTERVALS", help="How fast old links are forgotten; inf keeps them all.")
    ] = None,
    seed: Annotated[int | None, Option(min=0, max=MOST_SEED, metavar="N", help="By default 0.")] = None,
    covariates: Annotated[str | None, Option(hidden=True)] = None,
) -> None:
    """Follow a stream of links, going on from the last run.

    Only intervals that are over are absorbed; the rows of the open one wait in the saved state. Exports may overlap.
    A later run inherits the first one's options.
    """
    from mmsbjax.cli.folder import Folder

    if covariates is not None:
        raise InputError(
            "`track` takes no --covariates. Leave them out, and --nodes will test the attributes against the groups, "
            "or use `mmsbjax fit`."
        )
    plan = ModelPlan(ModelName(model or ModelName.DegreeCorrectedMMSB), weighted)
    if half_life not in (None, math.inf):
        require_positive(half_life, "--half-life")
    if fdr is not None:
        from mmsbjax.posterior.changes import require_fdr

        require_fdr(fdr)
    own: dict[str, Any] = {"every": every, "groups": parse_groups(groups), "model": model, "weighted": weighted}
    own |= {"particles": particles, "half_life": half_life, "seed": seed, "since": since, "exports": exports}
    own |= {"sweeps": sweeps, "lookback": lookback, "fdr": fdr}
    given = {name: value for name, value in own.items() if value is not None} | edges.options
    folder = Folder(out, "track")
    # Bad input is refused before a new folder is made, and before JAX is imported.
    first = None if folder.state.exists() else _first_export(edges, plan, given, until)
    with folder.locked():
        from mmsbjax.cli import roster
        from mmsbjax.cli.job import Job
        from mmsbjax.cli.results import publish_stream, stamp

        if first is not None and not folder.state.exists():
            export, job, earlier = first, Job.start(first, given, edges.written), None
            news, described = job.waiting.num_rows, False
        else:
            job = Job.load(folder.state)
            earlier, attributes = job.terms, roster.checksum(job.held)
            job.agree(given)
            export = first or replace(edges, nodes=None).read(_check=job.refuse_strays, **job.terms.reading(job.held))
            news = _take(job, export, edges.written)
            described = job.take_attributes(edges.nodes, attributes)
        if export.num_rows:
            job.terms.plan(job.held).announce(export, "Start a new job with {}")
        if job.since is not None:
            _check_since(job, export)
        unsaved = news > 0 or described or job.terms != earlier
        absorbed = _absorb(job, folder, parse_time(until, job.held, "--until"), unsaved)
        if not folder.is_current(stamp(job)):
            publish_stream(folder, job, export)
    retested = earlier is not None and job.terms.change_test != earlier.change_test
    _report(job, absorbed, news, described, retested)


def _first_export(edges: EdgeFile, plan: ModelPlan, given: dict[str, Any], until: str | None) -> Network:
    from mmsbjax.cli import overlap, strays

    def refuse_strays(rows: Network) -> None:
        if rows.span and "since" not in given:
            strays.refuse_far_past(rows, given["every"])

    if "every" not in given:
        raise InputError("A new job needs the length of an interval. Give --every, as in --every week.")
    export = edges.read(_check=refuse_strays)
    if not export.num_rows:
        raise InputError(f"{export.notes.file} has no rows, and a job cannot start without one. Check the export.")
    if not export.timed:
        raise InputError(f"{export.notes.file} has no times. Name their column with --time, or use `mmsbjax fit`.")
    refuse_strays(export)  # a graph file has no lines to name
    rows = export.between(parse_time(given.get("since"), export, "--since"))
    snapshots = past(rows, parse_time(until, export, "--until")).snapshots(given["every"])
    plan.check_network(export, given.get("groups"))
    require_groups_for(most_of(given.get("groups")), len(export.nodes))
    if plan.name is ModelName.MMSB:
        require_few_pairs(max((len(snapshot.nodes) for snapshot in snapshots), default=0))
    if "exports" not in given and overlap.rows_add_up(plan.weighs(export), export) and overlap.has_coarse_times(export):
        note("These times cannot tell a repeated row from a new one. Give --exports now, or a later run may ask.")
    return export


def _take(job: Job, export: Network, written: int) -> int:
    if export.num_rows and not export.timed:
        raise InputError(f"{export.notes.file} has no times. Name their column with --time.")
    news, late = job.take(export, written)
    if late:
        note(
            f"Left out {counted(late, 'late row')}: intervals before {moment(job.tracker.end)} were absorbed earlier. "
            "To include late rows, track the whole log into a new --out."
        )
    return news


def _check_since(job: Job, export: Network) -> None:
    """A mistyped `--since` would leave out every row of every night."""
    if job.since > job.tracker.end if job.started else not job.waiting.num_rows:
        after = "the intervals that were absorbed" if job.started else "every row"
        raise InputError(f"--since {job.terms.since} is after {after}. Give the time at which the log starts.")
    if export.num_rows and (early := export.between(None, job.since).num_rows):
        note(f"Left out {counted(early, 'row')} before --since {job.terms.since}.")


def _absorb(job: Job, folder: Folder, until: Any, unsaved: bool) -> int:
    """Absorb the closed intervals, with checkpoints, and return how many. The state is saved only if it changed."""
    from mmsbjax.progress import progress_bar

    closed = job.closed(until)
    if job.terms.groups is None:
        job.choose_groups(closed)
        closed = closed if job.terms.groups else closed[:0]
    due = time.monotonic()  # the first checkpoint keeps the new rows, and a choice of groups that took long
    with progress_bar(len(closed), "Tracking", "interval") as bar:
        for _ in job.absorb(closed):
            bar.update()
            if unsaved := (started := time.monotonic()) < due:
                continue
            folder.save(job)
            due = started + max(CHECKPOINT_SECONDS, WORK_PER_CHECKPOINT * (time.monotonic() - started))
    if unsaved:
        folder.save(job)
    return len(closed)


def _report(job: Job, absorbed: int, news: int, described: bool, retested: bool) -> None:
    tracker, history = job.tracker, job.tracker.history
    if absorbed:
        print(f"Absorbed {counted(absorbed, 'interval')}, up to {moment(tracker.end)}.")
        latest = history.tail(min(absorbed, SHOWN_INTERVALS))[["time", "links", "new_nodes", "log_score", "shift"]]
        print_table("The latest intervals", latest, links=",", new_nodes=",", log_score=".2f", shift="+.2f")
        if silent := int((history.links.tail(absorbed) == 0).sum()):
            note(f"{silent:,} of the intervals had no link. If that is not so, an export is missing.")
        if history.links.sum():
            print(f"\n{tracker.posterior}")
    elif news or described:
        print(f"Took {counted(news, 'new row') if news else 'new attributes'}; no interval was absorbed.")
    else:
        print("Nothing new.")
    if (absorbed or retested) and history.links.sum():
        print_changes(tracker.posterior, **job.terms.change_test)
    _report_waiting(job)


def _report_waiting(job: Job) -> None:
    waiting = job.waiting
    if waiting.span is None:
        return
    current = past(waiting)
    if future := waiting.num_rows - current.num_rows:
        note(f"{counted(future, 'row')} dated in the future can close no interval, unless --until says so.")
    held = f"Holding {counted(waiting.num_rows, 'row')} from {moment(waiting.span[0])} on"
    if job.terms.groups is None:
        note(f"{held}, until closed intervals are enough to choose the number of groups on. Or give --groups.")
    elif current.num_rows:
        end = moment(first_end(waiting, job.terms.every))
        note(f"{held}: that interval is still open. More than a few later rows close it, or --until {end}.")
