import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from mmsbjax.errors import InputError
from mmsbjax.network import Holdout, labels
from mmsbjax.network.tables import read_pairs, write_table

quick = settings(max_examples=30, derandomize=True, deadline=None, database=None)


def test_labels_match_by_text():
    assert labels.locate(pd.Index([7, 8]), ["7", "007", 8, 8.0, None]).tolist() == [0, -1, 1, 1, -1]
    assert labels.locate(pd.Index(["007", "7"]), np.array([7.0, 9.0])).tolist() == [1, -1]
    assert labels.locate(labels.as_index([(0, 1)]), [(np.int64(0), 1)]).tolist() == [0]
    assert labels.locate(pd.Index([]), [1]).tolist() == [-1]


def test_extend_stays_integer_while_it_can():
    assert labels.extend(pd.Index([7]), ["9", "7", "8", "9"]).tolist() == [7, 9, 8]
    assert labels.extend(pd.Index([7]), ["007", "7"]).tolist() == ["7", "007"]
    assert labels.extend(pd.Index([]), [(0, 1)]).tolist() == [(0, 1)]
    assert labels.extend(pd.Index([]), [7, "7"]).tolist() == ["7"]


@pytest.mark.parametrize("odd", ["007", "-0", "+7", "7.0", "1e3", " 7", str(2**63)])
def test_text_that_would_not_read_back_stays_text(odd):
    assert labels.narrow(pd.Index(["1", odd])).tolist() == ["1", odd]
    assert labels.narrow(pd.Index(["1", str(2**63 - 1)])).tolist() == [1, 2**63 - 1]


@pytest.mark.parametrize("bad", [("ann", "bob"), "ab", [(1, 2, 3)], np.zeros((2, 3)), [(1, None)], 5, [1, 2]])
def test_what_is_not_pairs_is_refused(bad):
    with pytest.raises(InputError):
        labels.as_pairs(bad)


def test_forms_of_pairs():
    for pairs in (
        [(1, 2)],
        np.array([[1, 2]]),
        pd.DataFrame({"target": [2], "p": [0], "source": [1]}),
        zip([1], [2], strict=True),
    ):
        assert [end.tolist() for end in labels.as_pairs(pairs)] == [[1], [2]]
    for pairs in [], np.zeros((0, 2)), np.array([]), pd.DataFrame():
        assert [len(end) for end in labels.as_pairs(pairs)] == [0, 0]


@quick
@given(st.lists(st.integers() | st.text() | st.floats(allow_nan=False) | st.tuples(st.integers(), st.text())))
def test_labels_survive_arrays(values):
    arrays = labels.to_arrays(labels.as_index(values))
    assert all(array.dtype != object for array in arrays.values())
    assert labels.from_arrays(arrays).tolist() == values


def test_buckets_depend_on_text_and_seed_alone_and_are_well_mixed():
    def by_hand(text, seed):
        def mix(value):
            value = (value + 0x9E3779B97F4A7C15) % 2**64
            value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
            value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
            return value ^ value >> 31

        return mix(sum(mix(256 * at + byte + mix(seed)) for at, byte in enumerate(text.encode())) + mix(seed)) % 128

    first, second = (Holdout(np.zeros((128, 128)), seed) for seed in (0, 1))
    texts = ["7", "007", "", "Zoë"]
    assert second.buckets(pd.Index(["x", *texts])[1:]).tolist() == [by_hand(text, 1) for text in texts]
    assert second.buckets([7]).tolist() == [by_hand("7", 1)] and len(first.buckets([])) == 0
    buckets = first.buckets(range(200_000))
    for other in np.roll(buckets, 1), second.buckets(range(200_000)):
        assert stats.chisquare(np.bincount(buckets * 128 + other, minlength=128**2)).pvalue > 1e-4


def test_no_cell_runs_as_a_formula():
    risky = ["=1+1", "+1", "-a", "@x", "\ta", " =1", "\ra", "-1+1"]
    stream = io.StringIO()
    write_table(pd.DataFrame({"=g": -0.5}, pd.Index([*risky, "-7", "a;=1"], name="node")), stream)
    rows = list(csv.reader(io.StringIO(stream.getvalue(), newline="")))
    assert rows == [["node", "'=g"], *(["'" + label, "-0.5"] for label in risky), ["-7", "-0.5"], ["a;'=1", "-0.5"]]


@quick
@given(
    st.lists(st.text("=+-@' ,;\"#a7ë", min_size=1, max_size=4).filter(lambda text: text == text.strip()), min_size=1)
)
def test_written_labels_read_back(values):
    pairs = pd.DataFrame({"source": values, "target": values[::-1]})
    stream = io.StringIO()
    write_table(pairs.assign(probability=0.5), stream, index=False)
    for nodes in None, pd.Index(values).unique():
        assert read_pairs(io.StringIO(stream.getvalue()), nodes).astype(str).equals(pairs)


def test_read_pairs_keeps_every_row_and_spells_labels_as_the_nodes_do():
    def read(text, nodes):
        return read_pairs(io.StringIO(text), pd.Index(nodes)).to_numpy().tolist()

    assert read("2 1\n1 1\n2 1\n", ["1", "2", "x"]) == [["2", "1"], ["1", "1"], ["2", "1"]]
    assert read("ann,bob\ncat,dan\n", ["ann", "bob", "cat"]) == [["ann", "bob"], ["cat", "dan"]]
    assert read("to,from,time\nZoë,a,whenever\n", ["Zoe\u0308", " a"]) == [[" a", "Zoe\u0308"]]
    assert read("source,target\n", [1]) == []
