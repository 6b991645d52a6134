"""Caches that cannot be written, files that cannot be replaced, and other people's spreadsheets."""

import csv
import io
import os
import subprocess
import sys

import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mmsbjax import storage
from mmsbjax.network.tables import read_pairs, write_table


def run_python(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True, timeout=300)


def test_diagnostics_need_no_cache_directory(tmp_path):
    (tmp_path / "file").touch()
    fit = os.path.join(os.path.dirname(__file__), "fixtures", "version-1", "nuts.npz")
    code = f"import sys, mmsbjax; mmsbjax.load({fit!r}).diagnostics().verdict; assert 'arviz' in sys.modules"
    process = run_python(code, XDG_CACHE_HOME=tmp_path / "file" / "cache", MPLCONFIGDIR=get_matplotlib_cache())
    assert process.returncode == 0, process.stderr


def get_matplotlib_cache():
    """Listing the fonts anew would be most of the test's time."""
    import matplotlib

    return matplotlib.get_cachedir()


@pytest.mark.parametrize("name", ["directory", "missing/table.csv", "file/table.csv"])
def test_a_failed_write_names_the_file_that_was_asked_for(tmp_path, name):
    (tmp_path / "directory").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(OSError) as failure, storage.atomic_write(tmp_path / name) as stream:
        stream.write(b"rows")
    assert failure.value.filename == str(tmp_path / name) and storage.PARTIAL_SUFFIX not in str(failure.value)
    assert sorted(os.listdir(tmp_path)) == ["directory", "file"]


def test_a_file_may_have_the_longest_name_that_the_system_allows(tmp_path):
    with storage.atomic_write(tmp_path / ("n" * 255)) as stream:
        stream.write(b"rows")
    assert (tmp_path / ("n" * 255)).read_bytes() == b"rows"


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("=+@-' ,;\"\t\na", max_size=5).map("a{}a".format), min_size=1, max_size=4))
@example(["a;=1+1", 'a;"=1+1', "a; @b", "a;'=1", "a\t+1", "a\n=1", "a;\t=1", "a;-b;=c", "=1;=2"])
def test_no_cell_is_a_formula_whatever_a_spreadsheet_splits_on(labels):
    pairs, stream = pd.DataFrame({"source": "x", "target": labels}), io.StringIO()
    write_table(pairs.assign(probability=0.5), stream, index=False)
    for separator in ",;\t":
        rows = csv.reader(io.StringIO(stream.getvalue(), newline=""), delimiter=separator)
        assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    read = read_pairs(io.StringIO(stream.getvalue()), pd.Index(["x", *labels]).unique(), separator=",")
    assert read.target.tolist() == labels
