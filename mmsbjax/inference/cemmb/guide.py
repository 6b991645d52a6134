"""CEMMB's guide: the model's own dynamics, times a learned Gaussian pseudo-observation of each position.

A guide that ignores the dynamics pays for every step that they explain. Centred, it then finds influence where
there is none; non-centred, it drives the noise to zero. This one still has too little spread, and too low a noise, so
it only supplies the coordinates in which the posterior is sampled.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jaxtyping import Float

from mmsbjax.inference.gradient.unconstrained import Position, run_free
from mmsbjax.models.cemmb.dynamics import (
    Dynamics,
    Influence,
    Path,
    Positions,
    Scale,
    attractor,
    variances,
    walk,
    whitened,
)
from mmsbjax.models.cemmb.likelihood import snapshots_log_likelihood
from mmsbjax.models.cemmb.model import CEMMB, Parameters
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.numerics import random
from mmsbjax.numerics.random import Key

LOG_ROOT_TAU = math.log(math.tau) / 2


class Guide(NamedTuple):
    """Independent normals for the free coordinates of `Parameters`, and the pseudo-observations."""

    centre: Position
    log_scale: dict[str, Any]
    observations: Float[Any, "times nodes coordinates"]
    log_precision: Float[Any, "times nodes coordinates"]

    @property
    def size(self) -> int:
        """The number of standard normal variates that make a draw, from one guide or from each of a stack."""
        num_guides = math.prod(self.observations.shape[:-3])
        return (sum(part.size for part in self.centre.values()) + self.observations.size) // num_guides


class State(NamedTuple):
    """One draw of everything."""

    parameters: Parameters
    path: Path
    sites: dict[str, Array]
    log_likelihood: Float[Array, ""]


class Evidence(NamedTuple):
    """What the pseudo-observations from now on say about a position x: `exp(shift * x - precision * x**2 / 2)`."""

    precision: Positions
    shift: Positions


def parameters_at(model: CEMMB, data: SnapshotData, position: Position) -> tuple[Parameters, dict[str, Array], Array]:
    """The parameters at a position in free coordinates, their sites' values, and the prior's log density."""
    found: list[Parameters] = []
    log_prior, trace = run_free(lambda data: found.append(model.parameters(data)), data, lambda name, _: position[name])
    return found[0], {name: site["value"] for name, site in trace.items()}, log_prior


def transport(
    noise: Float[Array, "size"], guide: Guide, model: CEMMB, data: SnapshotData
) -> tuple[State, Float[Array, ""]]:
    """The state that the guide makes of some noise, and the log ratio of the model's density there to the guide's."""
    (centre, unravel), log_scale = ravel_pytree(guide.centre), ravel_pytree(guide.log_scale)[0]
    parameter_noise, path_noise = noise[: len(centre)], noise[len(centre) :].reshape(guide.observations.shape)
    parameters, sites, log_prior = parameters_at(model, data, unravel(centre + jnp.exp(log_scale) * parameter_noise))
    log_guide = -(log_scale + parameter_noise**2 / 2 + LOG_ROOT_TAU).sum()
    evidence = look_back(model.influence, parameters.dynamics, guide, data)
    path, path_ratio = walk(model.influence, parameters.dynamics, data, (evidence, path_noise), _innovate)
    factors = model.factors(path.positions, parameters.blocks, parameters.activities)
    likelihood = snapshots_log_likelihood(factors, data, parameters.burstiness)
    return State(parameters, path, sites, likelihood), likelihood + log_prior - log_guide + path_ratio.sum()


def noise_density(noise: Float[Array, "size"], guide: Guide, model: CEMMB, data: SnapshotData) -> Float[Array, ""]:
    """The exact posterior, in the coordinates in which the guide is standard normal."""
    return transport(noise, guide, model, data)[1] - (noise**2).sum() / 2


def draw(key: Key, guide: Guide, model: CEMMB, data: SnapshotData) -> tuple[State, Float[Array, ""]]:
    """A draw from the guide, and the unbiased estimate of the ELBO that it gives."""
    return transport(random.sample_normal(key, (guide.size,)), guide, model, data)


def loss(key: Key, guide: Guide, model: CEMMB, data: SnapshotData) -> Float[Array, ""]:
    return -draw(key, guide, model, data)[1]


def look_back(influence: Influence, dynamics: Dynamics, guide: Guide, data: SnapshotData) -> Evidence:
    """A backward information filter for each node alone, with the others held at their pseudo-observations."""

    def step(later: Evidence, now: tuple[Array, ...]) -> tuple[Evidence, Evidence]:
        time, noise, pull, observations, precision = now
        kept = 1 - pull[:, None]
        passed = kept / (1 + variances(noise) * later.precision)
        pulled = pull[:, None] * attractor(influence, data, time, observations)
        evidence = Evidence(
            precision + kept * passed * later.precision,
            precision * observations + passed * (later.shift - later.precision * pulled),
        )
        return evidence, evidence

    nothing = jnp.zeros(guide.observations.shape[1:])
    precision = jnp.exp(guide.log_precision) * data.present[..., None]
    inputs = jnp.arange(data.num_times), dynamics.scales[1:], dynamics.pull, guide.observations, precision
    return lax.scan(step, Evidence(nothing, nothing), inputs, reverse=True)[1]


def _innovate(mean: Positions, scale: Scale, given: tuple[Evidence, Positions]) -> tuple[Positions, Array]:
    """Innovations from the transition times the evidence, and the log ratio of their prior to that.

    The product is exact for a scalar scale. Under a full covariance it is a valid guide that ignores correlation.
    """
    (precision, shift), noise = given
    variance = variances(scale)
    gained = variance * precision
    left = 1 / (1 + gained)
    centre = whitened(scale, variance * left * (shift - precision * mean))
    innovations = centre + jnp.sqrt(left) * noise
    return innovations, (noise**2 - innovations**2 - jnp.log1p(gained)).sum() / 2
