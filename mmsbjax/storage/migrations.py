"""Older files, restated as today's records. This is the only code that knows an earlier format.

A migration works on plain dictionaries and arrays, so it stays true however the classes change.
"""

import ast
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

type Saved = tuple[str, dict[str, Any]]  # a kind, and its record

AGREEMENT_IN_VERSION_1 = 0.8


def migrate(version: int, kind: str, record: dict[str, Any]) -> Saved:
    for step in MIGRATIONS[version - 1 :]:
        kind, record = step(kind, record)
    return kind, record


def _from_version_1(kind: str, old: dict[str, Any]) -> Saved:
    """Version 1 held the library's classes of the time, field by field."""
    if kind == "filter":
        if isinstance(job := old["attachments"].get("track"), dict) and "terms" in job:
            job["terms"] |= {"exports": None, "since": None, "split": None, "weighted": False, "two_mode": False}
            job |= {"senders": [], "exports": np.empty(0, np.uint64)}
        return kind, old | {"settings": _settings(old["settings"]), "stream": old["stream"] and _stream(old["stream"])}
    record = {name: old[name] for name in ("nodes", "model", "group_names")}
    record |= {"observed": _observed(old["observed"]), "attributes": {}, "weight_unit": None, "covariates": None}
    record |= {"pool": _pool(old["draws"]), "correction": _correction(old["effects"], old)}
    if "by_time" not in old:
        return kind, record | {"timeline": old["timeline"]}
    pool, by_time, frames = record["pool"], old["by_time"], old["timeline"]["frames"]
    pool |= {"forecasts": pool["means"], "means": _factors(by_time["means"]), "blocks": by_time["blocks"]}
    pool["memberships"] = np.stack([frame["memberships"] for frame in frames])
    pool["group_axes"] = {"trajectories": 1, "initial_mean": 1}
    pool["group_axes"] |= {name: pool["sites"][name].ndim - 2 for name in ("initial_scale", "noise")}
    return "snapshots", record | {
        "times": [frame["time"] for frame in frames],
        "snapshots": list(map(_observed, old["snapshots"])),
        "present": old["presence"],
        "susceptibility": by_time["susceptibility"],
    }


def _factors(old: dict[str, Any]) -> dict[str, Any]:
    arrays = {name: old[name] for name in ("senders", "blocks", "receivers")}
    link = "poisson" if old["poisson"] else "bernoulli"
    return arrays | {"link": link, "has_activities": old["poisson"], "two_mode": False}


def _observed(old: dict[str, Any]) -> dict[str, Any]:
    return old | {"sides": None}


def _correction(old: dict[str, Any], owner: dict[str, Any]) -> dict[str, Any]:
    if "odds_ratio" in old:
        return old | {"regression": _regression(None)} | dict.fromkeys(["skill", "memory", "activity", "volume"])
    times, keys, ages = _recalled(owner, old["intervals"])
    at, recent = np.searchsorted(owner["observed"]["links"], keys), np.ones(len(old["last"]), np.uint64)
    before_last = ages - (old["intervals"] - old["last"][at])
    np.bitwise_or.at(recent, at, np.uint64(1) << before_last.astype(np.uint64))
    memory = old | {"recent": recent, "times": times[-64:], "amounts": old["counts"], "unit": None}
    memory |= {"ages": np.empty((0, 3), np.float32), "tallies": np.empty((0, 2, 2), np.float32)}
    # Only a filter kept its nodes' activity, and only a filter needs it.
    nobody = {"degrees": np.empty((0, 2, 3), np.float32), "explained": np.zeros((2, 6)), "known_share": 1.0}
    activity = owner.get("activity", nobody)
    return {
        "regression": _regression(old["coefficients"], owner["observed"]["directed"]),
        "odds_ratio": 1.0,
        "skill": None,
        "memory": memory,
        "activity": activity,
        "volume": _volume(activity.get("volume", 0), owner.get("history", [])),
    }


