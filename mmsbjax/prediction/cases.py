"""Weighted samples of pairs, to learn from or to score."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from mmsbjax.network import sides
from mmsbjax.network.pairs import Nodes
from mmsbjax.threads import map_on_threads

PAIRS_AT_ONCE = 1 << 12

type Probabilities = Float[np.ndarray, "pairs"]
type Features = dict[str, Float[np.ndarray, "pairs"]]
type PairFunction = Callable[[Nodes, Nodes], Probabilities]


class Cases(NamedTuple):
    """Pairs to score. Each stands for `weight` pairs."""

    source: Nodes
    target: Nodes
    linked: Bool[np.ndarray, "pairs"]
    weight: Float[np.ndarray, "pairs"]

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(part[which] for part in self))

    def labelled(self, nodes: pd.Index) -> pd.DataFrame:
        return sides.pair_labels(nodes, self.source, self.target)


def in_parts(describe: Callable[[Nodes, Nodes], Features], source: Nodes, target: Nodes) -> Features:
    """On every core, a few pairs at a time, so that their neighbours stay in cache."""
    parts = [slice(first, first + PAIRS_AT_ONCE) for first in range(0, max(len(source), 1), PAIRS_AT_ONCE)]
    found = map_on_threads(lambda part: describe(source[part], target[part]), parts)
    return {name: np.concatenate([each[name] for each in found], dtype=np.float32) for name in found[0]}
