"""What a run with another seed would confirm, judged from the independent runs within this one."""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from jaxtyping import Float, Int
from scipy.special import ndtr

from mmsbjax.inference.pooling import Memberships
from mmsbjax.network import sides
from mmsbjax.network.pairs import Nodes

SURE = 0.9  # a confidence at which a node is safe to quote
STABLE, SHAKY = 0.7, 0.4  # stabilities
PRIOR_NODES = 3  # a small group's figures lean on the whole network's by this much
VANISHING = 0.7  # how strongly runs that disagree on a group foretell its loss; docs/groups.md has the calibration
MANY_LINKS = 10  # in a second group, for half of that share to count as bridging


class Hold(Enum):
    """How far the groups as a whole are found again."""

    FIRM = "firm"
    PARTIAL = "partial"
    NONE = "none"
    UNDIVIDED = "undivided"  # every node has the same main group
    UNKNOWN = "unknown"  # there was only one run


@dataclass(frozen=True)
class Reliability:
    """NaN stands where there is nothing to judge by: one run only, or a node with no link."""

    runs: int
    main: Int[np.ndarray, "nodes"]  # -1 for a node with no link
    confidence: Float[np.ndarray, "nodes"]
    stability: Float[np.ndarray, "groups"]
    split: int | None = None  # how many of the groups are the sources', if there are two modes

    @classmethod
    def by_side(cls, memberships: Memberships, views: np.ndarray, linked: np.ndarray, split: int | None) -> Self:
        """Each side is judged alone, or all runs would be credited with agreeing on the sides."""
        if split is None:
            return cls.of(memberships, views, linked)
        is_source = memberships.argmax(axis=1) < split
        sources, targets = (
            cls.of(memberships[:, part], views[..., part], linked & own)
            for part, own in zip(sides.parts(split), (is_source, ~is_source), strict=True)
        )
        main = np.where(targets.main >= 0, targets.main + split, sources.main)
        confidence = np.fmax(sources.confidence, targets.confidence)
        stability = np.r_[sources.stability, targets.stability]
        return cls(min(sources.runs, targets.runs), main, confidence, stability, split)

    @classmethod
    def of(cls, memberships: Memberships, views: Float[np.ndarray, "runs nodes groups"], linked: np.ndarray) -> Self:
        nodes, groups = memberships.shape
        main, confidence = np.where(linked, memberships.argmax(axis=1), -1), np.full(nodes, np.nan)
        judged = linked & ~np.isnan(views[..., 0]).any(axis=0)
        if groups == 1:
            return cls(len(views), main, np.where(linked, 1, confidence), np.ones(1))
        if len(views) < 2 or not judged.any():
            return cls(1, main, confidence, np.full(groups, np.nan))
        views = views[:, judged]
        votes = list(combinations(views.argmax(axis=2), 2))
        confidence[judged] = _confidence(main[judged], views, np.mean([one != other for one, other in votes], axis=0))
        stability = np.mean([_correlations(one, other, groups) for one, other in votes], axis=0)
        return cls(len(views), main, confidence, stability.clip(0, 1))

    @cached_property
    def hold(self) -> Hold:
        main = self.main[self.main >= 0]
        by_side = [main] if self.split is None else [main[main < self.split], main[main >= self.split]]
        divided = [own for own in by_side if (own != own[:1]).any()]
        if not divided:
            return Hold.UNDIVIDED
        if self.runs < 2:
            return Hold.UNKNOWN
        typical = self.stability[np.concatenate(divided)].mean()
        return Hold.FIRM if typical >= STABLE else Hold.PARTIAL if typical >= SHAKY else Hold.NONE

    def headline(self) -> str:
        """The finding that every summary leads with."""
        if self.hold is Hold.UNDIVIDED:
            who = "All the nodes fall" if self.split is None else "Each side falls"
            return f"{who} in one group, so there is no division to report."
        if self.hold is Hold.UNKNOWN:
            return "This was a single run, which cannot show whether another would find the same groups."
        used, linked = np.unique(self.main[self.main >= 0]), (self.main >= 0).sum()
        found = f"{self.runs} independent runs agree on {(self.stability[used] >= STABLE).sum()} of {len(used)} groups"
        sure = f"{100 * (self.confidence >= SURE).sum() // linked}% of the nodes are placed with {SURE:.0%} confidence"
        if self.hold is Hold.FIRM:
            return f"The groups hold: {found}, and {sure}."
        if self.hold is Hold.PARTIAL:
            return f"The groups hold only in part: {found}, and {sure}. Quote only those."
        return f"The groups do not hold: {found}, and {sure}. Do not name them, or quote who is in them."

    def bridging(self, views: Float[np.ndarray, "runs nodes groups"], links: np.ndarray) -> Float[np.ndarray, "nodes"]:
        """A node's share outside its main group, where each group counts as far as it has many of the node's links.

        It is taken within each run, since runs that disagree make a consensus look mixed. Groups count by stability.
        """
        real, scores = np.nan_to_num(self.stability, nan=1).astype(np.float32), np.full(len(links), np.nan)
        for view in views:
            held = view * links[:, None].astype(np.float32)
            counted = view * held / (held + MANY_LINKS) * real
            scores = np.fmin(scores, counted.sum(axis=1) - counted.max(axis=1))
        return np.where(links > 0, scores, 0)


def _confidence(main: Nodes, views: np.ndarray, disputed: Float[np.ndarray, "nodes"]) -> np.ndarray:
    """The chance that the main group keeps its lead, times the chance that the group is found at all."""

    def in_its_group(values: Float[np.ndarray, "nodes"]) -> Float[np.ndarray, "nodes"]:
        return ((np.bincount(main, values) + PRIOR_NODES * values.mean()) / (np.bincount(main) + PRIOR_NODES))[main]

    mean, is_main = views.mean(axis=0), np.arange(views.shape[2]) == main[:, None]
    lead = mean[is_main] - mean.max(axis=1, where=~is_main, initial=0)
    # A few runs give a poor variance for one node, so it is averaged with that of the node's group.
    variance = views.var(axis=0, ddof=1).sum(axis=1)
    keeps_lead = ndtr(lead / np.sqrt((variance + in_its_group(variance)) / len(views) + 1e-9))
    dispute = in_its_group(disputed)
    return keeps_lead * (1 - VANISHING * dispute * (dispute + disputed.mean()) / 2)


def _correlations(one: Nodes, other: Nodes, groups: int) -> Float[np.ndarray, "groups"]:
    """For each group, the correlation between being in it in one run and in the other. Chance gives 0."""
    first, second, both = (np.bincount(part, minlength=groups) / len(one) for part in (one, other, one[one == other]))
    return (both - first * second) / np.sqrt(first * (1 - first) * second * (1 - second) + 1e-24)
