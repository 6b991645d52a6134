"""Results as saved records. The keys written here are the format: see docs/format.md before changing one."""

from typing import Any

import pandas as pd

from mmsbjax.inference.pooling import Pool
from mmsbjax.network import attributes, sides
from mmsbjax.posterior.timeline import Frame, Timeline
from mmsbjax.storage import corrections, parts
from mmsbjax.storage.archive import Record


def posterior_record(posterior: Any) -> Record:
    return _common_record(posterior, posterior.pool) | {
        "timeline": posterior.timeline and timeline_record(posterior.timeline)
    }


def read_posterior(record: Record) -> dict[str, Any]:
    timeline = record["timeline"] and read_timeline(record["timeline"])
    return _read_common(record) | {"pool": parts.read_pool(record["pool"]), "timeline": timeline}


def snapshot_fit_record(posterior: Any) -> Record:
    return _common_record(posterior, posterior.by_time) | {
        "times": [frame.time for frame in posterior.timeline.frames],
        "snapshots": [parts.observed_record(snapshot) for snapshot in posterior.snapshots],
        "present": posterior.presence,
        "susceptibility": posterior.pulls,
    }


def read_snapshot_fit(record: Record) -> dict[str, Any]:
    return _read_common(record) | {
        "by_time": parts.read_pool(record["pool"]),
        "times": record["times"],
        "snapshots": [parts.read_observed(snapshot) for snapshot in record["snapshots"]],
        "presence": record["present"],
        "pulls": record["susceptibility"],
    }


def timeline_record(timeline: Timeline) -> Record:
    frames = [
        {"interval": frame.interval, "time": frame.time, "memberships": frame.memberships, "links": frame.links}
        for frame in timeline.frames
    ]
    return {"budget": timeline.budget, "stride": timeline.stride, "frames": frames}


def read_timeline(record: Record) -> Timeline:
    frames = [Frame(each["interval"], each["time"], each["memberships"], each["links"]) for each in record["frames"]]
    return Timeline(record["budget"], record["stride"], frames)


def _common_record(posterior: Any, pool: Pool) -> Record:
    return {
        "nodes": sides.plain(posterior.nodes),
        "attributes": attributes.to_record(posterior.attributes),
        "weight_unit": posterior.weight_unit,
        "covariates": None if posterior.covariates is None else posterior.covariates.to_dict("list"),
        "model": posterior.model,
        "group_names": posterior.group_names,
        "pool": parts.pool_record(pool),
        "observed": parts.observed_record(posterior.observed),
        "correction": corrections.correction_record(posterior.correction),
    }


def _read_common(record: Record) -> dict[str, Any]:
    nodes = sides.marked(record["nodes"], record["observed"]["sides"])
    return {
        "nodes": nodes,
        "attributes": attributes.from_record(record["attributes"], nodes),
        "weight_unit": record["weight_unit"],
        "covariates": record["covariates"] and pd.DataFrame(record["covariates"]),
        "model": record["model"],
        "group_names": record["group_names"],
        "observed": parts.read_observed(record["observed"]),
        "correction": corrections.read_correction(record["correction"]),
    }
