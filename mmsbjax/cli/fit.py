"""`mmsbjax fit`."""

from typing import Annotated

from typer import Option

import mmsbjax as mx
from mmsbjax.cli.console import print_changes
from mmsbjax.cli.models import ModelName, ModelPlan, build_method, require_links, snapshots
from mmsbjax.cli.options import (
    Covariates,
    EdgeFile,
    Groups,
    Method,
    Model,
    Out,
    Seed,
    Sweeps,
    Weighted,
    parse_covariates,
    parse_groups,
    reads_edges,
)
from mmsbjax.errors import InputError


@reads_edges
def fit(
    edges: EdgeFile,
    out: Out,
    groups: Groups = None,
    model: Model = ModelName.DegreeCorrectedMMSB,
    method: Method = None,
    sweeps: Sweeps = None,
    weighted: Weighted = None,
    covariates: Covariates = None,
    every: Annotated[
        str | None, Option(metavar="LENGTH", help="For cemmb: a snapshot's length, such as month.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Find a network's groups, and write tables and a report."""
    from mmsbjax.cli.folder import Folder
    from mmsbjax.cli.results import publish_fit

    plan, count = ModelPlan(model, weighted, parse_covariates(covariates)), parse_groups(groups)
    plan.check_method(method, sweeps)
    if every is not None and model is not ModelName.CEMMB:
        raise InputError("--every needs a model of time. Add --model cemmb, or use `mmsbjax track`.")
    folder = Folder(out, "fit")
    network = edges.read()
    require_links(network)
    plan.check_size(network, count)
    plan.check_network(network, count)
    data = snapshots(network, every) if model is ModelName.CEMMB else network
    plan.announce(network)
    with folder.locked():
        count = count or plan.count_groups(network)
        posterior = mx.fit(data, plan.build(count), build_method(method, sweeps), seed=seed)
        publish_fit(folder, posterior, network)
    print(posterior)
    if isinstance(posterior, mx.DynamicPosterior):
        print_changes(posterior)
