"""Gibbs chains that advance together, some sweeps at a time: each on a device or a core, or each over all devices."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mmsbjax.inference.crossover import recombine_partitions
from mmsbjax.inference.initialization import InitializationGraph, build_initial_values, initialize_spectrally
from mmsbjax.inference.mcmc.base import Kernel, SweepResult, run_sweeps
from mmsbjax.inference.mcmc.gibbs_sampler import StaticModel, init_roles
from mmsbjax.inference.members import Draw
from mmsbjax.inference.runtime.cost_model import get_block_capacity, get_cost_model
from mmsbjax.inference.runtime.devices import fetch, get_devices, put_on_devices
from mmsbjax.inference.runtime.replicas import (
    call_in_place,
    compile_in_background,
    map_replicas,
    select_replicas,
    stack_replicas,
)
from mmsbjax.inference.runtime.shards import Shards
from mmsbjax.memory import release_free_memory
from mmsbjax.models.base import InitialValues
from mmsbjax.models.factors import Factors
from mmsbjax.models.links import LinkData, get_edge_capacity
from mmsbjax.models.mmsb import MMSB
from mmsbjax.models.shape import Shape
from mmsbjax.numerics.arrays import pad, round_up
from mmsbjax.numerics.random import Key, derive_keys
from mmsbjax.threads import map_on_threads

MIN_NODE_CAPACITY, MAX_NODE_PADDING = 256, 8192
MIN_RELEASING_ENTRIES = 1 << 23  # of the memberships; `malloc` maps an array of this size outside its heap
WARMUP_STAGES = 4


class WarmupResult(NamedTuple):
    mean_factors: Factors  # over the last half of the last stage
    log_likelihood: Float[np.ndarray, "chains"]


class Chains:
    """`states` is one stacked pytree. It returns to the host only to be initialized again, by a crossover."""

    def __init__(
        self,
        kernel: Kernel,
        model: StaticModel,
        data: LinkData,
        max_edges: int,
        num_chains: int,
        path: tuple[int, ...],
        report_progress: Callable[[int], Any] = int,
    ) -> None:
        """There is capacity for `max_edges`, so that one program serves after `set_data`. `path` seeds the chains."""
        self.kernel, self.model, self.path, self.report_progress = kernel, model, path, report_progress
        self.num_nodes, self.num_chains, self.num_sweeps = data.num_nodes, num_chains, 0
        self.shape, costs = Shape.of(model.groups, data.two_mode), get_cost_model(model)
        self.node_capacity = self._get_node_capacity()
        self.edge_capacity = get_edge_capacity(max_edges, self.node_capacity)
        self.block_shape = get_block_capacity(model, self.shape, costs.estimate_work(self.num_nodes, max_edges))
        self.priors = put_on_devices(kernel.build_priors(model, self.block_shape))
        self.graph, self.data = InitializationGraph.from_data(data, self.shape), self._prepare_data(data)

        def build_example() -> tuple[tuple, tuple]:
            uniform = build_initial_values(self.shape.even(data.sides, self.num_nodes).argmax(axis=1), self.graph)
            replica = self._derive_keys(0)[0], self._build_state(uniform)
            return replica, (self.priors, self.data, *np.ones(3, np.int32))

        with compile_in_background(run_sweeps, num_chains, build_example, (kernel,)):
            self._initialize(initialize_spectrally(self._derive_keys(0), self.graph))

    def advance(self, num_sweeps: int, num_averaged: int | None = None) -> Draw:
        """The chains' last draws and their means over the last sweeps, by default all. They stay on the devices."""
        if self.node_capacity * self.shape.width > MIN_RELEASING_ENTRIES:
            release_free_memory()
        counts = np.array([num_sweeps, num_averaged or num_sweeps, self.num_sweeps], np.int32)
        result = self._run_sweeps(self._derive_keys(1), *counts)
        self.states, self.num_sweeps = result.state, self.num_sweeps + num_sweeps
        self.report_progress(int(num_sweeps))
        static = self.num_nodes, self.shape
        factors, mean = call_in_place(_trim_factors, result.factors, result.mean_factors, static=static)
        statistics = {"log_likelihood": result.info.log_likelihood, "acceptance_rate": result.info.acceptance_rate}
        return Draw(factors, result.sites, statistics, recent_mean=mean)

    def run_warmup(self, stage_length: int, partners: Int[np.ndarray, "chains"] | None) -> WarmupResult:
        """All stages of the warm-up but the last, with crossovers between them if there are `partners`."""

        def run_stage(num_sweeps: int) -> WarmupResult:
            draw = self.advance(num_sweeps, stage_length - stage_length // 2)
            assert draw.recent_mean is not None
            return fetch(WarmupResult(draw.recent_mean, draw.statistics["log_likelihood"]))

        if partners is None:
            return run_stage((WARMUP_STAGES - 1) * stage_length)
        for _ in range(WARMUP_STAGES - 2):
            self.recombine(run_stage(stage_length), partners)
        return run_stage(stage_length)

    def recombine(self, warmup: WarmupResult, partners: Int[np.ndarray, "chains"]) -> None:
        """Initialize each chain again, from the crossover of its recent mean with its partner's."""
        self._initialize(recombine_partitions(warmup.mean_factors.memberships(), partners, self.graph))

    def set_data(self, data: LinkData) -> None:
        """Continue with these edges in place of the last."""
        previous, self.data = self.data, self._prepare_data(data)
        self.graph = InitializationGraph.from_data(data, self.shape)
        if self.kernel.update_roles is not None:
            stacked, shared = (self._derive_keys(2), self.states), (self.priors, previous, self.data)
            self.states = map_replicas(_update_roles, stacked, shared, (self.kernel,))

    def _initialize(self, initial_values: Sequence[InitialValues]) -> None:
        self.states = stack_replicas(map_on_threads(self._build_state, initial_values))
        if self.kernel.update_roles is not None:
            stacked = self._derive_keys(3), self.states
            self.states = map_replicas(init_roles, stacked, (self.priors, self.data), (self.kernel,))

    def _build_state(self, initial_values: InitialValues) -> Any:
        order = pad(np.arange(self.num_nodes), self.node_capacity, -1)
        return self.kernel.reindex(self.kernel.init(self.model, initial_values), order, self.block_shape)

    def _derive_keys(self, purpose: int) -> Key:
        return derive_keys(self.num_chains, *self.path, self.num_sweeps, purpose)

    def _get_node_capacity(self) -> int:
        capacity = get_cost_model(self.model).get_node_capacity(self.num_nodes, MIN_NODE_CAPACITY)
        return min(capacity, round_up(self.num_nodes, MAX_NODE_PADDING))

    def _prepare_data(self, data: LinkData) -> Any:
        return put_on_devices(data.pad(self.node_capacity, self.edge_capacity))

    def _run_sweeps(self, keys: Key, *counts: np.int32) -> SweepResult:
        return map_replicas(run_sweeps, (keys, self.states), (self.priors, self.data, *counts), (self.kernel,))


class ShardedChains(Chains):
    """They take turns, so a device holds only its shard of one, and the others wait on the host."""

    def _get_node_capacity(self) -> int:
        return self.num_nodes

    def _prepare_data(self, data: LinkData) -> Shards:
        return Shards(self.kernel, data, len(get_devices()), MIN_NODE_CAPACITY)

    def _run_sweeps(self, keys: Key, *counts: np.int32) -> SweepResult:
        shards: Shards = self.data

        def run_chain(chain: int) -> SweepResult:
            stacked = keys[[chain] * shards.num_shards], shards.split(select_replicas(self.states, chain)), shards.data
            return shards.merge(fetch(map_replicas(_run_shard_sweeps, stacked, (self.priors, *counts), (self.kernel,))))

        return stack_replicas([run_chain(chain) for chain in range(self.num_chains)])


def summarize_hyperparameters(model: StaticModel, states: Any) -> dict[str, Any]:
    """Their means over the stacked `states`, as plain numbers for `posterior.info`."""
    if not isinstance(model, MMSB):
        return {"evenness": fetch(states.degree_shape).mean(axis=0).tolist()}
    linked, absent = fetch(states.psi).mean(axis=0).tolist()
    return {"psi": {"linked": linked, "absent": absent}} if model.estimates_psi else {}


def _run_shard_sweeps(kernel: Kernel, key: Key, state: Any, data: LinkData, priors: Any, *counts: Any) -> SweepResult:
    return run_sweeps(kernel, key, state, priors, data, *counts)


def _update_roles(kernel: Kernel, key: Key, state: Any, priors: Any, before: LinkData, after: LinkData) -> Any:
    assert kernel.update_roles is not None
    return kernel.update_roles(key, priors, state, before, after)


def _trim_factors(num_nodes: int, shape: Shape, *factors: Factors) -> list[Factors]:
    return [part.trimmed(num_nodes, shape) for part in factors]
