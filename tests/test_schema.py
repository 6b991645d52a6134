"""Saved files depend on pinned keys and names, and not on how the code spells its fields."""

import json
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest

import mmsbjax as mx
from mmsbjax import storage
from mmsbjax.cli.terms import TERMS_KEYS, Terms
from mmsbjax.models.recipes import get_signature
from mmsbjax.network.notes import NOTES_KEYS, Notes
from mmsbjax.network.rows import ROWS_KEYS, Rows
from mmsbjax.prediction.regression import Regression
from mmsbjax.storage import corrections, migrations, parts
from mmsbjax.tracking import records

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "version-2"


@pytest.mark.parametrize(
    ("cls", "keys", "saved_separately"),
    [
        (corrections.Regression, corrections.REGRESSION_KEYS, set()),
        (corrections.Skill, corrections.SKILL_KEYS, set()),
        (corrections.Memory, corrections.MEMORY_KEYS, {"activity"}),
        (corrections.Activity, corrections.ACTIVITY_KEYS, {"volume"}),
        (corrections.Volume, corrections.VOLUME_KEYS, set()),
        (corrections.Lessons, corrections.LESSONS_KEYS, set()),
        (Terms, TERMS_KEYS, set()),
        (Notes, NOTES_KEYS, set()),
        (Rows, ROWS_KEYS, {"nodes"}),
        (parts.EdgeGibbsState, parts.EDGE_STATE_KEYS, {"effects"}),
        (parts.PairGibbsState, parts.PAIR_STATE_KEYS, set()),
        (records.Settings, records.SETTINGS_KEYS, {"forgetting"}),
        (records.RetainedEdges, records.RETAINED_KEYS, set()),
    ],
)
def test_key_table_has_one_key_for_each_field(cls, keys, saved_separately):
    field_names = {field.name for field in fields(cls)} if is_dataclass(cls) else set(cls._fields)
    assert field_names - saved_separately == keys.keys() and len(set(keys.values())) == len(keys)


@pytest.mark.parametrize(("file_name", "key"), [("svi.npz", "regression"), ("filter.npz", "lessons")])
def test_load_rejects_unknown_feature_name(file_name, key, tmp_path):
    readers = {kind: lambda record, kind=kind: (kind, record) for kind in ("posterior", "filter")}
    kind, record = storage.load(FIXTURE_DIRECTORY / file_name, readers)
    if key == "regression":
        record["correction"]["regression"]["names"] = ["model", "renamed"]
    else:
        record["stream"]["lessons"]["features"]["renamed"] = np.zeros(1)
    storage.save(tmp_path, kind, record)
    with pytest.raises(mx.InputError, match="feature 'renamed'"):
        mx.load(tmp_path)


def test_regression_imputes_only_optional_features():
    def build_regression(name):
        return Regression([name], np.array([[0], [9]]), np.ones(1), np.zeros((0, 1)), intercept=2, linear=np.ones(1))

    assert build_regression("short walks")({"model": np.zeros(1)}) == [2]
    with pytest.raises(KeyError, match="cosine"):
        build_regression("cosine")({"model": np.zeros(1)})


@pytest.mark.parametrize(
    ("model_text", "model"),
    [
        ("DegreeCorrectedMMSB(groups=3)", mx.DegreeCorrectedMMSB(3)),
        ("DegreeCorrectedMMSB(groups=(2, 3), weighted=False)", mx.DegreeCorrectedMMSB((2, 3), weighted=False)),
        ("MMSB(groups=2)", mx.MMSB(2)),
        ("MMSB(groups=2, block_prior='estimate', sparsity='paper')", mx.MMSB(2, None, "estimate", "paper")),
        ("MMSB(groups=2, sparsity=1e-05)", mx.MMSB(2, sparsity=1e-5)),
    ],
)
def test_migration_recovers_model_signature_from_text(model_text, model):
    assert migrations._parse_signature(model_text) == json.loads(json.dumps(get_signature(model)))


def test_filter_loads_after_model_repr_changes(monkeypatch):
    monkeypatch.setattr(mx.DegreeCorrectedMMSB, "__repr__", lambda _: "another spelling")
    assert mx.load(FIXTURE_DIRECTORY / "filter.npz").model.groups == 2
    with pytest.raises(mx.InputError, match="cannot go on with"):
        mx.load(FIXTURE_DIRECTORY / "filter.npz", model=mx.DegreeCorrectedMMSB(3))
