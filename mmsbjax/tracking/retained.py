"""The host's copy of the edges that the particles hold, by node index. It is what a saved filter has."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from mmsbjax.network.pairs import Pairs


class RetainedEdges(NamedTuple):
    """Oldest first, with a mask for each particle. Ages count the intervals that had links."""

    pairs: Pairs
    ages: Int[np.ndarray, "edges"]
    masks: Bool[np.ndarray, "particles edges"]
    log_scores: Float[np.ndarray, "particles intervals"] | None  # for `Discard`, oldest first
    amounts: Float[np.ndarray, "edges"] | None  # in a weighted stream

    @classmethod
    def empty(cls, num_particles: int) -> Self:
        return cls(np.zeros((0, 2), np.int32), np.zeros(0, np.int32), np.zeros((num_particles, 0), bool), None, None)

    def append(self, pairs: Pairs, amounts: Float[np.ndarray, "edges"] | None) -> Self:
        """In the order that `append_edges` gives the device's buffer."""
        return self._replace(
            pairs=np.concatenate([self.pairs, pairs]),
            ages=np.concatenate([self.ages + 1, np.zeros(len(pairs), np.int32)]),
            masks=np.hstack([self.masks, np.ones((len(self.masks), len(pairs)), bool)]),
            amounts=amounts if amounts is None or self.amounts is None else np.concatenate([self.amounts, amounts]),
        )

    def with_masks(self, masks: Bool[np.ndarray, "particles edges"], scores_by_age: np.ndarray | None) -> Self:
        """Without the edges that no particle keeps."""
        is_live = masks.any(axis=0)
        ages, amounts = self.ages[is_live], None if self.amounts is None else self.amounts[is_live]
        log_scores = None if scores_by_age is None else scores_by_age[:, ages.max() :: -1].copy()
        return type(self)(self.pairs[is_live], ages, masks[:, is_live], log_scores, amounts)

    def count_degrees(self, num_nodes: int) -> Float[np.ndarray, "nodes"]:
        """Each node's retained edges, on average over the particles."""
        weights = self.masks.mean(axis=0)
        return sum(np.bincount(node, weights, num_nodes) for node in self.pairs.T).astype(np.float32)  # type: ignore[union-attr]
