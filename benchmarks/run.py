"""Run every benchmark beside the peers, one process at a time, and write the table in docs/benchmarks.md.

That page says how to install the peers and where the networks are published. A peer that is not given is left out.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
FITTED = ("email-eu-core", "collegemsg", "enron-a", "email-eu-core-temporal", "enron-184")
REPEATS = {"enron-184": 3}  # a run of a few seconds varies most
COMMANDS = (
    "demo",
    "fit sampson",
    "fit enron-a",
    "fit ca-condmat --undirected",
    "track enron-a --every month",
    "track email-eu-core-temporal --every month --time-unit s",
)
SIZES = 100_000, 1_000_000

options = argparse.ArgumentParser(description=__doc__)
options.add_argument("data", type=Path, help="the folder of NAME.csv.gz edge lists")
options.add_argument("--graph-tool", help="a Python that has graph-tool")
options.add_argument("--others", help="a Python that has mmsbm and probinet")
options.add_argument("--rscript", help="an Rscript that has lda")
options.add_argument("--resume", type=Path, help="a JSON file that keeps each case's figures, so that a run can go on")
args = options.parse_args()
done = json.loads(args.resume.read_text()) if args.resume and args.resume.exists() else {}


def measure(script, *case, python=sys.executable, cache="", tag=""):
    """A case's figures, or None if the tool is missing. An argument that names a network becomes its path.

    It compiles from nothing, unless it is given a `cache`. A `tag` tells a repeat from the first run.
    """
    name = " ".join(map(str, (script, *case[:3], tag)))
    if python and name not in done:
        print(name, file=sys.stderr, flush=True)
        arguments = [path if (path := args.data / f"{part}.csv.gz").exists() else str(part) for part in case]
        command, environment = [python, HERE / f"{script}.py", *arguments], os.environ | {"MMSBJAX_CACHE": cache}
        run = subprocess.run(command, env=environment, capture_output=True, text=True)
        if run.returncode:
            sys.exit(run.stderr)
        done[name] = json.loads(run.stdout.splitlines()[-1])
        if args.resume:
            args.resume.write_text(json.dumps(done, indent=1))
    return done.get(name)


def seconds(value):
    return f"{value:.0f} s" if value >= 20 else f"{value:.1f} s" if value >= 1 else f"{value:.2g} s"


def cost(figures):
    return f"{seconds(figures['seconds'])}, {figures['gigabytes']:.1f} GB"


def scored(figures, prefix=""):
    return "{:.3f} / {:.3f} / {:.4f}".format(*(figures[prefix + name] for name in ("auc", "ap", "ll")))


def versus(task, ours, peer_name, peer, prefix=""):
    """A row in which both sides have a time and, if they predict, scores."""

    def cell(figures, prefix=""):
        weights = f"; weights {figures['weight_rank']:.2f}" if "weight_rank" in figures else ""
        return seconds(figures["seconds"]) + (f"; {scored(figures, prefix)}" if "auc" in figures else "") + weights

    if peer is None:
        return task, cell(ours, prefix), "", ""
    return task, cell(ours, prefix), f"{peer_name}: {cell(peer)}", f"{peer['seconds'] / ours['seconds']:.1f}"


def default_fits(name):
    """graph-tool's run, ours and ours in a second process. Of repeats, each side has its run of median time."""
    runs = []
    for repeat in range(REPEATS.get(name, 1)):
        with tempfile.TemporaryDirectory() as cache:
            peer = measure("peers", "graph_tool", name, python=args.graph_tool, tag=repeat or "")
            ours = (measure("cases", "default_fit", name, cache=cache, tag=f"{repeat} {turn}") for turn in (1, 2))
            runs.append((peer, *ours))
    sides = zip(*runs, strict=True)
    return [side[0] and sorted(side, key=lambda run: run["seconds"])[len(side) // 2] for side in sides]


def batch_rows():
    for name in FITTED:
        peer, ours, again = default_fits(name)
        yield versus(f"Default fit, `{name}`, K = {ours['groups']:.0f}", ours, "graph-tool", peer)
        yield versus(
            "… in a second process", {"seconds": again["seconds"]}, "graph-tool", peer and {"seconds": peer["seconds"]}
        )
    for name in FITTED[-2:]:
        peer = measure("peers", "graph_tool_weighted", name, python=args.graph_tool)
        yield versus(f"Weighted fit, `{name}`", measure("cases", "weighted_fit", name), "graph-tool, weighted", peer)
    name, ours = FITTED[0], measure("cases", "given_groups", FITTED[0])
    yield versus(f"K = 30, `{name}`", ours, "mmsbm", measure("peers", "mmsbm", name, python=args.others))
    peer = measure("peers", "probinet", name, python=args.others)
    yield versus("… with pair effects", ours, "probinet CRep", peer, "paired_")
    yield versus(
        f"`MMSB` by `SVI`, `{name}`", measure("cases", "svi", name), "NumPyro", measure("peers", "plain_numpyro", name)
    )
    peer = args.rscript and measure("peers", "r_lda", name, args.rscript)
    yield versus(f"A sweep of `CollapsedGibbs`, `{name}`", measure("cases", "collapsed_sweep", name), "R lda", peer)
    peer = measure("peers", "graph_tool_flat", "enron-b", python=args.graph_tool)
    yield versus("K = 30, `enron-b`", measure("cases", "whole_fit", "enron-b"), "graph-tool, flat", peer)
    chosen = measure("cases", "choice", "enron-a")
    yield "`count_groups`, `select_groups`, `enron-a`", f"{seconds(chosen['count'])}, {seconds(chosen['seconds'])}"


def stream_rows():
    peer = measure("peers", "graph_tool", "enron-a", python=args.graph_tool)
    ours = measure("cases", "default_filter", "enron-a")
    yield versus(
        "Default filter, 28 months of `enron-a`", ours, "one graph-tool fit", peer and {"seconds": peer["seconds"]}
    )
    yield "24 particles, `enron-b`", cost(measure("cases", "many_particles", "enron-b"))
    streams = {f"`{name}`": measure("cases", "default_filter", name) for name in ("enron-all", "sx-mathoverflow")}
    for name, run in (streams | {"a simulated stream": measure("cases", "long_stream")}).items():
        task = f"Default filter, {name} ({run['intervals']:,.0f} intervals, {run['nodes']:,.0f} nodes)"
        yield task, f"{cost(run)}; {run['early_microseconds']:.0f} µs a link early, {run['late_microseconds']:.0f} late"
    yield "CEMMB, the paper's synthetic setting", cost(measure("cemmb_speed", "synthetic"))
    yield "CEMMB, 28 months of `enron-a`, K = 10", cost(measure("cemmb_speed", "file", "enron-a"))
    ratio = measure("cemmb_speed", "scaling")
    yield (
        "… a step at ten times the nodes",
        f"{ratio['seconds_per_step_ratio']:.1f} times the time, for {ratio['links_ratio']:.1f} times the links",
    )


def command_rows():
    yield "`mmsbjax --help`", seconds(measure("cases", "start_up")["seconds"])
    for command in COMMANDS:
        run = measure("cases", "command", *command.split())
        yield f"`mmsbjax {command}`", f"{cost(run)}; again, {seconds(run['again'])}"


def scale_rows():
    def recovered(run):
        return f"{cost(run)}; K = {run['groups']:.0f}, NMI {run['nmi']:.3f}; report {run['report_megabytes']:.1f} MB"

    for nodes in SIZES:
        run = measure("cases", "large_fit", nodes)
        yield f"`mmsbjax fit`, {nodes:,} nodes, {10 * nodes:,} links", recovered(run)
    for step, task in ("predict", "`predict`, a million pairs"), ("top", "`top_links(100, new_only=True)`"):
        direct = run["top_links" if step == "top" else step]
        yield f"… {task}", f"{seconds(direct)}; as a command, {seconds(run[f'{step}_command'])}"
    yield "… save, load", f"{seconds(run['save'])}, {seconds(run['load'])}"
    for nodes in SIZES:
        yield f"`mmsbjax track`, {nodes:,} nodes, two intervals", recovered(measure("cases", "large_track", nodes))
    for form, run in measure("reading").items():
        case = f"Reading 10,000,000 rows, CPU time: {form}"
        yield versus(case, {"seconds": run["ours"]}, "pandas", {"seconds": run["pandas"]})


def hardware():
    describe = "import jax; from mmsbjax.threads import count_cores; print(count_cores(), jax.devices()[0].device_kind)"
    cores, device = subprocess.check_output([sys.executable, "-c", describe], text=True).strip().split(" ", 1)
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text()) if listing.exists() else None
    return (
        f"Measured on {cores} cores ({model[1] if model else platform.machine()}), with JAX {version('jax')} on its "
        f"`{device}` device and Python {platform.python_version()}."
    )


rows = [("task", "mmsbjax", "peer", "times as fast"), ("---",) * 4]
rows += [*batch_rows(), *stream_rows(), *command_rows(), *scale_rows()]
table = "\n".join("| " + " | ".join((*row, "", "")[:4]) + " |" for row in rows)
before, _, after = re.split("<!-- /?results -->", PAGE.read_text(encoding="utf-8"))
PAGE.write_text(f"{before}<!-- results -->\n{hardware()}\n\n{table}\n<!-- /results -->{after}", encoding="utf-8")
print(table)
