"""From a state of CEMMB to the draw that is pooled."""

from jax import Array

from mmsbjax.inference.cemmb.guide import State
from mmsbjax.inference.members import Draw
from mmsbjax.inference.runtime.replicas import call_in_place
from mmsbjax.models.cemmb.dynamics import scaled
from mmsbjax.models.cemmb.model import CEMMB
from mmsbjax.models.cemmb.priors import shape_of
from mmsbjax.models.cemmb_data import SnapshotData
from mmsbjax.models.factors import Factors
from mmsbjax.numerics import random
from mmsbjax.numerics.arrays import TINY
from mmsbjax.numerics.random import Key

UNKEPT_SITES = ("blocks", "susceptibility_offsets", "activity_offsets", "activity_shocks")


def draw_of(key: Key, state: State, model: CEMMB, data: SnapshotData) -> Draw:
    parameters, path, sites, log_likelihood = state
    fitted = model.factors(path.positions, parameters.blocks, parameters.activities)
    ahead = path.ahead[data.last_time] + scaled(
        parameters.dynamics.scales[-1], random.sample_normal(key, path.ahead.shape[1:])
    )
    forecast = model.factors(ahead, parameters.blocks[data.last_linked], parameters.expected_activities)
    kept = {name: value for name, value in sites.items() if name not in UNKEPT_SITES}
    statistics = {"susceptibility": sites["susceptibility"], "log_likelihood": log_likelihood}
    return Draw(_normalised(fitted), kept, statistics, _normalised(forecast))


def with_trajectories(draw: Draw) -> Draw:
    return draw._replace(sites=draw.sites | {"trajectories": call_in_place(Factors.memberships, draw.factors)})


def group_axes(model: CEMMB) -> dict[str, int]:
    """How many of each site's last axes are indexed by group. A scale is one number, or a covariance."""
    scales = {"initial_scale": model.initial_scale, "noise": model.noise}
    return {"trajectories": 1, "initial_mean": 1} | {name: len(shape_of(prior)) for name, prior in scales.items()}


def _normalised(factors: Factors) -> Factors:
    """The likelihood lets scale pass between U, B and V. It is all moved to B, so that draws can be averaged."""
    if not factors.has_activities:
        return factors
    sent: Array = factors.senders.sum(axis=-2, keepdims=True) + TINY
    received: Array = factors.receivers.sum(axis=-2, keepdims=True) + TINY
    return Factors.with_activities(
        factors.senders / sent, sent.mT * factors.blocks * received, factors.receivers / received
    )
