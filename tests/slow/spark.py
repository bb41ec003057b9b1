"""These functions prepare the installed Spark for a test."""

import subprocess
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from tests.support import EXAMPLES, need_program

QUICK_JVM = "--env=JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1"  # Short jobs spend most of their time compiling.


def spark_home():
    return Path(find_spec("pyspark").origin).parent


def build_pi(jar):
    need_program("javac")
    libraries = f"{spark_home()}/jars/*"
    subprocess.run(["javac", "-proc:none", "-cp", libraries, "-d", "classes", EXAMPLES / "spark/Pi.java"], check=True)
    Path(jar).parent.mkdir(exist_ok=True)
    subprocess.run(["jar", "cf", jar, "-C", "classes", "."], check=True)


def link_spark(cluster):
    """Make this machine's Spark appear in the image test.local/spark:1."""
    with suppress(FileExistsError):
        (cluster.folder / "shared/spark").symlink_to(spark_home())
