"""A sequence of networks, checked and placed on one set of nodes."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from mmsbjax.errors import InputError
from mmsbjax.models.base import ONE_MODE
from mmsbjax.models.weights import Counts, amounts_of, in_units
from mmsbjax.network import Network, attributes, labels
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.pairs import Pairs, key_pairs, keys_of


class AlignedSnapshots(NamedTuple):
    """Snapshots on the union of their nodes. Pairs are sorted positions; if undirected, source < target."""

    nodes: pd.Index
    times: list[Any]
    directed: bool
    members: list[Int[np.ndarray, "present"]]
    links: list[Pairs]
    amounts: list[Float[np.ndarray, "links"]]
    unobserved: list[Pairs]
    buckets: HiddenBuckets | None
    attributes: pd.DataFrame
    counts: Counts | None  # of all the snapshots' links, end to end, if weights are to be modelled
    unit: float | None  # of the weights, if so

    @classmethod
    def of(cls, snapshots: Any, weighted: bool | None = None) -> Self:
        networks = _networks(snapshots)
        nodes, members = labels.encode([network.nodes for network in networks])
        directed = networks[0].directed

        weighted = _has_weights(networks) if weighted is None else weighted
        links, amounts, unobserved, known = [], [], [], attributes.none(nodes.rename("node"))
        for member, network in zip(members, networks, strict=True):
            keys = keys_of(member[network.pairs], directed)
            order = np.argsort(keys)
            links.append(key_pairs(keys[order]))
            amounts.append((amounts_of(network) if weighted else network.amounts)[order])
            known = attributes.updated(known, known.index, network.attributes, member)
            unobserved.append(key_pairs(np.sort(keys_of(member[network.unobserved], directed))))
        starts = [network.start for network in networks]
        pairs = sum(len(member) ** 2 for member in members) / (2 - directed)
        return cls(
            nodes.rename("node"),
            list(range(len(starts))) if any(start is None for start in starts) else starts,
            directed,
            members,
            links,
            amounts,
            unobserved,
            HiddenBuckets.of(networks[0].holdout, nodes),
            known,
            *(in_units(np.concatenate(amounts), pairs) if weighted else (None, None)),
        )

    def present(self) -> Bool[np.ndarray, "times nodes"]:
        present = np.zeros((len(self.times), len(self.nodes)), bool)
        for row, member in zip(present, self.members, strict=True):
            row[member] = True
        return present


def _has_weights(networks: list[Network]) -> bool:
    found = {network.weighted for network in networks if len(network.pairs)}
    if len(found) > 1:
        raise InputError("Only some of the snapshots have weights. Read them all alike, or give weighted=False.")
    return found.pop()


def _networks(snapshots: Any) -> list[Network]:
    cure = 'Pass network.snapshots(), with an interval such as "month" (--every month).'
    networks = list(snapshots) if np.iterable(snapshots) and not isinstance(snapshots, str) else []
    if not networks or not all(isinstance(network, Network) for network in networks):
        raise InputError(f"CEMMB is fitted to a sequence of snapshots, not to this {type(snapshots).__name__}. {cure}")
    if any(network.two_mode for network in networks):
        raise InputError(ONE_MODE.format("CEMMB"))
    if not any(len(network.pairs) for network in networks):
        raise InputError("The snapshots have no links, so there is nothing to fit. Check the columns and min_weight.")
    if len(networks) < 2:
        raise InputError("CEMMB needs two snapshots or more, and there is one. Use a shorter interval.")
    for what in ("directed", "holdout"):
        if len({getattr(network, what) for network in networks}) > 1:
            raise InputError(f"The snapshots differ in `{what}`. Take them all from one network.")
    starts = pd.Index([network.start for network in networks if network.start is not None])
    if not (starts.is_monotonic_increasing and starts.is_unique):
        raise InputError("The snapshots are not in order of time, or one is repeated. Sort them by their `start`.")
    return networks
