"""The Bernoulli kernels and filter against enumeration."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from helpers import network_of
from numpyro.infer.util import log_density
from oracles import Z_LIMIT, assert_centred, enumerate_roles, observed_pairs
from scipy import stats

import mmsbjax as mx
from mmsbjax.inference.initialization import InitializationGraph, initialize_spectrally
from mmsbjax.inference.mcmc.base import run_sweeps
from mmsbjax.inference.mcmc.gibbs_sampler import init_roles
from mmsbjax.inference.mcmc.pair_gibbs import COLLAPSED_KERNEL, NODE_KERNEL
from mmsbjax.inference.mcmc.pair_state import estimate_psi
from mmsbjax.models.links import LinkData
from mmsbjax.models.shape import Shape
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.numerics.arrays import pad
from mmsbjax.numerics.random import derive_keys

ALPHA = np.array([0.4, 1.1])
PSI = np.array([[[3.0, 0.5], [1.5, 0.8]], [[2.6, 4.0], [3.0, 6.0]]])
CHAINS = 6000
DIRECTED = {"nodes": 3, "links": [(0, 1), (1, 0), (0, 2)], "directed": True, "unobserved": [(2, 1)]}
UNDIRECTED = {"nodes": 4, "links": [(0, 1), (0, 2), (1, 2), (1, 3)], "directed": False, "unobserved": [(0, 3)]}


class OwnDirichlet(dist.Dirichlet):
    """Not recognised as conjugate, so it takes the Metropolis path and still has a known answer."""


class OwnBeta(dist.Beta):
    pass


def model_of(sparsity, dirichlet=dist.Dirichlet, beta=dist.Beta):
    return mx.MMSB(2, dirichlet(ALPHA), beta(*PSI), sparsity)


def data_of(nodes, links, directed, unobserved):
    return LinkData.from_pairs(nodes, np.array(links), directed=directed, unobserved=np.array(unobserved))


def check_chains(kernel, model, case, alpha=ALPHA, psi=PSI):
    data = data_of(**case)
    padded, keys = data.pad(5, 8), derive_keys(1 + CHAINS, 0)
    (initial_values,) = initialize_spectrally(keys[:1], InitializationGraph.from_data(data, Shape(2, 2, False)))
    state = kernel.reindex(kernel.init(model, initial_values), pad(np.arange(case["nodes"]), 5, -1), (2, 2))

    def run_chain(key):
        return run_sweeps(kernel, key, init_roles(kernel, keys[0], state, model, padded), model, padded, 30).state

    states = jax.jit(jax.vmap(run_chain))(keys[1:])
    _, memberships, blocks = enumerate_roles(**case, alpha=alpha, psi=psi, sparsity=model.sparsity)
    assert_centred(states.memberships[:, : case["nodes"]] - memberships)
    assert_centred(states.blocks - blocks)


@pytest.mark.parametrize("kernel", [COLLAPSED_KERNEL, NODE_KERNEL], ids=["collapsed", "node-move"])
@pytest.mark.parametrize(
    ("case", "sparsity"), [(DIRECTED, 0), (DIRECTED, 0.4), (UNDIRECTED, 0)], ids=["directed", "rho", "undirected"]
)
def test_samplers_match_enumeration(kernel, case, sparsity):
    check_chains(kernel, model_of(sparsity), case)


def test_the_node_move_is_exact_where_its_linear_proposal_is_poor():
    alpha, psi = np.array([1.5, 0.5]), np.array([[[60.0, 50], [40, 1]], [[1, 1], [1, 30]]])
    case = DIRECTED | {"links": [(0, 1)]}
    check_chains(NODE_KERNEL, mx.MMSB(2, dist.Dirichlet(alpha), dist.Beta(*psi)), case, alpha, psi)


@pytest.mark.parametrize("kernel", [COLLAPSED_KERNEL, NODE_KERNEL], ids=["collapsed", "node-move"])
@pytest.mark.long
def test_other_priors_are_corrected_for(kernel):
    model = model_of(0, OwnDirichlet, OwnBeta)
    # A poor conjugate stand-in, so that the correction has work to do.
    vars(model)["memberships"] = model.memberships._replace(concentration=np.array([0.5, 0.7], np.float32))
    vars(model)["blocks"] = model.blocks._replace(
        linked=np.full((2, 2), 0.5, np.float32), absent=model.blocks.absent / 2
    )
    check_chains(kernel, model, DIRECTED)


@pytest.mark.parametrize(
    ("directed", "sparsity", "moves"),
    [(True, 0, {"sweeps": 0, "rejuvenation": 3}), (True, 0.4, {"sweeps": 3}), (False, 0, {"sweeps": 0})],
    ids=["paper", "rho", "undirected"],
)
@pytest.mark.long
def test_filter_matches_enumeration(directed, sparsity, moves):
    """A late node, a repeated link, an empty interval, and a first link between old nodes."""
    stream = [[(0, 1)], [(0, 1), (1, 2)], [], [(0, 2), (1, 2)]]
    tracker = mx.ParticleFilter(model_of(sparsity), particles=2000, forgetting=None, **moves)
    seen, evidence = set(), []
    for links in stream:
        tracker.update(network_of(links, directed=directed))
        seen |= set(links)
        total, memberships, blocks = enumerate_roles(np.max(list(seen)) + 1, seen, directed, ALPHA, PSI, sparsity)
        evidence.append(np.log(total))
    history = tracker.history
    assert (np.abs(history.log_evidence[1:] - np.diff(evidence)) < Z_LIMIT / np.sqrt(history.ess[1:])).all()
    assert history.ess.min() > 300

    particle_set = tracker._stream.particle_set
    for name, expected in ("memberships", memberships), ("blocks", blocks):
        values = np.asarray(getattr(particle_set.particles, name))[:, : len(expected)]
        error = values.std(axis=0) * np.sqrt((1 / history.ess[[1, 3]]).sum())
        assert (np.abs(np.tensordot(particle_set.weights, values, 1) - expected) < Z_LIMIT * error).all()


@pytest.mark.parametrize("case", [DIRECTED, UNDIRECTED], ids=["directed", "undirected"])
@pytest.mark.parametrize("sparsity", [0.4, "paper"])
def test_program_has_the_stated_density(case, sparsity):
    nodes, links, directed = case["nodes"], case["links"], case["directed"]
    buckets = HiddenBuckets(np.arange(nodes), np.zeros((nodes, nodes), bool))
    buckets.hidden[nodes - 2, nodes - 1] = buckets.hidden[nodes - 1, nodes - 2] = True
    data = LinkData.from_pairs(
        nodes, np.array(links), directed=directed, unobserved=np.array(case["unobserved"]), buckets=buckets
    )
    pairs = observed_pairs(nodes, directed, [*case["unobserved"], *map(tuple, np.argwhere(buckets.hidden))])
    memberships, blocks = np.random.default_rng(0).dirichlet(ALPHA + 1, nodes), np.array([[0.8, 0.1], [0.4, 0.55]])
    ceiling = len(links) / len(pairs) if sparsity == "paper" else 1 - sparsity
    chance = ceiling * memberships @ (blocks if directed else np.array([[0.8, 0.1], [0.1, 0.55]])) @ memberships.T
    expected = (
        sum(np.log(chance[pair] if pair in links else 1 - chance[pair]) for pair in pairs)
        + stats.dirichlet.logpdf(memberships.T, ALPHA).sum()
        + stats.beta.logpdf(blocks, *PSI).sum()
    )
    found = jax.jit(lambda sites: log_density(model_of(sparsity), (data,), {}, sites)[0])
    assert found({"memberships": memberships, "blocks": blocks}) == pytest.approx(expected, abs=1e-3)


def test_psi_reaches_the_maximum_of_the_beta_binomial_likelihood():
    random = np.random.default_rng(0)
    linked = random.binomial(200, random.beta(0.3, 2.0, (20, 20)))
    psi = np.ones(2, np.float32)
    for _ in range(100):
        psi = np.asarray(jax.jit(estimate_psi)(psi, np.stack([linked, 200 - linked]).astype(np.float32)))
    best = stats.betabinom.logpmf(linked, 200, *psi).sum()
    for change in (1.02, 1), (0.98, 1), (1, 1.02), (1, 0.98), (1.02, 1.02), (0.98, 0.98):
        assert stats.betabinom.logpmf(linked, 200, *psi * change).sum() < best
