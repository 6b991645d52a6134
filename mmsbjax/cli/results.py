"""The tables and the report that `fit`, `track` and `demo` leave in their folder."""

import zlib
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import pandas as pd

import mmsbjax as mx
from mmsbjax.cli.console import note
from mmsbjax.cli.folder import Folder, Writer
from mmsbjax.network import Network, attributes, sides
from mmsbjax.network.tables import with_attributes, with_names, write_table

if TYPE_CHECKING:
    from mmsbjax.cli.job import Job
    from mmsbjax.evaluation import GroupChoice
    from mmsbjax.posterior import Posterior

SURPRISES = 100
GEPHI_LINKS, GEPHI_SHARES = 500_000, 1_000_000  # beyond these, the file would slow every run and choke Gephi


def publish_fit(folder: Folder, posterior: Posterior, network: Network) -> None:
    writers, known = _groups(posterior), posterior.attributes
    if posterior.covariates is not None:
        writers["coefficients.csv"] = _csv(_short(posterior.coefficients))
    if isinstance(posterior, mx.DynamicPosterior):
        writers["susceptibility.csv"] = _csv(with_names(posterior.susceptibility.reset_index(), known), index=False)
        writers["changes.csv"] = _csv(with_names(posterior.changes(), known), index=False)
        writers["trajectories.csv"] = partial(_write_trajectories, posterior)
    folder.save(posterior)
    folder.publish(writers | _to_explore(posterior, posterior, network), "whole")


def publish_stream(folder: Folder, job: Job, network: Network) -> None:
    tracker, test = job.tracker, job.terms.change_test
    writers = {"history.csv": _csv(tracker.history, index=False)}
    if tracker.history.links.sum():
        posterior, known = tracker.posterior, tracker.posterior.attributes
        writers |= _groups(posterior)
        writers["changes.csv"] = _csv(with_names(tracker.changes(**test), known), index=False)
        writers["surprises.csv"] = _csv(with_names(tracker.surprises(SURPRISES), known), index=False)
        writers["trajectories.csv"] = partial(_write_trajectories, posterior)
        writers |= _to_explore(
            tracker, posterior, network, selection=_read_group_selection(tracker.attachments), **test
        )
    folder.publish(writers, stamp(job))


def stamp(job: Job) -> str:
    """Tells a job's results from those of an earlier interval or release, of other settings, or of another filter."""
    tracker, history = job.tracker, job.tracker.history
    checksum = zlib.crc32(f"{mx.__version__} {job.terms.change_test} {tracker.model!r} {history.to_csv()}".encode())
    if history.links.sum():
        for column in attributes.to_record(tracker.posterior.attributes).values():
            checksum = zlib.crc32(column.tobytes(), checksum)
    return f"{len(history)} intervals, {checksum:08x}"


def _read_group_selection(attachments: dict[str, Any]) -> GroupChoice | None:
    """The held-out scores behind the number of groups, if the filter has them."""
    from mmsbjax.evaluation import GroupChoice  # which loads JAX, so not at start-up

    record = attachments.get("group_selection")
    return record and GroupChoice(pd.DataFrame(record["table"]).set_index("groups"), record["best"], record["folds"])


def _groups(posterior: Posterior) -> dict[str, Writer]:
    from mmsbjax.models.covariates import covariate_names  # which loads JAX, so not at start-up

    memberships, blocks = _short(posterior.memberships), _short(posterior.blocks)
    if (names := attributes.names(posterior.attributes)) is not None:
        memberships = memberships.set_index(pd.Index(names, name="name"), append=True)
    nodes = with_attributes(_short(posterior.describe_nodes()), posterior.attributes)
    groups = _short(posterior.describe_groups())
    for title in groups.columns.intersection(["leading_members", "leading_names", "typical"]):
        groups[title] = groups[title].map(lambda items: "; ".join(map(str, items)))
    tables = {"nodes.csv": nodes, "groups.csv": groups, "memberships.csv": memberships, "blocks.csv": blocks}
    writers = {name: _csv(table) for name, table in tables.items()}
    if set(attributes.traits(posterior.attributes).columns) - covariate_names(posterior.covariates):
        writers["associations.csv"] = _csv(posterior.associations())
    return writers


def _csv(table: pd.DataFrame, index: bool = True) -> Writer:
    return partial(write_table, table, index=index)


def _short(table: pd.DataFrame) -> pd.DataFrame:
    """The figures were computed in float32, and further digits would only double the files."""
    short = table.astype(dict.fromkeys(table.select_dtypes("float64"), "float32"))
    return short.copy()  # in one block again, or pandas warns of a hundred groups' columns


def _write_trajectories(posterior: Posterior, stream: IO[bytes]) -> None:
    """An interval at a time, since all of them may be large."""
    assert posterior.timeline is not None
    nodes, frames = sides.titled(posterior.nodes).to_frame(index=False), posterior.timeline.frames
    if (names := attributes.names(posterior.attributes)) is not None:
        nodes["name"] = names.array
    times = pd.Index([frame.time for frame in frames]).astype(str)  # together, so that all are spelled alike
    for position, frame in enumerate(frames):
        shares = pd.DataFrame(frame.memberships, columns=posterior.groups)
        table = pd.concat([nodes.head(len(shares)), shares], axis=1)
        table.insert(0, "time", times[position], allow_duplicates=True)
        write_table(table, stream, index=False, header=position == 0)


def _to_explore(result: Any, posterior: Posterior, network: Network, **options: Any) -> dict[str, Writer]:
    from mmsbjax import report

    def write_page(stream: IO[bytes]) -> None:
        stream.write(report.render(result, network=network, **options).encode())

    if len(posterior.observed.links) > GEPHI_LINKS or posterior.pool.memberships.size > GEPHI_SHARES:
        note("The network is too large for network.gexf. To write it anyway, call mmsbjax.report.write_gexf.")
        return {"report.html": write_page}
    return {"network.gexf": partial(report.write_gexf, posterior, network=network), "report.html": write_page}
