"""Imports run one way, and importing the library changes nothing."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from pkgutil import resolve_name

import mmsbjax as mx

PACKAGE = Path(mx.__file__).parent
LAYERS = [
    *("cgroups", "memory", "words", "field_keys", "errors", "progress", "network", "readers", "network.tables"),
    *("numerics", "threads", "models", "inference", "prediction"),
    *("storage", "posterior", "tracking", "fitting", "evaluation", "api", "plot", "report", "cli", "__main__"),
]


def module_of(file):
    return ".".join(file.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


def imports(file):
    """Dotted names within the package, such as `network.core.Network`."""
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names]
            ours = [name for name in names if name.startswith("mmsbjax") and not name.endswith("__version__")]
            yield from (name.removeprefix("mmsbjax.") for name in ours)


def nearest(name, candidates):
    return max((each for each in candidates if f"{name}.".startswith(f"{each}.")), key=len, default=None)


FILES = sorted(set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"})


def test_a_part_imports_only_from_those_before_it():
    for file in FILES:
        # The package's own namespace holds every layer, so only the last layers may use it.
        used = {nearest(name, LAYERS) or "report" for name in imports(file)}
        later = {layer for layer in used if LAYERS.index(layer) > LAYERS.index(nearest(module_of(file), LAYERS))}
        assert not later, f"{file} imports {later}"


def test_no_modules_import_each_other():
    graph = {module_of(file): set(imports(file)) for file in FILES}
    sorter = TopologicalSorter({module: {nearest(name, graph) for name in names} for module, names in graph.items()})
    assert len(list(sorter.static_order())) >= len(FILES)


def test_the_paths_that_the_manual_shows_exist():
    manual = "".join(page.read_text("utf-8") for page in (Path(__file__).parent.parent / "docs").glob("*.md"))
    paths = set(re.findall(r"mmsbjax(?:\.\w+){2,}", manual))
    assert "mmsbjax.network.tables.read_pairs" in paths
    for path in paths:
        resolve_name(path)


def test_imports_are_lazy_and_leave_jax_alone():
    code = """
import sys, mmsbjax as mx
mx.datasets.load("collegemsg")
assert "jax" not in sys.modules
import jax
settings = dict(jax.config.values)
[getattr(mx, name) for name in mx.__all__]
assert {name: jax.config.values[name] for name in settings} == settings
assert not {"arviz", "blackjax", "matplotlib.pyplot"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_models_run_when_arviz_was_imported_first():
    code = "import arviz, numpyro.distributions, mmsbjax as mx; assert len(mx.MMSB(2).simulate(5)[0].nodes) == 5"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
