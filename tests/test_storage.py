"""Saved fits and filters."""

import io
import json
import os

import numpy as np
import pandas as pd
import pytest
from helpers import all_pairs, network_of, planted
from hypothesis import given, settings
from hypothesis import strategies as st

import mmsbjax as mx
from mmsbjax import storage

MODEL = mx.DegreeCorrectedMMSB(3)
LABELS = ["007", "7", "NA", "Zoë", "=1+1", " "]
PROPERTY = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    network = network_of(zip(LABELS[:-1], LABELS[1:-1] + LABELS[:1], strict=True))
    posterior, path = mx.fit(network, MODEL, mx.Gibbs(sweeps=6, chains=2)), tmp_path_factory.mktemp("saved") / "fit"
    posterior.save(path)
    return posterior, path


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.memberships, second.memberships, check_exact=True)
    pairs = all_pairs(first.nodes)
    assert np.array_equal(first.predict(pairs), second.predict(pairs))


def test_awkward_labels_survive(saved):
    loaded = mx.load(saved[1])
    assert sorted(loaded.nodes) == sorted(LABELS[:-1])
    assert_same(loaded, saved[0])


@pytest.mark.parametrize(
    ("model", "options"),
    [(MODEL, {}), (mx.MMSB(3), {"forgetting": mx.Discard(1.2), "rejuvenation": 2, "sweeps": 1})],
    ids=["links", "pairs"],
)
def test_a_loaded_filter_goes_on_exactly(model, options, tmp_path):
    stream = [planted(np.arange(size) % 3, 0.03 + 0.3 * np.eye(3), size) for size in (20, 24, 30, 22)]
    stream = [network_of([]), *stream[:2], network_of([]), *stream[2:], network_of([("007", 7), (7, 8)])]
    whole, resumed = (mx.ParticleFilter(model, seed=3, **options) for _ in range(2))
    for network in stream:
        whole.update(network)
        resumed.save(tmp_path / "filter")
        resumed = mx.load(tmp_path / "filter").update(network)
    assert len(whole.posterior.nodes) == 31
    assert_same(resumed.posterior, whole.posterior)
    for table in (lambda t: t.history), mx.ParticleFilter.changes, mx.ParticleFilter.surprises:
        pd.testing.assert_frame_equal(table(resumed), table(whole), check_exact=True)
    assert resumed.trajectories.equals(whole.trajectories)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["array", "type", "fields", "time", "é"]), inner),
    max_leaves=8,
)


@PROPERTY
@given(VALUES, st.lists(st.text(min_size=1), unique=True))
def test_any_content_round_trips(tmp_path_factory, value, names):
    path = tmp_path_factory.getbasetemp() / "content"
    storage.save(path, "test", {"value": value, "labels": pd.Index(names, dtype="str")})
    found = storage.load(path, {"test": dict})
    assert (found["value"], found["labels"].tolist()) == (value, names)


@PROPERTY
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_harmless(saved, place, flip, cut):
    posterior, path = saved
    content = bytearray(path.read_bytes())
    at = int(place * len(content))
    content[at] ^= flip
    path.with_name("damaged").write_bytes(content[:at] if cut else content)
    try:
        loaded = mx.load(path.with_name("damaged"))
    except mx.InputError as error:
        assert "damaged" in str(error)
    else:
        assert_same(loaded, posterior)


def rewritten(path, target, change):
    arrays = dict(np.load(path))
    manifest = json.loads(arrays["manifest"].tobytes())
    change(manifest, arrays)
    stream = io.BytesIO()
    np.savez(stream, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})
    target.write_bytes(stream.getvalue())
    return target


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, _: manifest.update(version=storage.VERSION + 1), "newer release"),
        (lambda manifest, _: manifest.update(kind="Popen"), "damaged"),
        (lambda _, arrays: arrays.update({"0": np.array([{}], object)}), "damaged"),
    ],
    ids=["newer", "unknown kind", "pickle"],
)
def test_foreign_content_is_refused(saved, tmp_path, change, message):
    with pytest.raises(mx.InputError, match=message):
        mx.load(rewritten(saved[1], tmp_path / "changed", change))


def test_a_file_names_no_class(saved):
    assert '"type"' not in np.load(saved[1])["manifest"].tobytes().decode()


def test_a_failed_save_keeps_the_old_file(saved, tmp_path, monkeypatch):
    saved[0].save(tmp_path)

    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        saved[0].rename_groups("abc").save(tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == [storage.STATE_FILE]
    assert_same(mx.load(tmp_path), saved[0])


def test_other_files_are_never_overwritten(saved, tmp_path):
    (tmp_path / "mail.csv").write_text("a,b\n")
    with pytest.raises(mx.InputError, match="not saved by mmsbjax"):
        saved[0].save(tmp_path / "mail.csv")
    assert (tmp_path / "mail.csv").read_text() == "a,b\n"


def test_a_filter_does_not_go_on_under_other_priors(tmp_path):
    mx.ParticleFilter(MODEL).save(tmp_path)
    assert mx.load(tmp_path, model=mx.DegreeCorrectedMMSB(3, 0.2)).model.groups == 3
    with pytest.raises(mx.InputError, match="other priors"):
        mx.load(tmp_path, model=mx.DegreeCorrectedMMSB(3, 5.0))


def test_renamed_groups_are_saved_in_the_home_folder(saved, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    saved[0].rename_groups({0: "a"}).rename_groups({1: "b"}).save("~/fit.npz")
    assert mx.load(tmp_path / "fit.npz").groups.tolist() == ["a", "b", "2"]
