"""Real Spark, with the settings that published applications have."""

import pytest

from tests.manifests import application, save
from tests.slow.spark import QUICK_JVM
from tests.support import need_module, oarlock, write_files

pytestmark = pytest.mark.slow

PROGRAM = """
import os
from pyspark import SparkContext
print("spills to", *SparkContext().parallelize([1], 1).map(lambda _: os.environ["SPARK_LOCAL_DIRS"]).collect())
"""


def test_a_small_executor_spills_to_its_volume_and_a_main_class_does_no_harm(local, tmp_path):
    need_module("pyspark")
    write_files(".", {"main.py": PROGRAM})
    (spill := tmp_path / "spill").mkdir()
    manifest = application(
        "main.py",
        mainClass="org.apache.spark.deploy.PythonRunner",
        sparkConf={"spark.testing.reservedMemory": "1"},
        volumes=[{"name": "spark-local-dir-1", "emptyDir": {}}],
        executor={"memory": "256m", "volumeMounts": [{"name": "spark-local-dir-1", "mountPath": str(spill)}]},
    )
    oarlock("submit", "-f", save(manifest), QUICK_JVM, "--wait")
    assert local.until_line("spills to").startswith(f"spills to {spill}/")
