"""The command line. Its modules import pandas and JAX only inside the commands, so that `--help` answers at once."""

import atexit
import gc
import io
import os
import shutil
import sys
import tempfile
from typing import Annotated

import typer
from platformdirs import user_cache_path

from mmsbjax import __version__
from mmsbjax.cli import demo, describe, evaluate, fit, predict, track
from mmsbjax.cli.console import note
from mmsbjax.errors import InferenceError, InputError

FAILED, BAD_INPUT = 1, 2

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in demo.demo, describe.describe, fit.fit, track.track, predict.predict, evaluate.evaluate:
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"mmsbjax {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find overlapping groups in a network, follow them through a stream of links, and predict links.

    Start with `mmsbjax demo`, then `mmsbjax fit EDGES --out DIR` on a file of your own.
    """


def main() -> None:
    """The `mmsbjax` program."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # as every file that we write, whatever the locale
    ensure_cache_directory()
    # Imports make objects that live to the end. Scanning them, as we go and at exit, would cost a tenth of a short run.
    gc.set_threshold(50_000)
    code = run(sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def ensure_cache_directory() -> None:
    """A service account may have no home directory, and Matplotlib would then warn on every run."""
    cache = user_cache_path().absolute()
    nearest = next(path for path in (cache, *cache.parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(prefix="mmsbjax-")
        atexit.register(shutil.rmtree, os.environ["XDG_CACHE_HOME"], ignore_errors=True)


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit code. A fault that users can cure becomes one message."""
    try:
        app(arguments, prog_name="mmsbjax")
    except SystemExit as done:
        return int(done.code or 0)
    except InputError as error:
        return _fail(BAD_INPUT, str(error))
    except InferenceError as error:
        return _fail(FAILED, str(error))
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        return _fail(FAILED, f"{where}{error.strerror or error}. Saved results are intact: fix that, and run again.")
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):  # as JAX reports it
            raise
        return _fail(FAILED, "Out of memory. Use fewer groups or a part of the network, or free some memory.")
    return 0


def _fail(code: int, message: str) -> int:
    note(f"Error: {message}")
    return code
