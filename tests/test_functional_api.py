"""`build_model_data`, `mcmc.gibbs` and `smc.particle_filter`, alone and under JAX's transformations."""

import re
from functools import cache, partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro.infer import MCMC, NUTS, Predictive
from numpyro.infer.util import log_density
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import mmsbjax as mx
from mmsbjax.numerics.platform import TARGET_PLATFORM

NUM_NODES, NUM_GROUPS, NUM_PARTICLES, NUM_SWEEPS = 48, 3, 4, 20
LABELS = np.arange(NUM_NODES) % NUM_GROUPS
MOVED_LABELS = (LABELS + (np.arange(NUM_NODES) < 4)) % NUM_GROUPS
MODELS = {"degree-corrected": mx.DegreeCorrectedMMSB(NUM_GROUPS), "bernoulli": mx.MMSB(NUM_GROUPS)}
DEFAULT_MODEL = MODELS["degree-corrected"]
FILTER_OPTIONS = {"num_islands": 2, "num_sweeps": 6, "forgetting": mx.Decay(1)}
BOTH_MODELS = ["degree-corrected", pytest.param("bernoulli", marks=pytest.mark.long)]


def simulate_adjacency(labels, seed):
    probabilities = np.where(labels[:, None] == labels, 0.5, 0.02) * (1 - np.eye(len(labels)))
    return np.random.default_rng(seed).random(probabilities.shape) < probabilities


def simulate_network(labels=LABELS, seed=0, weighted=False, directed=True):
    adjacency = simulate_adjacency(labels, seed)
    pairs = np.argwhere(adjacency if directed else np.triu(adjacency))
    weights = np.random.default_rng(seed).geometric(0.3, len(pairs)) if weighted else None
    return mx.Network.from_positions(range(len(labels)), pairs, weights=weights, directed=directed)


def simulate_two_mode_network(seed=0):
    """The sources have `LABELS`, and the targets the first 30 of them."""
    return mx.Network.from_adjacency(simulate_adjacency(LABELS, seed)[:, :30], two_mode=True)


def build_empty_network():
    return mx.Network.from_positions(range(NUM_NODES), [])


def split_keys(count, seed=0):
    return jax.random.split(jax.random.key(seed), count)


def stack_trees(trees):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *trees)


def select_tree(tree, index):
    return jax.tree.map(lambda leaf: leaf[index], tree)


def get_types(tree):
    return jax.tree.map(lambda leaf: (leaf.shape, leaf.dtype), tree)


