"""What a kernel costs, and what follows from that: its padding, its default length, its device and its memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmsbjax.inference.limits import require_few_pairs, require_size
from mmsbjax.inference.mcmc.base import BlockShape
from mmsbjax.inference.mcmc.events import get_batch_size
from mmsbjax.inference.mcmc.gibbs_sampler import StaticModel
from mmsbjax.inference.runtime.devices import check_memory
from mmsbjax.models.degree_corrected import DegreeCorrectedMMSB
from mmsbjax.models.links import LinkData
from mmsbjax.models.mmsb import MMSB
from mmsbjax.models.shape import Shape
from mmsbjax.numerics.arrays import LANE_COUNT, get_capacity, round_up

# Work is the cost of one sweep, in edges' worth.
# By default a chain's sweeps fall with the square root of their work: 200 at 30,000.
LENGTH_SCALE = 200**2 * 3e4
MIN_SWEEPS, MAX_SWEEPS = 40, 400
TWO_CHAIN_WORK = 1e6
MAX_PADDED_WORK = 2e5  # below this, sharing a compiled program saves more than empty groups cost
# Of a whole run: two cores take about as long over it as a GPU's sweep takes to compile.
MIN_ACCELERATOR_WORK, REFERENCE_GROUPS = 2e8, 20
BYTES_PER_BATCHED_EDGE = 128
GRADIENT_ARRAYS = 12  # the fewest copies of its parameters that SVI or NUTS holds for a replica


class CostModel(NamedTuple):
    get_node_capacity: Callable[[int, int], int]  # (num_nodes, min_capacity)
    estimate_work: Callable[[int, int], float]  # (num_nodes, num_edges)
    estimate_state_bytes: Callable[[int, int, bool], int]  # (num_nodes, num_groups, directed)
    estimate_scratch_bytes: Callable[[int, int, int], int]  # (num_nodes, num_edges, num_groups), during a sweep
    sweeps_per_interval: int  # a filter's default


def _get_pair_capacity(num_nodes: int, min_capacity: int) -> int:
    """Padding adds to every sweep here, so capacities are close together; a stream takes wider steps."""
    is_stream = min_capacity > 256
    step = 1 << max(num_nodes.bit_length() - (2 if is_stream else 4), 3)  # two, or eight, capacities to a doubling
    capacity = max(round_up(num_nodes, step), min(min_capacity, 256) // 8)
    return capacity + 16 * (capacity % 256 == 0)  # a column of a power-of-two array falls in one set of the cache


def _estimate_edge_scratch_bytes(num_nodes: int, num_edges: int, num_groups: int) -> int:
    batch_bytes = BYTES_PER_BATCHED_EDGE * get_batch_size(num_edges, num_groups)
    return 48 * (num_nodes + num_groups) * num_groups + 4 * num_edges + batch_bytes


COST_MODELS: dict[type, CostModel] = {
    DegreeCorrectedMMSB: CostModel(
        get_node_capacity=lambda num_nodes, min_capacity: get_capacity(num_nodes, min_capacity, 1 << 14),
        estimate_work=lambda num_nodes, num_edges: num_edges + 3 * num_nodes,
        estimate_state_bytes=lambda num_nodes, num_groups, _: 4 * (num_nodes + num_groups) * (num_groups + 2),
        estimate_scratch_bytes=_estimate_edge_scratch_bytes,
        sweeps_per_interval=20,
    ),
    MMSB: CostModel(
        get_node_capacity=_get_pair_capacity,
        estimate_work=lambda num_nodes, _: num_nodes**2 / 6 + 50 * num_nodes,
        estimate_state_bytes=lambda num_nodes, width, directed: (1 + directed) * num_nodes**2 + 8 * num_nodes * width,
        estimate_scratch_bytes=lambda num_nodes, *_: 6 * num_nodes**2,
        sweeps_per_interval=5,
    ),
}


def get_cost_model(model: StaticModel) -> CostModel:
    return COST_MODELS[type(model)]


def estimate_work(model: StaticModel, data: LinkData) -> float:
    """For data that is not padded. An edge's further events cost about half as much as its first."""
    num_events = len(data.source) if data.weights is None else data.weights.estimate_event_counts().sum()
    return get_cost_model(model).estimate_work(data.num_nodes, int(len(data.source) + num_events) // 2)


def get_default_run(work: float) -> tuple[int, int]:
    """The sweeps and the chains of a default fit."""
    return int(np.clip(np.sqrt(LENGTH_SCALE / work), MIN_SWEEPS, MAX_SWEEPS)), 4 if work < TWO_CHAIN_WORK else 2


def is_faster_on_cpu(model: StaticModel, total_work: float) -> bool:
    """Whether an accelerator would take longer to compile and launch the sweeps than the CPU to run them."""
    return scale_work(model, total_work) < MIN_ACCELERATOR_WORK


def scale_work(model: StaticModel, work: float) -> float:
    """`work` for the groups of `model`. At `REFERENCE_GROUPS`, half of the cost is proportional to their number."""
    return work * (1 + Shape.of(model.groups, True).width / REFERENCE_GROUPS) / 2


def get_block_capacity(model: StaticModel, shape: Shape, work: float) -> BlockShape:
    """The blocks' shape with inactive groups added, where the priors allow them and they cost little."""
    is_conjugate = model.memberships.other is None and model.blocks.other is None
    if isinstance(model, DegreeCorrectedMMSB) and is_conjugate and not model.covariates and work < MAX_PADDED_WORK:
        return round_up(shape.sending, LANE_COUNT), round_up(shape.receiving, LANE_COUNT)
    return shape.sending, shape.receiving


def estimate_replica_bytes(model: StaticModel, num_nodes: int, num_edges: int, directed: bool) -> tuple[int, int]:
    """What a replica always holds, which is its state before and after a call, and what it needs while it runs."""
    costs, width = get_cost_model(model), Shape.of(model.groups, True).width
    state_bytes = costs.estimate_state_bytes(num_nodes, width, directed)
    return 2 * state_bytes, costs.estimate_scratch_bytes(num_nodes, num_edges, width)


def check_replica_memory(
    model: StaticModel,
    num_nodes: int,
    num_edges: int,
    directed: bool,
    num_replicas: int,
    noun: str,
    is_sharded: bool = False,
) -> None:
    """Refuse `num_replicas` chains or particles, as `noun` says, that would not fit."""
    alternative = "fewer groups"
    if isinstance(model, MMSB):
        require_few_pairs(num_nodes)
        alternative = "DegreeCorrectedMMSB, whose memory grows with links, not pairs"
    description = f"{num_replicas:,} {noun} of {model!r} on {num_nodes:,} nodes"
    sizes = estimate_replica_bytes(model, num_nodes, num_edges, directed)
    check_memory(num_replicas, *sizes, description, f"Use fewer {noun.split()[0]}, or {alternative}.", is_sharded)


def check_gradient_memory(num_groups: int, num_nodes: int, is_pairwise: bool, num_replicas: int) -> None:
    """Refuse `num_replicas` restarts of SVI, or chains of NUTS, that would not fit."""
    require_size(num_groups, num_nodes, is_pairwise)
    state_bytes = 4 * GRADIENT_ARRAYS * (num_nodes + num_groups) * num_groups
    description = f"{num_replicas:,} starts or chains of {num_groups:,} groups on {num_nodes:,} nodes"
    check_memory(num_replicas, state_bytes, 0, description, "Use fewer of them, or fewer groups.")
