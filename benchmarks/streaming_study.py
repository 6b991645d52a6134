"""Rerun the experiments of Kobayashi and Eguchi (2014) on the Enron cuts: `streaming_study.py DATA OUT`.

DATA holds enron-a.csv.gz and enron-b.csv.gz. Each run is kept in OUT, so a stopped study goes on where it was.
The tables go to standard output, and the figures to OUT.
"""

import argparse
import re
import sys
import time
from functools import cache
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

import mmsbjax as mx
from mmsbjax.evaluation import rate_of_increase

GROUPS = 30
BASELINE = "incremental Gibbs"
DEFAULT = "default filter"
METHODS = [BASELINE, "particle filter", f"time-dependent {BASELINE}", "time-dependent particle filter"]
COLOURS = dict(zip([*METHODS, DEFAULT], ["#0072B2", "#56B4E9", "#D55E00", "#E69F00", "#009E73"], strict=True))
COLOURS["batch Gibbs"] = "#CC79A7"
GAIN = "rate of increase (%)"

SAMPLE = 30_000  # absent pairs, in each month of a fold
FOLDS, PARTICLES = 5, 24  # the paper's, for its main comparison
FEW_FOLDS, FEW_PARTICLES = 2, 4  # for the rest
ESS_SHARES, THRESHOLDS = (4 / 24, 20 / 24), (0.8, 1.0, 1.2)
# Months count from the first.
REJUVENATIONS, REJUVENATED_MONTHS = (0, 10, 100), 6
BATCH_MONTHS, BATCH_SWEEPS, LONG_REJUVENATIONS = 4, (25, 50), (0, 1000, 10_000)
GROUP_MONTHS, TRIED_GROUPS, GROUP_SWEEPS = 2, (10, 20, 30, 40), 50
LARGE_MONTHS, LARGE_PARTICLES = 5, 2


class Remembering:
    """A method that keeps the facts of its last run, which `evaluate` does not return."""

    def __init__(self, method):
        self.method, self.info = method, {}

    def run(self, model, data, seed):
        pool = self.method.run(model, data, seed)
        self.info = pool.run.info()
        return pool


class Study:
    def __init__(self, data, out):
        self.out = out
        self.network = cache(lambda name: mx.read_network(data / f"{name}.csv.gz"))

    def stored(self, name, folds, compute):
        """`compute(fold)` for each fold, unless an earlier study has left it in the folder."""
        tables = []
        for fold in range(folds):
            path = self.out / "runs" / (re.sub(r"[^\w.=]+", "-", f"{name} fold {fold}") + ".csv")
            if not path.exists():
                started = time.process_time()
                table = compute(fold)
                table.assign(run_cpu_seconds=time.process_time() - started).to_csv(path.with_suffix(".part"))
                path.with_suffix(".part").replace(path)
                print(f"{path.stem}: {time.process_time() - started:.0f} CPU s", file=sys.stderr, flush=True)
            tables.append(pd.read_csv(path, index_col=0))
        return pd.concat(tables, ignore_index=True)

    def evaluate(self, data, fold, *model_and_method, **options):
        return mx.evaluate(data, *model_and_method, only=[fold], sample=SAMPLE, **options)

    def filtered(self, model, folds, data="enron-a", months=None, **settings):
        def compute(fold):
            tracker = mx.ParticleFilter(model, seed=fold, **settings)
            table = self.evaluate(self.network(data).snapshots("month")[:months], fold, tracker=lambda: tracker)
            before = tracker.history[["ess", "discarded"]].rename(lambda interval: interval + 1)
            return table.join(before, on="interval")

        described = " ".join(f"{name}={value}" for name, value in sorted(settings.items()))
        return self.stored(f"{data} {months} {model!r} {described}", folds, compute)

    def paper_filter(self, folds, particles, rejuvenation, share=None, threshold=None, **where):
        settings = {"particles": particles, "sweeps": 0, "rejuvenation": rejuvenation}
        settings |= {"ess_threshold": round(share, 3)} if particles > 1 else {}
        return self.filtered(
            mx.MMSB(GROUPS), folds, forgetting=threshold and mx.Discard(threshold), **settings, **where
        )

    def methods(self, names, folds, particles, rejuvenation, **where):
        """The paper's online methods, with tuned settings."""
        share, threshold = (scores.idxmax() for scores in self.tune())
        runs = {}
        for name in names:
            count, limit = particles if "particle" in name else 1, threshold if "time-dependent" in name else None
            runs[name] = self.paper_filter(folds, count, rejuvenation, share, limit, **where)
        return runs

    def tune(self):
        """Table 2, on one fold: each setting's development score, for the ESS share and then for the threshold."""

        def gain(*settings):
            reference = self.paper_filter(1, 1, 0)
            return rate_of_increase(self.paper_filter(1, *settings), reference, "development").mean()

        shares = pd.Series({share: gain(FEW_PARTICLES, 0, share) for share in ESS_SHARES})
        return shares, pd.Series({limit: gain(1, 0, None, limit) for limit in THRESHOLDS})

    def default(self, folds, **where):
        return self.filtered(mx.DegreeCorrectedMMSB(GROUPS), folds, **where)

    def batch_and_incremental(self):
        """Fig. 8 and 9. The batch sampler starts afresh on the whole past of every month."""
        snapshots, runs = self.network("enron-a").snapshots("month")[:BATCH_MONTHS], {}
        for rejuvenation in LONG_REJUVENATIONS:
            runs[BASELINE, rejuvenation] = self.paper_filter(FEW_FOLDS, 1, rejuvenation, months=BATCH_MONTHS)
        for sweeps in BATCH_SWEEPS:
            method = mx.CollapsedGibbs(sweeps)
            runs["batch Gibbs", sweeps] = self.stored(
                f"enron-a {BATCH_MONTHS} {method}",
                FEW_FOLDS,
                lambda fold, method=method: self.evaluate(snapshots, fold, mx.MMSB(GROUPS), method),
            )
        return runs | {(DEFAULT, 0): self.default(FEW_FOLDS, months=BATCH_MONTHS)}

    def groups_and_psi(self):
        """Table 1, on one network that holds all the months' links."""
        network = self.network("enron-a")
        network = network.between(end=network.snapshots("month")[:GROUP_MONTHS][-1].end)

        def run(model, method):
            def compute(fold):
                remembering = Remembering(method)
                return self.evaluate(network, fold, model, remembering).assign(**remembering.info.get("psi", {}))

            return self.stored(f"enron-a {GROUP_MONTHS} static {model!r} {method}", FEW_FOLDS, compute)

        sampler = mx.CollapsedGibbs(GROUP_SWEEPS)
        runs = {("MMSB", groups): run(mx.MMSB(groups, block_prior="estimate"), sampler) for groups in TRIED_GROUPS}
        return runs | {("DegreeCorrectedMMSB", GROUPS): run(mx.DegreeCorrectedMMSB(GROUPS), mx.Gibbs())}

    def large(self):
        """Fig. 13: one fold, with the settings tuned on enron-a."""
        where = {"data": "enron-b", "months": LARGE_MONTHS}
        return self.methods(METHODS, 1, LARGE_PARTICLES, 0, **where) | {DEFAULT: self.default(1, **where)}


