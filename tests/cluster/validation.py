"""The API server validates what Oarlock makes of job files."""

import json

from click.testing import CliRunner

from oarlock.backends.kubernetes.modes.driver import sample_pods
from oarlock.cli.main import oarlock as command_line
from tests.support import eventually


def accepted_by_both_routes(cluster, files):
    """Assert that the server accepts each file as Jobs and as an operator's resource, and count the objects."""
    objects = []
    eventually(lambda: cluster.kubectl("get", "serviceaccount", "default", check=False))
    for file in files:
        place = ["-n", cluster.namespace, "-f", file]
        objects.append(convert(*place, "--to=kubeflow"))
        for via in ("jobs", "operator"):
            objects += (made := convert(*place, "--to=kubernetes", f"--via={via}")["items"])
            objects += sample_pods(made) if "orders.json" in json.dumps(made[0]) else []
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    accepted = cluster.kubectl("create", "--dry-run=server", "--validate=strict", "-f", "-", input=listed)
    assert len(accepted.splitlines()) == len(objects)
    return len(objects)


def convert(*words):
    result = CliRunner().invoke(command_line, ["convert", "-o", "json", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)
