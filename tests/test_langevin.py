"""The Langevin sampler, on densities whose moments are known."""

import jax.numpy as jnp
import numpy as np
import pytest
from oracles import assert_centred
from scipy.special import digamma, polygamma

from mmsbjax.errors import InferenceError
from mmsbjax.inference.gradient.langevin import Schedule, sample


def drawn(density, size, schedule, chains=2):
    positions, divergences = zip(*sample(density, size, np.zeros(chains, np.float32), (), schedule, 0), strict=True)
    return np.array(positions), np.sum(divergences)


def test_a_normal_density_is_sampled_exactly_though_it_is_stiff_shifted_and_correlated():
    mean, root = np.array([3.0, -20.0, 0.5]), np.array([[0.05, 0, 0], [0.5, 1, 0], [-1, 2.5, 0.7]])
    whiten = np.linalg.inv(root).astype(np.float32)
    draws, _ = drawn(lambda x, _: -((whiten @ (x - mean)) ** 2).sum() / 2, 3, Schedule(5, 500, 400))
    white = (draws.reshape(-1, 3) - mean) @ whiten.T
    assert_centred(np.hstack([white, (white[:, :, None] * white[:, None] - np.eye(3)).reshape(-1, 9)]))


def test_a_skewed_density_keeps_its_moments_in_many_dimensions():
    """Logs of Gamma(4) variates, scaled to about unit variance. The steps' bias is allowed 1% of that."""
    draws, divergences = drawn(lambda x, _: (2 * x - 4 * jnp.exp(x / 2)).sum(), 20_000, Schedule(8, 2, 50), chains=1)
    off = draws.ravel() - 2 * (digamma(4) - np.log(4))
    assert_centred(np.c_[off, off**2 - 4 * polygamma(1, 4)], 0.01 / 4.5)
    assert divergences == 0


def test_a_density_that_is_not_finite_is_an_error_and_no_result():
    with pytest.raises(InferenceError, match="diverged at every step size"):
        drawn(lambda x, _: jnp.sqrt(-1 - x @ x), 2, Schedule(20, 5, 10))


@pytest.mark.parametrize("steps", [300, 310, 1200, 5000, 100_000])
def test_every_length_leaves_enough_draws_for_an_interval(steps):
    warm_up, draws, spacing = Schedule.of(steps)
    assert draws >= 19 and warm_up >= 1 and steps - spacing < (warm_up + draws) * spacing <= steps
