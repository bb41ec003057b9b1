"""The pages of models, services and notebooks, in a real Chromium."""

import re
from pathlib import Path

import pytest

from oarlock import Evaluation, ModelServer, Service
from tests.server.browsing import go, hold, press, until
from tests.server.serving import MARKUP, TRAIN, start_quick_lab
from tests.serving import add_version, replica, start
from tests.support import need_module

pytestmark = pytest.mark.slow


def test_a_model_shows_where_its_versions_came_from_and_an_alias_moves(page, expect, local):
    page.get_by_role("link", name="Models").click()
    expect(page.get_by_text("No models yet")).to_be_visible()
    add_version(local, "2", alias="champion", description=MARKUP)
    local.run("echo loss=0.25; echo 3 >$OARLOCK_OUTPUT_DIR/factor")
    local.client.models.create("scale", from_job="job", path="factor")
    evaluation = Evaluation(model_job="job", model_name="scale", model_path="factor", require=["auc>0.95"])
    local.run("echo auc,0.9 >$METRICS_PATH", kind="evaluatejob", name="check", evaluation=evaluation)
    page.get_by_role("link", name="scale").click()
    first, second = (page.get_by_role("region", name=f"Version {number}") for number in (1, 2))
    expect(first).to_contain_text(MARKUP)
    expect(second).to_contain_text("loss 0.25")
    expect(second.locator("tbody tr")).to_contain_text(re.compile("checkFailed.*auc 0.9.*auc>0.95"))

    press(first, "Delete")
    press(dialog := page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("alert")).to_contain_text("scale:1 is scale@champion")
    page.get_by_label("Alias", exact=True).fill("champion")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("from version 1 to version 2")
    held = hold(page, "PUT", "**/aliases/*")
    press(dialog, "Move")
    until(page, lambda: held)
    local.client.models.update_version("scale:1", remove_aliases=["champion"])
    held[0].continue_()
    expect(page.get_by_role("alert")).to_contain_text("has been removed, so nothing was done")
    page.unroute("**/aliases/*")
    press(page, "Add")
    expect(second).to_contain_text("@champion")
    press(first, "Delete")
    press(dialog, "Delete")
    expect(first).to_have_count(0)
    press(page, "Remove")
    press(dialog, "Remove")
    expect(page.get_by_text("No version has an alias.")).to_be_visible()

    local.client.delete("check")
    expect(second).to_contain_text("check (deleted)")
    second.get_by_role("link", name="job").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("job")


def test_a_request_is_filled_in_from_the_model_and_sent_with_a_token(page, expect, local, monkeypatch):
    need_module("xgboost")
    Path("train.py").write_text(TRAIN)
    local.run("python train.py")
    local.client.models.create("trees", from_job="job", path="model")
    monkeypatch.setenv("API_TOKEN", "hunter2")
    start(local, Service(name="api", model="trees:1", server=ModelServer(token_secret="api-token")))
    go(page, "#/models/trees")
    page.get_by_role("link", name="api").click()
    box, answer = page.get_by_role("region", name="Try a request"), page.get_by_role("region", name="Answer")
    expect(box).to_contain_text("It asks for a token.")
    box.get_by_label("Token").fill("hunter2")
    press(box, "Fill in an example")
    expect(body := box.get_by_label("Body")).to_have_value(re.compile(r'"shape":\[1,2\],"data":\[0,0\]'))
    press(box, "Send")
    expect(answer).to_contain_text(re.compile(r'Status 200.*"data": ?\[3\.0\]'))
    body.fill(body.input_value().replace('"input"', f'"{MARKUP}"'))
    page.keyboard.press("Control+Enter")
    expect(answer).to_contain_text(re.compile(f"Status 400.*{re.escape(MARKUP)}"))

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text("No model servers yet")).to_be_visible()
    assert "hunter2" not in page.evaluate("JSON.stringify([sessionStorage, localStorage, location.href])")


def test_a_service_says_why_it_cannot_start_and_a_notebook_stops(page, expect, local):
    job = replica(local, f"echo '{MARKUP}'; echo ValueError: bad $PORT; exit 1")
    local.client.services.start(Service(name="broken", restful_port=29873, job=job))
    start_quick_lab(local)
    page.get_by_role("link", name="Services").click()
    page.get_by_role("link", name="broken").click()
    expect(page.get_by_role("region", name="Diagnosis")).to_contain_text("ValueError: bad")
    expect(page.get_by_role("log")).to_contain_text(MARKUP)
    expect(page.get_by_role("button", name="Send")).to_be_disabled()

    page.go_back()
    page.get_by_role("link", name="lab").click()
    expect(page.get_by_role("link", name="Services")).to_have_attribute("aria-current", "page")
    (local.notebook_folder("lab") / "lab").write_text("the notebook")
    opened = page.request.get(page.get_by_role("link", name="Open").evaluate("link => link.href"))
    assert opened.text() == "the notebook"
    press(page, "Stop")
    press(page.get_by_role("dialog"), "Stop")
    expect(page.get_by_role("region", name="Diagnosis")).to_contain_text("oarlock notebook start --name lab")
    expect(page.get_by_role("link", name="Open")).to_have_count(0)
