"""What the page shows can be told apart, says whose it is, and is still there after Back or a reload."""

import importlib.metadata

import pytest

from oarlock.core.text import format_number
from tests.evaluations import submit_evaluation
from tests.server.browsing import go, press
from tests.server.history import add_finished_jobs
from tests.support import oarlock, write_files

pytestmark = pytest.mark.slow


def evaluate(site, name, accuracy, **evaluation):
    submit_evaluation(site, f"echo accuracy,{accuracy} >$METRICS_PATH", name=name, **evaluation).wait(check=False)


@pytest.mark.local_only  # The contract reads results in the cluster.
def test_results_have_the_command_lines_digits_and_its_warning(page, expect, site):
    evaluate(site, "one", 0.998952, dataset_path="/data/a")
    evaluate(site, "two", 0.998954, dataset_path="/data/b")
    evaluate(site, "three", 0.899996, require=["accuracy>=0.9"], model_name="other")
    printed = oarlock("evaluate", "compare", "one", "two")
    assert "0.998952  0.998954 (+2e-06) *" in printed.stdout
    go(page, "#/compare?model=m")
    cells = page.get_by_role("row", name="accuracy").get_by_role("cell")
    expect(cells).to_have_text(["accuracy", "0.998952", "0.998954 ★ +2e-06"])
    warning = "They were evaluated on different data: '/data/a' and '/data/b'."
    expect(page.get_by_text(warning)).to_be_visible()
    assert warning in printed.stderr
    go(page, "#/jobs/three")
    expect(page.get_by_role("region", name="Results").get_by_role("cell")).to_have_text(
        ["accuracy>=0.9", "Missed: it is 0.899996", "accuracy", "0.899996"]
    )


def test_a_charts_legend_has_the_command_lines_digits(page, expect, local):
    values = {"loss": 0.9989521, "accuracy": 0.899996, "score": 12345678901.0}
    local.run("echo step=1 " + " ".join(f"{name}={value}" for name, value in values.items()))
    go(page, "#/jobs/job")
    expect(page.locator("figcaption .legend")).to_have_text([format_number(value) for value in values.values()])


def test_each_attempt_is_labelled_and_shows_its_own_culprit(page, expect, site):
    command = (
        'if [ "$OARLOCK_REPLICA" = "worker-$((OARLOCK_ATTEMPT - 1))" ]; '
        'then echo "ValueError: broke in try $OARLOCK_ATTEMPT"; exit 1; fi; echo innocent; sleep 600'
    )
    site.run(command, kind="jaxjob", worker=2, run={"retry": 1, "grace_period": "1s"})
    go(page, "#/jobs/job")
    expect(page.get_by_role("region", name="Diagnosis").locator("> *")).to_contain_text(
        ["job failed: worker-1", "Last lines of worker-1 in attempt 2:", "broke in try 2", "Attempt 1 failed: worker-0"]
    )
    attempt, replica = page.get_by_label("Attempt", exact=True), page.get_by_label("Replica", exact=True)
    expect(attempt.locator("option")).to_have_text(
        ["Attempt 1: worker-0 failed", "Attempt 2 (latest): worker-1 failed"]
    )
    for option, number, culprit in (("", 2, "worker-1"), ("1", 1, "worker-0"), ("", 2, "worker-1")):
        attempt.select_option(option)
        expect(replica).to_have_value(culprit)
        expect(page.get_by_role("log")).to_have_text(f"ValueError: broke in try {number}")
        expect(page.get_by_role("region", name="Log")).to_contain_text(f"Attempt {number} failed: {culprit}")
        replica.select_option("*")


def test_filters_ticks_and_scrolling_outlast_back_and_a_reload(page, expect, local):
    add_finished_jobs(local, 200)
    local.run("seq 500", name="sweep-long")
    page.get_by_label("Search").fill("sweep")
    page.get_by_role("button", name="Succeeded").click()
    expect(page.locator("footer")).to_contain_text("of 180 jobs")
    box, log, listing = page.get_by_label("Select sweep-155"), page.get_by_role("log"), page.url
    box.check()
    top = page.evaluate("scrollY")
    assert top > 500
    for leave in (lambda: (go(page, "#/jobs/sweep-long"), expect(log).to_be_visible(), page.go_back()), page.reload):
        leave()
        expect(box).to_be_checked()
        expect(page.locator("html")).to_have_js_property("scrollTop", top)
        expect(page.get_by_label("Search")).to_have_value("sweep")
    press(page, "Select none")
    expect(box).not_to_be_checked()

    page.get_by_role("link", name="sweep-long").click()
    expect(log).to_contain_text("500")
    assert page.evaluate("scrollY") == 0
    log.evaluate("each => each.scrollTop = 700")
    page.reload()
    expect(log).to_have_js_property("scrollTop", 700)
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page).to_have_url(listing)


@pytest.mark.parametrize("width", [1280, 420])
def test_long_names_are_shown_to_their_ends(page, expect, local, width):
    page.set_viewport_size({"width": width, "height": 720})
    names = [f"resnet50-imagenet-warmup-cosine-wwwwwwwww-seed-{seed}" for seed in (1, 2)]
    for name in names:
        evaluate(local, name, 0.9, model_name=f"{name}-model")
    is_whole = "each => each.scrollWidth <= each.clientWidth && each.scrollHeight <= each.clientHeight + 1"
    for address, count in (("#/evaluations", 4), ("#/jobs", 2), (f"#/compare?job={names[0]}&job={names[1]}", 4)):
        go(page, address)
        links = page.get_by_role("link", name="resnet50")
        expect(links).to_have_count(count)
        assert links.evaluate_all(f"all => all.map({is_whole})") == [True] * count


def test_evaluations_that_are_ticked_among_the_jobs_have_their_results_compared(page, expect, local):
    evaluate(local, "one", 0.8)
    evaluate(local, "two", 0.9)
    local.run("echo step=1 loss=3", name="train")
    cells = page.get_by_role("row", name="accuracy").get_by_role("cell")
    for ticked, figures in ((["one", "two"], 0), (["train"], 1)):
        for name in ticked:
            page.get_by_label(f"Select {name}").check()
        page.get_by_role("button", name="Compare").click()
        expect(cells).to_have_text(["accuracy", "0.8", "0.9 ★ +0.1"])
        expect(page.get_by_role("figure")).to_have_count(figures)
        expect(page.get_by_text("no metrics")).to_be_hidden()
        page.go_back()


@pytest.mark.local_only  # The contract reads what ran in the cluster.
def test_a_jobs_page_shows_what_it_ran(page, expect, site):
    write_files("project", {"main.py": "print('<b>')"})
    site.run("python main.py '<b>' --token hunter2", code="project")
    go(page, "#/jobs/job")
    card = page.get_by_role("region", name="What ran")
    expect(card.get_by_role("definition")).to_have_text(list(site.client.provenance("job").summary().values()))
    expect(card).to_contain_text("python main.py '<b>' --token ***")
    card.get_by_role("button", name="Packages").click()
    expect(card.get_by_role("row", name="pyyaml").first).to_contain_text(importlib.metadata.version("pyyaml"))
