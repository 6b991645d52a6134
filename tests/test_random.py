import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from mmsbjax.numerics import random
from mmsbjax.numerics.platform import TARGET_PLATFORM

FALSE_ALARM = 1e-4
KEY = random.derive_keys(1, 0)[0]


def test_uniforms_are_uniform_and_unrelated_within_and_across_keys():
    draws = np.asarray(
        jax.jit(jax.vmap(lambda key: random.sample_uniform(key, (1024,))))(random.fold_in(KEY, np.arange(1024)))
    )
    assert draws.min() > 0 and draws.max() < 1
    assert stats.kstest(draws.ravel(), "uniform").pvalue > FALSE_ALARM
    cells = (draws * 32).astype(int)
    for table, lag in (cells, 1), (cells, 2), (cells, 16), (cells.T, 1), (cells.T, 2):
        triples = table[:, : 1008 // (3 * lag) * 3 * lag].reshape(1024, -1, 3, lag)
        counts = np.bincount((triples.transpose(0, 1, 3, 2) @ [1024, 32, 1]).ravel(), minlength=32**3)
        assert FALSE_ALARM < stats.chisquare(counts).pvalue < 1 - FALSE_ALARM


def test_normals_follow_their_distribution_into_the_tails():
    draws = np.asarray(jax.jit(lambda: random.sample_normal(KEY, (2_000_000,)))(), float)
    assert stats.kstest(draws, "norm").pvalue > FALSE_ALARM
    assert stats.binomtest(int((np.abs(draws) > 3.5).sum()), len(draws), 2 * stats.norm.sf(3.5)).pvalue > FALSE_ALARM


@pytest.mark.parametrize("shape", [0.01, 0.3, 1.0, 4.5, 300.0, 2e6])
def test_log_gamma(shape):
    draws = np.asarray(jax.jit(random.sample_log_gamma)(KEY, jnp.full(100_000, shape)), float)
    law = stats.loggamma(shape)
    floored = draws <= random.LOG_FLOOR
    assert stats.binomtest(int(floored.sum()), len(draws), law.cdf(random.LOG_FLOOR)).pvalue > FALSE_ALARM
    ranks = (law.cdf(draws[~floored]) - law.cdf(random.LOG_FLOOR)) / law.sf(random.LOG_FLOOR)
    assert stats.kstest(ranks, "uniform").pvalue > FALSE_ALARM


@pytest.mark.parametrize("groups", [1, 5, 70, 300, 2100])
def test_categories_follow_their_weights(groups):
    weights = (1 + np.arange(groups, dtype=np.float32) % 11) * (np.arange(groups) != 2)
    draws = jax.jit(lambda: random.sample_categorical(KEY, jnp.tile(weights, (50_000, 1)))[0])()
    table = np.stack([np.ones(groups), weights]).cumsum(axis=1)
    for drawn in draws, jax.jit(random.sample_from_cdfs)(KEY, table, np.ones(50_000, np.int32)):
        counts, share = np.bincount(drawn, minlength=groups), weights.astype(float) / weights.sum()
        assert not counts[weights == 0].any()
        assert groups == 1 or stats.chisquare(counts[share > 0], 50_000 * share[share > 0]).pvalue > FALSE_ALARM


def test_split_keys_give_unrelated_draws():
    keys = [child for key in random.split_key(KEY, 6) for child in random.split_key(key, 6)]
    draws = np.asarray(jax.jit(lambda: jnp.stack([random.sample_uniform(key, (100_000,)) for key in keys]))())
    correlations = np.corrcoef(draws)[np.triu_indices(len(keys), 1)]
    assert stats.kstest(correlations * np.sqrt(draws.shape[1]), "norm").pvalue > FALSE_ALARM


@pytest.mark.parametrize("platform", [None, "gpu"])
def test_poisson_points_have_no_cap_and_skip_empty_items(platform):
    means = np.array([[0.3, 0, 2.0], [0, 150.0, 0.01]], np.float32)

    def count_points(key):
        def add_points(_, points, counts):
            return counts.at[points.item].add(points.is_valid)

        return random.for_poisson_points(key, jnp.asarray(means), 16, add_points, jnp.zeros(means.size, int))

    with TARGET_PLATFORM(platform):
        counts = np.asarray(jax.jit(jax.vmap(count_points))(random.derive_keys(20_000, 0)))
    law, jitter = stats.poisson(means.ravel()), np.random.default_rng(0).random(counts.shape)
    assert not counts[:, means.ravel() == 0].any()
    assert (stats.kstest(law.cdf(counts) - jitter * law.pmf(counts), "uniform", axis=0).pvalue > FALSE_ALARM).all()
