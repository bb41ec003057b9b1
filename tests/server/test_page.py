"""The page, in a real Chromium."""

import re
from pathlib import Path

import pytest

from oarlock import Resources, Schedule, State
from tests.evaluations import submit_evaluation
from tests.hanging import ODD_ONE, ODD_ONE_OUT
from tests.server.history import add_finished_jobs
from tests.support import FOREVER, eventually

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def test_submit_a_job_and_watch_its_log_and_curve_grow(page, expect, local):
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    page.get_by_role("link", name="Submit", exact=True).click()
    command = (
        "for n in 1 2 3; do echo step=$n loss=$((9 - n)) $OARLOCK_REPLICA; until [ -e $n ]; do sleep 0.1; done; done"
    )
    text = f"version: 1\nname: job\nkind: jax\ncommand: '{command}'\nroles: {{worker: {{replicas: two}}}}"
    page.get_by_label("File").fill(text)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("Line 5roles.worker.replicas: 'two' is not allowed")
    assert (
        page.get_by_label("File")
        .evaluate("each => each.value.slice(each.selectionStart, each.selectionEnd)")
        .startswith("roles")
    )
    page.get_by_label("File").fill(text.replace("two", "2"))
    page.get_by_role("button", name="Submit").click()

    log, curve = page.get_by_role("log"), page.get_by_role("img", name="loss by step")
    for number in (1, 2, 3):
        expect(log.locator("div")).to_have_count(number)
        expect(curve).to_have_accessible_name(f"loss by step, {number} points")
        assert curve.locator("path").get_attribute("d").count("L") == number - 1
        Path(str(number)).touch()
    expect(page.get_by_role("status").first).to_have_text("Succeeded")
    page.get_by_label("Replica", exact=True).select_option("worker-1")
    expect(log).to_contain_text("step=3 loss=6 worker-1")
    curve.press("ArrowLeft")
    curve.press("ArrowLeft")
    expect(page.get_by_role("figure")).to_contain_text(re.compile(r"^loss7.*step 2"))
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_role("region", name="Job file")).to_contain_text("kind: jaxjob")


def test_the_diagnosis_is_on_top_and_users_text_is_text(page, expect, local, monkeypatch):
    bad = f"echo 'ValueError: {MARKUP}'; exit 1"
    local.run(master=FOREVER, worker=bad, annotations={"a": MARKUP})
    expect(page.get_by_role("row", name="job Failed")).to_contain_text(MARKUP)
    page.get_by_role("link", name="job", exact=True).click()
    diagnosis = page.get_by_role("region", name="Diagnosis")
    expect(diagnosis).to_contain_text(f"job failed: worker-0 exited with code 1: ValueError: {MARKUP}")
    expect(page.get_by_role("log")).to_have_text(f"ValueError: {MARKUP}")
    assert diagnosis.bounding_box()["y"] < page.get_by_text("Submitted").bounding_box()["y"]
    assert page.locator("main img, main b").count() == 0

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    for name in ("holder", "stuck"):
        local.submit(FOREVER, name=name, resources=Resources(gpus=1))
        local.until_state(State.RUNNING if name == "holder" else State.QUEUING, name)
    page.evaluate("location.hash = '#/jobs/stuck'")
    expect(diagnosis).to_contain_text("held by holder")


def test_compare_two_evaluations_and_two_runs(page, expect, local):
    for version, accuracy in (("1", 0.9), ("2", 0.95)):
        command = f"""echo '{{"accuracy": {accuracy}, "{MARKUP}": NaN}}' >$METRICS_PATH"""
        submit_evaluation(local, command, name=f"test-{version}", model_version=version).wait()
        local.run(f"echo epoch=1 loss=3; echo epoch=2 loss={version}", name=f"train-{version}")
    for section, start in (("Evaluations", "test"), ("Jobs", "train")):
        page.get_by_role("link", name=section).click()
        for version in "12":
            page.get_by_label(f"Select {start}-{version}").check()
        page.get_by_role("button", name="Compare 2").click()
        if section == "Evaluations":
            expect(page.get_by_role("row", name="accuracy").get_by_role("cell")).to_have_text(
                ["accuracy", "0.9", "0.95 ★ +0.05"]
            )
            expect(page.get_by_role("row", name="bold").get_by_role("cell")).to_have_text([MARKUP, "NaN", "NaN"])
    expect(page.get_by_role("figure").locator("path")).to_have_count(2)
    expect(page.get_by_role("figure")).to_contain_text("train-1: 1train-2: 2")


