"""These functions submit the examples, and check the models that they train."""

import re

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
