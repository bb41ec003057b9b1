import re
import subprocess
import sys
from pathlib import Path

import pytest

from oarlock import Cause, load_job, load_pipeline
from tests.generated_docs import generated
from tests.manual import PAGES, blocks, spans
from tests.support import ROOT, write_files


def test_generated_parts_are_current():
    assert [file.name for file, text in generated() if file.read_text() != text] == [], "run: make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text()):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_index_leads_to_every_page():
    index = (ROOT / "docs/README.md").read_text()
    assert [page.name for page in PAGES if page.name != "README.md" and f"]({page.name}" not in index] == []


def test_the_job_file_loads():
    (text,) = blocks("yaml", "docs/job-file.md")
    Path("job.yaml").write_text(text)
    assert load_job("job.yaml").run.retry


def test_the_files_of_sweeps_and_pipelines_are_planned(local):
    write_files(".", {f"{page}.yaml": blocks("yaml", f"docs/{page}.md")[0] for page in ("sweeps", "pipelines")})
    assert [each["job"] for each in local.client.sweeps.dry_run(load_job("sweeps.yaml"))] == ["lr-t1"]
    planned = local.client.pipelines.dry_run(load_pipeline("pipelines.yaml"))
    assert [each["job"] for each in planned] == ["weekly-prepare", "weekly-train"]


def test_the_api_examples_run(local):
    program = "\n".join(blocks("python", "docs/python.md"))
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert sorted(output.splitlines()) == ["worker-0 I am 0 of 2", "worker-1 I am 1 of 2"]
    assert local.lines("worker-0", local.client.list()[0].name) == ["b 1"]


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("cron", "SUCCEEDED"),
        ("evaluate", "{'accuracy': 0.95}"),
        ("sweeps", "{'x': 1}"),
        ("pipelines", "hello"),
        ("models", "greeting:1 hello"),
        ("serving", "200"),
    ],
)
def test_the_other_pages_examples_run(local, page, printed):
    (program,) = blocks("python", f"docs/{page}.md")
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == printed


ADDING = """
from oarlock import frameworks
frameworks.FRAMEWORKS += (Ring(),)
frameworks._BY_NAME["ringjob"] = frameworks.FRAMEWORKS[-1]
from oarlock.cli.main import main
main()
"""


def test_a_framework_is_added_as_the_architecture_says(local):
    (framework,) = blocks("python", "docs/architecture.md")
    line = [sys.executable, "-c", framework + ADDING, "submit", "ringjob", "--name=job", "--workers=2"]
    subprocess.run([*line, "--wait", "echo $RING_RANK of $RING_SIZE at $RING_LEAD"], check=True)
    assert re.fullmatch(r"1 of 2 at 127.0.0.1:\d+", local.lines("worker-1")[0])
    assert "RING_LEAD" in subprocess.check_output([*line, "--on=kubernetes", "--image=a", "--dry-run", "id"], text=True)


def test_an_added_framework_needs_no_other_list(local):
    (framework,) = blocks("python", "docs/architecture.md")

    def run(line):
        command = [sys.executable, "-c", framework + ADDING, *line.split()]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True).stdout

    assert "ringjob" in run("submit --help").partition("Options:")[0]
    assert "ringjobs to no operator" in run("submit ringjob --on=kubernetes --image=a --via=operator --dry-run id")
    assert "no custom resource for ringjobs" in run("convert ringjob --image=a --to=kubeflow id")
    run("cron ringjob --schedule=@daily --suspend id")
    assert "RingJob" in run("cron list")


def test_every_cause_is_explained():
    page = (ROOT / "docs/job-rules.md").read_text()
    assert [cause for cause in Cause if f"`{cause}`" not in page] == []


@pytest.mark.parametrize("span", spans("oarlock .*"))
def test_commands_in_the_prose_run(local, span):
    """A bare command, or one that the words around it complete, is asked for its help."""
    local.run("echo a", master=1, worker=2)
    Path("job.yaml").write_text("{version: 1, kind: jaxjob, command: 'true'}")
    line = re.sub(r"\b(NAME|ID)\b", "job", span).replace("FILE", "job.yaml").replace("COMMAND", "list")
    line = re.sub(r"^oarlock \w+$|--wait$", r"\g<0> --help", line.replace("--to", "--to oarlock"))
    done = subprocess.run(line, shell=True, capture_output=True, text=True)
    assert done.returncode == 0 or (" -c " in line and "container" in done.stderr), done.stderr  # That is a pod's.
