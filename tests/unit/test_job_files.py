import json
from pathlib import Path

import msgspec
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError, Job, Resources, Role, RunPolicy, dump_job, load_job
from oarlock.formats.document import parse_documents
from oarlock.formats.jobfile import job_schema
from oarlock.frameworks.planning import make_plan
from oarlock.job.fields import fields
from oarlock.job.reading import job_type, read_job
from tests.support import EXAMPLES

START = "version: 1\nkind: pytorchjob\ncommand: python train.py\n"
CLEAN = f"""{START}name: digits
working_dir: src
env: {{GREETING: héllo}}
roles:
  master: {{}}
  worker:
    replicas: 2
    restart_policy: OnFailure
"""


@pytest.fixture(scope="module")
def jsonschema():
    """Beside JupyterLab's packages this takes seconds to import, which every test process would pay to collect."""
    import jsonschema

    return jsonschema


def load(content):
    Path("job.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_job("job.yaml")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        f"---\n# nothing\n---\n{CLEAN}...\n---\n",
        CLEAN.replace("working_dir", "workingDir").replace("roles", "Roles").replace("version", "Version"),
        CLEAN.replace("pytorchjob", "PyTorch").replace("worker", "Worker").replace("OnFailure", "on-failure"),
        CLEAN.replace("replicas: 2", "replicas: '2'").replace("master: {}", "master:"),
        json.dumps(yaml.safe_load(CLEAN), indent="\t"),
        json.dumps({"$schema": "job.schema.json", **yaml.safe_load(CLEAN)}).encode("utf-8-sig"),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_job(content):
    roles = {"master": Role(), "worker": Role(replicas=2, restart_policy="OnFailure")}
    fields = {"working_dir": "src", "env": {"GREETING": "héllo"}, "roles": roles}
    assert load(content) == Job(name="digits", kind="pytorchjob", command="python train.py", **fields)


def test_values_stay_as_they_were_written():
    written = ["no", "010", "1.10", "1e-3", "2026-01-01", "12:30", "0x10", "True"]
    job = load(START + "env:\n" + "".join(f"  V{at}: {text}\n" for at, text in enumerate(written)))
    assert list(job.env.values()) == written


def test_anchors_and_merges():
    job = load(f"{START}roles:\n  master: &m {{image: a, port: 1}}\n  worker: {{port: 2, <<: *m}}")
    assert job.roles["worker"] == Role(image="a", port=2)


def test_paths_start_at_the_files_folder():
    assert load_job(EXAMPLES / "jax" / "job.yaml").code == str(EXAMPLES / "jax")


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (START + "name: My Job", r"job.yaml:4: name: 'My Job' .* Try 'my-job'"),
        (START + "resourses: {}", r"job.yaml:4: resourses: is not a known key. Did you mean 'resources'\?"),
        (START + "retry: 2", r"job.yaml:4: retry: .* Did you mean 'run.retry'\?"),
        (START + "roles:\n  master: {}\n  wroker: {}", r"job.yaml:6: roles.wroker: .* Did you mean 'worker'\?"),
        (START + "Roles:\n  Master:\n    Replicas: 2", r"job.yaml:6: roles.master.replicas: 2 is too many"),
        (START + "roles:\n  worker:\n    replicas: -1", r"job.yaml:6: roles.worker.replicas: '-1' .* 0 to 10,000"),
        (START + "roles: {master: {}, worker: {replicas: 10000}}", r"job.yaml:4: .* 10,001 replicas"),
        (START + "roles:\n  worker: {}\n  Worker: {}", r"job.yaml:6: .* second spelling of 'worker'"),
        (START + "roles: {worker: 2}", r"roles.worker: '2' stands where a mapping belongs.*\{replicas"),
        (START + "resources:\n  memory: 4GB", r"job.yaml:5: resources.memory: '4GB' .* '4Gi'"),
        (START + "resources: {cpu: 2, cpu_limit: 1}", r"resources.cpu_limit: '1' is below cpu"),
        (START + "run:\n  running_timeout: soon", r"job.yaml:5: run.running_timeout: 'soon' is not a duration"),
        (START + "run: {clean_task_policy: Runing}", r"Did you mean 'Running'\?"),
        (START + "mounts:\n- {claim: a, path: /a}\n- {claim: b, path: b}", r"job.yaml:6: mounts\[1\].path: 'b'"),
        (START + "elastic: {min_replicas: 3, max_replicas: 2}", r"elastic.min_replicas: 3 is above the maximum"),
        (START + "success_policy: AllWorkers", r"job.yaml:4: success_policy: is for a tfjob"),
        (START + "sync: {mode: git}", r"job.yaml:4: sync.source: is missing"),
        (START + "env:\n  A:", r'job.yaml:5: env.A: has no value.*""'),
        ("```yaml\n" + START, r"job.yaml:1: .* Markdown fence"),
        (START + "name:\xa0a\nshell: sh", r"job.yaml:5: .* no-break spaces"),
        (START + "name: a\nname: b", r"job.yaml:5: 'name' is already on line 4"),
        (START + "roles:\n\tworker: {}", r"job.yaml:5: .* not tabs"),
        (START + "name: !!python/object/apply:os.getcwd []", r"job.yaml:4: .* is a YAML tag"),
        (START + "env: &a {A: *a}", r"job.yaml:4: \*a has no anchor"),
        (START + "name: \0", r"job.yaml:4: holds a control character"),
        (START + "---\n" + START, r"job.yaml: holds 2 jobs"),
        ((START + "name: é").encode("cp1252"), r"job.yaml:4: is not UTF-8"),
        ('{"version": 1,\n"kind": "jax",\n"command": "\\ud83d\\ude00",\n"nmae": "x"}', r"job.yaml:4: nmae: .*'name'"),
        ('{"version": 1,\n"version": 1}', r"job.yaml:2: 'version' is already on line 1"),
        ("version: 1\nkind: pytoch\ncommand: x", r"job.yaml:2: kind: 'pytoch' .* Did you mean 'pytorchjob'\?"),
        ("version: 1\nkind: jax", r"job.yaml:1: command: is missing"),
        ("version: 2\nkind: jax", r"job.yaml:1: version: '2' .* upgrade"),
        ("kind: jax", r"version: is missing"),
        ("- a", r"job.yaml:1: is not a job file"),
        ("# nothing\n", r"job.yaml: is empty"),
        pytest.param(START + f"env: {{A: {'x' * 2**17}}}", r"job.yaml:4: env.A: is over 128 KiB", id="long"),
        pytest.param(START + "#" * 2**22, r"over 4 MiB", id="large"),
        pytest.param("[" * 100_000, r"nested over 50 levels", id="deep"),
        pytest.param('{"a":' * 500 + "1" + "}" * 500, r"nested over 50 levels", id="deep JSON"),
        pytest.param(BOMB, r"once its aliases are written out", id="aliases"),
        pytest.param(
            f"a: &a {'x' * 2**20}\nb: [*a, *a, *a, *a]", r"once its aliases are written out", id="long aliases"
        ),
    ],
)
def test_a_bad_file_names_the_line_the_field_and_the_way_out(content, message):
    with pytest.raises(InvalidInputError, match=message):
        load(content)


