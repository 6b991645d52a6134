"""Pictures of results. Each function takes `ax=None` and returns the Matplotlib `Axes` that it drew on."""

from mmsbjax.plot.checks import calibration, history, selection
from mmsbjax.plot.dynamics import group_sizes, susceptibility, trajectories
from mmsbjax.plot.effects import coefficients
from mmsbjax.plot.graph import network
from mmsbjax.plot.matrices import adjacency, blocks
from mmsbjax.plot.structure import memberships
from mmsbjax.plot.style import colours
from mmsbjax.plot.triangle import simplex

__all__ = [
    "adjacency",
    "blocks",
    "calibration",
    "coefficients",
    "colours",
    "group_sizes",
    "history",
    "memberships",
    "network",
    "selection",
    "simplex",
    "susceptibility",
    "trajectories",
]
