"""Model servers and other services, on both backends."""

from collections import Counter
from pathlib import Path

import pytest

from oarlock import Cause, JobExistsError, JobNotFoundError, JobStateError, Role, Service, ServiceFailedError, State
from tests.serving import (
    ECHO,
    add_version,
    asking,
    echo_service,
    free_port,
    get,
    model_service,
    predict,
    replica,
    start,
    update,
    with_env,
)
from tests.support import PATIENCE, eventually, write_files


@pytest.mark.timeout(400)
def test_an_update_drops_no_request_and_one_that_fails_leaves_the_old_version_serving(site):
    services = site.client.services
    add_version(site, "2", alias="champion"), add_version(site, "3"), add_version(site, "no number")
    status = start(site, model_service(site, "scale@champion", replicas=2))
    assert (status.models, status.available, status.state) == (("scale:1",), 2, State.RUNNING)
    Path("handler.py").unlink()  # An update keeps the handler.
    address = site.reach(status.url)
    eventually(lambda: site.answers(address))

    with asking(address) as answers:
        eventually(lambda: answers[2])
        assert update(site, model="scale:2").models == ("scale:2",)
        eventually(lambda: len(services.get("api").instances) == 2)  # The old ones have ended.
        served_by_old = answers[2]

        with pytest.raises(ServiceFailedError, match=r"The update of api .* fails"):
            update(site, model="scale:3")
        why = site.client.why("api")
        assert "could not convert string to float: 'no number'" in why.summary
        assert why.details == ("The earlier replicas go on serving scale:2: 2 of 2 replicas ready.",)
        with pytest.raises(JobStateError, match="scale:2 is in use by api"):
            site.client.models.delete("scale", 2)
        so_far = answers[3]
        eventually(lambda: answers[3] > so_far + 50)
    assert answers.keys() == {2, 3}
    assert answers[2] == served_by_old

    assert update(site, model="scale:1", replicas=1).available == 1
    eventually(lambda: predict(site) == 2)
    services.delete("api")
    eventually(site.has_nothing_of_services)
    assert site.client.list() == []


def test_a_service_has_its_code_its_logs_and_a_shell_and_a_crashed_replica_is_restarted(site, capfd):
    services, code = site.client.services, write_files("code", {"echo.py": ECHO})
    job = replica(site, "exec python echo.py $PORT", code=str(code), env={"WORD": "it's $(HOME) `id`"})
    status = start(site, Service(name="web", restful_port=free_port(), job=job))
    (code / "echo.py").write_text("raise SystemExit('the snapshot was not used')")
    assert (status.kind, status.is_settled, len(status.version)) == ("custom", True, 12)
    assert [each.name for each in services.list(kind="custom-serving")] == ["web"]
    assert services.request("web", path="WORD").body == b"it's $(HOME) `id`"
    assert next(services.logs("web")).text == "listening"
    assert services.attach("web", command=["sh", "-c", 'echo "$WORD"; ls; exit 3']) == 3
    assert capfd.readouterr().out == "it's $(HOME) `id`\necho.py\n"
    with pytest.raises(JobNotFoundError, match="'web' is a service, not a job"):
        site.client.get("web")
    with pytest.raises(JobExistsError, match="--replace"):
        services.start(Service(name="web", version=status.version, restful_port=free_port(), job=job))

    site.kill_instance(status.instances[0])
    eventually(lambda: (now := services.get("web")).is_settled and now.instances[0].restarts == 1)
    why = site.client.why("web")
    assert (why.state, why.failure.exit_code) == (State.RUNNING, 137)
    assert "A replica has been restarted" in why.details[0]

    assert [each.restarts for each in update(site, "web", job=with_env(WORD="new")).instances if each.is_current] == [0]
    eventually(lambda: services.request("web", path="WORD").body == b"new")
    assert update(site, "web", replicas=0).state is State.STOPPED
    with pytest.raises(ServiceFailedError, match="is stopped"):
        services.request("web")