def assert_trees_close(actual, expected):
    assert get_types(actual) == get_types(expected)
    for (path, leaf), expected_leaf in zip(jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(leaf, expected_leaf, rtol=2e-3, atol=1e-4, err_msg=jax.tree_util.keystr(path))


def compute_min_score(memberships, labels):
    """The lowest adjusted Rand index over the leading axis."""
    return min(adjusted_rand_score(labels, groups) for groups in np.argmax(memberships, axis=-1))


def scan_sweeps(step, state, keys):
    return jax.lax.scan(lambda state, key: step(key, state), state, keys)


def scan_intervals(step, state, keys, batches):
    return jax.lax.scan(lambda state, inputs: step(inputs[0], state, inputs[1]), state, (keys, batches))


def call_without_transfers(function, *arguments):
    arguments = jax.device_put(arguments)
    program = jax.jit(function).lower(*arguments).compile()
    with jax.transfer_guard("disallow"):
        return jax.block_until_ready(program(*arguments))


def lower_for_cuda(function, *arguments):
    """As StableHLO text. `jax.export` also refuses a host callback."""
    with TARGET_PLATFORM("gpu"):
        return jax.export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()


def count_dynamic_loops(function, *arguments):
    """`while` primitives in the accelerator's layout. A loop whose length is known traces to `scan`."""
    with TARGET_PLATFORM("gpu"):
        pending, count = [jax.jit(function).trace(*arguments).jaxpr.jaxpr], 0
    while pending:
        for equation in pending.pop().eqns:
            count += equation.primitive.name == "while"
            pending += jax.extend.core.jaxprs_in_params(equation.params)
    return count


@cache
def run_chains(model_name):
    """Two chains in one program of `vmap` and `scan`."""
    model = MODELS[model_name]
    data = mx.build_model_data(simulate_network(), model)
    algorithm, keys = mx.mcmc.gibbs(model, data), split_keys((2, NUM_SWEEPS))
    initial = stack_trees(map(algorithm.init, split_keys(2, 1)))
    final, info = call_without_transfers(jax.vmap(partial(scan_sweeps, algorithm.step)), initial, keys)
    return SimpleNamespace(
        model=model, data=data, algorithm=algorithm, keys=keys, initial=initial, final=final, info=info
    )


@cache
def build_stream():
    """Four nodes change groups after interval 0, and interval 2 has no links."""
    networks = [simulate_network(MOVED_LABELS if time else LABELS, time) for time in range(9)]
    networks[2] = build_empty_network()
    return networks, mx.smc.stack_snapshots(networks)


@cache
def run_filter(model_name):
    """`states` has the state after each interval but the first, from one program of `scan`."""
    algorithm = mx.smc.particle_filter(MODELS[model_name], NUM_PARTICLES, **FILTER_OPTIONS)
    batches, keys = build_stream()[1], split_keys(9)
    initial = algorithm.init(keys[0], batches[0])

    def record_step(key, state, batch):
        state, info = algorithm.step(key, state, batch)
        return state, (state, info)

    _, (states, info) = call_without_transfers(partial(scan_intervals, record_step), initial, keys[1:], batches[1:])
    return SimpleNamespace(algorithm=algorithm, batches=batches, keys=keys, initial=initial, states=states, info=info)


@pytest.mark.long
@pytest.mark.parametrize("model_name", MODELS)
def test_predictive_takes_model_data(model_name):
    model = MODELS[model_name]
    predict = jax.jit(Predictive(model, num_samples=2))
    draws = predict(jax.random.key(0), mx.build_model_data(simulate_network(), model))
    assert draws["memberships"].shape == (2, NUM_NODES, NUM_GROUPS)
    assert draws["blocks"].shape == (2, NUM_GROUPS, NUM_GROUPS)
    np.testing.assert_allclose(draws["memberships"].sum(axis=-1), 1, rtol=1e-5)


@pytest.mark.parametrize("model_name", MODELS)
def test_log_density_has_rows_in_the_order_of_network_nodes(model_name):
    rng, model, adjacency = np.random.default_rng(0), MODELS[model_name], simulate_adjacency(LABELS, 0)
    network = mx.Network.from_positions(rng.permutation(NUM_NODES), np.argwhere(adjacency))
    memberships, blocks = rng.dirichlet(np.ones(NUM_GROUPS), NUM_NODES), rng.uniform(0.05, 0.3, (NUM_GROUPS,) * 2)
    activities, sites = rng.uniform(0.5, 2, (2, NUM_NODES)), {"memberships": memberships, "blocks": blocks}
    if model is DEFAULT_MODEL:
        sites |= {"sending": activities[0], "receiving": activities[1], "evenness": np.ones(2)}
        senders, receivers = (part / part.sum(axis=0) for part in memberships * activities[..., None])
        probabilities = -np.expm1(-adjacency.sum() * senders @ blocks @ receivers.T)
        log_prior = stats.gamma.logpdf(blocks, 0.5, scale=1 / 4.5).sum() + stats.expon.logpdf(activities).sum()
        log_prior += 2 * stats.lognorm.logpdf(1, 1) + stats.dirichlet.logpdf(memberships.T, [0.2] * 3).sum()
    else:
        probabilities = memberships @ blocks @ memberships.T
        log_prior = stats.beta.logpdf(blocks, 0.2, 1).sum() + stats.dirichlet.logpdf(memberships.T, [0.1] * 3).sum()
    expected = log_prior + stats.bernoulli.logpmf(adjacency, probabilities)[~np.eye(NUM_NODES, dtype=bool)].sum()
    actual = jax.jit(lambda data: log_density(model, (data,), {}, sites)[0])(mx.build_model_data(network, model))
    assert actual == pytest.approx(expected, rel=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("model_name", MODELS)
def test_numpyro_mcmc_takes_model_data(model_name):
    model = MODELS[model_name]
    sampler = MCMC(NUTS(model, max_tree_depth=4), num_warmup=30, num_samples=10, progress_bar=False)
    sampler.run(jax.random.key(0), mx.build_model_data(simulate_network(), model))
    memberships = sampler.get_samples()["memberships"]
    assert memberships.shape == (10, NUM_NODES, NUM_GROUPS) and np.isfinite(memberships).all()
    assert not np.array_equal(memberships[0], memberships[-1])


@pytest.mark.parametrize("model_name", MODELS)
def test_vmapped_chains_recover_planted_groups(model_name):
    run = run_chains(model_name)
    assert get_types(run.final) == get_types(run.initial)
    assert run.final.memberships.shape == (2, NUM_NODES, NUM_GROUPS)
    assert compute_min_score(run.final.memberships, LABELS) > 0.85
    assert not np.array_equal(*run.final.memberships)
    assert run.info.log_likelihood.shape == (2, NUM_SWEEPS) and np.isfinite(run.info.log_likelihood).all()
    assert 0 < run.info.acceptance_rate.mean() <= 1


@pytest.mark.parametrize("model_name", MODELS)
def test_eager_sweeps_equal_scanned_sweeps(model_name):
    """Few sweeps are compared, since a rounding difference can change a discrete draw."""
    run = run_chains(model_name)
    state = select_tree(run.initial, 1)
    for index in range(3):
        state, info = run.algorithm.step(run.keys[1, index], state)
        assert_trees_close(info, select_tree(run.info, (1, index)))


@pytest.mark.parametrize("model_name", MODELS)
def test_gibbs_is_a_function_of_its_key(model_name):
    run, keys = run_chains(model_name), split_keys(2)
    first, repeated, second = (run.algorithm.step(key, run.algorithm.init(key))[0] for key in keys[np.r_[0, 0, 1]])
    assert jax.tree.all(jax.tree.map(np.array_equal, first, repeated))
    assert not np.array_equal(first.memberships, second.memberships)


@pytest.mark.parametrize("model_name", MODELS)
def test_factors_give_the_reported_log_likelihood(model_name):
    run = run_chains(model_name)
    before = select_tree(run.final, 0)
    after, info = run.algorithm.step(jax.random.key(0), before)
    compute_factors = jax.jit(partial(mx.mcmc.compute_factors, run.model, run.data))
    factors = compute_factors(before if run.model is DEFAULT_MODEL else after)
    rates = np.float64(factors.senders @ factors.blocks @ factors.receivers.T)
    probabilities = -np.expm1(-rates) if run.model is DEFAULT_MODEL else rates
    terms = stats.bernoulli.logpmf(simulate_adjacency(LABELS, 0), probabilities)
    assert info.log_likelihood == pytest.approx(terms[~np.eye(NUM_NODES, dtype=bool)].sum(), rel=1e-3)


def build_dirichlet(concentration):
    return dist.Dirichlet(concentration * jnp.ones(NUM_GROUPS))


TRACED_PRIORS = {
    "dirichlet": lambda value: mx.DegreeCorrectedMMSB(NUM_GROUPS, build_dirichlet(value), dist.Gamma(value, value)),
    "number": lambda value: mx.MMSB(NUM_GROUPS, value, dist.Beta(0.2 + value / 100, 1.0)),
    "non-conjugate": lambda value: mx.DegreeCorrectedMMSB(
        NUM_GROUPS, mx.priors.LogisticNormal(NUM_GROUPS, value**-0.5), dist.LogNormal(0.0, 1 + value / 100)
    ),
    "non-conjugate-bernoulli": lambda value: mx.MMSB(
        NUM_GROUPS, mx.priors.LogisticNormal(NUM_GROUPS, value**-0.5), dist.Kumaraswamy(0.5, 1 + value / 100)
    ),
}


@pytest.mark.parametrize(
    "prior_name", ["dirichlet", *(pytest.param(name, marks=pytest.mark.long) for name in list(TRACED_PRIORS)[1:])]
)
def test_prior_values_may_be_traced(prior_name):
    """A larger value gives more mixed memberships."""
    build_model, keys = TRACED_PRIORS[prior_name], split_keys(2 * NUM_SWEEPS)
    data = mx.build_model_data(simulate_network(), build_model(0.1))
    state = mx.mcmc.gibbs(build_model(0.1), data).init(keys[0])

    def compute_purity(value, data):
        final, _ = scan_sweeps(mx.mcmc.gibbs(build_model(value), data).step, state, keys)
        return final.memberships.max(axis=1).mean()

    purity = call_without_transfers(jax.vmap(compute_purity, (0, None)), jnp.array([0.05, 30.0]), data)
    assert purity[0] > 0.8 and purity[1] < 0.6


@pytest.mark.parametrize("model_name", BOTH_MODELS)
def test_gibbs_gives_the_same_in_x64_mode(model_name):
    run, keys = run_chains(model_name), split_keys(2)
    expected = run.algorithm.step(keys[1], run.algorithm.init(keys[0]))
    with jax.enable_x64(True):
        model = type(run.model)(NUM_GROUPS)
        algorithm = mx.mcmc.gibbs(model, mx.build_model_data(simulate_network(), model))
        state = algorithm.init(keys[0])
        eager, (final, info) = algorithm.step(keys[1], state), scan_sweeps(algorithm.step, state, keys[1:])
    assert_trees_close(eager, expected)
    assert_trees_close((final, select_tree(info, 0)), expected)


def build_gibbs_case(case):
    """A model, a network, and the planted labels of its first nodes."""
    if case == "covariates":
        attributes = pd.DataFrame({"team": LABELS.astype(str), "age": np.arange(NUM_NODES) / 2})
        model = mx.DegreeCorrectedMMSB(NUM_GROUPS, mx.priors.Covariates(["team", "age"]))
        return model, simulate_network().with_attributes(attributes)
    if case == "unobserved":
        return DEFAULT_MODEL, mx.Network.from_adjacency(
            np.where(np.eye(NUM_NODES, k=5), np.nan, simulate_adjacency(LABELS, 0))
        )
    if case == "two-mode":
        return mx.DegreeCorrectedMMSB((NUM_GROUPS, NUM_GROUPS + 1)), simulate_two_mode_network()
    if case == "undirected-bernoulli":
        return mx.MMSB(NUM_GROUPS, block_prior="estimate"), simulate_network(directed=False)
    return MODELS.get(case, DEFAULT_MODEL), simulate_network(weighted=case == "weighted")


GIBBS_VARIANTS = ["weighted", "two-mode", "covariates", "unobserved", "undirected-bernoulli"]


@pytest.mark.long
@pytest.mark.parametrize("case", GIBBS_VARIANTS)
def test_gibbs_variants_recover_planted_groups(case):
    model, network = build_gibbs_case(case)
    data, keys = mx.build_model_data(network, model), split_keys(NUM_SWEEPS)
    algorithm = mx.mcmc.gibbs(model, data)
    state, info = call_without_transfers(partial(scan_sweeps, algorithm.step), algorithm.init(keys[0]), keys)
    assert (data.weights is not None) == (case == "weighted") and len(state.memberships) == len(network.nodes)
    assert compute_min_score(state.memberships[None, :NUM_NODES], LABELS) > 0.7
    assert np.isfinite(info.log_likelihood).all()


@pytest.mark.parametrize("case", [*MODELS, *GIBBS_VARIANTS])
def test_gibbs_step_lowers_for_cuda(case):
    model, network = build_gibbs_case(case)
    algorithm, keys = mx.mcmc.gibbs(model, mx.build_model_data(network, model)), split_keys(2)
    step, states = jax.vmap(algorithm.step), stack_trees(map(algorithm.init, keys))
    assert not re.search("callback|infeed|outfeed", lower_for_cuda(step, keys, states))
    max_loops = {"covariates": 3, "unobserved": 2}.get(case, 0 if "bernoulli" in case else 1)
    assert count_dynamic_loops(step, keys, states) <= max_loops


def test_stacked_snapshots_share_one_node_index():
    frames = [{"source": ["a", "b"], "target": ["b", "c"]}, {"source": ["d"], "target": ["a"]}]
    networks = [mx.Network.from_pandas(pd.DataFrame(frame)) for frame in frames]
    nodes, batches = mx.smc.get_node_index(networks), mx.smc.stack_snapshots(networks)
    assert nodes.tolist() == ["a", "b", "c", "d"]
    assert {len(leaf) for leaf in jax.tree.leaves(batches)} == {2}
    assert batches.data.node_mask.tolist() == [[True, True, True, False], [True, False, False, True]]
    for time, frame in enumerate(frames):
        data = batches[time].data
        assert {name: nodes[getattr(data, name)[: data.num_used_edges]].tolist() for name in frame} == frame


@pytest.mark.parametrize("model_name", BOTH_MODELS)
def test_scanned_filter_follows_nodes_that_change_groups(model_name):
    run = run_filter(model_name)
    final = select_tree(run.states, -1)
    assert get_types(final) == get_types(run.initial)
    assert final.particles.memberships.shape == (NUM_PARTICLES, NUM_NODES, NUM_GROUPS)
    assert compute_min_score(run.initial.particles.memberships, LABELS) > 0.85
    assert compute_min_score(final.particles.memberships, MOVED_LABELS) > 0.9
    np.testing.assert_allclose(np.exp(run.states.log_weights).reshape(-1, 2, 2).sum(axis=-1), 0.5, rtol=1e-4)
    assert ((run.info.ess >= 2 - 1e-4) & (run.info.ess <= NUM_PARTICLES + 1e-4)).all()
    assert (run.info.ancestors // 2 == np.arange(NUM_PARTICLES) // 2).all()
    assert not run.info.num_overflow.any() and run.info.num_discarded[0].all()


@pytest.mark.parametrize("model_name", BOTH_MODELS)
def test_eager_filter_steps_equal_scanned_steps(model_name):
    run = run_filter(model_name)
    expected = select_tree((run.states, run.info), 0)
    assert_trees_close(run.algorithm.step(run.keys[1], run.initial, run.batches[1]), expected)


@pytest.mark.parametrize("model_name", BOTH_MODELS)
def test_empty_batch_changes_no_weight_and_forgets_no_edge(model_name):
    run = run_filter(model_name)
    before, after, info = select_tree(run.states, 0), select_tree(run.states, 1), select_tree(run.info, 1)
    assert info.log_evidence == pytest.approx(0, abs=1e-3) and not info.num_discarded.any()
    np.testing.assert_allclose(after.log_weights, before.log_weights, atol=1e-3)
    for old_mask, new_mask in zip(before.masks.edges, after.masks.edges, strict=True):
        for old, new in zip(*((*state.buffer.edges[:2], state.buffer.ages) for state in (before, after)), strict=True):
            np.testing.assert_array_equal(new[new_mask], old[old_mask])


@pytest.mark.long
@pytest.mark.parametrize("model_name", MODELS)
def test_filter_step_takes_traced_priors_under_vmap(model_name):
    run = run_filter(model_name)

    def run_step(concentration):
        model = type(MODELS[model_name])(NUM_GROUPS, concentration)
        algorithm = mx.smc.particle_filter(model, NUM_PARTICLES, **FILTER_OPTIONS)
        return algorithm.step(run.keys[1], run.initial, run.batches[1])[0]

    concentrations = jnp.array([MODELS[model_name].memberships.concentration[0], 100])
    states = call_without_transfers(jax.vmap(run_step), concentrations)
    assert_trees_close(select_tree(states, 0), select_tree(run.states, 0))
    purity = states.particles.memberships.max(axis=-1).mean(axis=(1, 2))
    assert purity[0] > purity[1] + 0.1


@pytest.mark.long
@pytest.mark.parametrize("model_name", MODELS)
def test_filter_gives_the_same_in_x64_mode(model_name):
    run = run_filter(model_name)
    with jax.enable_x64(True):
        algorithm = mx.smc.particle_filter(type(MODELS[model_name])(NUM_GROUPS), NUM_PARTICLES, **FILTER_OPTIONS)
        batches = mx.smc.stack_snapshots(build_stream()[0])
        state = algorithm.init(run.keys[0], batches[0])
        eager, _ = algorithm.step(run.keys[1], state, batches[1])
        scanned, _ = scan_intervals(algorithm.step, state, run.keys[1:2], batches[1:2])
    assert_trees_close(eager, select_tree(run.states, 0))
    assert_trees_close(scanned, select_tree(run.states, 0))


def test_edge_capacity_overflow_is_counted_and_makes_weights_nan():
    """The capacity is that of `run_filter`, so that most programs are shared."""
    networks, batches = build_stream()
    capacity = len(run_filter("degree-corrected").initial.buffer.ages)
    options = FILTER_OPTIONS | {"forgetting": None, "edge_capacity": capacity}
    algorithm, key = mx.smc.particle_filter(DEFAULT_MODEL, NUM_PARTICLES, **options), jax.random.key(0)
    state, num_edges = algorithm.init(key, batches[0]), len(networks[0].pairs)
    while (num_edges := num_edges + len(networks[1].pairs)) <= capacity:
        state, info = algorithm.step(key, state, batches[1])
        assert info.num_overflow == 0 and state.buffer.num_edges == num_edges and np.isfinite(state.log_weights).all()
    state, info = algorithm.step(key, state, batches[1])
    assert info.num_overflow == num_edges - capacity and np.isnan(state.log_weights).all()
    assert np.isnan(algorithm.step(key, state, batches[2])[0].log_weights).all()


def build_filter_case(case):
    """An algorithm and its batches. In the cases of `Discard`, all groups change at interval 3."""
    model, options = MODELS["bernoulli" if "bernoulli" in case else "degree-corrected"], dict(FILTER_OPTIONS)
    networks = [simulate_network(seed=time, weighted=case == "weighted") for time in range(4)]
    if case == "two-mode":
        networks = list(map(simulate_two_mode_network, range(4)))
    if "discard" in case:
        options["forgetting"] = mx.Discard(0.5)
        networks[3] = simulate_network(np.arange(NUM_NODES) * NUM_GROUPS // NUM_NODES, 3)
    if case == "paper-bernoulli":
        options = {"num_sweeps": 0, "rejuvenation": 2, "forgetting": None}
    return mx.smc.particle_filter(model, NUM_PARTICLES, **options), mx.smc.stack_snapshots(networks)


FILTER_VARIANTS = ["weighted", "two-mode", "discard", "discard-bernoulli", "paper-bernoulli"]


@pytest.mark.long
@pytest.mark.parametrize("case", FILTER_VARIANTS)
def test_filter_variants_run_under_scan_and_lower_for_cuda(case):
    (algorithm, batches), keys = build_filter_case(case), split_keys(4)
    initial = algorithm.init(keys[0], batches[0])
    state, info = call_without_transfers(partial(scan_intervals, algorithm.step), initial, keys[1:], batches[1:])
    assert np.isfinite(state.log_weights).all() and np.isfinite(info.log_evidence).all()
    assert ("burstiness" in info.sites) == (case == "weighted")
    if "discard" in case:
        assert not info.num_discarded[:2].any() and info.num_discarded[2].all()
    else:
        min_score = 0.3 if case == "paper-bernoulli" else 0.7  # it starts from random roles, and may merge two groups
        assert compute_min_score(state.particles.memberships[:, :NUM_NODES], LABELS) > min_score
    assert not re.search("callback|infeed|outfeed", lower_for_cuda(algorithm.step, keys[1], initial, batches[1]))
    max_loops = {"discard-bernoulli": 3, "paper-bernoulli": 6}.get(case, 1)
    assert count_dynamic_loops(algorithm.step, keys[1], initial, batches[1]) <= max_loops


@pytest.mark.parametrize("model_name", BOTH_MODELS)
def test_filter_step_lowers_for_cuda(model_name):
    run = run_filter(model_name)
    arguments = run.keys[1], run.initial, run.batches[1]
    assert not re.search("callback|infeed|outfeed", lower_for_cuda(run.algorithm.step, *arguments))
    assert count_dynamic_loops(run.algorithm.step, *arguments) <= (3 if model_name == "bernoulli" else 1)


@pytest.mark.long
def test_vmapped_filter_steps_equal_scanned_steps():
    """Keys, states and batches all have the mapped axis."""
    run = run_filter("degree-corrected")
    states = select_tree(run.states, slice(2))
    actual = call_without_transfers(jax.vmap(run.algorithm.step), run.keys[2:4], states, run.batches[2:4])
    assert_trees_close(actual, select_tree((run.states, run.info), slice(1, 3)))


def bind_gibbs(model=DEFAULT_MODEL, network=None, data_model=DEFAULT_MODEL):
    return mx.mcmc.gibbs(model, mx.build_model_data(network or simulate_network(), data_model))


def init_filter(batch, model=DEFAULT_MODEL, **options):
    return mx.smc.particle_filter(model, **options).init(jax.random.key(0), batch)


def build_signed_network():
    frame = pd.DataFrame({"source": [0, 1], "target": [1, 2], "weight": [2, -1]})
    return mx.Network.from_pandas(frame, weight="weight", min_weight=-2)


class SubclassedMMSB(mx.MMSB):
    pass


COVARIATE_MODEL = mx.DegreeCorrectedMMSB(NUM_GROUPS, mx.priors.Covariates(["team"]))
INVALID_CALLS = {
    "is not a model": lambda: mx.build_model_data(simulate_network(), mx.MMSB),
    "fitted to one Network, not to a list": lambda: mx.build_model_data([simulate_network()], DEFAULT_MODEL),
    "network has no links": lambda: mx.build_model_data(build_empty_network(), DEFAULT_MODEL),
    "MMSB takes one kind of node": lambda: mx.build_model_data(simulate_two_mode_network(), mx.MMSB(2)),
    "mx.mcmc.gibbs works on .* not on CEMMB": lambda: bind_gibbs(mx.CEMMB(2)),
    "mx.mcmc.gibbs works on .* not on SubclassedMMSB": lambda: bind_gibbs(SubclassedMMSB(2)),
    "CEMMB is a class": lambda: bind_gibbs(mx.CEMMB),
    "data must come from mx.build_model_data": lambda: mx.mcmc.gibbs(DEFAULT_MODEL, simulate_network()),
    "another model than .*Covariates": lambda: bind_gibbs(COVARIATE_MODEL),
    r"another model than MMSB\(groups=2": lambda: bind_gibbs(mx.MMSB(2), simulate_network(weighted=True)),
    "one kind of node. For a two-mode": lambda: bind_gibbs(mx.MMSB(3), simulate_two_mode_network()),
    "data has no links": lambda: mx.mcmc.gibbs(
        DEFAULT_MODEL, mx.build_model_data(simulate_network(), DEFAULT_MODEL).map_edges(lambda column: column[:0])
    ).init(jax.random.key(0)),
    "200 groups are too many": lambda: bind_gibbs(mx.MMSB(200)).init(jax.random.key(0)),
    "init runs on the host": lambda: jax.vmap(bind_gibbs().init)(split_keys(2)),
    "must be a sequence of networks": lambda: mx.smc.stack_snapshots(simulate_network()),
    r"networks, .* not \[\]": lambda: mx.smc.get_node_index([]),
    "snapshots have no links": lambda: mx.smc.stack_snapshots([build_empty_network()]),
    "differ in `directed`": lambda: mx.smc.stack_snapshots([simulate_network(), simulate_network(directed=False)]),
    "differ in `two_mode`": lambda: mx.smc.stack_snapshots([simulate_network(), simulate_two_mode_network()]),
    "Only some .* have weights": lambda: mx.smc.stack_snapshots([simulate_network(), simulate_network(weighted=True)]),
    "linked in one snapshot and unobserved in another": lambda: mx.smc.stack_snapshots(
        [simulate_network(), mx.Network.from_adjacency(np.where(simulate_adjacency(LABELS, 0), np.nan, 0))]
    ),
    "MMSB is a class": lambda: mx.smc.particle_filter(mx.MMSB),
    "works on .* not on CEMMB": lambda: mx.smc.particle_filter(mx.CEMMB(2)),
    "takes no Covariates": lambda: mx.smc.particle_filter(COVARIATE_MODEL),
    "particles must be a whole number": lambda: mx.smc.particle_filter(DEFAULT_MODEL, 0),
    "sweeps must be a whole number": lambda: mx.smc.particle_filter(DEFAULT_MODEL, num_sweeps=-1),
    "5 islands needs a particle": lambda: mx.smc.particle_filter(DEFAULT_MODEL, 4, num_islands=5),
    "forgetting must be": lambda: mx.smc.particle_filter(DEFAULT_MODEL, forgetting=3),
    "ess_threshold is a fraction": lambda: mx.smc.particle_filter(DEFAULT_MODEL, ess_threshold=2),
    "only MMSB has": lambda: mx.smc.particle_filter(DEFAULT_MODEL, rejuvenation=1),
    "batch must come from mx.smc.stack_snapshots": lambda: init_filter(simulate_network()),
    "batch has an axis of time": lambda: init_filter(build_stream()[1]),
    "first batch has no links": lambda: init_filter(build_stream()[1][2]),
    "edge_capacity must be a whole number": lambda: init_filter(build_stream()[1][0], edge_capacity=10),
    "300 groups are too many": lambda: init_filter(build_stream()[1][0], mx.MMSB(300)),
    "cannot be under jit": lambda: jax.jit(init_filter)(build_stream()[1][0]),
    "For a two-mode network": lambda: init_filter(mx.smc.stack_snapshots([simulate_two_mode_network()])[0], mx.MMSB(2)),
    "Weights must be above 0": lambda: init_filter(
        mx.smc.stack_snapshots([build_signed_network()])[0], mx.DegreeCorrectedMMSB(2, weighted=True)
    ),
    "different nodes": lambda: (run := run_filter("degree-corrected")).algorithm.step(
        run.keys[0], run.initial, mx.smc.stack_snapshots([simulate_network(LABELS[:30])])[0]
    ),
}


@pytest.mark.parametrize("message", INVALID_CALLS)
def test_invalid_argument_raises_input_error(message):
    with pytest.raises(mx.InputError, match=message):
        INVALID_CALLS[message]()
