"""One chain on several virtual CPU devices: the memory on each, and the time of a sweep. Prints a Markdown table.

python benchmarks/shards.py
"""

import os
import subprocess
import sys
import time

import numpy as np

NODES, GROUPS, SWEEPS = 200_000, 20, 5


def measure():
    import jax

    import mmsbjax as mx
    from mmsbjax.inference.mcmc.edge_gibbs import EDGE_KERNEL
    from mmsbjax.inference.runtime import compilation
    from mmsbjax.inference.runtime.chains import Chains, ShardedChains
    from mmsbjax.models.links import LinkData

    random, devices = np.random.default_rng(0), jax.device_count()
    ends = GROUPS * random.integers(NODES // GROUPS, size=(10 * NODES, 2)) + random.integers(
        GROUPS, size=(10 * NODES, 1)
    )
    data = LinkData.from_network(mx.Network.from_positions(range(NODES), ends))
    model = mx.DegreeCorrectedMMSB(GROUPS)
    chain = (ShardedChains if devices > 1 else Chains)(EDGE_KERNEL, model, data, len(ends), 1, (0,))
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        chain.advance(SWEEPS)
        seconds.append((time.perf_counter() - start) / SWEEPS)
    sweeps = [program for program in compilation._PROGRAMS.values() if "run_sweep" in program.as_text()]
    used = max((program.memory_analysis() for program in sweeps), key=lambda sizes: sizes.temp_size_in_bytes)
    megabytes = (used.argument_size_in_bytes + used.output_size_in_bytes + used.temp_size_in_bytes) / 1e6
    print(f"| {devices} | {megabytes:.0f} MB | {min(seconds):.2f} s |")


if sys.argv[1:]:
    measure()
else:
    print("| devices | memory on each | a sweep |\n| --- | --- | --- |", flush=True)
    for devices in 1, 2, 4, 8:
        settings = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices), "MMSBJAX_CACHE": ""}
        subprocess.run([sys.executable, __file__, "one"], env=os.environ | settings, check=True)
