"""Namespaces whose policies bear on Oarlock's own pods."""

import pytest

from oarlock import Pod, Resources
from tests.cluster.support import manifest
from tests.support import PATIENCE

pytestmark = pytest.mark.cluster


def test_a_limit_range_that_refuses_the_driver_is_named_and_two_settings_meet_it(cluster, monkeypatch):
    least = {"type": "Container", "min": {"cpu": "50m", "memory": "100Mi"}}
    cluster.create(manifest("LimitRange", "least", spec={"limits": [least]}))
    fields = {"via": "driver", "resources": Resources(cpu="100m", memory="100Mi")}
    job = cluster.submit("true", name="refused", **fields)
    assert "minimum cpu usage per Container is 50m" in cluster.until_reason("the pod of its driver", "refused").reason
    assert "OARLOCK_HELPER_CPU" in job.why().hint
    monkeypatch.setenv("OARLOCK_HELPER_CPU", "200m")
    monkeypatch.setenv("OARLOCK_HELPER_MEMORY", "100Mi")
    cluster.submit('echo done >"$OARLOCK_OUTPUT_DIR/file"', **fields).wait(timeout=PATIENCE)
    assert cluster.client.cp("job", "file").read_text() == "done\n"


def test_the_pod_that_reads_a_claim_is_the_replicas_equal(cluster):
    cluster.kubectl("create", "serviceaccount", "trainer")
    security = {"runAsUser": 1234, "runAsGroup": 77}
    template = {"metadata": {"annotations": {"a": "1"}}, "spec": {"securityContext": security}}
    fields = {"template": template, "annotations": {"b": "2"}, "pod": Pod(service_account="trainer")}
    cluster.run('umask 77; echo secret >"$OARLOCK_OUTPUT_DIR/file"', **fields)
    with cluster.client._backend.files.open_claim(cluster.client._backend.jobs.snapshot("job").objects):
        (reader,) = cluster.objects("pods", "oarlock/part=reader")
    assert (reader["spec"]["serviceAccountName"], reader["spec"]["securityContext"]) == ("trainer", security)
    assert reader["metadata"]["annotations"].items() >= {"a": "1", "b": "2"}.items()
    assert cluster.client.cp("job", "file").read_text() == "secret\n"


def test_the_servers_warnings_are_passed_on_once(cluster):
    cluster.kubectl("label", "namespace", cluster.namespace, "pod-security.kubernetes.io/warn=restricted")
    cluster.submit("true", run={"suspend": True})
    (warning,) = (notice for notice in cluster.notices if notice.startswith("The cluster warns"))
    assert 'would violate PodSecurity "restricted:latest"' in warning
