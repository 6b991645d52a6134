"""A job's node attributes. Its held rows carry them by label, so they also serve the nodes that are yet to come."""

import zlib
from dataclasses import replace

import pandas as pd

from mmsbjax.cli.console import note
from mmsbjax.cli.nodes import NodeFiles
from mmsbjax.network import Network, sides
from mmsbjax.tracking import ParticleFilter
from mmsbjax.words import counted


def with_files(held: Network, tracker: ParticleFilter, files: NodeFiles) -> Network:
    """The held rows, with the files' values laid over theirs. One night's nodes would be too few to match against."""
    everyone = _bare(sides.extend(held.nodes, tracker.nodes) if len(tracker.nodes) else held.nodes, held)
    described = files.attach(everyone)
    notes = described.notes
    facts = [counted(len(notes.attributes), "node attribute")]
    if notes.unmatched_rows:
        facts.append(f"{counted(notes.unmatched_rows, 'row')} with no node yet")
    if notes.unlisted_nodes:
        facts.append(f"{counted(notes.unlisted_nodes, 'node')} with no row")
    note("; ".join([f"{files}: {', '.join(facts)}", *notes.remarks]))
    joined = Network.concat([held, described.subgraph([])])
    return joined.annotated(columns=held.notes.columns, time_unit=held.notes.time_unit)


def share(held: Network, tracker: ParticleFilter) -> None:
    """Give the filter's nodes their attributes now: an interval brings only those of the nodes that are in it."""
    if not len(nodes := tracker.nodes):
        return
    everyone = Network.concat([held, _bare(nodes, held)])
    if everyone.attributes.iloc[sides.find(everyone.nodes, nodes)].notna().any(axis=None):
        tracker.add_attributes(everyone.attributes)


def checksum(held: Network) -> int:
    """Changes when an attribute does."""
    table = (array for name, array in held.to_arrays().items() if name.startswith("attributes_"))
    return zlib.crc32(b"".join(array.tobytes() for array in table))


def _bare(nodes: pd.Index, like: Network) -> Network:
    """These nodes with no rows, as a network that can be joined to another."""
    ordered = nodes[sides.sources_first(nodes)]
    return replace(Network.from_positions(ordered, [], directed=like.directed), min_weight=like.min_weight)
