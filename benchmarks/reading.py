"""Time `read_network` beside `pandas.read_csv(dtype=str)` on generated edge lists.

Times are CPU seconds over all threads, the better of two runs.

Run: python benchmarks/reading.py [--rows 10000000] [--forms integers text hashed long quoted ragged]
"""

import argparse
import hashlib
import json
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mmsbjax.readers import read_network

FORMS = {
    "integers": "integer labels, epoch seconds",
    "text": "text labels, ISO times",
    "hashed": "hashes of 40 characters, epoch seconds",
    "long": "URLs of about 60 characters, epoch seconds",
    "quoted": "text labels in quotes, day-first dates",
    "ragged": "integer labels, a comment as the last line",
}
SPELLINGS = {
    "text": "user{}".format,
    "hashed": lambda node: hashlib.sha1(str(node).encode()).hexdigest(),
    "long": "https://forum.example.org/community/members/{}/profile".format,
    "quoted": "user{}".format,
}


def generate(rows: int) -> pd.DataFrame:
    """Ten rows a node, at random times over three years."""
    random = np.random.default_rng(0)
    source, target = random.integers(max(rows // 10, 2), size=(2, rows))
    return pd.DataFrame({"source": source, "target": target, "time": 1_600_000_000 + random.integers(10**8, size=rows)})


def write(frame: pd.DataFrame, form: str, path: Path) -> None:
    columns = {name: pa.array(column) for name, column in frame.items()}
    if form in SPELLINGS:
        labels = pa.array(map(SPELLINGS[form], range(frame[["source", "target"]].max(axis=None) + 1)))
        columns |= {end: labels.take(columns[end]) for end in ("source", "target")}
    if form in ("text", "quoted"):
        columns["time"] = columns["time"].cast(pa.timestamp("s"))
    if form == "quoted":
        columns["time"] = pc.strftime(columns["time"], "%d/%m/%Y %H:%M:%S")
    quoting = "needed" if form == "quoted" else "none"
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style=quoting))
    if form == "ragged":
        with path.open("a") as stream:
            stream.write("# end of export\n")


def cpu_seconds(work) -> float:
    return min(timeit.repeat(work, timer=time.process_time, repeat=2, number=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--forms", nargs="*", choices=FORMS, default=list(FORMS))
    args = parser.parse_args()
    frame, clocks = generate(args.rows), {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "links.csv"
        for form in args.forms:
            write(frame, form, path)
            clocks[FORMS[form]] = {
                "pandas": cpu_seconds(lambda: pd.read_csv(path, dtype=str)),
                "ours": cpu_seconds(lambda: read_network(path).pairs),
            }
    print(json.dumps(clocks))


if __name__ == "__main__":
    main()
