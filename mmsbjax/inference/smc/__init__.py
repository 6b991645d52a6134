"""The particle filter as pure functions, in the manner of BlackJAX."""

from mmsbjax.inference.smc.batches import EdgeBatch, get_node_index, stack_snapshots
from mmsbjax.inference.smc.filtering import ParticleFilterInfo, ParticleFilterState
from mmsbjax.inference.smc.particle_sampler import particle_filter

__all__ = [
    "EdgeBatch",
    "ParticleFilterInfo",
    "ParticleFilterState",
    "get_node_index",
    "particle_filter",
    "stack_snapshots",
]