def _regression(old: np.ndarray | None, directed: bool = True) -> dict[str, Any]:
    """Pairs with a past had an intercept and a slope of their own, and five features for each direction."""
    names, intercept, linear, products = [], 0.0, np.zeros(0), np.zeros((0, 0))
    if old is not None:
        own = ["linked", "age", "share lately", "share earlier", "times"]
        names = ["model", "past", *own, *[f"reverse {name}" for name in own] * directed]
        intercept, linear = old[0], np.r_[old[1], old[2] - old[0], old[4:]][: len(names)]
        products = np.array([[0, old[3] - old[1]], [0, 0]])
    unbounded = np.array([[-np.inf], [np.inf]])
    return {
        "names": names,
        "ranges": unbounded.repeat(len(names), axis=1),
        "centre": np.zeros(len(names)),
        "axes": np.eye(len(products), len(names)),
        "component_ranges": unbounded.repeat(len(products), axis=1),
        "intercept": float(intercept),
        "linear": linear,
        "products": products,
    }


def _recalled(owner: dict[str, Any], intervals: int) -> tuple[list[Any], np.ndarray, np.ndarray]:
    """The starts of the intervals that had links, and the keys and ages of such of their links as the file holds."""
    frames, nothing = owner["timeline"]["frames"], np.zeros(0, np.int64)
    if "snapshots" in owner:
        linked = [
            (frame["time"], each["links"])
            for frame, each in zip(frames, owner["snapshots"], strict=True)
            if len(each["links"])
        ]
        starts, links = zip(*linked, strict=True)
        return list(starts), np.concatenate(links), np.repeat(np.arange(intervals)[::-1], list(map(len, links)))
    if "history" not in owner:  # a filter's posterior, saved alone, knows the times of its frames at most
        return [None] * intervals, nothing, nothing
    times = [row["time"] for row in owner["history"] if row["links"]]
    if owner["cloud"] is None:
        return times, nothing, nothing
    records = owner["cloud"]["records"]
    source, target = records["pairs"].astype(np.int64).T
    return times, source << 32 | target, records["ages"]


def _pool(old: dict[str, Any]) -> dict[str, Any]:
    run, agreement = _run(old), old["agreement"]
    # The members whose draws gave its intervals.
    eligible = {"chain": 1.0, "particle": old["weights"], "start": np.arange(len(agreement)) == agreement.argmax()}
    return {name: old[name] for name in ("weights", "agreement", "memberships", "blocks", "sites")} | {
        "run": run,
        "means": _factors(old["means"]),
        "shares": _shares(agreement, eligible[run["members"]]),
        "samples": old["draws"] and _factors(old["draws"]),
        "families": np.arange(len(agreement)) * (run["members"] != "particle"),
        "linked": np.ones(len(old["memberships"]), bool),  # its blocks took every node for a member
        "views": old["memberships"][None] if run["members"] == "particle" else None,
        "shown_as": None,
        "group_axes": {},
        "forecasts": None,
    }


def _shares(agreement: np.ndarray, weights: Any) -> np.ndarray:
    shares = weights * (agreement >= min(AGREEMENT_IN_VERSION_1, agreement.max()))
    return shares / shares.sum()


def _run(old: dict[str, Any]) -> dict[str, Any]:
    method, info, statistics = old["method"], old["info"], old["statistics"]
    unit = {"SVI": "steps", "NUTS": "draws", "ParticleFilter": "intervals"}.get(method, "sweeps")
    return {
        "method": method,
        "members": "chain" if old["markov"] else "particle" if method == "ParticleFilter" else "start",
        "unit": unit,
        "length": info[unit] if unit in info else statistics["log_likelihood"].shape[1],
        "steps_per_draw": info.get("steps_a_draw", 1),
        "levelled_off": "levelled off" in info["stopped"] if "stopped" in info else None,
        "ess": info.get("ess"),
        "statistics": statistics,
        "learned": {name: info[name] for name in ("evenness", "psi") if name in info},
    }


def _settings(old: dict[str, Any]) -> dict[str, Any]:
    forgetting = old.pop("forgetting") or {}
    return old | {
        "islands": None,
        "half_life": forgetting.get("half_life"),
        "discard_threshold": forgetting.get("threshold"),
    }


def _stream(old: dict[str, Any]) -> dict[str, Any]:
    correction = _correction(old.pop("memory"), old)
    return old | {
        "views": old["memberships"][None],
        "correction": correction,
        "observed": _observed(old["observed"]),
        "attributes": {},
        "weighted": False,
        "lessons": None,
        "cloud": old["cloud"] and _cloud(old["cloud"]),
    }


