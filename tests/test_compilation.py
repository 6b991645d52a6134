"""Compiled programs: their reuse within a process, and JAX's persistent cache for later processes."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache

from mmsbjax.inference.runtime import compilation
from mmsbjax.inference.runtime.compilation import call_compiled, get_cache_directory, get_program
from mmsbjax.models.links import LinkData
from mmsbjax.numerics.platform import TARGET_PLATFORM

CACHE_HIT_EVENT = "/jax/compilation_cache/cache_hits"

FIT_SCRIPT = f"""
import json, sys
import jax
import mmsbjax as mx

events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
network = mx.Network.from_positions(range(12), [(node, (node + step) % 12) for node in range(12) for step in (2, 4)])
gibbs, svi = mx.Gibbs(sweeps=6, chains=1), mx.SVI(steps=5, starts=1, draw_megabytes=1e-6)
posterior = mx.fit(network, getattr(mx, sys.argv[1])(2), gibbs if sys.argv[2] == "Gibbs" else svi)
print(json.dumps([events.count({CACHE_HIT_EVENT!r}), posterior.memberships.to_numpy().tolist()]))
"""


def scale(factor, values):
    return factor * values


def run_program(factor=2):
    """Compile and run as a new process would, with nothing in memory. Returns whether the cache had the program."""
    events = []

    def record_event(event, **_):
        events.append(event)

    compilation._PROGRAMS.clear()
    jax.monitoring.register_event_listener(record_event)
    try:
        # A new function object, or JAX's in-memory caches would have it.
        result = call_compiled(lambda values: scale(factor, values), np.float32([1, 2]))
    finally:
        jax.monitoring.unregister_event_listener(record_event)
    assert result.tolist() == [factor, 2 * factor]
    return CACHE_HIT_EVENT in events


def list_entries(directory):
    return sorted(directory.glob("*-cache"))


@pytest.fixture
def configure_jax():
    previous = {name: value for name, value in jax.config.values.items() if "cache" in name}

    def update_settings(**settings):
        for name, value in settings.items():
            if jax.config.values[name] != value:
                jax.config.update(name, value)
        reset_cache()

    yield update_settings
    update_settings(**previous)


@pytest.fixture
def cache_directory(tmp_path, monkeypatch, configure_jax):
    """Where mmsbjax caches programs, for a user who has not configured JAX's cache."""
    monkeypatch.setenv("MMSBJAX_CACHE", str(tmp_path))
    monkeypatch.setattr(compilation, "_PROGRAMS", {})
    configure_jax(jax_compilation_cache_dir=None, jax_persistent_cache_min_compile_time_secs=1.0)
    return tmp_path / "compilation"


@pytest.mark.long
@pytest.mark.parametrize(
    ("model_name", "method_name"), [("DegreeCorrectedMMSB", "Gibbs"), ("MMSB", "Gibbs"), ("MMSB", "SVI")]
)
def test_second_process_compiles_nothing_and_gives_the_same(tmp_path, model_name, method_name):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"MMSBJAX_CACHE": str(tmp_path), "JAX_PLATFORMS": "cpu"}

    def run_fit(hash_seed):
        command = [sys.executable, "-c", FIT_SCRIPT, model_name, method_name]
        environment["PYTHONHASHSEED"] = str(hash_seed)
        num_hits, memberships = json.loads(subprocess.check_output(command, env=environment, timeout=300))
        return num_hits, memberships, list_entries(tmp_path / "compilation")

    first_hits, memberships, entries = run_fit(1)
    assert first_hits == 0 and entries
    assert run_fit(2) == (len(entries), memberships, entries)


