"""A filter as saved records. The keys written here are the format: see docs/format.md before changing one."""

from typing import Any

import numpy as np

from mmsbjax.field_keys import FieldKeys
from mmsbjax.inference.mcmc.base import Kernel
from mmsbjax.inference.runtime.devices import fetch
from mmsbjax.inference.runtime.replicas import map_in_place
from mmsbjax.inference.smc.forgetting import Decay, Discard
from mmsbjax.network import Holdout, attributes, sides
from mmsbjax.posterior.records import read_timeline, timeline_record
from mmsbjax.storage import corrections, parts
from mmsbjax.storage.archive import Record
from mmsbjax.tracking.retained import RetainedEdges
from mmsbjax.tracking.slots import reindex_particle
from mmsbjax.tracking.stream import Mask, ParticleSet, Settings, Stream, Surprises

SETTINGS_KEYS = FieldKeys(
    particles="particles",
    islands="islands",
    sweeps="sweeps",
    rejuvenation="rejuvenation",
    ess_threshold="ess_threshold",
    seed="seed",
)
RETAINED_KEYS = FieldKeys(pairs="pairs", ages="ages", masks="kept", log_scores="scores", amounts="amounts")
PARTICLE_SET_KEYS = FieldKeys(
    log_weights="log_weights",
    islands="islands",
    active="active",
    present="present",
    exposures="exposures",
    agreement="agreement",
    sites="sites",
    weight_unit="weight_unit",
    reinitialize="reinitialize",
)


def settings_record(settings: Settings) -> Record:
    forgetting = settings.forgetting
    return SETTINGS_KEYS.serialize(settings) | {
        "half_life": forgetting.half_life if isinstance(forgetting, Decay) else None,
        "discard_threshold": forgetting.threshold if isinstance(forgetting, Discard) else None,
    }


def read_settings(record: Record) -> dict[str, Any]:
    """As arguments of `ParticleFilter`."""
    half_life, threshold = record["half_life"], record["discard_threshold"]
    forgetting = Decay(half_life) if half_life else Discard(threshold) if threshold else None
    return SETTINGS_KEYS.deserialize(record) | {"forgetting": forgetting}


def stream_record(stream: Stream, kernel: Kernel) -> Record:
    mask, surprises = stream.mask, stream.surprises
    return {
        "nodes": sides.plain(stream.nodes),
        "attributes": attributes.to_record(stream.attributes),
        "weighted": stream.weighted,
        "memberships": stream.memberships,
        "views": stream.views,
        "observed": parts.observed_record(stream.observed),
        "mask": {
            "sources": mask.sources,
            "targets": mask.targets,
            "holdout": mask.holdout and {"hidden": mask.holdout.hidden, "seed": mask.holdout.seed},
        },
        "timeline": timeline_record(stream.timeline),
        "correction": corrections.correction_record(stream.correction),
        "lessons": corrections.LESSONS_KEYS.serialize(stream.lessons),
        "cloud": stream.particle_set and _serialize_particle_set(stream.particle_set, kernel),
        "surprises": surprises
        and {"pairs": surprises.pairs, "probability": surprises.probability, "new_node": surprises.new_node},
        "history": stream.history,
        "last_fit": stream.last_fit,
        "end": stream.end,
    }


def read_stream(record: Record) -> Stream:
    mask, surprises = record["mask"], record["surprises"]
    holdout = mask["holdout"] and Holdout(mask["holdout"]["hidden"], mask["holdout"]["seed"])
    nodes = sides.marked(record["nodes"], record["observed"]["sides"])
    return Stream(
        nodes=nodes,
        attributes=attributes.from_record(record["attributes"], nodes),
        weighted=record["weighted"],
        memberships=record["memberships"],
        views=record["views"],
        observed=parts.read_observed(record["observed"]),
        mask=Mask(mask["sources"], mask["targets"], holdout),
        timeline=read_timeline(record["timeline"]),
        correction=corrections.read_correction(record["correction"]),
        lessons=corrections.read_lessons(record["lessons"]),
        particle_set=record["cloud"] and _deserialize_particle_set(record["cloud"]),
        surprises=surprises and Surprises(surprises["pairs"], surprises["probability"], surprises["new_node"]),
        history=record["history"],
        last_fit=record["last_fit"],
        end=record["end"],
    )


def _serialize_particle_set(particle_set: ParticleSet, kernel: Kernel) -> Record:
    """Without the padding, which an update adds again."""
    static, order = (kernel, particle_set.means.shape[:2]), np.arange(len(particle_set.active))
    particles = map_in_place(reindex_particle, (fetch(particle_set.particles),), (order,), static)
    return PARTICLE_SET_KEYS.serialize(particle_set) | {
        "particles": parts.serialize_states(particles),
        "retained": RETAINED_KEYS.serialize(particle_set.retained),
        "means": parts.factors_record(particle_set.means),
        "samples": parts.factors_record(particle_set.samples),
    }


def _deserialize_particle_set(record: Record) -> ParticleSet:
    return ParticleSet(
        particles=parts.deserialize_states(record["particles"]),
        retained=RetainedEdges(**RETAINED_KEYS.deserialize(record["retained"])),
        means=parts.read_factors(record["means"]),
        samples=parts.read_factors(record["samples"]),
        **PARTICLE_SET_KEYS.deserialize(record),
    )
