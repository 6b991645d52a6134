"""Networks that ship with the package. Each has its credit and licence in a text file beside it."""

from importlib.resources import files

import pandas as pd

from mmsbjax.errors import InputError
from mmsbjax.network.core import Network


def names() -> list[str]:
    """The names that `load` takes."""
    return sorted(file.name.removesuffix(".parquet") for file in files(__name__).iterdir() if ".parquet" in file.name)


def load(name: str) -> Network:
    """A bundled network. "collegemsg" is 59,835 messages among 1,899 students (Panzarasa, Opsahl and Carley, 2009)."""
    key = str(name).lower()
    if key not in names():
        raise InputError(f'No bundled data set is called "{name}". Choose from: {", ".join(names())}.')
    with (files(__name__) / f"{key}.parquet").open("rb") as stream:
        return Network.from_pandas(pd.read_parquet(stream), time="time").annotated(file=key, direction="declared")
