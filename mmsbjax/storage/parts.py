"""The records that results and filters share. The keys written here are the format, and owe nothing to field names."""

from mmsbjax.field_keys import FieldKeys
from mmsbjax.inference.mcmc import EdgeGibbsState, PairGibbsState
from mmsbjax.inference.pooling import Pool
from mmsbjax.inference.run import MemberKind, Run
from mmsbjax.models.factors import Factors
from mmsbjax.models.link_function import LinkFunction
from mmsbjax.network.holdout import HiddenBuckets
from mmsbjax.network.observed import Observed
from mmsbjax.storage.archive import Record

EDGE_STATE_KEYS = FieldKeys(
    memberships="memberships",
    activities="activities",
    blocks="blocks",
    degree_shape="evenness",
    rate_scale="volume",
    dispersion_offset="excess_burstiness",
    group_mask="group_mask",
)
PAIR_STATE_KEYS = FieldKeys(
    memberships="memberships",
    blocks="blocks",
    psi="psi",
    roles="roles",
    node_counts="node_counts",
    block_counts="block_counts",
)
STATE_KINDS: dict[str, tuple[type, FieldKeys]] = {
    "links": (EdgeGibbsState, EDGE_STATE_KEYS),
    "pairs": (PairGibbsState, PAIR_STATE_KEYS),
}


def factors_record(factors: Factors) -> Record:
    return {
        "senders": factors.senders,
        "blocks": factors.blocks,
        "receivers": factors.receivers,
        "link": factors.link.value,
        "has_activities": factors.has_activities,
        "two_mode": factors.two_mode,
    }


def read_factors(record: Record) -> Factors:
    link = LinkFunction(record["link"])
    return Factors(
        record["senders"], record["blocks"], record["receivers"], link, record["has_activities"], record["two_mode"]
    )


def observed_record(observed: Observed) -> Record:
    buckets = observed.buckets and {"bucket": observed.buckets.bucket, "hidden": observed.buckets.hidden}
    return {
        "directed": observed.directed,
        "links": observed.links,
        "unobserved": observed.unobserved,
        "buckets": buckets,
        "sides": observed.sides,
    }


def read_observed(record: Record) -> Observed:
    buckets = record["buckets"] and HiddenBuckets(record["buckets"]["bucket"], record["buckets"]["hidden"])
    return Observed(record["directed"], record["links"], record["unobserved"], buckets, record["sides"])


def pool_record(pool: Pool) -> Record:
    return {
        "run": _run_record(pool.run),
        "means": factors_record(pool.means),
        "weights": pool.weights,
        "shares": pool.shares,
        "families": pool.families,
        "linked": pool.linked,
        "views": pool.remembered,
        "shown_as": pool.shown_as,
        "agreement": pool.agreement,
        "memberships": pool.memberships,
        "blocks": pool.blocks,
        "samples": pool.samples and factors_record(pool.samples),
        "sites": pool.sites,
        "group_axes": pool.group_axes,
        "forecasts": pool.forecasts and factors_record(pool.forecasts),
    }


def read_pool(record: Record) -> Pool:
    return Pool(
        run=_read_run(record["run"]),
        means=read_factors(record["means"]),
        weights=record["weights"],
        shares=record["shares"],
        families=record["families"],
        linked=record["linked"],
        remembered=record["views"],
        shown_as=record["shown_as"],
        agreement=record["agreement"],
        memberships=record["memberships"],
        blocks=record["blocks"],
        samples=record["samples"] and read_factors(record["samples"]),
        sites=record["sites"],
        group_axes=record["group_axes"],
        forecasts=record["forecasts"] and read_factors(record["forecasts"]),
    )


def _run_record(run: Run) -> Record:
    return {
        "method": run.method,
        "members": run.kind.value,
        "unit": run.unit,
        "length": run.length,
        "steps_per_draw": run.steps_per_draw,
        "levelled_off": run.levelled_off,
        "ess": run.ess,
        "statistics": run.statistics,
        "learned": run.learned,
    }


def _read_run(record: Record) -> Run:
    return Run(
        method=record["method"],
        kind=MemberKind(record["members"]),
        unit=record["unit"],
        length=record["length"],
        steps_per_draw=record["steps_per_draw"],
        levelled_off=record["levelled_off"],
        ess=record["ess"],
        statistics=record["statistics"],
        learned=record["learned"],
    )


def serialize_states(states: EdgeGibbsState | PairGibbsState) -> Record:
    kind, (_, keys) = next(item for item in STATE_KINDS.items() if isinstance(states, item[1][0]))
    return keys.serialize(states) | {"kind": kind}


def deserialize_states(record: Record) -> EdgeGibbsState | PairGibbsState:
    cls, keys = STATE_KINDS[record["kind"]]
    return cls(**keys.deserialize(record))
