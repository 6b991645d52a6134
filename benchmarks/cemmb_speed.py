"""Time CEMMB's default fit, compilation included. Each case runs in a fresh process and prints one line of JSON.

python benchmarks/cemmb_speed.py synthetic         the paper's setting: 50 nodes, 3 roles, 8 snapshots
python benchmarks/cemmb_speed.py scaling           a step of SVI at 1,000 and 10,000 nodes of the same mean degree
python benchmarks/cemmb_speed.py file EDGES        monthly snapshots of an edge list, K = 10
"""

import argparse
import json
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from cemmb_synthetic import simulate
from protocol import peak_gigabytes

import mmsbjax as mx
from mmsbjax.inference.cemmb.methods import optimise_guide
from mmsbjax.models.cemmb_data import SnapshotData

TIMED_STEPS = 100


def timed(work: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    wall, cpu = time.perf_counter(), time.process_time()
    result = work()
    return result, {"seconds": time.perf_counter() - wall, "cpu_seconds": time.process_time() - cpu}


def whole_fit(snapshots: Any, model: mx.CEMMB) -> dict[str, Any]:
    posterior, cost = timed(lambda: mx.fit(snapshots, model))
    sizes = {"nodes": len(posterior.nodes), "snapshots": len(snapshots)}
    return sizes | {"links": sum(len(snapshot.pairs) for snapshot in snapshots)} | posterior.info | cost


def one_step(nodes: int) -> dict[str, float]:
    model = mx.CEMMB(groups=10)
    pinned = {"level": 3.5, "activity_spread": 0.7, "activity_swing": 0.3, "initial_scale": 2, "initial_mean": 0}
    network, _ = model.simulate(nodes, blocks=0.02 + 0.9 * np.eye(10), susceptibility=0.1, noise=0.3, **pinned)
    data = SnapshotData.from_snapshots(network.snapshots(1))
    runs = [timed(lambda n=steps: optimise_guide(mx.SVI(n), model, data, 0))[1] for steps in (1, 1, 1 + TIMED_STEPS)]
    step = {f"{name}_per_step": (runs[2][name] - runs[1][name]) / TIMED_STEPS for name in runs[0]}
    return {"nodes": nodes, "links": int(data.links.length)} | step


def scaling() -> dict[str, Any]:
    small, large = one_step(1000), one_step(10_000)
    return {f"{name}_small": value for name, value in small.items()} | {
        f"{name}_ratio": large[name] / small[name] for name in small
    }


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("case", choices=["synthetic", "scaling", "file"])
    options.add_argument("edges", nargs="?")
    options.add_argument("--every", default="month")
    options.add_argument("--groups", type=int, default=10)
    args = options.parse_args()
    if args.case == "scaling":
        figures = scaling()
    elif args.case == "synthetic":
        model = mx.CEMMB(3, degree_corrected=False)
        figures = whole_fit(simulate(model, 0)[0], model)
    elif args.edges is None:
        options.error("the file case needs EDGES")
    else:
        figures = whole_fit(mx.read_network(args.edges).snapshots(args.every), mx.CEMMB(args.groups))
    figures["gigabytes"] = peak_gigabytes()
    print(json.dumps({name: round(value, 4) if isinstance(value, float) else value for name, value in figures.items()}))


if __name__ == "__main__":
    main()