def _volume(links: int, history: list[dict[str, Any]]) -> dict[str, Any]:
    """Every level starts at the links of the last interval that had any, which was the whole forecast."""
    sizes, slots = np.full((2, 4), float(links > 0)), np.zeros(24 + 7)
    levels = {"links": links * sizes, "sizes": sizes, "drift": 0 * sizes, "losses": np.zeros((2, 2, 4)), "scored": 0.0}
    starts = [row["time"] for row in history[-3:]] if links else []
    return levels | {"found": slots, "usual": slots, "trend": np.array([links, links > 0], float), "starts": starts}


def _cloud(old: dict[str, Any]) -> dict[str, Any]:
    states, log_weights = old["particles"]["states"], old["particles"]["log_weights"]
    links = {"kind": "links", "volume": np.ones((), np.float32), "excess_burstiness": np.ones((), np.float32)}
    return {name: old[name] for name in ("active", "present", "exposures", "agreement")} | {
        "states": [state | ({"kind": "pairs"} if "roles" in state else links) for state in states],
        "log_weights": log_weights,
        "islands": np.zeros(len(states), int),
        "retained": old["records"] | {"amounts": None},
        "sites": {},
        "weight_unit": None,
        "means": _factors(old["means"]),
        "samples": _factors(old["draws"]),
    }


def _from_version_2(kind: str, record: dict[str, Any]) -> Saved:
    """Only filters differ. Version 2 had a list of states, and left some values for its readers to supply."""
    if kind != "filter":
        return kind, record
    settings, stream, attachments = record["settings"], record["stream"], record["attachments"]
    settings["islands"] = settings["islands"] or (min(settings["particles"], 4) if settings["sweeps"] else 1)
    if stream and stream["lessons"] is None:
        no_values = np.zeros(0, np.float32)
        no_examples = {"log_odds": no_values, "boost": no_values, "linked": np.zeros(0, bool)}
        stream["lessons"] = {"features": {}, **no_examples, "ages": np.zeros(0, np.int32), "fresh": 0}
    if cloud := stream and stream["cloud"]:
        cloud["reinitialize"] = len(stream["views"]) != settings["islands"]  # a version 1 filter was one island
        cloud["particles"] = _stack_states(cloud.pop("states"), stream["observed"]["sides"] is not None)
    if isinstance(job := attachments.get("track"), dict) and "terms" in job:
        _complete_job(job)
        if selection := job.pop("choice"):
            attachments["group_selection"] = selection
    return kind, record | {"signature": _parse_signature(record["model"])}


def _stack_states(states: list[dict[str, Any]], two_mode: bool) -> dict[str, Any]:
    stacked = {key: np.stack([state[key] for state in states]) for key in states[0] if key != "kind"}
    if (kind := states[0]["kind"]) == "links":
        sizes = np.array(states[0]["blocks"].shape[: 1 + two_mode])
        stacked["group_mask"] = np.tile(np.arange(sizes.max()) < sizes[:, None], (len(states), 1, 1))
    return stacked | {"kind": kind}


def _complete_job(job: dict[str, Any]) -> None:
    job["terms"] = dict.fromkeys(["sweeps", "lookback", "fdr"]) | job["terms"]
    settings = json.loads(job["held"]["settings"].tobytes())
    defaults: dict[str, Any] = {"attributes": [], "ignored_attributes": [], "node_column": None}
    settings["notes"] = defaults | {"unmatched_rows": 0, "unlisted_nodes": 0} | settings["notes"]
    job["held"]["settings"] = np.frombuffer(json.dumps(settings).encode(), np.uint8)


def _parse_signature(model_text: str) -> dict[str, Any]:
    """From text such as `MMSB(groups=3, sparsity=0.4)`, which is parsed and never evaluated."""
    name = model_text.partition("(")[0]
    matches = re.findall(r"(\w+)=(\(.*?\)|[^,)]+)", model_text)
    given = {key: ast.literal_eval(value) for key, value in matches}
    signature = {"class": name, "groups": np.asarray(given["groups"]).tolist()}
    if name == "MMSB":
        return signature | {"sparsity": given.get("sparsity", 0.0), "estimates_psi": "block_prior" in given}
    return signature | {"weighted": given.get("weighted")}


MIGRATIONS: list[Callable[[str, dict[str, Any]], Saved]] = [_from_version_1, _from_version_2]
