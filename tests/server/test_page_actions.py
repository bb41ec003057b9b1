"""The page's buttons act once, on the job or cron that was shown, and say in view what came of it."""

import pytest

from oarlock import Schedule, State
from tests.server.browsing import catch_up, changes_sent, go, hold, lose_next_answer, press, until
from tests.support import FOREVER, local_row

pytestmark = pytest.mark.slow

YEARLY = Schedule(cron="@yearly", concurrency_policy="Forbid")
HELD = {"run": {"suspend": True}}


def toast(page):
    return page.locator("#toast").get_by_role("alert")


@pytest.mark.parametrize("label", [local_row("Stop"), "Delete"])
def test_a_question_closes_on_back_and_when_its_job_is_replaced(page, expect, site, label):
    site.submit("true", **HELD)
    sent, dialog = changes_sent(page), page.get_by_role("dialog")
    page.get_by_role("link", name="job", exact=True).click()
    press(page, label)
    expect(dialog).to_contain_text(f"{label} job?")
    page.go_back()
    expect(dialog).to_be_hidden()

    page.go_forward()
    press(page, label)
    expect(dialog).to_be_visible()
    new = site.client.submit(site.job("true", **HELD), replace=True).submitted
    expect(dialog).to_be_hidden()
    expect(toast(page)).to_contain_text(f"{label} was not done")
    assert sent == [] and site.client.get("job").uid == new.uid


@pytest.mark.local_only  # The next test replaces a cron in the cluster.
def test_a_question_about_a_schedule_closes_when_that_is_replaced(page, expect, site):
    site.submit("true", schedule=YEARLY)
    go(page, "#/schedules")
    press(page, "Delete")
    expect(page.get_by_role("dialog")).to_be_visible()
    site.client.submit(site.job("false", schedule=YEARLY), replace=True)
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert site.client.crons.job("job").command == "false"


@pytest.mark.parametrize(
    ("address", "fields", "labels"),
    [
        local_row("#/jobs/job", HELD, ["Resume", "Stop", "Rerun", "Delete"]),
        ("#/schedules", {"schedule": YEARLY}, ["Run now", "Suspend", "Delete"]),
    ],
    ids=["job", "cron"],
)
def test_no_button_acts_on_a_namesake_that_the_page_has_not_seen(page, expect, site, address, fields, labels):
    site.submit("true", **fields)
    go(page, address)
    expect(page.get_by_role("button", name="Delete")).to_be_visible()
    for label in labels:
        held = hold(page, "DELETE" if label == "Delete" else "POST", "**/v1/**")
        press(page, label)
        if label in ("Stop", "Delete"):
            press(page.get_by_role("dialog"), label)
        request = until(page, held.copy)[0]
        new = site.client.submit(site.job("true", **fields), replace=True).submitted
        request.continue_()
        expect(toast(page)).to_contain_text(f"{label} failed for jobDismissAnother")
        left = [(each.uid, each.suspended) for each in site.client.crons.list()]
        left += [(each.uid, each.state is not State.SUSPENDED) for each in site.client.list()]
        assert left == [(new.uid, False)]


def test_a_double_click_or_a_held_key_presses_once(page, expect, local):
    local.submit("true", schedule=YEARLY)
    go(page, "#/schedules")
    sent, toggle = changes_sent(page), page.get_by_role("button", name="Suspend").or_(page.get_by_text("Resume"))
    press(page, "Suspend")
    expect(page.get_by_role("button", name="Resume")).to_be_enabled()
    toggle.hover()
    page.mouse.down(click_count=2)  # However fast the server is, this is the second half of a double click.
    page.mouse.up(click_count=2)
    catch_up(page)
    assert sent == ["suspend"] and local.client.crons.get("job").suspended

    page.keyboard.down("Enter")
    expect(page.get_by_role("button", name="Suspend")).to_be_enabled()
    page.keyboard.down("Enter")
    page.keyboard.up("Enter")
    catch_up(page)
    assert sent == ["suspend", "resume"]

    toggle.dblclick()
    expect(page.get_by_role("button", name="Resume")).to_be_enabled()
    page.get_by_role("button", name="Delete").dblclick()
    expect(page.get_by_role("dialog")).to_be_visible()
    assert sent == ["suspend", "resume", "suspend"] and local.client.crons.get("job").suspended


