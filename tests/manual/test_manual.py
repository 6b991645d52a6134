"""The manual's code runs: each page's `python` blocks from top to bottom, and each notebook."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path):
    code = "\n".join(map(textwrap.dedent, BLOCK.findall(page.read_text("utf-8"))))
    (tmp_path / "page.py").write_text(code, "utf-8")
    environment = os.environ | {"MPLBACKEND": "agg"}
    run = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.name)
def test_notebook(path, tmp_path):
    stored, executed = nbformat.read(path, as_version=4), nbclient.execute(nbformat.read(path, as_version=4), tmp_path)
    for notebook in stored, executed:
        outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
        assert any("image/png" in output.get("data", {}) for output in outputs)
