"""A posterior as the `DataTree` that ArviZ takes."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float

from mmsbjax import __version__
from mmsbjax.inference.pooling import Pool
from mmsbjax.inference.run import MemberKind

SAMPLE_DIMS = ("chain", "draw")
GROUP_DIMS = ("group", "source_group", "target_group")
DRAWS_ARE = {
    MemberKind.CHAIN: "Markov chains",
    MemberKind.START: "variational draws",
    MemberKind.PARTICLE: "weighted particles",
}


class Variable(NamedTuple):
    dims: tuple[str, ...]  # of the axes after members and draws
    values: Float[np.ndarray, "members draws ..."]


class Pointwise(NamedTuple):
    """Observations of pairs. The columns of `pairs` become coordinates."""

    pairs: pd.DataFrame
    linked: Bool[np.ndarray, "pairs"]
    log_likelihood: Float[np.ndarray, "members draws pairs"]


def model_variables(pool: Pool, nodes: int) -> dict[str, Variable]:
    """Aligned memberships and blocks, and the program's other sites as they were drawn."""
    memberships, blocks = pool.summarise(pool.kept_samples())
    variables = {
        "memberships": Variable(("node", "group"), memberships),
        "blocks": Variable(("source_group", "target_group"), blocks),
    }
    for name, values in pool.sites.items():
        if values.shape[1] > memberships.shape[1]:
            values = values[:, :: -pool.run.steps_per_draw][:, ::-1]
        name = name.replace("/", ".")  # NumPyro's scopes put slashes in names, and netCDF forbids them
        name += "_site" * (name in (*SAMPLE_DIMS, *GROUP_DIMS, "node"))
        shape = values.shape[2:]
        dims = [f"{name}_dim_{axis}" for axis in range(len(shape))]
        if nodes in shape and nodes != len(pool.blocks):
            dims[shape.index(nodes)] = "node"
        variables[name] = Variable(tuple(dims), values)
    return variables


def export(
    pool: Pool, model: str, variables: dict[str, Variable], labels: dict[str, Any], pointwise: Pointwise | None
) -> Any:
    """Only Markov chains are a `posterior`. Any other method's draws are an `approximation`, with one `chain`."""
    import xarray as xr

    def arranged(values: np.ndarray) -> np.ndarray:
        if pool.run.kind is MemberKind.CHAIN:
            return values
        members = values if pool.run.kind is MemberKind.PARTICLE else values[pool.shares > 0]
        return np.concatenate(members)[None]

    facts = {name: value for name, value in pool.run.info().items() if type(value) in (int, float, str)}
    attributes = facts | {"model": model, "draws_are": DRAWS_ARE[pool.run.kind]}
    attributes |= {"inference_library": "mmsbjax", "inference_library_version": __version__}

    def dataset(variables: dict[str, Variable], **coordinates: Any) -> xr.Dataset:
        arrays = {name: ((*SAMPLE_DIMS, *dims), arranged(values)) for name, (dims, values) in variables.items()}
        found = xr.Dataset(arrays, coordinates, attributes)
        return found.assign_coords({dim: np.asarray(labels.get(str(dim), range(n))) for dim, n in found.sizes.items()})

    data = xr.DataTree()
    data["posterior" if pool.run.kind is MemberKind.CHAIN else "approximation"] = dataset(variables)
    if statistics := _statistics(pool):
        data["sample_stats"] = dataset({name: Variable((), values) for name, values in statistics.items()})
    if pointwise is not None:
        ends = {str(name): ("pair", column.to_numpy()) for name, column in pointwise.pairs.items()}
        data["log_likelihood"] = dataset({"link": Variable(("pair",), pointwise.log_likelihood)}, **ends)
        observed = {"link": ("pair", pointwise.linked.astype(np.int8))}
        data["observed_data"] = xr.Dataset(observed, ends | {"pair": np.arange(len(pointwise.linked))}, attributes)
    return data


def _statistics(pool: Pool) -> dict[str, Float[np.ndarray, "members draws"]]:
    if pool.run.kind is not MemberKind.CHAIN:
        return {"weight": pool.weights[:, None]} if pool.run.kind is MemberKind.PARTICLE else {}
    statistics = {}
    for name, trace in pool.run.statistics.items():
        if name == "elbo":  # of the optimisation that came before the chains
            continue
        kept = np.arange(trace.shape[1])[:: -pool.run.steps_per_draw][::-1]
        if name == "diverging":  # thinning must not hide a divergence
            statistics[name] = np.logical_or.reduceat(trace, np.r_[0, kept[:-1] + 1], axis=1)
        else:  # to ArviZ, `log_likelihood` means the pointwise one
            statistics["total_" * (name == "log_likelihood") + name] = trace[:, kept]
    return statistics
