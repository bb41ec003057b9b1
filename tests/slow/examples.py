"""These functions submit the examples, and check the models that they train."""

import json
import re

import pytest

from tests.support import EXAMPLES, oarlock


def submit_example(site, file, *flags):
    return oarlock("submit", "-f", EXAMPLES / file, "--name=job", *site.flags, *flags)


def rank_results(text):
    """Return the fields of the line that each rank prints when it has finished training."""
    return [dict(pair.split("=") for pair in line.split()) for line in re.findall(r"rank=\d+ ranks=.*", text)]


def assert_one_good_model(text, ranks):
    ends = rank_results(text)
    assert sorted((int(end["rank"]), int(end["ranks"])) for end in ends) == [(rank, ranks) for rank in range(ranks)]
    assert len({end["model"] for end in ends}) == 1
    assert float(ends[0]["accuracy"]) > 0.85


def assert_demo_has_run(site, printed):
    """It has compared two versions, tuned a third, and asked that one about a benign tumour."""
    assert re.search(r"\nloss +cancer-2 .* \* +round 40", printed)
    assert re.search(r"\nlog_loss +[0-9.]+ +[0-9.]+ \(-[0-9.]+\) \*\n", printed)
    assert_one_good_model("\n".join(site.lines(name="cancer-2", all=True)), 3)
    assert site.client.evaluations.get("cancer-2-test").values["accuracy"] == pytest.approx(
        site.client.metrics("cancer-2")["accuracy"].last, abs=0.001
    )
    tuned, tested = site.client.sweeps.get("cancer-tune"), site.client.evaluations.get("cancer-test")
    assert len({trial.value for trial in tuned.trials}) == 4 and len(tuned.best.curve) > 30
    assert tested.evaluation.model_job == tuned.best.name and tested.values["accuracy"] >= 0.9
    assert site.client.models.version("cancer-tuned@champion").lineage.job == tuned.best.name
    assert json.loads(printed.splitlines()[-1])["outputs"][0]["data"][0] > 0.5