@pytest.mark.parametrize(
    "env", ["env: TOKEN=hunter2", "env: [TOKEN=hunter2]", "env: {TOKEN=hunter2}", "env: {TOKEN: 'hunter2}"]
)
def test_no_error_shows_a_variables_value(env):
    with pytest.raises(InvalidInputError) as caught:
        load(START + env)
    assert "hunter2" not in str(caught.value)


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
JOBS = st.builds(
    Job,
    kind=st.just("jaxjob"),
    command=st.lists(TEXT).map(lambda words: ["run", *words]),
    env=st.dictionaries(st.sampled_from(["A", "on", "null"]), TEXT | st.sampled_from(["null", "~", "", "<<", "1"])),
    roles=st.builds(Role, replicas=st.integers(1, 9)).map(lambda role: {"worker": role}),
    resources=st.builds(Resources, cpu=st.sampled_from([None, "2", "500m"]), gpus=st.none() | st.integers(0, 8)),
    run=st.builds(RunPolicy, retry=st.integers(0, 9), suspend=st.booleans()),
)


@given(JOBS)
def test_a_job_survives_yaml_and_json(jsonschema, job):
    assert load(dump_job(job)) == job
    assert load(json.dumps({"version": 1, **msgspec.to_builtins(job)})) == job
    jsonschema.Draft202012Validator(SCHEMA).validate(yaml.safe_load(dump_job(job)))


@given(st.binary() | st.text("{}[]:,-&*!|>'\"#?<%@ \n\tab1\\u").map(str.encode))
def test_any_bytes_give_documents_or_our_error(content):
    try:
        assert all(document.data is not None for document in parse_documents(content, "file"))
    except InvalidInputError as error:
        assert str(error).startswith("file:")


KEYS = st.sampled_from(sorted({path[-1] for path, _, _ in fields(job_type())} | {"worker", "master", "replicas"}))
DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from(["1", "1s", "/a"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@given(st.sampled_from(["tf", "pytorch", "xgboost", "paddle", "jax"]), st.dictionaries(KEYS, DATA, max_size=2))
def test_any_data_gives_a_plan_or_our_error(kind, data):
    try:
        assert make_plan(read_job({"kind": kind, "command": "true", **data})).size >= 1
    except InvalidInputError as error:
        assert error.field


SCHEMA = job_schema()


@pytest.mark.parametrize(
    "file",
    sorted(set(EXAMPLES.glob("*/*.yaml")) - set(EXAMPLES.glob("pipeline/*"))),
    ids=lambda file: f"{file.parent.name}/{file.name}",
)
def test_examples_fit_the_schema_and_plan_without_a_notice(jsonschema, file):
    if "apiVersion" not in (data := yaml.safe_load(file.read_text())):
        jsonschema.validate(data, SCHEMA)
    assert make_plan(load_job(file)).notices == []


@pytest.mark.parametrize(
    "wrong", ["nmae: x", "name: X", "run: {retry: -1}", "resources: {memory: 4GB}", "roles: {boss: {}}"]
)
def test_the_schema_finds_mistakes(jsonschema, wrong):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(START + wrong), SCHEMA)