def tested(table, predictor="model"):
    return table[(table.split == "test") & (table.predictor == predictor)].set_index(["fold", "interval"])


def compare(table, reference):
    """Eq. 8 in percent, with its standard error over the paired months and its range over the folds."""
    gain = 100 * rate_of_increase(table, reference)
    months, folds = gain.groupby("interval").mean(), gain.groupby("fold").mean()
    return {"gain": months.mean(), "se": months.sem(), "lowest fold": folds.min(), "highest fold": folds.max()}


def describe(table, reference):
    rows = tested(table)
    seconds = rows.cpu_seconds.groupby("fold").sum()
    figures = {"auc": rows.auc.mean(), "auc sd": rows.auc.groupby("fold").mean().std()}
    figures |= {"ap": rows.average_precision.mean(), "cpu seconds": seconds.iloc[-1]}  # the first fold compiles
    if "ess" in rows:
        figures |= {"median ess": rows.ess.median(), "months with a discard": (rows.discarded > 0).mean()}
    return compare(table, reference) | figures


def tabulate(title, rows):
    table = pd.DataFrame(list(rows.values()), index=pd.Index(list(rows)))
    print(f"\n{title}\n{table.to_string(float_format='{:.4g}'.format)}", flush=True)
    return table


def with_baselines(runs, reference):
    """Each run's figures, then those of the simple rules, which every run scores alike."""
    for name in "constant", "degrees", "own count":
        runs = runs | {name: reference[reference.predictor == name].assign(predictor="model")}
    return {name: describe(run, reference) for name, run in runs.items()}


def contrasts(runs):
    pairs = [(METHODS[a], METHODS[b]) for a, b in ((1, 0), (2, 0), (3, 1), (3, 2))]
    return {f"{a} over {b}": compare(runs[a], runs[b]) for a, b in pairs if a in runs and b in runs}


def panels(count, width=4.6):
    figure = Figure(figsize=(width * count, 3.6), layout="constrained")
    axes = figure.subplots(1, count, squeeze=False)[0]
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def report_batch(study):
    runs = study.batch_and_incremental()
    rows = {name: describe(run, runs[BASELINE, 0]) for name, run in runs.items()}
    table = tabulate("Batch against incremental, by sweeps or rejuvenation (Fig. 8 and 9)", rows)
    figure, axes = panels(2)
    table["range"] = (table["highest fold"] - table["lowest fold"]) / 2
    for axis, score, error, label in zip(axes, ("gain", "auc"), ("range", "auc sd"), (GAIN, "AUC"), strict=True):
        for name, part in table.groupby(level=0, sort=False):
            axis.errorbar(part["cpu seconds"], part[score], part[error], marker="o", color=COLOURS[name], label=name)
            for (_, setting), x, y in zip(part.index, part["cpu seconds"], part[score], strict=True):
                text = f"{setting:,}" * (name != DEFAULT)
                axis.annotate(text, (x, y), xytext=(3, 5), textcoords="offset points", fontsize=8, color=COLOURS[name])
        axis.set(xlabel="CPU seconds", ylabel=label)
    axes[0].legend(frameon=False)
    figure.savefig(study.out / "study-batch.png", dpi=130)


