"""The `--out` folder: who may write there, one run at a time, and which of its files are ours."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from mmsbjax import storage
from mmsbjax.cli.console import note
from mmsbjax.errors import InputError

RECORD, LOCK = "mmsbjax.json", ".mmsbjax.lock"
_COMMON = [
    "nodes.csv",
    "groups.csv",
    "memberships.csv",
    "blocks.csv",
    "associations.csv",
    "network.gexf",
    "report.html",
]
_TRACKED = [*_COMMON, "history.csv", "changes.csv", "surprises.csv", "trajectories.csv"]
RESULTS = {
    "fit": [*_COMMON, "coefficients.csv", "susceptibility.csv", "changes.csv", "trajectories.csv"],
    "track": _TRACKED,
    "demo": _TRACKED,
}

type Writer = Callable[[IO[bytes]], Any]


class Folder:
    """A command's results. Making one refuses a folder that the command may not write to, and changes nothing.

    The record lists each result before it is written, and gets its `stamp` after the last, so that a later run can
    tell what is ours and whether it is whole.
    """

    def __init__(self, path: Path, command: str) -> None:
        self.path, self.command = path.expanduser(), command
        self.state = self.path / storage.STATE_FILE
        self._check()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder, after any other run has finished. The system frees the lock of a run that is killed."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / LOCK)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            note(f"Another run is using {self.path}. Waiting for it to finish.")
            lock.acquire()
        try:
            self._check()
            for leftover in self.path.glob(f".*{storage.PARTIAL_SUFFIX}"):
                leftover.unlink()
            yield
        except OSError as error:
            error.filename = error.filename or self.path  # a full disk names no file
            raise
        finally:
            lock.release()

    def save(self, result: Any) -> None:
        """Save a posterior or a filter as the folder's state."""
        record = self._record()
        if record["command"] != self.command:
            self._write_record(record["files"], None)
        result.save(self.state)

    def is_current(self, stamp: str) -> bool:
        """Whether `publish` finished with this stamp, and its files are still there."""
        record = self._record()
        return record["stamp"] == stamp and all((self.path / name).exists() for name in record["files"])

    def publish(self, writers: Mapping[str, Writer], stamp: str) -> None:
        """Write these results, each whole or not at all, and remove our earlier ones that are not among them."""
        self._check()  # a long run leaves time for a file to appear
        earlier = self._record()["files"]
        self._write_record(sorted({*earlier, *writers}), None)
        for name in set(earlier) - set(writers):
            (self.path / name).unlink(missing_ok=True)
        for name, write in writers.items():
            with storage.atomic_write(self.path / name) as stream:
                write(stream)
        self._write_record(sorted(writers), stamp)
        note(f"Wrote {', '.join(writers)} in {self.path}")

    def _check(self) -> None:
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"{nearest} is a file, and --out needs a folder. Choose another --out.")
        present = [name for name in RESULTS[self.command] if (self.path / name).exists()]
        saved = self.state.exists()
        record = self._record()  # read last: a run that is writing lists its files first
        if saved:
            self._check_state(record["command"])
        elif record["files"] and not self.state.exists():  # asked again: a state is saved before its results
            self._check_without_state(record["command"])
        for name in present:
            if name not in record["files"]:
                raise self._foreign(name)

    def _check_state(self, owner: str | None) -> None:
        """`track` only ever goes on from a state, so loading is its check. The others replace nothing but their own."""
        if self.command == "fit" and storage.kind_of(self.state) == "filter" and owner != "demo":
            owner = "track"
        self._check_owner(owner)
        if owner is None and self.command != "track":
            raise self._foreign(storage.STATE_FILE)

    def _check_without_state(self, owner: str) -> None:
        """Only `track` builds on its state. The others would replace their results in any case."""
        self._check_owner(owner)
        if owner == "track":
            raise InputError(
                f"{self.state} is missing, and the job that wrote this folder cannot go on without it. Restore it from "
                "a backup, or track the whole log into another --out."
            )

    def _check_owner(self, owner: str | None) -> None:
        if owner not in (self.command, None):
            raise InputError(
                f"{self.path} holds the results of `mmsbjax {owner}`, which `{self.command}` would destroy. "
                "Choose another --out, or delete that folder."
            )

    def _foreign(self, name: str) -> InputError:
        return InputError(
            f"{self.path / name} exists, and is not listed as a result of mmsbjax in {RECORD}, so it will not be "
            "overwritten. Move it, or choose another --out."
        )

    def _record(self) -> dict[str, Any]:
        if not (self.path / RECORD).exists():
            return {"command": None, "files": [], "stamp": None}
        with suppress(ValueError, KeyError, TypeError):
            record = json.loads((self.path / RECORD).read_bytes())
            if {*record["files"]} <= {*RESULTS["fit"], *_TRACKED} and record["command"] in RESULTS:
                return {"stamp": None} | record
        raise InputError(
            f"{self.path / RECORD} is damaged, or was not written by this mmsbjax. Move it and the tables out of the "
            "folder, or choose another --out."
        )

    def _write_record(self, files: list[str], stamp: str | None) -> None:
        with storage.atomic_write(self.path / RECORD) as stream:
            stream.write(json.dumps({"command": self.command, "files": files, "stamp": stamp}, indent=2).encode())
