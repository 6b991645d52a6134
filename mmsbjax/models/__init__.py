"""Models as NumPyro programs, and the arrays that they read."""

import sys
from importlib import import_module


def _reattach_numpyro_modules() -> None:
    """ArviZ loads NumPyro lazily, so a subpackage imported first is built twice, and loses its own modules."""
    import_module("numpyro.distributions")
    for name, module in list(sys.modules.items()):
        package, _, part = name.rpartition(".")
        if package.startswith("numpyro.") and package in sys.modules:
            vars(sys.modules[package]).setdefault(part, module)


_reattach_numpyro_modules()
