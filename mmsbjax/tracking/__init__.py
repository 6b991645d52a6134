"""Following a stream of links."""

from mmsbjax.tracking.filter import ParticleFilter

__all__ = ["ParticleFilter"]
