"""The pages of sweeps and pipelines, in a real Chromium."""

import re
from pathlib import Path

import pytest

from oarlock import Sweep
from tests.server.browsing import go, press
from tests.workflows import gate, run_pipeline, start_sweep, step

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"
PAINTED = """plot => {
  const canvas = plot.shadowRoot.querySelector("canvas");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  return data.some((red, at) => at % 4 === 0 && red < 60 && data[at + 1] > 100 && data[at + 3] > 200);
}"""


def test_a_sweeps_leaderboard_and_charts_grow_and_its_buttons_work(page, expect, local):
    command = f": {{{{tag}}}}; echo loss=9; echo loss={{{{x}}}}; [ {{{{x}}}} = 3 ] || {gate('.', 'go')}"
    start_sweep(local, command, {"x": "3,1,2", "tag": [MARKUP]})
    page.get_by_role("link", name="Sweeps").click()
    page.get_by_role("link", name="job", exact=True).click()
    board = page.get_by_role("region", name="Leaderboard").locator("tbody tr")
    expect(board).to_contain_text([f"1job-t1Succeeded33{MARKUP}", "job-t2Running11"])
    expect(page.get_by_role("img", name="loss of each trial, 4 points")).to_be_visible()

    press(page, "Stop")
    press(page.get_by_role("dialog"), "Stop")
    expect(page.get_by_role("status").first).to_have_text("Stopped")
    Path("go").touch()
    press(page, "Resume")
    expect(board).to_contain_text(["1job-t3Succeeded1", "2job-t4Succeeded2", "3job-t1Succeeded3", "job-t2Stopped"])
    for name in ("loss of each trial, 8", "Best loss so far, 6", "loss by x, 3", "loss by tag, 3"):
        expect(plot := page.get_by_role("img", name=f"{name} points")).to_be_visible()
        page.wait_for_function(PAINTED, arg=plot.element_handle())
    plot.hover()
    expect(plot).to_contain_text(re.compile(rf"job-t[134]: ([123]), with x=\1 tag={re.escape(MARKUP)}"))

    page.get_by_role("link", name="job-t3").first.click()
    page.get_by_role("link", name="job", exact=True).click()
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text("No sweeps yet")).to_be_visible()
    assert local.client.list() == []


def test_a_pipelines_graph_has_its_states_and_leads_to_the_step_that_failed(page, expect, local):
    run_pipeline(
        local,
        a=step(local, "true"),
        b=step(local, "[ -e mended ] || { echo ValueError: bad; exit 1; }", "a"),
        c=step(local, "echo loss={{x}}", "a", sweep=Sweep(parameters={"x": "0.001..1:log"}, minimize="loss", trials=2)),
        d=step(local, "true", "a", "b", "c"),
    )
    go(page, "#/pipelines/job")
    graph = page.get_by_role("region", name="Graph")
    expect(graph.locator(".step")).to_have_text(["aSucceeded", "bFailed", "cSucceeded", "dSkipped"])
    expect(graph.locator("path")).to_have_count(5)
    a, b, c, d = (box.bounding_box() for box in graph.locator(".step").all())
    assert a["x"] < b["x"] == c["x"] < d["x"] and b["y"] < c["y"]
    expect(page.get_by_role("region", name="Diagnosis")).to_contain_text("job-b failed: worker-0 exited with code 1")
    Path("mended").touch()
    press(page, "Resume")
    expect(graph.locator(".step").last).to_have_text("dSucceeded")
    graph.get_by_role("link", name="c").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("job-c")
    page.wait_for_function(PAINTED, arg=page.get_by_role("img", name="loss by x, 2 points").element_handle())
    expect(page.get_by_role("button", name="Delete")).to_have_count(0)
