"""What the predictor has learned, as saved records. The keys listed here are the format."""

from mmsbjax.field_keys import FieldKeys
from mmsbjax.prediction.activity import Activity
from mmsbjax.prediction.feature_names import validate_feature_names
from mmsbjax.prediction.lessons import Lessons
from mmsbjax.prediction.memory import Memory
from mmsbjax.prediction.predictor import Correction
from mmsbjax.prediction.regression import Regression
from mmsbjax.prediction.skill import Skill
from mmsbjax.prediction.volume import Volume
from mmsbjax.storage.archive import Record

REGRESSION_KEYS = FieldKeys(
    names="names",
    ranges="ranges",
    centre="centre",
    axes="axes",
    component_ranges="component_ranges",
    intercept="intercept",
    linear="linear",
    products="products",
)
SKILL_KEYS = FieldKeys(links="links", scores="scores")
MEMORY_KEYS = FieldKeys(
    counts="counts",
    amounts="amounts",
    last="last",
    recent="recent",
    intervals="intervals",
    times="times",
    unit="unit",
    ages="ages",
    tallies="tallies",
)
ACTIVITY_KEYS = FieldKeys(degrees="degrees", explained="explained", known_share="known_share")
VOLUME_KEYS = FieldKeys(
    links="links",
    sizes="sizes",
    drift="drift",
    losses="losses",
    scored="scored",
    found="found",
    usual="usual",
    trend="trend",
    starts="starts",
)
LESSONS_KEYS = FieldKeys(
    features="features", log_odds="log_odds", boost="boost", linked="linked", ages="ages", fresh="fresh"
)


def correction_record(correction: Correction) -> Record:
    memory = correction.memory
    return {
        "regression": REGRESSION_KEYS.serialize(correction.regression),
        "odds_ratio": correction.odds_ratio,
        "skill": correction.skill and SKILL_KEYS.serialize(correction.skill),
        "memory": memory and MEMORY_KEYS.serialize(memory),
        "activity": memory and ACTIVITY_KEYS.serialize(memory.activity),
        "volume": memory and VOLUME_KEYS.serialize(memory.activity.volume),
    }


def read_correction(record: Record) -> Correction:
    memory, skill = None, record["skill"] and Skill(**SKILL_KEYS.deserialize(record["skill"]))
    if record["memory"] is not None:
        volume = Volume(**VOLUME_KEYS.deserialize(record["volume"]))
        activity = Activity(**ACTIVITY_KEYS.deserialize(record["activity"]), volume=volume)
        memory = Memory(**MEMORY_KEYS.deserialize(record["memory"]), activity=activity)
    regression = Regression(**REGRESSION_KEYS.deserialize(record["regression"]))
    validate_feature_names(regression.names)
    return Correction(regression, record["odds_ratio"], memory, skill)


def read_lessons(record: Record) -> Lessons:
    lessons = Lessons(**LESSONS_KEYS.deserialize(record))
    validate_feature_names(lessons.features)
    return lessons
