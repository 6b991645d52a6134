"""Saved results. docs/format.md describes them."""

from mmsbjax.storage.archive import PARTIAL_SUFFIX, STATE_FILE, VERSION, PathLike, atomic_write, kind_of, load, save

__all__ = ["PARTIAL_SUFFIX", "STATE_FILE", "VERSION", "PathLike", "atomic_write", "kind_of", "load", "save"]
