"""`mmsbjax evaluate`."""

from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

import mmsbjax as mx
from mmsbjax.cli.console import print_csv, print_table
from mmsbjax.cli.models import ModelName, ModelPlan, build_method, require_links, snapshots
from mmsbjax.cli.options import (
    Covariates,
    EdgeFile,
    Groups,
    Method,
    Model,
    Seed,
    Sweeps,
    Weighted,
    parse_covariates,
    parse_groups,
    reads_edges,
)
from mmsbjax.errors import InputError
from mmsbjax.words import score_text

FOLDS = 5
FORMATS: dict[str, Callable[[float], str]] = {
    "log_likelihood": "{:.5g}".format,
    "gain": "{:.1%}".format,
    "auc": score_text,
    "average_precision": score_text,
}
ERROR_FORMATS = FORMATS | {"log_likelihood": "{:.2g}".format}


@reads_edges
def evaluate(
    edges: EdgeFile,
    every: Annotated[
        str | None, Option(metavar="LENGTH", help="Score each interval of this length from those before it.")
    ] = None,
    groups: Groups = None,
    model: Model = ModelName.DegreeCorrectedMMSB,
    method: Method = None,
    sweeps: Sweeps = None,
    weighted: Weighted = None,
    covariates: Covariates = None,
    folds: Annotated[int | None, Option(min=2, max=100, metavar="N", help=f"By default {FOLDS}.")] = None,
    forecast: Annotated[
        bool, Option("--forecast", help="With --every, hold no pair out, so that a pair's history counts.")
    ] = False,
    csv: Annotated[
        bool, Option("--csv", help="Print every fold and interval as CSV, in place of the summary.")
    ] = False,
    seed: Seed = 0,
) -> None:
    """Score a model on held-out pairs, beside simple baselines."""
    plan, count = ModelPlan(model, weighted, parse_covariates(covariates)), parse_groups(groups)
    plan.check_method(method, sweeps)
    if forecast and (every is None or folds is not None):
        raise InputError("--forecast needs --every, and has no folds. Give --every, and leave out --folds.")
    if every is not None and sweeps is not None and method is None:
        raise InputError("--sweeps with --every would refit at each interval. Add --method gibbs, or leave it out.")
    network = edges.read()
    require_links(network)
    plan.check_network(network, count)
    data = snapshots(network, every) if every is not None or model is ModelName.CEMMB else network
    folds = None if forecast else folds or FOLDS
    plan.announce(network)
    if count is None:
        from mmsbjax.evaluation.folds import make_folds

        count = plan.count_groups(make_folds(network, folds or 1, seed)[0].training(network))
    table = mx.evaluate(data, plan.build(count), build_method(method, sweeps), folds=folds, seed=seed)
    if csv:
        print_csv(table)
    else:
        _summarize(table)


def _summarize(table: Any) -> None:
    from mmsbjax.evaluation import summarize

    summary = summarize(table)
    shown = summary[["seconds"]].copy()
    for position, (score, form) in enumerate(FORMATS.items()):
        cells = summary[score].map(form)
        if f"{score}_se" in summary:
            cells += " (" + summary[f"{score}_se"].map(ERROR_FORMATS[score]) + ")"
        shown.insert(position, score, cells)
    errors = f", with standard errors over {table.fold.nunique()} folds" * (table.fold.nunique() > 1)
    print_table(f"{table.attrs['model']} on test pairs{errors}. Higher is better.", shown.reset_index(), seconds=".1f")
