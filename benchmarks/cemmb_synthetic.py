"""The synthetic experiment of Cho, Galstyan and Ver Steeg: 50 nodes, 3 roles, 8 snapshots, A = 3I.

The paper does not give its blocks, noise or susceptibilities. Here they are 0.8 within and 0.05 between, 0.3, and
Beta(2, 5). `recovery` prints each figure's mean and standard deviation over seeds; `influence` counts the verdicts
of the influence test on data from each of its three models.
"""

import argparse
from itertools import permutations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mmsbjax as mx

TRUTH = {"blocks": 0.05 + 0.75 * np.eye(3), "noise": 0.3, "initial_scale": 3**0.5, "initial_mean": 0}
ACTIVITIES = {"level": 3.5, "activity_spread": 0.7, "activity_swing": 0.3}


def simulate(model: mx.CEMMB, seed: int, nodes: int = 50) -> tuple[Any, dict[str, np.ndarray]]:
    susceptibility = np.random.default_rng([seed, 1]).beta(2, 5, nodes)
    pinned = TRUTH | ACTIVITIES if model.degree_corrected else TRUTH
    network, truth = model.simulate(nodes, seed=seed, susceptibility=susceptibility, **pinned)
    return network.snapshots(1), truth


def correlation(first: Any, second: Any) -> float:
    return np.corrcoef(np.ravel(first), np.ravel(second))[0, 1] if np.ptp(second) else np.nan


def scores(posterior: Any, truth: dict[str, np.ndarray]) -> dict[str, float]:
    found, paths = posterior.trajectories.to_numpy(), truth["trajectories"]
    order = list(min(permutations(range(3)), key=lambda order: abs(paths[..., order] - found).sum()))
    paths, true_blocks = paths[..., order], truth["block_probabilities"][-1][np.ix_(order, order)].ravel()
    bounds, blocks = posterior.trajectory_intervals(), posterior.intervals().blocks
    estimate, beta = posterior.susceptibility, truth["susceptibility"]
    return {
        "total variation": np.abs(found - paths).sum(axis=-1).mean() / 2,
        "correlation of changes": correlation(found[-1] - found[0], paths[-1] - paths[0]),
        "coverage of trajectories": float(((bounds.lower <= paths) & (paths <= bounds.upper)).mean()),
        "mean susceptibility": estimate["mean"].mean(),
        "true mean susceptibility": beta.mean(),
        "correlation of susceptibilities": correlation(estimate["mean"], beta),
        "coverage of susceptibilities": ((estimate["lower"] <= beta) & (beta <= estimate["upper"])).mean(),
        "blocks within": np.diag(posterior.blocks).mean(),
        "coverage of blocks": ((blocks["lower"] <= true_blocks) & (true_blocks <= blocks["upper"])).mean(),
        "true blocks within": true_blocks[::4].mean(),
        "noise": posterior.pool.sites["noise"][posterior.pool.shares > 0].mean(),
    }


def draw(posterior: Any, truth: dict[str, np.ndarray], path: Path) -> None:
    """The node that starts nearest each corner, so that the choice does not depend on how well it is recovered."""
    ax = mx.plot.simplex(posterior, nodes=truth["trajectories"][0].argmax(axis=0), truth=truth["trajectories"])
    ax.figure.savefig(path, dpi=90, bbox_inches="tight")


def verdicts(model: mx.CEMMB, nodes: int, seeds: int) -> pd.DataFrame:
    names, rows = {True: "influence", None: "cannot tell", False: "no influence"}, []
    for seed, source in product(range(seeds), ("neighbours", "mean", "none")):
        snapshots, _ = simulate(model.changed(influence=source), seed, nodes)
        test = mx.influence_test(snapshots, model, seed=seed)
        rows.append((source, names[test.influence]))
        print(seed, *rows[-1], "least gaps:", test.table["least_gap"].round(1).tolist(), flush=True)
    return pd.DataFrame(rows, columns=["data", "verdict"]).value_counts().unstack(fill_value=0)


def recovery(model: mx.CEMMB, nodes: int, seeds: int, method: Any, picture: Path | None) -> pd.DataFrame:
    rows = []
    for seed in range(seeds):
        snapshots, truth = simulate(model, seed, nodes)
        posterior = mx.fit(snapshots, model, method, seed=seed)
        rows.append(scores(posterior, truth))
        print(seed, np.round(list(rows[-1].values()), 2).tolist(), flush=True)
        if picture and seed == 0:
            draw(posterior, truth, picture)
    return pd.DataFrame(rows).agg(["mean", "std"]).T.round(3)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("case", choices=["recovery", "influence"])
    options.add_argument("--nodes", type=int, default=50)
    options.add_argument("--seeds", type=int, default=10)
    options.add_argument("--degree-corrected", action="store_true", help="with activities, and about 10 links a node")
    options.add_argument("--nuts", action="store_true", help="two chains of NUTS in place of the default")
    options.add_argument("--picture", type=Path, help="where to draw the first seed's paths")
    args = options.parse_args()
    model, method = mx.CEMMB(3, args.degree_corrected), mx.NUTS(300, 2, 300) if args.nuts else None
    if args.case == "influence":
        print(verdicts(model, args.nodes, args.seeds).to_string())
    else:
        print(recovery(model, args.nodes, args.seeds, method, args.picture).to_string())


if __name__ == "__main__":
    main()
