"""Saved results: one versioned `.npz` file of plain arrays and a JSON manifest. docs/format.md describes it."""

import json
import os
import re
import secrets
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network import labels
from mmsbjax.storage.migrations import migrate

FORMAT, VERSION = "mmsbjax", 3
STATE_FILE = "state.npz"  # the name inside a folder
PARTIAL_SUFFIX = ".mmsbjax-partial"

type PathLike = str | os.PathLike[str]
type Record = dict[str, Any]  # of arrays, labels, times, JSON values, and lists and records of those


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """Write a file that appears whole or not at all, even if the process is killed or the disk fills."""
    partial = path.with_name(f".{path.name[:40]}.{secrets.token_hex(4)}{PARTIAL_SUFFIX}")
    try:
        with partial.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(partial)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from None  # the name that the user knows
    finally:
        with suppress(OSError):
            partial.unlink()


def state_path(path: PathLike) -> Path:
    place = Path(path).expanduser()
    return place / STATE_FILE if place.is_dir() else place


def save(path: PathLike, kind: str, content: Record) -> None:
    arrays: dict[str, Any] = {}
    manifest = {"format": FORMAT, "version": VERSION, "kind": kind, "content": _encode(content, arrays)}
    file = state_path(path)
    if file.exists() and file.stat().st_size and not is_ours(file):
        raise InputError(f"{file} exists and was not saved by mmsbjax. Choose another path, or remove it.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(file) as stream:
        np.savez(stream, allow_pickle=False, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8), **arrays)


def is_ours(file: Path) -> bool:
    """Whether a file begins as a saved result does, even if the rest is damaged."""
    return kind_of(file) is not None


def kind_of(file: Path) -> str | None:
    """What a saved file holds, from its first bytes alone; "" if they do not say, and None if it is not ours."""
    with file.open("rb") as stream:
        start = re.match(rb'(?s)PK.*?\{"format": "%s"(?:.*?"kind": "(\w+)")?' % FORMAT.encode(), stream.read(512))
    return (start[1] or b"").decode() if start else None


def load[Result](path: PathLike, readers: Mapping[str, Callable[[Record], Result]]) -> Result:
    """What the reader for its kind makes of a file's record. A file names no class, so it cannot run code."""
    file = state_path(path)
    if not file.is_file():
        raise InputError(f"{file} does not exist. Give a saved file, or the --out folder of `fit` or `track`.")
    if not is_ours(file):
        raise InputError(f"{file} is damaged, or is not a result saved by mmsbjax.")
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as arrays:
            manifest = json.loads(arrays["manifest"].tobytes())
            if manifest["version"] > VERSION:
                raise InputError(
                    f"{file} has format version {manifest['version']}, and this mmsbjax reads up to {VERSION}. "
                    "It was saved by a newer release: upgrade mmsbjax."
                )
            kind, record = migrate(manifest["version"], manifest["kind"], _decode(manifest["content"], arrays))
        return readers[kind](record)
    except InputError:
        raise
    except (zipfile.BadZipFile, OSError, EOFError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{file} is damaged ({error}). Restore it from a backup, or fit again.") from error


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    def fields(items: Iterable[tuple[str, Any]]) -> dict[str, Any]:
        return {name: _encode(item, arrays) for name, item in items}

    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, pd.Index):
        return {"labels": fields(labels.to_arrays(value).items())}
    if isinstance(value, pd.Timestamp):
        return {"time": value.isoformat()}
    if isinstance(value, dict):
        return {"fields": fields(value.items())}
    if isinstance(value, list | tuple):
        return [_encode(item, arrays) for item in value]
    return value


def _decode(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    if "array" in value:
        return arrays[value["array"]]
    if "time" in value:
        return pd.Timestamp(value["time"])
    if "labels" in value:
        return labels.from_arrays(_decode({"fields": value["labels"]}, arrays))
    return {name: _decode(item, arrays) for name, item in value["fields"].items()}