@pytest.mark.parametrize(
    ("command", "cause", "words"),
    [
        ("python -c 'import flaskk'", Cause.MISSING_MODULE, "flaskk"),
        pytest.param("echo done", Cause.LEFT_EARLY, "exited with code 0", marks=pytest.mark.local_only),
    ],
)
def test_why_says_what_keeps_a_service_from_starting(site, command, cause, words):
    with pytest.raises(ServiceFailedError, match=f"web .* cannot start: .*{words}") as raised:
        start(site, Service(name="web", port=free_port(), job=replica(site, f"{command} # $PORT")))
    assert (raised.value.status.state, raised.value.status.failure.cause) == (State.FAILED, cause)
    assert site.client.why("web").hint


def test_a_split_gives_one_address_over_the_versions(site):
    services = site.client.services
    for version, replicas in (("v1", 2), ("v2", 2)):
        services.start(echo_service(site, {"WHO": version}, version=version, replicas=replicas))
    url = services.split("web", {"v1": 75, "v2": 25})
    for version in ("v1", "v2"):
        services.wait("web", version=version, timeout=PATIENCE)
    address = site.reach(url)
    eventually(lambda: site.answers(address) and {get(address, "/WHO") for _ in range(20)} == {"v1", "v2"})

    answers = Counter(get(address, "/WHO") for _ in range(400))
    assert 240 < answers["v1"] < 360  # A cluster picks at random. This is seven standard deviations either way.
    assert {each.version: (each.weight, each.split_url) for each in services.list()} == {
        "v1": (75, url),
        "v2": (25, url),
    }
    is_by_replicas = any(
        "The real shares are v1 75% (3 replicas) and v2 25% (1 replica)" in each for each in site.notices
    )
    assert is_by_replicas == bool(site.flags)

    services.split("web", {"v2": 100})
    eventually(
        lambda: site.answers(address) and {services.request("web", path="WHO").body for _ in range(5)} == {b"v2"}
    )
    for version in ("v1", "v2"):
        services.delete("web", version=version)
    eventually(site.has_nothing_of_services)


def test_each_replica_of_a_distributed_service_is_a_leader_with_its_own_workers(site):
    report = 'echo "$ROLE $POD_INDEX/$WORLD_SIZE in $GROUP_INDEX, $(wc -l < "$HOSTFILE") hosts"'
    ask = "python -c \"import os, socket; socket.gethostbyname(os.environ['MASTER_ADDR'])\""
    worker = Role(
        replicas=1, command=f"{report}; until {ask} 2>/dev/null; do sleep 1; done; echo found; exec sleep 600"
    )
    leader = Role(command=f'{report}; exec python -c "$ECHO" $PORT')
    start(site, echo_service(site, kind="distributed", leader=leader, worker=worker))
    status = update(site, "web", replicas=2)
    assert (status.desired, status.available, len(status.instances)) == (2, 2, 4)

    def lines():
        return sorted(line.text for line in site.client.services.logs("web") if line.text != "listening")

    expected = [f"{who}/2 in {group}, 2 hosts" for who in ("leader 0", "worker 1") for group in (0, 1)]
    eventually(lambda: lines() == ["found", "found", *expected])
    assert {site.client.services.request("web", path="ROLE").body for _ in range(4)} == {b"leader"}


def test_a_token_is_asked_for_and_shown_nowhere(site, monkeypatch):
    site.provide_secret(monkeypatch, "api-token", "s3cr3t-value")
    add_version(site, "5")
    status = start(site, model_service(site, server={"token_secret": "api-token"}))
    assert site.client.services.request("api").status == 401
    assert predict(site, token="s3cr3t-value") == 5
    shown = [
        status,
        site.notices,
        list(site.client.services.logs("api")),
        site.client.services.dry_run(model_service(site, server={"token_secret": "api-token"})),
    ]
    assert "s3cr3t" not in repr(shown)
