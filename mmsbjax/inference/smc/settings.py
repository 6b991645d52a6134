"""A filter's settings, with their defaults and their validation."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int

from mmsbjax.errors import InputError, require_count
from mmsbjax.inference.mcmc.base import Kernel
from mmsbjax.inference.mcmc.gibbs_sampler import StaticModel, get_kernel
from mmsbjax.inference.mcmc.pair_gibbs import COLLAPSED_KERNEL, NODE_KERNEL
from mmsbjax.inference.runtime.cost_model import get_cost_model, get_default_run
from mmsbjax.inference.smc.forgetting import Decay, Discard

DEFAULT_ISLANDS = 4
DEFAULT_FORGETTING = Decay()
PAPER_INITIAL_SWEEPS = 100


@dataclass(frozen=True)
class FilterSettings:
    """The fields are the arguments of `ParticleFilter`."""

    particles: int
    islands: int
    forgetting: Decay | Discard | None
    sweeps: int
    rejuvenation: int
    ess_threshold: float

    @classmethod
    def from_arguments(
        cls, model: StaticModel, particles: int, islands: int | None, sweeps: int | None, **others: Any
    ) -> Self:
        """Fill in the defaults, and refuse what `model` cannot do."""
        kernel = get_kernel(model, "ParticleFilter")
        if getattr(model, "covariates", ()):
            raise InputError(
                "A filter takes no Covariates. Leave them out, and test the attributes with posterior.associations(), "
                "or fit one period with mx.fit."
            )
        sweeps = get_cost_model(model).sweeps_per_interval if sweeps is None else sweeps
        if islands is None:  # with no sweeps, as in the 2014 paper, the weights need all the particles together
            islands = min(require_count(particles, "particles"), DEFAULT_ISLANDS) if sweeps else 1
        settings = cls(particles=particles, islands=islands, sweeps=sweeps, **others)
        if settings.rejuvenation and kernel.resample_pairs is None:
            raise InputError("rejuvenation redraws the roles of pairs, which only MMSB has. Set sweeps instead.")
        return settings

    def __post_init__(self) -> None:
        for name, minimum in ("particles", 1), ("sweeps", 0), ("rejuvenation", 0), ("islands", 1):
            object.__setattr__(self, name, require_count(getattr(self, name), name, minimum))  # NumPy's can overflow
        if self.islands > self.particles:
            raise InputError(f"Each of {self.islands} islands needs a particle. Raise particles, or lower islands.")
        if not isinstance(self.forgetting, Decay | Discard | None):
            raise InputError(f"forgetting must be mx.Decay(...), mx.Discard(...) or None, not {self.forgetting!r}.")
        if not (isinstance(self.ess_threshold, Real) and 0 <= float(self.ess_threshold) <= 1):
            raise InputError(f"ess_threshold is a fraction of the particles, from 0 to 1, not {self.ess_threshold!r}.")

    def get_kernel(self, model: StaticModel) -> Kernel:
        """With no sweeps, the Bernoulli model starts from the paper's batch sampler (its Fig. 3)."""
        kernel = get_kernel(model, "ParticleFilter")
        return COLLAPSED_KERNEL if kernel is NODE_KERNEL and not self.sweeps else kernel

    def get_initial_sweeps(self, kernel: Kernel, work: float) -> int:
        """Four intervals' sweeps, or as few as two intervals' where a batch fit of that `work` would stop sooner."""
        if kernel is COLLAPSED_KERNEL:
            return PAPER_INITIAL_SWEEPS
        return min(4 * max(self.sweeps, 5), max(2 * self.sweeps, get_default_run(work)[0]))


def assign_islands(num_particles: int, num_islands: int) -> Int[np.ndarray, "particles"]:
    """Each island is a run of particles. Their sizes differ by at most 1."""
    return np.arange(num_particles) * num_islands // num_particles


def get_uniform_log_weights(num_particles: int, num_islands: int) -> Float[np.ndarray, "particles"]:
    """Every island has the same total weight."""
    island = assign_islands(num_particles, num_islands)
    return -np.log(num_islands * np.bincount(island)[island], dtype=np.float32)
