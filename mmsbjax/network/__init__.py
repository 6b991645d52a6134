"""Labelled links, intervals, holdouts and bundled data. Nothing here imports JAX."""

from mmsbjax.network import datasets
from mmsbjax.network.core import Network
from mmsbjax.network.holdout import Holdout

__all__ = ["Holdout", "Network", "datasets"]
