"""JobSets, TrainJobs, Volcano jobs and Arena v2 files run on either backend, with no operator."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from oarlock import State
from tests.cluster.support import PATH
from tests.manifests import from_field, save
from tests.resources import COMPLETES_IT, after, arena, jobset, loaded, replicated, runtime, task, trainjob, volcano
from tests.schedules import NEVER
from tests.support import PATIENCE, oarlock, states

RESOLVE = "python3 -c 'import socket, sys; print(\"resolved\", len([socket.gethostbyname(h) for h in sys.argv[1:]]))'"


def submit(site, *documents, **changes):
    job = site.adapt(loaded(*documents))
    return site.client.submit(replace(job, run=replace(job.run, grace_period="1s"), **changes))


def test_a_jobset_orders_its_jobs_names_its_pods_and_restarts_as_a_whole(site):
    labels = [
        from_field(name, f"metadata.labels['jobset.sigs.k8s.io/{name}']")
        for name in ("job-index", "coordinator", "restart-attempt")
    ]
    labels = [each | {"name": each["name"].replace("-", "_")} for each in labels]
    index = from_field("POD", "metadata.annotations['batch.kubernetes.io/job-completion-index']")
    work = f"""
        cat "$OARLOCK_OUTPUT_DIR/prepared" && echo "$HOSTNAME is $job_index $POD $JOB_COMPLETION_INDEX $restart_attempt"
        {RESOLVE} job-leader-0-0.peers job-workers-1-0.peers $coordinator && sleep 2 && test $OARLOCK_ATTEMPT = 2
    """
    manifest = jobset(
        replicated("prepare", 'sleep 1; echo "prepared $OARLOCK_ATTEMPT" >"$OARLOCK_OUTPUT_DIR/prepared"'),
        replicated("leader", "sleep 600", dependsOn=after("prepare")),
        replicated(
            "workers", work, replicas=2, dependsOn=after("leader", "Ready"), container={"env": [*labels, index]}
        ),
        network={"subdomain": "peers"},
        coordinator={"replicatedJob": "leader"},
        successPolicy={"operator": "All", "targetReplicatedJobs": ["workers"]},
        failurePolicy={"maxRestarts": 1},
    )
    status = submit(site, manifest).wait(timeout=PATIENCE)
    assert status.attempt == 2 and status.failures[0].replica.startswith("workers-")
    assert states(status) == {
        "leader-0": "STOPPED",
        **dict.fromkeys(("workers-0-0", "workers-1-0", "prepare-0"), "SUCCEEDED"),
    }
    assert site.lines("workers-1-0") == ["prepared 2", "job-workers-1-0 is 1 0 0 1", "resolved 3"]


@pytest.mark.local_only  # The test above has the addresses in a cluster, and test_resource_formats.py their renaming.
def test_each_run_of_a_cron_has_addresses_of_its_own(site):
    file = save(jobset(replicated("workers", f"echo $HOSTNAME; {RESOLVE} job-workers-0-0.job")))
    oarlock("cron", "-f", file, "--schedule", NEVER)
    run = site.client.crons.run("job")
    site.client.wait(run.name, timeout=PATIENCE)
    assert site.lines(name=run.name) == [f"{run.name}-workers-0-0", "resolved 1"]


def test_a_trainjobs_initializers_fill_its_folders_before_its_nodes_start(site):
    def initializer(what):
        name = f"{what}-initializer"
        return replicated(
            name, f'echo "$STORAGE_URI $PART" >/workspace/{what}/file', step=name, container={"name": name}
        )

    own = runtime(initializer("dataset"), initializer("model"), replicated("node", None, step="trainer"))
    sources = {
        what: {"storageUri": f"s3://{what}", "env": [{"name": "PART", "value": "1"}]} for what in ("dataset", "model")
    }
    command = "cat /workspace/dataset/file /workspace/model/file; echo $PET_NODE_RANK of $PET_NNODES"
    status = submit(site, own, trainjob(command, "own", numNodes=2, spec={"initializer": sources})).wait(
        timeout=PATIENCE
    )
    assert list(states(status)) == ["node-0", "node-1", "dataset-initializer-0", "model-initializer-0"]
    assert site.lines("node-1") == ["s3://dataset 1", "s3://model 1", "1 of 2"]


@pytest.mark.local_only  # The rule is the lifecycle's, which the tests above run in a cluster.
def test_the_nodes_never_start_if_an_initializer_fails(site):
    fetch = replicated("dataset-initializer", "echo 'OSError: no such bucket'; exit 1", step="dataset-initializer")
    own = runtime(fetch, replicated("node", None, step="trainer", dependsOn=after("dataset-initializer")))
    job = submit(site, own, trainjob("echo trained", "own"))
    status = job.wait(timeout=PATIENCE, check=False)
    assert (status.state, status.lead.started_at) == (State.FAILED, None)
    assert "dataset-initializer-0" in job.why().summary and "no such bucket" in job.why().summary


def test_volcanos_plugins_give_hosts_and_a_remote_shell_and_one_task_completes_the_job(site):
    master = """
        mkdir -p /var/run/sshd && /usr/sbin/sshd || exit
        echo "$VC_MPI_WORKER_NUM $VK_TASK_INDEX"
        test "$MPI_HOST" = "$(tr '\\n' , </etc/volcano/mpi_worker.host)" || exit
        for host in $(cat /etc/volcano/mpi_worker.host); do ssh -o StrictHostKeyChecking=no "$host" echo reached; done
    """
    manifest = volcano(
        task("mpi-worker", "echo prepared; /usr/sbin/sshd -De", 2),
        task("master", master, policies=COMPLETES_IT, dependsOn={"name": ["mpi-worker"]}),
        plugins={"env": [], "mpi": ["--worker=mpi-worker"]},
    )
    status = submit(site, manifest).wait(timeout=PATIENCE)
    assert states(status) == {"master-0": "SUCCEEDED", "mpi-worker-0": "STOPPED", "mpi-worker-1": "STOPPED"}
    assert site.lines() == ["2 0", "reached", "reached"]
    assert site.lines("mpi-worker-1")[0] == "prepared"


def test_arenas_volcanojob_has_a_role_for_each_task_and_why_names_the_one_that_failed(site):
    command = 'case $OARLOCK_REPLICA in part-1-1) echo "KeyError: 7"; exit 3;; *) sleep 600;; esac'
    flags = [
        "--taskName=part",
        "--taskReplicas=2",
        "--task-images=test.local/host:1,test.local/host:1",
        "--task-cpu=50m",
    ]
    flags += ["--image-pull-policy=IfNotPresent", "--grace-period=1s", f"--env=PATH={PATH}"]
    oarlock("submit", "volcanojob", "--name=job", *flags, "--wait", command, code=1)
    assert list(states(site.client.get("job"))) == ["part-0-0", "part-0-1", "part-1-0", "part-1-1"]
    assert "part-1-1" in (first := oarlock("why", "job").stdout.splitlines()[0]) and "KeyError: 7" in first


@pytest.mark.local_only  # It becomes a job of a kind that other tests run in a cluster.
def test_an_arena_v2_file_runs_with_a_master_like_its_workers(site):
    worker = {"replicas": 2, "envs": {"WHO": "worker"}}
    submit(site, arena(run="echo $WHO $LEVEL $RANK/$WORLD_SIZE", envs={"LEVEL": 1}, worker=worker)).wait(
        timeout=PATIENCE
    )
    assert sorted(site.lines(all=True)) == [f"worker 1 {rank}/3" for rank in range(3)]


def test_a_config_map_in_the_file_is_mounted_locally_too(local):
    volume = {
        "volumes": [{"name": "code", "configMap": {"name": "code", "items": [{"key": "a", "path": "bin/run.sh"}]}}]
    }
    container = {"spec": volume, "volumeMounts": [{"name": "code", "mountPath": "/opt/no-such-code"}]}
    code = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "code"}, "data": {"a": "echo from the map"}}
    job = submit(local, jobset(replicated("main", "sh /opt/no-such-code/bin/run.sh", container=container)), code)
    job.wait(timeout=PATIENCE)
    assert local.lines() == ["from the map"] and not Path("/opt/no-such-code").exists()
    assert job.rerun().wait(timeout=PATIENCE).state is State.SUCCEEDED


def test_volcanos_tensorflow_plugin_gives_each_local_replica_a_port_of_its_own(local):
    submit(
        local,
        volcano(task("ps", "echo $TF_CONFIG"), task("w", "echo $TF_CONFIG", 2), plugins={"tensorflow": ["--worker=w"]}),
    ).wait()
    config = json.loads(local.lines("w-1")[0])
    assert config["task"] == {"type": "worker", "index": 1}
    assert len({*config["cluster"]["ps"], *config["cluster"]["worker"]}) == 3
