"""Gibbs sampling as pure functions, in the manner of BlackJAX."""

from mmsbjax.inference.mcmc.base import SamplingAlgorithm, SweepInfo
from mmsbjax.inference.mcmc.edge_state import EdgeGibbsState
from mmsbjax.inference.mcmc.gibbs_sampler import compute_factors, gibbs
from mmsbjax.inference.mcmc.pair_state import PairGibbsState

__all__ = ["EdgeGibbsState", "PairGibbsState", "SamplingAlgorithm", "SweepInfo", "compute_factors", "gibbs"]
