"""Record what this release offers and stores: `python -m tests.released.record`, as root.

Every later release is tested against each record, so one that has been released is never written again.
"""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import oarlock
from oarlock.client.catalog import Catalog
from tests.cluster.support import FLAGS, IMAGE
from tests.released.surface import surface
from tests.support import EXAMPLES, ROOT

HOME = Path("/oarlock")  # The state holds its own path.
ENVIRONMENT = Path("/oarlock-env")  # It holds Python's too, so that is reached through this link.
NEVER = "--schedule=0 0 29 2 *"
JOBS = {
    "trained": ["submit", "pytorch", "--workers=2", "--code=code", "--label=team=a", "sh train.sh"],
    "failed": ["submit", "jax", "--retry=1", "echo ValueError: attempt $OARLOCK_ATTEMPT; exit 3"],
    "paused": ["submit", "jax", "--suspend", "--code=code", "sh train.sh"],
    "scored": ["evaluate", "model", "--model-name=m", "--model-path=m", "echo accuracy,0.95 > $METRICS_PATH"],
    "nightly": ["cron", "jax", NEVER, "--suspend", "--code=code", "sh train.sh"],
}
PIPELINE = """version: 1
name: chain
steps:
  tune:
    kind: job
    command: echo loss={{x}}; echo {{x}} > "$OARLOCK_OUTPUT_DIR/model"
    sweep: {parameters: {x: "1,2"}, minimize: loss}
  keep: {needs: [tune], register: {model_name: kept, model_job: tune, model_path: model, alias: champion}}
"""


def run(*words):
    env = {"PATH": os.defpath, "OARLOCK_HOME": str(HOME), "OARLOCK_HELPER_IMAGE": IMAGE, "ARENA_CONFIG": os.devnull}
    command = [ENVIRONMENT / "bin/python", "-m", "oarlock", *words]
    return subprocess.run(command, env=env, cwd=HOME, stdout=subprocess.PIPE, text=True).stdout


def record(folder):
    (HOME / "code/train.sh").write_text('echo "step=1 loss=0.5"; echo weights > "$OARLOCK_OUTPUT_DIR/model"')
    objects = []
    for name, line in JOBS.items():
        run(*line, f"--name={name}", *([] if "--suspend" in line else ["--wait"]))
        objects += json.loads(run(*line, f"--name={name}", *FLAGS, "--on=kubernetes", "--dry-run", "-ojson"))["items"]
    (folder / "pipeline.yaml").write_text(PIPELINE)
    run("pipeline", "run", "-f", folder / "pipeline.yaml", "--wait")
    run("config", "set", "helper_image", "python:3")
    Catalog(HOME / "state").add("template", json.loads((EXAMPLES / "xgboost/template.json").read_text()))
    with tarfile.open(folder / "home.tar.gz", "w:gz") as archive:
        archive.add(HOME, ".", filter=lambda each: None if each.isfifo() or each.issym() else each)
    (folder / "cluster.json.gz").write_bytes(gzip.compress(json.dumps(objects).encode()))
    (folder / "job.yaml").write_text(run("get", "trained", "-ojob"))
    (folder / "list.json").write_text(run("list", "-ojson"))
    (folder / "surface.txt").write_text("".join(f"{name}\t{' '.join(words)}\n" for name, words in surface().items()))


if __name__ == "__main__":
    (release := Path(__file__).with_name(oarlock.__version__)).mkdir()
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", release.with_name("wheels"), ROOT], check=True
    )
    HOME.mkdir()
    try:
        ENVIRONMENT.symlink_to(sys.prefix)
        (HOME / "code").mkdir()
        record(release)
    finally:
        shutil.rmtree(HOME)
        ENVIRONMENT.unlink(missing_ok=True)
