"""The Submit page replaces only what the user has agreed to, and makes one job for one intent."""

import re

import pytest

from oarlock import Schedule, dump_job
from tests.server.browsing import catch_up, changes_sent, go, hold, lose_next_answer, press, until
from tests.server.support import Server
from tests.support import FOREVER, local_row

pytestmark = pytest.mark.slow

UNKNOWN = "It is not known whether it was submitted"


def fill(page, text):
    go(page, "#/submit")
    page.get_by_label("File").fill(text)


def nameless(site):
    return dump_job(site.job("true", name=None, run={"suspend": True}))


def test_check_and_submit_name_what_they_would_replace_and_ask(page, expect, site):
    quick = {"run": {"grace_period": "1s"}}
    site.submit(FOREVER, **quick)
    old, dialog, box = site.until_up(), page.get_by_role("dialog"), page.get_by_label("Replace one of the same name")
    fill(page, dump_job(site.job("true")))
    press(page, "Submit")
    expect(page.get_by_role("alert")).to_contain_text("tick Replace")
    box.check()
    expect(page.get_by_role("alert")).to_be_hidden()
    press(page, "Check")
    expect(page.get_by_role("status")).to_contain_text(f"The running job job on {site.client.location}, submitted")
    press(page, "Submit")
    expect(dialog).to_contain_text("will be deleted with its logs and output")
    page.keyboard.press("Escape")
    press(page, "Submit")
    expect(dialog).to_be_visible()
    assert site.client.get("job").uid == old.uid

    unseen = site.client.submit(site.job(FOREVER, **quick), replace=True).submitted
    press(dialog, "Replace")
    expect(page.get_by_role("alert")).to_contain_text("Another job has taken the name job")
    assert site.client.get("job").uid == unseen.uid

    press(page, "Submit")
    press(dialog, "Replace")
    expect(page.get_by_role("heading", name=re.compile("^(job|Submitted)$"))).to_be_visible()  # A notice keeps it here.
    assert site.client.job("job").command == "true"
    go(page, "#/submit")
    expect(box).not_to_be_checked()


def test_the_question_names_every_job_and_schedule_of_a_file_and_closes_on_back(page, expect, local):
    jobs = [local.job("true", name="first"), local.job("true", name="second", schedule=Schedule(cron="@yearly"))]
    old = [local.client.submit(job).submitted.uid for job in jobs]
    fill(page, "---\n".join(map(dump_job, [*jobs, local.job("true", name="third")])))
    page.get_by_label("Replace").check()
    press(page, "Submit")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("heading")).to_have_text("Replace these 2?")
    expect(dialog.locator("p")).to_contain_text(["job first on", "The schedule second on"])
    page.go_back()
    expect(dialog).to_be_hidden()
    catch_up(page)
    assert [each.uid for each in (*local.client.list(), *local.client.crons.list())] == old


@pytest.mark.parametrize("reloads", [local_row(False), True], ids=["at once", "after a reload"])
def test_a_lost_answer_is_unknown_and_trying_again_makes_no_second_job(page, expect, site, reloads):
    fill(page, nameless(site))
    lose_next_answer(page, "**/v1/jobs")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text(UNKNOWN)
    (job,) = site.client.list()
    if reloads:
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text(UNKNOWN)
    press(page, "Submit")
    expect(page.get_by_role("link", name=job.name).or_(page.get_by_role("heading", name=job.name))).to_be_visible()
    assert [each.uid for each in site.client.list()] == [job.uid]


def test_a_server_that_has_restarted_is_not_asked_again_unawares(browser, expect, local, monkeypatch):
    monkeypatch.setenv("OARLOCK_TOKEN", "the-same-after-a-restart")
    with browser.new_context() as context:
        page = context.new_page()
        with Server() as first:
            page.goto(first.link)
            fill(page, nameless(local))
            lose_next_answer(page, "**/v1/jobs")
            press(page, "Submit")
            expect(page.get_by_role("alert")).to_contain_text(UNKNOWN)
        with Server() as second:  # Its port is another, so the page's requests are led there.
            page.route("**/v1/about", lambda route: route.fulfill(json=second.call("GET v1/about")))
            sent = changes_sent(page)
            press(page, "Submit")
            expect(page.get_by_role("alert")).to_contain_text(f"{UNKNOWN}The server has restarted")
    assert sent == [] and len(local.client.list()) == 1


def test_submitting_twice_a_file_that_gives_a_notice_makes_one_job(page, expect, local):
    fill(page, dump_job(local.job("true", name=None, image="ignored:here")))
    for _ in range(2):
        page.keyboard.press("Control+Enter")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("status")).to_contain_text("image")
    catch_up(page)
    expect(page.get_by_role("button", name="Submit", exact=True)).to_be_disabled()
    (job,) = local.client.list()
    press(page, "Submit it again")
    expect(page.get_by_role("status").get_by_role("link")).not_to_have_text(job.name)
    until(page, lambda: len(local.client.list()) == 2)


def test_a_slow_submission_leaves_the_user_where_they_went_and_keeps_its_answer(page, expect, local):
    fill(page, dump_job(local.job("true")))
    held = hold(page, "POST", "**/v1/jobs")
    press(page, "Submit")
    request = until(page, held.copy)[0]
    page.get_by_role("link", name="Schedules").click()
    with page.expect_request_finished(lambda each: each.method == "POST"):
        request.continue_()
    catch_up(page)
    assert page.url.endswith("#/schedules")
    page.go_back()
    expect(page.get_by_role("status")).to_contain_text("job went to this machine")


def test_an_error_far_down_is_in_view_with_its_line_number_until_the_file_changes(page, expect):
    page.set_viewport_size({"width": 1000, "height": 600})
    lines = ["version: 1", "kind: jax", "command: a", *["#"] * 73, "resources: {cpu: lots}", *["#"] * 70]
    fill(page, "\n".join(lines))
    page.keyboard.press("Control+Enter")
    alert, mark = page.get_by_role("alert"), page.locator(".editor mark")
    expect(alert).to_contain_text("Line 77")
    expect(mark).to_have_text("77")
    for each in (alert, mark):
        expect(each).to_be_in_viewport(ratio=0.99)
    box = mark.bounding_box()
    page.mouse.click(box["x"] + 400, box["y"] + box["height"] / 2)  # The number stands beside its line.
    page.keyboard.type(" ")
    assert page.get_by_label("File").input_value().split("\n")[76] == "resources: {cpu: lots} "
    expect(alert).to_be_hidden()
    expect(mark).to_be_hidden()


def test_a_draft_outlasts_back_and_a_reload_and_is_not_stored_once_it_is_submitted(page, expect, local):
    text = dump_job(local.job("true", env={"API_TOKEN": "hunter2"})) + "#\n" * 100
    fill(page, text)
    area = page.get_by_label("File")
    area.evaluate("each => each.scrollTop = 500")
    page.get_by_label("Replace").check()
    for leave in (lambda: (page.get_by_role("link", name="Schedules").click(), page.go_back()), page.reload):
        leave()
        expect(area).to_have_value(text)
        expect(area).to_have_js_property("scrollTop", 500)
    expect(page.get_by_label("Replace")).not_to_be_checked()
    press(page, "Submit")
    expect(page.get_by_role("heading", level=1)).to_have_text("job")
    assert "hunter2" not in page.evaluate("JSON.stringify([sessionStorage, localStorage, history.state])")