def report_tuning(study):
    shares, limits = study.tune()
    tuned = {f"ESS share {share:.2f}": {"gain": 100 * gain} for share, gain in shares.items()}
    tuned |= {f"threshold {limit}": {"gain": 100 * gain} for limit, gain in limits.items()}
    tabulate("Development pairs (Table 2)", tuned)


def report_online(study):
    tables, months = {}, REJUVENATED_MONTHS
    reference = study.paper_filter(FEW_FOLDS, 1, 0, months=months)
    for rejuvenation in REJUVENATIONS:
        runs = study.methods(METHODS, FEW_FOLDS, FEW_PARTICLES, rejuvenation, months=months)
        runs, title = runs | {DEFAULT: study.default(FEW_FOLDS, months=months)}, f"Rejuvenation {rejuvenation}"
        tables[rejuvenation] = tabulate(f"{title} (Fig. 10)", {name: describe(runs[name], reference) for name in runs})
        tabulate(f"{title}: paired contrasts", contrasts(runs))
    figure, axes = panels(2)
    for axis, names, title in zip(
        axes, (METHODS, [*METHODS, DEFAULT]), ("The paper's methods", "With the default"), strict=True
    ):
        for place, name in enumerate(names):
            gains, errors = ([table.loc[name, column] for table in tables.values()] for column in ("gain", "se"))
            where = [position + (place - (len(names) - 1) / 2) * 0.17 for position in range(len(tables))]
            axis.bar(where, gains, 0.16, yerr=errors, color=COLOURS[name], label=name)
        axis.set(xticks=range(len(tables)), xticklabels=list(tables), xlabel="rejuvenation", ylabel=GAIN, title=title)
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(study.out / "study-online.png", dpi=130)


def report_months(study, name, title, runs):
    """The gain over the incremental sampler in each month, with the folds' range."""
    figure, axes = panels(2)
    times = pd.to_datetime(tested(runs[BASELINE]).time.groupby("interval").first())
    for axis, names in zip(axes, (list(runs)[:-1], runs), strict=True):
        for method in names:
            gain = (100 * rate_of_increase(runs[method], runs[BASELINE])).groupby("interval")
            axis.plot(times, gain.mean(), color=COLOURS[method], label=method)
            axis.fill_between(times, gain.min(), gain.max(), color=COLOURS[method], alpha=0.2, linewidth=0)
        ticks = times[:: len(times) // 6 + 1]
        axis.set(xticks=ticks, xticklabels=ticks.dt.strftime("%b\n%Y"), ylabel=GAIN)
    axes[0].set_title(title)
    axes[1].set_title("With the default")
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(study.out / f"study-{name}.png", dpi=130)


def report_crisis(study):
    runs = study.methods(METHODS, FOLDS, PARTICLES, 0) | {DEFAULT: study.default(FOLDS)}
    report_months(study, "months", "enron-a, rejuvenation 0", runs)
    tabulate("Rejuvenation 0, all months", with_baselines(runs, runs[BASELINE]))
    tabulate("Rejuvenation 0, all months: paired contrasts", contrasts(runs))
    for period, keep in ("before 2001", "time < '2001'"), ("from 2001", "time >= '2001'"):
        tabulate(
            f"Rejuvenation 0, {period} (Fig. 11)", contrasts({name: run.query(keep) for name, run in runs.items()})
        )


def report_groups(study):
    rows = {}
    for name, run in study.groups_and_psi().items():
        part = run[(run.split == "development") & (run.predictor == "model")]
        rows[name] = part.filter(["log_likelihood", "gain", "auc", "absent", "linked"]).agg(["mean", "std"]).unstack()
    tabulate("The number of groups and psi, on development pairs; the gain is over a constant (Table 1)", rows)


def report_large(study):
    runs = study.large()
    tabulate("enron-b, rejuvenation 0 (Fig. 13)", with_baselines(runs, runs[BASELINE]))
    tabulate("enron-b: paired contrasts", contrasts(runs))
    report_months(study, "large", "enron-b, rejuvenation 0", runs)


PARTS = {
    "tuning": report_tuning,
    "months": report_crisis,
    "online": report_online,
    "batch": report_batch,
    "groups": report_groups,
    "large": report_large,
}


def main():
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("data", type=Path)
    options.add_argument("out", type=Path)
    options.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = options.parse_args()
    (args.out / "runs").mkdir(parents=True, exist_ok=True)
    study = Study(args.data, args.out)
    for part in args.parts:
        PARTS[part](study)


if __name__ == "__main__":
    main()
