"""Checking that a network can be a stream's next interval, and registering its nodes and unobserved pairs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.models.base import ONE_MODE
from mmsbjax.models.mmsb import MMSB
from mmsbjax.models.shape import Shape
from mmsbjax.models.weights import amounts_of
from mmsbjax.network import Network, attributes, labels, sides
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import find, key_ends, keys_of, pair_keys
from mmsbjax.numerics.arrays import pad
from mmsbjax.posterior.timeline import Timeline
from mmsbjax.prediction.memory import Arrival
from mmsbjax.tracking.stream import Mask, Stream

ONE_MASK = "A stream has one set of unobserved pairs: give it to every interval."


def empty_stream(network: Network, model: Any, trajectory_bytes: float) -> Stream:
    if network.two_mode and isinstance(model, MMSB):
        raise InputError(ONE_MODE.format("MMSB"))
    nobody, no_pairs, groups = network.nodes[:0], np.empty(0, np.int64), Shape.of(model.groups, network.two_mode).total
    return Stream(
        nodes=nobody,
        memberships=np.empty((0, groups), np.float32),
        views=np.empty((1, 0, groups), np.float32),
        observed=Observed(network.directed, no_pairs, no_pairs, None, sides.of(nobody)),
        mask=Mask(sides.plain(nobody), sides.plain(nobody), network.holdout),
        timeline=Timeline(trajectory_bytes),
        attributes=attributes.none(nobody),
        weighted=model.weighted,
    )


def interval_of(stream: Stream, network: Network) -> tuple[Any, Any]:
    """The start and end of the network's interval. One with no time follows the last, and is as long."""
    start, end = (network.start, network.end) if network.start is not None else network.span or (None, None)
    if not stream.history:
        return (0, 0) if start is None else (start, end)
    last = stream.history[-1]["time"]
    dated = isinstance(last, pd.Timestamp)
    if start is None:
        if stream.end == last:
            return (last + (pd.Timedelta(days=1) if dated else 1),) * 2
        return stream.end, stream.end + (stream.end - last)
    if isinstance(start, pd.Timestamp) != dated:
        raise InputError(
            f"This interval starts at {start} and the last at {last}: a stream cannot mix dates and numbers."
        )
    if start <= last or start < stream.end:
        raise InputError(
            f"The interval that starts at {start} has been seen already, or is older than the last one ({last}). "
            "Give each interval once, in order."
        )
    return start, end


def admit(stream: Stream, model: Any, network: Network, start: Any) -> tuple[Stream, np.ndarray, Arrival]:
    """The stream with the network's nodes and mask, then the positions of those nodes, and its links."""
    if network.two_mode != (stream.observed.sides is not None):
        modes = "one mode", "two modes"
        raise InputError(
            f"The stream has {modes[not network.two_mode]}, and this interval has {modes[network.two_mode]}."
        )
    if network.directed != stream.observed.directed:
        kinds = ("undirected", "directed")
        raise InputError(
            f"The stream is {kinds[stream.observed.directed]}, and this interval is {kinds[network.directed]}."
        )
    if network.holdout != stream.mask.holdout:
        raise InputError("A stream has one holdout for all its intervals. Hide pairs before taking snapshots.")
    nodes, weighted = sides.extend(stream.nodes, network.nodes), _is_weighted(stream, model, network)
    positions, amounts = sides.find(nodes, network.nodes), amounts_of(network) if weighted else network.amounts
    links = keys_of(positions[network.pairs], network.directed)
    order = np.argsort(links)
    arrival = Arrival(start, links[order], amounts[order], np.arange(len(nodes)) < len(stream.nodes))
    mask, observed = _widen(stream.mask, network.unobserved_labels), stream.observed
    if len(nodes) > len(stream.nodes) or mask is not stream.mask:
        source, target = sides.locate(nodes, mask.sources, 0), sides.locate(nodes, mask.targets, 1)
        listed = (source >= 0) & (target >= 0) & (source != target)
        unobserved = np.unique(pair_keys(source[listed], target[listed], network.directed))
        buckets = HiddenBuckets.of(mask.holdout, nodes)
        observed = replace(observed, unobserved=unobserved, buckets=buckets, sides=sides.of(nodes))
    for keys in (arrival.links, *([observed.links] if mask is not stream.mask else [])):
        if len(clashes := keys[find(observed.unobserved, keys) >= 0]):
            pair = tuple(nodes[end].tolist()[0] for end in key_ends(clashes))
            raise InputError(f"The pair {pair} is linked in one interval and unobserved in another. {ONE_MASK}")
    fresh = nodes[len(stream.nodes) :]
    memberships = np.vstack(
        [stream.memberships, Shape.of(model.groups, network.two_mode).even(sides.of(fresh), len(fresh))]
    )
    views = np.stack([pad(view, len(nodes), np.nan) for view in stream.views])
    stream = replace(stream, nodes=nodes, memberships=memberships, views=views, observed=observed, mask=mask)
    known = attributes.updated(stream.attributes, nodes, network.attributes, positions)
    return replace(stream, attributes=known, weighted=weighted), positions, arrival


def _is_weighted(stream: Stream, model: Any, network: Network) -> bool | None:
    if not len(network.pairs):
        return stream.weighted
    if stream.weighted and not (model.weighted or network.weighted):
        raise InputError(
            "The stream has weights, and this interval has none, or has a min_weight. Read every interval alike, or "
            "start again with weighted=False."
        )
    return network.weighted if stream.weighted is None else stream.weighted


def require_same_mask(old: Stream, new: Stream) -> None:
    """Refuse to hide a pair whose roles the particles have already counted as an absent pair's."""
    if old.particle_set is None or new.mask is old.mask:
        return
    hidden, held = new.observed.unobserved, old.particle_set.active[old.particle_set.present.any(axis=0)]
    source, target = key_ends(hidden[find(old.observed.unobserved, hidden) < 0])
    counted = (find(held, source) >= 0) & (find(held, target) >= 0)
    source, target = source[counted], target[counted]
    if len(clashes := np.flatnonzero(~old.observed.is_unobserved(source, target))):
        pair = tuple(new.nodes[end[clashes]].tolist()[0] for end in (source, target))
        raise InputError(f"The pair {pair} is absent in one interval and unobserved in a later one. {ONE_MASK}")


def _widen(mask: Mask, pairs: pd.DataFrame | None) -> Mask:
    if pairs is None or not len(pairs):
        return mask
    sources, targets = labels.as_pairs(pairs)
    if sources.equals(mask.sources) and targets.equals(mask.targets):
        return mask
    if not len(mask.sources):
        return mask._replace(sources=sources, targets=targets)
    nodes, ends = labels.encode([mask.sources, sources, mask.targets, targets])
    source, target = key_ends(np.unique(pair_keys(np.concatenate(ends[:2]), np.concatenate(ends[2:]))))
    return mask._replace(sources=nodes[source], targets=nodes[target])