def test_program_is_reused_only_for_the_same_types_and_static_values():
    def count_directions(data):
        return data.source + data.directed

    values, data = np.float32([1, 2]), LinkData.from_pairs(3, np.array([[0, 1], [2, 0]]))
    program = get_program(scale, values, static=(2,))
    assert get_program(scale, jnp.array([3.0, 4.0], jnp.float32), static=(2,)) is program
    with jax.enable_x64(True):
        assert get_program(scale, np.float64(values), static=(2,)) is program
    assert get_program(scale, values, static=(3,)) is not program
    assert get_program(scale, values[:1], static=(2,)) is not program
    with TARGET_PLATFORM("gpu"):
        assert get_program(scale, values, static=(2,)) is not program
    directed, undirected = (call_compiled(count_directions, replace(data, directed=flag)) for flag in (True, False))
    assert (directed == undirected + 1).all()


def test_cache_has_an_entry_for_each_program_and_leaves_settings_unchanged(cache_directory):
    settings = dict(jax.config.values)
    assert [run_program(factor) for factor in (2, 2, 3, 2)] == [False, True, False, True]
    assert len(list_entries(cache_directory)) == 2 and jax.config.values == settings


def test_users_own_programs_are_not_cached(cache_directory, configure_jax):
    configure_jax(jax_persistent_cache_min_compile_time_secs=0)
    run_program()
    assert jax.jit(lambda value: value + 1)(1) == 2
    assert len(list_entries(cache_directory)) == 1


def test_least_recently_used_entry_is_evicted_at_the_size_limit(cache_directory, monkeypatch):
    run_program(2)
    max_bytes = int(2.5 * list_entries(cache_directory)[0].stat().st_size)
    monkeypatch.setattr(compilation, "MAX_CACHE_BYTES", max_bytes)
    assert [run_program(factor) for factor in (3, 2, 5, 2, 3)] == [False, True, False, True, False]
    assert sum(entry.stat().st_size for entry in list_entries(cache_directory)) <= max_bytes


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:99] + data[100:]])
def test_damaged_entry_is_replaced_without_a_warning(cache_directory, damage):
    settings = dict(jax.config.values)
    run_program()
    (entry,) = list_entries(cache_directory)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run_program(), run_program()] == [False, True]
    assert jax.config.values == settings


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
@pytest.mark.parametrize("mode", [0o770, 0o707])
def test_directory_that_others_can_write_is_not_used(cache_directory, mode):
    run_program(2)
    assert cache_directory.stat().st_mode & 0o777 == 0o700
    cache_directory.chmod(mode)
    assert not run_program(2) and not run_program(3) and len(list_entries(cache_directory)) == 1


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_directory_of_another_user_is_not_used(cache_directory, monkeypatch):
    run_program()
    monkeypatch.setattr(os, "getuid", lambda: cache_directory.stat().st_uid + 1)
    assert not run_program()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["compilation", "compilation/.lockfile/file"])
def test_unusable_directory_only_disables_the_cache(cache_directory, name):
    """A file is where the directory should be, or a directory where JAX's lock file should be."""
    path = cache_directory.parent / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    assert not run_program() and not run_program()


def test_empty_variable_disables_the_cache_and_default_is_the_users_cache(cache_directory, monkeypatch, tmp_path):
    monkeypatch.setattr(compilation, "user_cache_path", lambda name, **_: tmp_path / name)
    monkeypatch.setenv("MMSBJAX_CACHE", "")
    assert not run_program() and not run_program() and not list(tmp_path.iterdir())
    monkeypatch.delenv("MMSBJAX_CACHE")
    assert get_cache_directory() == tmp_path / "mmsbjax" / "compilation"


def test_users_jax_cache_is_used_with_its_own_settings(cache_directory, configure_jax, tmp_path):
    configure_jax(jax_compilation_cache_dir=str(tmp_path / "jax"), jax_persistent_cache_min_compile_time_secs=1e6)
    assert not run_program() and not run_program()
    configure_jax(jax_persistent_cache_min_compile_time_secs=0)
    settings = dict(jax.config.values)
    assert [run_program(), run_program()] == [False, True]
    assert len(list_entries(tmp_path / "jax")) == 1 and not cache_directory.exists() and jax.config.values == settings


def test_disabling_jax_cache_disables_this_one(cache_directory, configure_jax):
    configure_jax(jax_enable_compilation_cache=False)
    assert not run_program() and not run_program() and not cache_directory.exists()
