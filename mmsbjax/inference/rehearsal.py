"""A fit's rehearsal: its state at a time when it had not seen some of the links.

The links are simply left out, and so count as absent, as the absent pairs that they are later compared with do.
"""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData
from mmsbjax.network.pairs import Keys, pair_keys, pair_lots
from mmsbjax.numerics.arrays import pad

HIDDEN_SHARE, MOST_HIDDEN = 0.1, 10_000


class Hiding(NamedTuple):
    """A random share of all pairs."""

    share: float
    seed: int

    @classmethod
    def for_links(cls, links: int, seed: int) -> Self:
        return cls(min(HIDDEN_SHARE, MOST_HIDDEN / links), seed)

    def hides(self, keys: Keys) -> Bool[np.ndarray, "pairs"]:
        return pair_lots(keys, self.seed) < self.share

    def thin(self, data: LinkData) -> LinkData | None:
        """Without the hidden links. None if that is all of them, or none."""
        kept = ~self.hides(pair_keys(data.source, data.target))
        if kept.all() or not kept.any():
            return None
        return replace(data.map_edges(lambda column: column[kept]), exposure=np.float32(kept.sum()))


def refilled(data: LinkData, records: int) -> LinkData:
    """With void copies up to so many records, so that a program compiled for that number serves."""
    source, target = (np.resize(end, records) for end in (data.source, data.target))
    padded = data.map_edges(lambda column: pad(column, records))
    return replace(padded, edges=padded.edges._replace(source=source, target=target))


class Rehearsal(NamedTuple):
    hiding: Hiding
    factors: Factors  # (members, ...)
    weights: Float[np.ndarray, "members"]