def test_search_stop_rerun_and_delete_by_keyboard_among_ten_thousand_jobs(page, expect, local):
    def tab_to(text):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.textContent") == text:
                return page.keyboard.press("Enter")
        pytest.fail(f"Tab never reaches {text}")

    add_finished_jobs(local, 10_000)
    local.submit(FOREVER, name="needle")
    expect(page.locator("footer")).to_contain_text("1\u201350 of 10,001 jobs")
    page.get_by_role("button", name="Failed").click()
    page.get_by_role("button", name="Older").click()
    page.reload()
    expect(page.locator("footer")).to_contain_text("51\u2013100 of 1,000 jobs")
    page.keyboard.type("/needle")
    expect(page.get_by_text("No job matches")).to_be_visible()
    tab_to("All1")
    expect(page.get_by_role("row")).to_have_count(2)
    tab_to("needle")
    expect(page.get_by_role("status").first).to_have_text("Running")
    for label, heading in (("Stop", None), ("Rerun", "needle-2"), ("Delete", "Jobs")):
        tab_to(label)
        if label != "Rerun":
            expect(page.get_by_role("dialog")).to_contain_text(f"{label} needle")
            tab_to(label)
        expect(page.get_by_role("heading", level=1) if heading else page.get_by_role("status").first).to_have_text(
            heading or "Stopped"
        )
    assert [job.name for job in local.client.list() if "needle" in job.name] == ["needle"]


def test_schedules_themes_and_a_server_that_has_gone(page, expect, local, server):
    page.get_by_role("link", name="Schedules").click()
    expect(page.get_by_text("No schedules yet")).to_be_visible()
    local.submit(FOREVER, schedule=Schedule(cron="0 9 1 1 *", time_zone="Asia/Tokyo", concurrency_policy="Forbid"))
    cron = page.get_by_role("region", name="job")
    expect(cron).to_contain_text(re.compile(r"1 Jan \d{4}, 09:00:00"))
    cron.get_by_role("button", name="Run now").click()
    expect(cron.get_by_role("row", name="job-now")).to_contain_text("Running")
    cron.get_by_role("button", name="Run now", disabled=False).click()
    expect(page.get_by_role("alert")).to_contain_text("policy is Forbid")

    light, dark = "rgb(245, 247, 249)", "rgb(14, 20, 25)"
    expect(page.locator("body")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", dark)
    page.get_by_label("Theme").select_option("light")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", light)

    page.evaluate("location.hash = '#/jobs/absent'")
    expect(page.get_by_text("No such job")).to_be_visible()
    page.get_by_role("link", name="Go to the jobs").click()
    expect(page.get_by_role("row")).to_have_count(2)
    server.stop()
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(page.get_by_role("row")).to_have_count(2)


def test_a_button_shows_the_stacks(page, expect, local, server):
    local.submit(["python", "-c", ODD_ONE_OUT], master=1, worker=2)
    local.until_up()
    eventually(lambda: local.client.why("job", stacks=True).summary == f"{ODD_ONE}.")
    page.goto(f"{page.url.partition('#')[0]}#/jobs/job")
    page.get_by_role("button", name="Show stacks").click()
    card = page.get_by_role("region", name="Stacks")
    expect(card).to_contain_text(ODD_ONE)
    expect(card.locator("summary")).to_have_text(["worker-0", "master-0, worker-1"])
    expect(card.locator("pre").first).to_contain_text("fetch_batch (<string>:5)")


def test_a_success_with_a_nan_loss_is_pointed_out(page, expect, local):
    local.run("echo step=1 loss=0.5; echo step=2 loss=nan")
    page.goto(f"{page.url.partition('#')[0]}#/jobs/job")
    expect(page.get_by_role("region", name="Diagnosis")).to_contain_text("its last loss is NaN")
