"""Property tests damage a job file at random, and check that Oarlock either reads it or says what is wrong."""

import copy
import json
from pathlib import Path

from hypothesis import strategies as st

from oarlock import Client, InvalidInputError, InvalidJobError, kubeflow_manifest, load_job
from tests.support import quiet

SCALARS = st.none() | st.booleans() | st.integers(-1, 3) | st.sampled_from(["", "a", "$(A", "/a", "1Gi", "Never", "\0"])
KEYS = st.sampled_from("name image env value spec containers Worker limits ports valueFrom fieldRef".split())  # noqa: SIM905
ANY = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2), max_leaves=4
)


@st.composite
def damaged(draw, whole):
    """Draw a copy of the data in which one value has been replaced by an arbitrary one."""
    node = whole = copy.deepcopy(whole)
    while True:
        key = draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if not isinstance(node[key], dict | list) or not node[key] or draw(st.integers(0, 5)) == 0:
            node[key] = draw(ANY)
            return whole
        node = node[key]


def assert_gives_a_job_or_our_error(data):
    Path("job.json").write_text(json.dumps(data))
    try:
        job = load_job("job.json", notify=quiet)
    except InvalidInputError as error:
        assert str(error).startswith("job.json:")
        return
    for use in (Client(notify=quiet).dry_run, Client("kubernetes", notify=quiet).dry_run, kubeflow_manifest):
        try:
            assert use(job)
        except InvalidJobError as error:
            assert error.field
