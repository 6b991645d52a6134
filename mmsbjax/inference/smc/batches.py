"""Snapshots as the arrays that a filter's step takes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

import jax
import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.inference.mcmc.gibbs_sampler import StaticModel
from mmsbjax.inference.runtime.replicas import stack_replicas
from mmsbjax.models.base import ONE_MODE
from mmsbjax.models.links import LinkData
from mmsbjax.models.mmsb import MMSB
from mmsbjax.models.weights import NOT_POSITIVE, Weights, in_units
from mmsbjax.network import Network, labels, sides
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.pairs import Keys, distinct, find, key_pairs, keys_of, pair_keys


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class EdgeBatch:
    """One interval's links or, with a leading axis of time, a stream's. `batches[t]` takes one interval, or a slice.

    Attributes:
        data: The links, padded to the stream's largest interval. `data.node_mask` marks the interval's own nodes.
        num_stream_edges: The links of the whole stream, which bounds a filter's edge buffer.
        is_weighted: Whether the snapshots have weights that a model takes by default.
        has_positive_weights: Whether a model could take them.
    """

    data: LinkData
    num_stream_edges: int = field(metadata={"static": True})
    is_weighted: bool = field(metadata={"static": True})
    has_positive_weights: bool = field(metadata={"static": True})

    def __len__(self) -> int:
        if self.data.source.ndim == 1:
            raise TypeError("batch is one interval, so it has no length.")
        return len(self.data.source)

    def __iter__(self) -> Iterator[EdgeBatch]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: int | slice) -> EdgeBatch:
        return jax.tree.map(lambda leaf: leaf[index], self)

    def get_model_data(self, model: StaticModel) -> LinkData:
        """One interval, with its weights only if `model` takes them."""
        if self.data.source.ndim != 1:
            raise InputError("batch has an axis of time. Give one interval, as batches[t], or scan over batches.")
        if self.data.two_mode and isinstance(model, MMSB):
            raise InputError(ONE_MODE.format("MMSB"))
        if not (self.is_weighted if model.weighted is None else model.weighted):
            return self.data.with_weights(None)
        if not self.has_positive_weights:
            raise InputError(NOT_POSITIVE)
        return self.data


def get_node_index(snapshots: Iterable[Network]) -> pd.Index:
    """The labels of the rows of a filter's state: the nodes of `snapshots`, in order of arrival."""
    return reduce(sides.extend, (network.nodes for network in _validate_snapshots(snapshots)))


def stack_snapshots(snapshots: Iterable[Network]) -> EdgeBatch:
    """Snapshots as a pytree with a leading axis of time, over the nodes of `get_node_index(snapshots)`.

    Weights are counted in one unit for the whole stream. A pair that is unobserved in one snapshot is so in all.

    Args:
        snapshots: `network.snapshots(...)`, or any sequence of networks.
    """
    networks = _validate_snapshots(snapshots)
    nodes, directed = get_node_index(networks), networks[0].directed
    members = [sides.find(nodes, network.nodes) for network in networks]
    keys = np.concatenate([keys_of(own[each.pairs], directed) for own, each in zip(members, networks, strict=True)])
    missing = _locate_missing_pairs(networks, nodes)
    if (find(missing, keys) >= 0).any():
        raise InputError(
            "A pair is linked in one snapshot and unobserved in another. Give all the same unobserved pairs."
        )
    sizes, amounts = [len(network.pairs) for network in networks], np.concatenate([each.amounts for each in networks])
    node_sides, has_positive_weights = sides.of(nodes), bool((amounts > 0).all())
    stream = LinkData.from_pairs(
        len(nodes),
        key_pairs(keys),
        directed=directed,
        unobserved=key_pairs(missing) if len(missing) else None,
        buckets=HiddenBuckets.of(networks[0].holdout, nodes),
        sides=node_sides,
    )
    counts = in_units(amounts, stream.num_pairs * len(networks))[0] if has_positive_weights else None
    stream = stream.with_weights(None if counts is None else Weights.of(counts))

    def build_batch(own: np.ndarray, start: int, size: int) -> LinkData:
        node_mask = np.bincount(own, minlength=len(nodes)) > 0
        batch = replace(stream.map_edges(lambda column: column[start : start + size]), missing_pairs=None)
        return replace(batch, node_mask=node_mask, exposure=np.float32(max(size, 1))).pad(len(nodes), max(sizes))

    stacked = stack_replicas(list(map(build_batch, members, np.cumsum([0, *sizes[:-1]]), sizes, strict=True)))
    missing_pairs = jax.tree.map(lambda part: np.broadcast_to(part, (len(sizes), *part.shape)), stream.missing_pairs)
    is_weighted = {network.weighted for network in networks if len(network.pairs)}
    if len(is_weighted) > 1:
        raise InputError("Only some of the snapshots have weights. Read them all alike.")
    return EdgeBatch(replace(stacked, missing_pairs=missing_pairs), len(keys), is_weighted.pop(), has_positive_weights)


def _validate_snapshots(snapshots: Iterable[Network]) -> list[Network]:
    networks = list(snapshots) if np.iterable(snapshots) else []
    if not networks or not all(isinstance(network, Network) for network in networks):
        raise InputError(
            f"snapshots must be a sequence of networks, such as network.snapshots('month'), not {snapshots!r:.60}."
        )
    for name in "directed", "two_mode", "holdout":
        if len({getattr(network, name) for network in networks}) > 1:
            raise InputError(f"The snapshots differ in `{name}`. Take them all from one network.")
    if not any(len(network.pairs) for network in networks):
        raise InputError("The snapshots have no links. Check the columns and min_weight.")
    return networks


def _locate_missing_pairs(networks: list[Network], nodes: pd.Index) -> Keys:
    """By label, since a pair's nodes need not be in one snapshot."""
    frames = {id(frame): frame for network in networks if (frame := network.unobserved_labels) is not None}
    keys = [np.empty(0, np.int64)]
    for frame in frames.values():
        source, target = (sides.locate(nodes, column, side) for side, column in enumerate(labels.as_pairs(frame)))
        is_known = (source >= 0) & (target >= 0) & (source != target)
        keys.append(pair_keys(source[is_known], target[is_known], networks[0].directed))
    return distinct(np.concatenate(keys))
