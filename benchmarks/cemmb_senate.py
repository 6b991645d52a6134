"""The Senate experiment of Cho, Galstyan and Ver Steeg, under the paper's model and the degree-corrected one.

It takes the 43 senators of Congresses 97 to 104, a link where one cosponsored 3 or more of another's bills, and K = 2.
EDGES is Fowler's cosponsorship data as senate-cosponsorship.csv.gz. Beside it lie senate-cosponsorship.nodes.csv
(node, name, party, all_97_104) and senate-cosponsorship.by-congress.csv (time, node, nokken_poole_dim1).
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import mmsbjax as mx

MODELS = {"The paper's model": mx.CEMMB(2, degree_corrected=False), "Degree-corrected": mx.CEMMB(2)}
PARTY_COLOURS = {"R": "#D55E00", "D": "#0072B2"}
RESAMPLES = 2000


def correlation(first: np.ndarray, second: np.ndarray) -> str:
    """Of two tables of Congresses by senators, with a 90% bootstrap interval over the senators."""
    samples = np.random.default_rng(0).integers(first.shape[1], size=(RESAMPLES, first.shape[1]))
    found = [np.corrcoef(first[:, at].ravel(), second[:, at].ravel())[0, 1] for at in [slice(None), *samples]]
    return "{:.2f} ({:.2f} to {:.2f})".format(found[0], *np.quantile(found[1:], [0.05, 0.95]))


def report(posterior: Any, senators: pd.DataFrame, covariates: dict[str, np.ndarray]) -> np.ndarray:
    """Print the findings, and return the memberships of the group that lies towards the best-matching covariate."""
    paths = posterior.trajectories.to_numpy()
    links = [np.corrcoef(paths[..., 0].ravel(), values.ravel())[0, 1] for values in covariates.values()]
    group = int(max(links, key=abs) < 0)
    shares = paths[..., group]
    for name, values in covariates.items():
        print(f"correlation with {name}:", correlation(shares, values))
    moves = (table - table.mean(axis=0) for table in (shares, covariates["ideology"]))
    print("with ideology, within each senator:", correlation(*(m - m.mean(axis=1, keepdims=True) for m in moves)))
    print(f"group {group} is the one above", posterior.intervals().blocks.round(2), sep="\n")

    draws = posterior.to_arviz().posterior["susceptibility"].stack(sample=("chain", "draw"))
    print("mean susceptibility, 5%, 50%, 95%:", np.quantile(draws.mean("node"), [0.05, 0.5, 0.95]).round(3))
    table = posterior.susceptibility.assign(name=senators["name"], rank=lambda t: t["mean"].rank(ascending=False))
    named = [table.index[table["name"].str.contains(name, case=False)][0] for name in ("Specter", "Leahy")]
    print(table.loc[[table["mean"].idxmax(), table["mean"].idxmin(), *named]].round(3))
    print(f"P(Specter's > Leahy's) = {float((draws.sel(node=named[0]) > draws.sel(node=named[1])).mean()):.2f}")
    print(posterior.diagnostics().verdict)
    return shares


def draw(shares: dict[str, np.ndarray], ideology: np.ndarray, parties: pd.Series, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, len(shares), figsize=(8, 3.4), sharey=True, layout="constrained")
    for ax, (name, table) in zip(axes, shares.items(), strict=True):
        for party, colour in PARTY_COLOURS.items():
            chosen = (parties == party).to_numpy()
            ax.plot(ideology[:, chosen], table[:, chosen], color=colour, alpha=0.3, linewidth=0.8)
            ax.scatter(ideology[-1, chosen], table[-1, chosen], s=14, color=colour, label=party, zorder=3)
        ax.set(title=name, xlabel="ideology (liberal to conservative)", ylim=(-0.03, 1.03))
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("membership of one group")
    axes[-1].legend(title="party", frameon=False, loc="lower right")
    figure.savefig(path, dpi=90)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("edges", type=Path)
    options.add_argument("--nuts", action="store_true", help="two chains of NUTS in place of the default")
    options.add_argument("--influence", action="store_true", help="also run the influence test")
    options.add_argument("--picture", type=Path)
    args = options.parse_args()
    stem = args.edges.with_name(args.edges.name.split(".")[0])
    senators = pd.read_csv(f"{stem}.nodes.csv", index_col="node").query("all_97_104 == 1").sort_index()
    scores = pd.read_csv(f"{stem}.by-congress.csv").pivot_table("nokken_poole_dim1", "time", "node")
    network = mx.read_network(args.edges, time="time", weight="count", min_weight=3).subgraph(senators.index)
    snapshots = network.snapshots()
    received = [each.nodes[each.pairs[:, 1]].value_counts().reindex(senators.index, fill_value=0) for each in snapshots]
    covariates = {"ideology": scores[senators.index].to_numpy(), "in-degree": np.array(received)}
    shares = {}
    for name, model in MODELS.items():
        print(f"\n{name}")
        posterior = mx.fit(snapshots, model, mx.NUTS(chains=2) if args.nuts else None)
        shares[name] = report(posterior, senators, covariates)
        if args.influence:
            print(mx.influence_test(snapshots, model))
    if args.picture:
        draw(shares, covariates["ideology"], senators["party"], args.picture)


if __name__ == "__main__":
    main()
