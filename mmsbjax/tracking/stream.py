"""Everything that a filter knows. It is immutable, so an update that fails leaves the filter as it was."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from mmsbjax.errors import require_count
from mmsbjax.inference.smc.filtering import ParticleFilterState
from mmsbjax.inference.smc.settings import FilterSettings
from mmsbjax.models.factors import Factors
from mmsbjax.network import Holdout
from mmsbjax.network.observed import Observed
from mmsbjax.posterior.timeline import Timeline
from mmsbjax.prediction.lessons import Lessons
from mmsbjax.prediction.memory import Memory
from mmsbjax.prediction.predictor import Correction
from mmsbjax.tracking.retained import RetainedEdges


@dataclass(frozen=True)
class Settings(FilterSettings):
    seed: int

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "seed", require_count(self.seed, "seed", 0))


class ParticleSet(NamedTuple):
    """The particles. They hold only the `active` nodes: those with a retained edge, or in the last interval."""

    particles: Any  # the kernel's states, stacked, with a row for each active node and then padding
    log_weights: Float[np.ndarray, "particles"]
    islands: Int[np.ndarray, "particles"]
    retained: RetainedEdges
    active: Int[np.ndarray, "active"]  # sorted
    present: Bool[np.ndarray, "particles active"]
    means: Factors  # (particles, active, groups), with the groups in the order that users see
    samples: Factors
    exposures: Float[np.ndarray, "particles"]
    agreement: Float[np.ndarray, "particles"]
    sites: dict[str, Float[np.ndarray, "particles"]]  # the burstiness, if the weights differ
    weight_unit: float | None  # what one count is worth, in a weighted stream
    reinitialize: bool = False  # the next interval initializes the particles from the retained edges
    device_state: ParticleFilterState | None = None  # None after loading, until the next interval
    buffer_positions: Int[np.ndarray, "edges"] | None = None  # of the retained edges in `device_state`

    @property
    def weights(self) -> Float[np.ndarray, "particles"]:
        return softmax(self.log_weights.astype(float))


class Surprises(NamedTuple):
    pairs: Int[np.ndarray, "links 2"]
    probability: Float[np.ndarray, "links"]
    new_node: Bool[np.ndarray, "links"]


class Mask(NamedTuple):
    """The pairs that are unobserved in every interval, by label, since their nodes may be yet to come."""

    sources: pd.Index
    targets: pd.Index
    holdout: Holdout | None


@dataclass(frozen=True)
class Stream:
    nodes: pd.Index  # in order of arrival
    memberships: Float[np.ndarray, "nodes groups"]  # a silent node keeps its last
    views: Float[np.ndarray, "islands nodes groups"]  # each island's own memberships; NaN where it has none
    observed: Observed
    mask: Mask
    timeline: Timeline
    attributes: pd.DataFrame
    weighted: bool | None  # if the model leaves it open, settled by the first link
    correction: Correction = field(default_factory=lambda: Correction(memory=Memory()))
    lessons: Lessons = field(default_factory=Lessons)
    particle_set: ParticleSet | None = None  # until the first link
    surprises: Surprises | None = None
    history: list[dict[str, Any]] = field(default_factory=list)
    last_fit: float = np.nan  # the latest log score, less the log of the volume that it was forecast at
    end: Any = None  # of the last interval

    @property
    def memory(self) -> Memory:
        assert self.correction.memory is not None
        return self.correction.memory
