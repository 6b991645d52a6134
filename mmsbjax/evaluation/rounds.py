"""What a model may learn from, and the pairs that it is then asked about: once for a network, or for each interval."""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool

from mmsbjax.evaluation.baselines import Baselines
from mmsbjax.evaluation.folds import Fold, count_degrees, sample_cases
from mmsbjax.network import Network, attributes, labels, sides
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.observed import Observed
from mmsbjax.network.pairs import Keys, find, key_ends, pair_keys
from mmsbjax.prediction.activity import next_known_share
from mmsbjax.prediction.cases import Cases, Probabilities

RETENTION = 0.6  # of the baselines' degrees and counts, an interval
ANY_WEIGHT = -1e300  # a `min_weight` that drops nothing, and only says that the weights are not to be modelled


class Round(NamedTuple):
    interval: int
    time: Any
    past: Sequence[Network]  # the training pairs of each earlier interval
    volume: float  # the links expected now, over the distinct links of the past
    nodes: pd.Index
    cases: Cases
    is_test: Bool[np.ndarray, "pairs"]
    baselines: dict[str, Callable[[Cases], Probabilities]]


def network_rounds(network: Network, fold: Fold, random: np.random.Generator, size: int) -> Iterator[Round]:
    training, truth, nodes = fold.training(network), Observed.from_network(network), network.nodes
    if not len(training.pairs):
        return
    seen = Observed.from_network(training)
    rules = Baselines(seen, count_degrees(seen.links, len(nodes), seen.directed), len(seen.links))
    baselines = rules.rules()
    if seen.has_reverses:
        baselines["reverse link"] = rules.by_reverse
    bucket = fold.scored.buckets(nodes)
    scored = HiddenBuckets(bucket, fold.scored.hidden)
    cases = sample_cases(random, truth, scored, rules.degrees, np.unique(seen.both_directions()), size)
    is_test = fold.test.hidden[bucket[cases.source], bucket[cases.target]]
    yield Round(0, None, [training], 1.0, nodes, cases, is_test, baselines)


def stream_rounds(
    snapshots: Sequence[Network], fold: Fold, seed: Sequence[int], size: int, wanted: Container[int]
) -> Iterator[Round]:
    """Each wanted interval's pairs among the nodes that earlier training pairs have shown."""
    trainings = [training_snapshot(snapshot, fold) for snapshot in snapshots]
    # Nodes are numbered as training meets them, so those known at any time come first.
    nodes, known = trainings[0].nodes[:0], []
    for training in trainings:
        nodes = sides.extend(nodes, training.nodes)
        known.append(len(nodes))
    nodes = reduce(sides.extend, (snapshot.nodes for snapshot in snapshots), nodes)
    bucket, directed, none = fold.scored.buckets(nodes), snapshots[0].directed, np.zeros(0, np.int64)
    buckets = HiddenBuckets.of(snapshots[0].holdout, nodes)
    truth = Observed(directed, none, _unobserved(snapshots, nodes), buckets, sides.of(nodes))
    seen = replace(truth, buckets=HiddenBuckets.of(trainings[0].holdout, nodes))
    degrees, pairs = np.zeros((len(nodes), 2)), none
    counts: np.ndarray = np.zeros(0)
    volume, known_share, repeat_share = 0, 1.0, 0.5
    for interval, snapshot in enumerate(snapshots):
        before = known[interval - 1] if interval else 0
        truth = replace(truth, links=_links(snapshot, nodes))
        if volume and interval in wanted:
            rules = Baselines(seen, degrees[:before], volume * known_share)
            own_count = partial(rules.by_own_count, pairs=pairs, counts=counts, repeat_share=repeat_share)
            baselines = rules.rules() | {"own count": own_count}
            scored = HiddenBuckets(bucket[:before], fold.scored.hidden)
            random = np.random.default_rng([*seed, interval])
            likely = np.unique(replace(truth, links=pairs).both_directions())
            cases = sample_cases(random, truth, scored, rules.degrees, likely, size)
            is_test = fold.test.hidden[bucket[cases.source], bucket[cases.target]]
            time, share = interval if snapshot.start is None else snapshot.start, rules.expected / len(seen.links)
            yield Round(interval, time, trainings[:interval], share, nodes, cases, is_test, baselines)
        pairs, place = np.unique(np.concatenate([pairs, truth.links]), return_inverse=True)
        shown = truth.links[~seen.is_unobserved(*key_ends(truth.links))]
        retention = RETENTION if len(shown) else 1  # an empty interval ages nothing, as in the filter
        counts = np.bincount(place, np.concatenate([retention * counts, np.ones(len(truth.links))]), len(pairs))
        if len(shown):
            if volume:
                familiar = int((np.maximum(*key_ends(shown)) < before).sum())
                known_share = next_known_share(known_share, familiar, len(shown))
                repeat_share = (int((find(seen.links, shown) >= 0).sum()) + 1) / (familiar + 2)
            volume, degrees = len(shown), retention * degrees + count_degrees(shown, len(nodes), directed)
            seen = replace(seen, links=np.union1d(seen.links, shown))


def training_snapshot(snapshot: Network, fold: Fold) -> Network:
    """A node whose only links are held out must go too, or its presence would give them away."""
    training = fold.training(snapshot)
    if not fold.hidden:
        return training
    if training.timed:
        return replace(training.between(), start=snapshot.start, end=snapshot.end)
    return training.subgraph(training.nodes[np.unique(training.pairs)])


def union(snapshots: Sequence[Network]) -> Network:
    """One network, with a link for each pair that is linked in any of the snapshots, and their total weights."""
    nodes = reduce(sides.extend, (snapshot.nodes for snapshot in snapshots))
    parts, known = [], attributes.none(nodes)
    for snapshot in snapshots:
        positions = sides.find(nodes, snapshot.nodes)
        parts.append(sides.pair_labels(nodes, *positions[snapshot.pairs].T).assign(weight=snapshot.amounts))
        known = attributes.updated(known, nodes, snapshot.attributes, positions)
    network = Network.from_pandas(
        pd.concat([part for part in parts if len(part)] or parts),
        weight="weight",
        min_weight=None if any(snapshot.weighted for snapshot in snapshots) else ANY_WEIGHT,
        directed=snapshots[0].directed,
        two_mode=snapshots[0].two_mode,
        nodes=nodes,
        unobserved=sides.pair_labels(nodes, *key_ends(_unobserved(snapshots, nodes))),
    )
    network = network.with_attributes(known) if len(known.columns) else network
    return network if snapshots[0].holdout is None else network.hide(snapshots[0].holdout)


def _links(snapshot: Network, nodes: pd.Index) -> Keys:
    source, target = sides.find(nodes, snapshot.nodes)[snapshot.pairs].T
    return np.sort(pair_keys(source, target, snapshot.directed))


def _unobserved(snapshots: Sequence[Network], nodes: pd.Index) -> Keys:
    keys = [np.zeros(0, np.int64)]
    for listed in {id(frame): frame for s in snapshots if (frame := s.unobserved_labels) is not None}.values():
        source, target = (sides.locate(nodes, end, side) for side, end in enumerate(labels.as_pairs(listed)))
        keys.append(pair_keys(source, target, snapshots[0].directed)[(source >= 0) & (target >= 0)])
    return np.unique(np.concatenate(keys))