@pytest.mark.parametrize(
    ("address", "fields", "label"),
    [("#/jobs/job", HELD, "Rerun"), local_row("#/schedules", {"schedule": Schedule(cron="@yearly")}, "Run now")],
    ids=["rerun", "run now"],
)
def test_a_button_whose_answer_is_lost_starts_one_job(page, expect, site, address, fields, label):
    site.submit("true", **fields)
    before, sent = len(site.client.list()), changes_sent(page)
    go(page, address)
    lose_next_answer(page, "**/v1/**")
    press(page, label)
    expect(toast(page)).to_contain_text(f"It is not known whether {label} was done for job")
    with page.expect_response(lambda each: each.request.method == "POST") as answer:
        press(page, label)
    expect(toast(page)).to_be_hidden()
    assert answer.value.ok and len(sent) == 2 and len(site.client.list()) == before + 1


def test_a_refusal_on_a_low_card_is_in_view_and_goes_when_it_is_out_of_date(page, expect, local):
    for number in range(5):
        local.submit(FOREVER, name=f"cron-{number}", schedule=YEARLY)
    run = local.client.crons.run("cron-0")
    local.until_up(run.name)
    go(page, "#/schedules")
    card, alert = page.get_by_role("region", name="cron-0"), toast(page)
    for clear in (
        lambda: press(alert, "Dismiss"),
        lambda: press(page.get_by_role("region", name="cron-1"), "Suspend"),
        lambda: local.client.stop(run.name),
    ):
        press(card, "Run now")
        expect(alert).to_contain_text("policy is Forbid")
        expect(alert).to_be_in_viewport(ratio=1)
        expect(page.get_by_role("heading", level=1)).not_to_be_in_viewport()
        clear()
        expect(alert).to_be_hidden()


def test_a_server_that_has_gone_is_reported_in_view_until_it_is_back(page, expect, local):
    local.run("seq 100")
    go(page, "#/jobs/job")
    expect(page.get_by_role("log")).to_contain_text("100")
    page.get_by_role("region", name="Job file").scroll_into_view_if_needed()
    page.route("**/v1/**", lambda route: route.abort())
    alerts = page.get_by_role("main").get_by_role("alert")
    expect(alerts.first).to_be_in_viewport(ratio=1)
    page.unroute("**/v1/**")
    expect(alerts).to_have_count(0)


@pytest.mark.parametrize(("label", "method", "left"), [("Delete", "DELETE", []), ("Rerun", "POST", ["job-2", "job"])])
def test_a_slow_action_leaves_the_user_on_the_page_that_they_went_to(page, expect, local, label, method, left):
    local.run("true")
    go(page, "#/jobs/job")
    held = hold(page, method, "**/v1/**")
    press(page, label)
    if label == "Delete":
        press(page.get_by_role("dialog"), label)
    expect(page.get_by_role("button", name=f"{label}…")).to_be_disabled()
    page.get_by_role("link", name="Submit", exact=True).click()
    page.get_by_label("File").fill("version: 1")
    with page.expect_request_finished(lambda each: each.method == method):
        until(page, held.copy)[0].continue_()
    catch_up(page)
    assert page.url.endswith("#/submit") and [job.name for job in local.client.list()] == left
    expect(page.get_by_label("File")).to_be_focused()


def test_a_slow_action_that_fails_says_so_on_the_page_that_the_user_went_to(page, expect, local):
    local.run("true")
    go(page, "#/jobs/job")
    held = hold(page, "POST", "**/v1/**")
    press(page, "Rerun")
    request = until(page, held.copy)[0]
    page.get_by_role("link", name="Schedules").click()
    expect(page.get_by_text("No schedules yet")).to_be_visible()
    local.client.delete("job")
    request.continue_()
    expect(toast(page)).to_contain_text("Rerun failed for job")
