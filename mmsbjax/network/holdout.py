"""A set of held-out pairs that need not be listed: nodes are hashed to buckets, and pairs of buckets are hidden."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int, Int32

from mmsbjax.errors import InputError
from mmsbjax.network.labels import text
from mmsbjax.network.pairs import mix_bits
from mmsbjax.network.sides import plain

BUCKETS = 128


@dataclass(frozen=True, eq=False)
class Holdout:
    """The pair (p, q) is unobserved when `hidden[bucket[p], bucket[q]]`."""

    hidden: Bool[np.ndarray, "buckets buckets"]
    seed: int = 0

    def __post_init__(self) -> None:
        hidden = np.array(self.hidden, bool)
        if hidden.shape != (BUCKETS, BUCKETS):
            raise InputError(f"A holdout needs a {BUCKETS} by {BUCKETS} mask, and this one has shape {hidden.shape}.")
        hidden.flags.writeable = False
        object.__setattr__(self, "hidden", hidden)
        object.__setattr__(self, "seed", int(self.seed))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Holdout) and self.seed == other.seed and np.array_equal(self.hidden, other.hidden)

    def __hash__(self) -> int:
        return hash((self.seed, self.hidden.tobytes()))

    def __repr__(self) -> str:
        return f"Holdout({self.hidden.mean():.1%} of pairs, seed={self.seed})"

    def buckets(self, labels: Any) -> Int32[np.ndarray, " labels"]:
        """Each label's bucket, from its text and the seed alone.

        Saved filters rely on these values, so the hash is spelled out here and owes nothing to a library's version.
        """
        texts = text(plain(labels))
        _, offset_buffer, byte_buffer = texts.buffers()
        offsets = np.frombuffer(offset_buffer, np.int64, len(texts) + 1, 8 * texts.offset)
        data = np.frombuffer(byte_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        place = np.arange(len(data)) - np.repeat(offsets[:-1], np.diff(offsets))
        key = mix_bits(np.array([self.seed % 2**64], np.uint64))
        totals = np.zeros(len(data) + 1, np.uint64)
        np.cumsum(mix_bits((place * 256 + data).astype(np.uint64) + key), out=totals[1:])
        return (mix_bits(np.diff(totals[offsets]) + key) % np.uint64(BUCKETS)).astype(np.int32)


class HiddenBuckets(NamedTuple):
    """Unobserved pairs that are not listed: (p, q) is one if `hidden[bucket[p], bucket[q]]`."""

    bucket: Int[Any, "nodes"]
    hidden: Bool[Any, "buckets buckets"]

    @classmethod
    def of(cls, holdout: Holdout | None, nodes: pd.Index) -> HiddenBuckets | None:
        return None if holdout is None else cls(holdout.buckets(nodes), holdout.hidden)
