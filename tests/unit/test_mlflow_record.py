"""The tag in which an MLflow version keeps what Oarlock knows of it."""

import pytest

from oarlock.client.models.mlflow_record import RECORD, read_record, record_tag
from oarlock.core.models import Lineage, ModelEvaluation, ModelFiles, ModelVersion

VERSION = ModelVersion(
    "m",
    source="train:model.json",
    files=ModelFiles("run", "model.json", "sha256:0", 1, 7),
    lineage=Lineage("train", "/out", dirty=False, settings={"env": {"A": "b"}}, metrics={"loss": float("inf")}),
    evaluations=(ModelEvaluation("test", "u", "FAILED", 5.5, values={"f1": 0.5, "set": "a"}, missed=("f1>0.9",)),),
)


def test_the_record_tag_is_read_as_it_was_written():
    assert read_record(record_tag(VERSION)[RECORD]) == VERSION


@pytest.mark.parametrize(
    ("old", "new"),
    [('{"loss":Infinity}', "1"), ('{"A":"b"}', "[]"), ("5.5", "1e99"), (":7", ':"7"'), ("{", "[" * 50_000)],
    ids=["metrics", "variables", "time", "size", "depth"],
)
def test_a_record_tag_that_was_edited_out_of_shape_is_no_record(old, new):
    assert read_record(record_tag(VERSION)[RECORD].replace(old, new, 1)) is None
