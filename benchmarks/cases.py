"""mmsbjax's side of the benchmark. Each case runs in a fresh process, so compilation is always on the clock."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import Clock, Split, main, peak_gigabytes, read_counts, read_links
from sklearn.metrics import normalized_mutual_info_score

import mmsbjax as mx

GROUPS = 30
ENDS = ["source", "target"]
MODEL, BERNOULLI = mx.DegreeCorrectedMMSB(GROUPS), mx.MMSB(GROUPS)
fit = mx.fit  # imports the rest of the library now; no tool's imports are timed


def _network(links, **options):
    return mx.Network.from_pandas(pd.DataFrame(links, columns=ENDS), **options)


def _held_out(split, model, method=None):
    clock = Clock()
    with clock():
        posterior = fit(_network(split.training, nodes=range(split.nodes), unobserved=split.hidden), model, method)
    paired = {f"paired_{name}": value for name, value in split.scores(posterior.predict(split.hidden)).items()}
    return (
        split.scores(posterior.predict(split.hidden, pair_effects=False))
        | paired
        | clock
        | {"groups": len(posterior.groups)}
    )


def default_fit(path):
    """With nothing specified, so that the number of groups is found on the clock."""
    return _held_out(Split(path), None)


def given_groups(path):
    return _held_out(Split(path), MODEL)


def weighted_fit(path):
    split, counts, clock = Split(path), read_counts(path), Clock()
    links = pd.DataFrame(split.training, columns=ENDS).assign(rows=counts[*split.training.T])
    with clock():
        network = mx.Network.from_pandas(links, weight="rows", nodes=range(split.nodes), unobserved=split.hidden)
        posterior = fit(network)
    expected = posterior.predict_weight(split.hidden, pair_effects=False)
    return (
        split.scores(posterior.predict(split.hidden, pair_effects=False))
        | split.weight_scores(expected, counts)
        | clock
    )


def whole_fit(path):
    (_, links), clock = read_links(path), Clock()
    with clock():
        fit(_network(links), MODEL)
    return clock


def choice(path):
    (_, links), clock = read_links(path), Clock()
    network = _network(links)
    for name, choose in ("count", mx.count_groups), ("seconds", mx.select_groups):
        with clock(name):
            choose(network)
    return clock


def svi(path):
    return _held_out(Split(path), BERNOULLI, mx.SVI())


def collapsed_sweep(path):
    network, clock = _network(read_links(path)[1]), Clock()
    for name, sweeps in ("compile", 3), ("short", 3), ("long", 63):
        with clock(name):
            fit(network, BERNOULLI, mx.CollapsedGibbs(sweeps))
    return {"seconds": (clock["long"] - clock["short"]) / 60}


def _track(snapshots, tracker):
    """Also the median cost of an update, for each active node and retained link, in the second and last quarters."""
    clock = Clock()
    for index, snapshot in enumerate(snapshots):
        with clock(index):
            tracker.update(snapshot)
    history, seconds = tracker.history, np.array(list(clock.values()))
    work = 3 * history.active_nodes + (history.links - history.discarded).cumsum()
    quarters = [np.median(part) for part in np.array_split(1e6 * seconds / work.to_numpy(), 4)]
    return {
        "seconds": seconds.sum(),
        "intervals": len(history),
        "nodes": history.new_nodes.sum(),
        "early_microseconds": quarters[1],
        "late_microseconds": quarters[3],
    }


def default_filter(path, **settings):
    return _track(mx.read_network(path).snapshots("month"), mx.ParticleFilter(MODEL, **settings))


def many_particles(path):
    return default_filter(path, particles=24)


def long_stream():
    """A thousand intervals of 500 links among 300 nodes, of which 20 are new each time."""
    random = np.random.default_rng(0)
    snapshots = (_network(random.integers(300, size=(500, 2)) + 20 * interval) for interval in range(1000))
    return _track(snapshots, mx.ParticleFilter(mx.DegreeCorrectedMMSB(10)))


def _planted(nodes):
    """Twenty groups, log-normal activities, ten links a node, four fifths of them kept within a group."""
    random = np.random.default_rng(1)
    activity = random.lognormal(0, 0.7, nodes // 20)
    ranks = random.choice(len(activity), (10 * nodes, 2), p=activity / activity.sum())
    groups = random.integers(20, size=(10 * nodes, 2))
    groups[:, 1] = np.where(random.random(10 * nodes) < 0.8, *groups.T)
    labels = random.permutation(nodes)
    return labels[20 * ranks + groups], np.argsort(labels) % 20


def _command(*arguments, cache):
    command = [sys.executable, "-m", "mmsbjax", *map(str, arguments)]
    environment = os.environ | {"MMSBJAX_CACHE": str(cache)}
    subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def _whole(folder, *arguments):
    """A command that writes its results to `folder`, which also keeps what it compiles."""
    clock = Clock()
    with clock():
        _command(*arguments, "--out", folder / "out", cache=folder / "cache")
    report = (folder / "out" / "report.html").stat().st_size / 1e6
    return clock | {"gigabytes": peak_gigabytes(resource.RUSAGE_CHILDREN), "report_megabytes": report}


def command(*arguments):
    with tempfile.TemporaryDirectory() as name:
        first = _whole(Path(name), *arguments)
        shutil.rmtree(Path(name, "out"))
        return first | {"again": _whole(Path(name), *arguments)["seconds"]}


def start_up():
    clock = Clock()
    with clock():
        _command("--help", cache="")
    return clock


def _recovery(posterior, planted):
    found = posterior.pool.memberships.argmax(axis=1)
    return {"nmi": normalized_mutual_info_score(planted[posterior.nodes], found), "groups": len(posterior.groups)}


def large_fit(nodes):
    """`mmsbjax fit` with nothing specified, and everything that follows it."""
    (links, planted), clock = _planted(int(nodes)), Clock()
    pairs = pd.DataFrame(np.random.default_rng(0).choice(links.ravel(), (10**6, 2)), columns=ENDS)
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), Path(name, "out")
        pairs.to_csv(folder / "pairs.csv", index=False)
        pd.DataFrame(links, columns=ENDS).to_csv(folder / "links.csv", index=False)
        figures = _whole(folder, "fit", folder / "links.csv")
        with clock("load"):
            posterior = mx.load(results)
        for step, work in {
            "predict": lambda: posterior.predict(pairs),
            "top_links": lambda: posterior.top_links(100, new_only=True),
            "save": lambda: posterior.save(folder),
            "predict_command": lambda: _command("predict", results, folder / "pairs.csv", cache=folder),
            "top_command": lambda: _command("predict", results, "--top", 100, "--new", cache=folder),
        }.items():
            with clock(step):
                work()
    return figures | clock | _recovery(posterior, planted)


def large_track(nodes):
    """`mmsbjax track` on the same links, spread over two intervals."""
    links, planted = _planted(int(nodes))
    with tempfile.TemporaryDirectory() as name:
        log = Path(name, "log.csv")
        pd.DataFrame(links, columns=ENDS).assign(time=np.arange(len(links)) % 2).to_csv(log, index=False)
        figures = _whole(Path(name), "track", log, "--every", 1, "--until", 2)
        return figures | _recovery(mx.load(Path(name, "out")).posterior, planted)


if __name__ == "__main__":
    main(globals())
