"""Results: memberships, predictions and diagnostics."""

from mmsbjax.posterior.core import Posterior

__all__ = ["Posterior"]
