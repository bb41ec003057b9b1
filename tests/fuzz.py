"""Feed our parsers mutated inputs, under caps on memory and CPU time. Each must give a result or our own error.

`python -m tests.fuzz INPUTS [SEED [PARSER...]]` tries that many on each parser, or on those that are named.
"""

import base64
import json
import random
import resource
import signal
import struct
import sys
import tempfile
import traceback
import warnings
import zlib
from importlib.util import find_spec

import psutil
import yaml

from oarlock import InvalidInputError, Job, Service
from oarlock.backends.code import code_files
from oarlock.backends.kubernetes.connection import no_proxy, oidc, proxy
from oarlock.cli.views.models import version_data, version_text
from oarlock.client.models.mlflow_record import RECORD, read_record, record_tag
from oarlock.client.workflows.graph import ancestors_in_order
from oarlock.client.workflows.placeholders import Placeholders
from oarlock.core import stacks, values
from oarlock.core.blame import TAIL_LINES, clean_lines
from oarlock.core.cron_schedule import CronSchedule, parse_deadline
from oarlock.core.error_patterns import find_complaint, find_errors
from oarlock.core.measures import parse_requirement
from oarlock.core.metrics.csv_log import CsvLog
from oarlock.core.metrics.patterns import parse_metric_pattern
from oarlock.core.metrics.reader import OutputReader
from oarlock.core.models import Lineage, ModelEvaluation, ModelFiles, ModelVersion, parse_reference, parse_tags
from oarlock.core.results import read_file
from oarlock.core.stack_groups import REPORT_PREFIX
from oarlock.core.workflows.space import parse_parameter
from oarlock.formats.document import parse_documents
from oarlock.formats.files import FileInputs, entries_from_documents
from oarlock.formats.submarine import parse_resources
from oarlock.formats.submarine_notebook import naming_spec_fields, read_notebook_spec
from oarlock.frameworks.planning import make_plan
from oarlock.job import options
from oarlock.job.reading import read_as
from oarlock.job.serving import parse_named, parse_probe_option, parse_share, parse_version
from oarlock.runtime.model_server import protocol
from oarlock.runtime.model_server.errors import RequestError
from oarlock.runtime.model_server.formats import detect
from tests.failure_logs import CASES
from tests.manifests import application, role
from tests.manifests import resource as manifest
from tests.model_servers import body, tensor
from tests.resources import SAMPLE_FILES
from tests.support import EXAMPLES, ROOT, write_files
from tests.unit.metric_logs import SAMPLES

if HAS_TENSORBOARD := find_spec("tensorboard"):
    from oarlock.client.event_log import Event, EventLog

MAX_MEMORY, MAX_SECONDS, LONGEST = 2**30, 10, 100_000
PIECES = [
    *"-.,:;=*/?#&!|>@%$'\"\\{}[]() \t\r\n\0\ufeff\u0663\xb2",
    "0",
    "9" * 30,
    "1e999",
    "nan",
    "null",
    "&a ",
    "*a",
    "<<: ",
    "---\n",
    "\\ud800",
    "{{a}}",
]


def job_file(text):
    for entry in entries_from_documents(parse_documents(text.encode(), "file"), "file", FileInputs()):
        with entry.locating_errors():
            if entry.is_pipeline:
                ancestors_in_order(entry.read_pipeline().steps)
            else:
                make_plan(entry.read(lambda _: None))


def shell_text(text):
    return Placeholders("m", {"x": False}, str).in_job(Job(kind="job", command=text))


def parameter(text):
    return parse_parameter("x", text).draw(random.Random(0))


def timetable(text):
    table = CronSchedule(text, "America/Nuuk", 1.8e9)
    return table.latest(1.8e9, 1.9e9), table.cronjob_schedule()


def results(text):
    return read_file(text.encode())


def metrics(text):
    reader = OutputReader()
    reader.feed(text.split("\n") * (15 if len(text) < 1000 else 1))  # A kind of line that comes often is learnt.
    return reader.series()


def metrics_csv(text):
    return list(CsvLog().feed(text.encode(), is_last=True))


def log_line(text):
    lines = clean_lines(text.split("\n")[-TAIL_LINES:])
    return list(find_errors(lines)), find_complaint(lines)


def stack_report(text):
    packed = base64.b64encode(zlib.compress(text.encode())).decode()
    return stacks.headline(stacks.group({"worker-0": stacks.read_report(REPORT_PREFIX + packed)}))


def exemptions(text):
    return [no_proxy.is_exempt(host, 443, text) for host in ("a.test", "192.0.2.1")]


def proxy_url(text):
    return proxy.parse(text, "proxy-url")


def id_token(text):
    return oidc.expiry(text, "context")


def inference_request(text):
    """What follows a `|` is binary data. The inputs are sent back as the outputs."""
    head, bar, rest = (each.encode() for each in text.partition("|"))
    request = protocol.parse_request(head + rest, b"%d" % len(head) if bar else None)
    return protocol.write_response(request, request.inputs, {})


def mlmodel_file(text):
    with tempfile.TemporaryDirectory() as folder:
        try:
            return detect(write_files(folder, {"MLmodel": text, "model.pkl": "", "data/a.pt2": ""}))
        except ValueError as error:
            if type(error) is not ValueError or folder not in str(error):
                raise
            raise InvalidInputError(str(error)) from None


def ignore_file(text):
    files = {".oarlockignore": text[:3000], "data/a/b/c.log": "", "prepare_training_data.py": ""}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=FutureWarning):
        return code_files(write_files(folder, files))


def event_file(text):
    """Each character is a byte of one event, in a record whose length is right."""
    data = text.encode("latin-1", "replace")
    return list(EventLog().feed(struct.pack("<Q4x", len(data)) + data + bytes(4)))


def events():
    plugin = {"plugin_data": {"plugin_name": "scalars"}}
    tensors = [
        {"dtype": 1, "float_val": [0.5]},
        {"dtype": 2, "tensor_content": bytes(8)},
        {"dtype": 19, "half_val": [1]},
    ]
    for value in [{"simple_value": 0.5}, *({"metadata": plugin, "tensor": each} for each in tensors)]:
        yield Event(step=3, summary={"value": [{"tag": "loss", **value}]}).SerializeToString().decode("latin-1")


def notebook_spec(text):
    for document in parse_documents(text.encode(), "body"):
        if isinstance(document.data, dict):
            draft, _ = read_notebook_spec(document.data, lambda: [{"name": "e", "dockerImage": "a:1"}])
            with naming_spec_fields(draft):
                read_as(Service, draft.fields)


def mlflow_record(text):
    if not (version := read_record(text)):
        raise InvalidInputError("It is no record.")
    return version_text(version), json.dumps(version_data(version))


CRON = {"kind": "Cron", "spec": {"schedule": "@daily", "template": {"workload": manifest(Master=role(command="a"))}}}
TEMPLATE = {
    "name": "t",
    "parameters": [{"name": "a", "value": 1}],
    "experimentSpec": {"meta": {"name": "a", "framework": "pytorch", "cmd": "{{a}}"}, "spec": {"Master": {}}},
}
NOTEBOOK = {
    "meta": {"name": "My book", "namespace": "a", "labels": {"a": "b"}},
    "environment": {"name": "e"},
    "spec": {"envVars": {"A": "b"}, "resources": "cpu=1,memory=1.0Gi,a.test/b=1", "gpu": "1"},
}
VERSION = ModelVersion(
    "m",
    files=ModelFiles("a", "b", "c", 1, 2048),
    lineage=Lineage("a", "/b", commit="c", dirty=True, settings={"env": {"A": "b"}}, metrics={"loss": 0.5}),
    evaluations=(ModelEvaluation("a", "b", "FAILED", 1.8e9, values={"f1": 0.5}, missed=("f1>0.9",)),),
)
REQUESTS = [
    body(tensor(data=[[1.5, None]], shape=[1, 2]), tensor("y", [7], datatype="UINT8"), id="a").decode(),
    body(tensor(data=["a"], datatype="BYTES"), outputs=[{"name": "x", "parameters": {"binary_data": True}}]).decode(),
    *(
        body(tensor("x", None, [2], datatype, parameters={"binary_data_size": 8})).decode() + "|" + "\0" * 8
        for datatype in ("BYTES", "FP32")
    ),
]
FILES = [
    file.read_text()
    for file in sorted(EXAMPLES.glob("*/*"))
    if file.suffix in (".yaml", ".json") and file.stem != "request"
]
FILES += [json.dumps(each, indent=1) for each in (application(), CRON, TEMPLATE)]
FILES += [file.read_text() for file in sorted(ROOT.glob("tests/data/sweeps/*"))]
FILES += [yaml.safe_dump_all(each) for each in SAMPLE_FILES]
PARSERS = {
    job_file: FILES,
    parameter: ["1e-5..1e-2:log", "2..9:3", "0..1:0.25", "a,b"],
    shell_text: ["""a "$(b '{{x}}' `c {{x}}`)" $((1 << 2)) # d\ncat <<'E' <<F\nE\n{{x}}\nF"""],
    values.parse_cpu: ["500m", "1.5", "2e3"],
    values.parse_memory: ["4Gi", "512M", "4 GB"],
    values.parse_jvm_memory: ["500m", "2gb"],
    values.parse_duration: ["2h30m", "1.5d"],
    options.parse_toleration: ["a=b:NoSchedule,Equal"],
    parse_resources: ["cpu=1,memory=1024M,nvidia.com/gpu=1"],
    timetable: ["*/5 1-3,23 ? jan-dec sat-sun", "0 30 23 29 2 ?", "@every 90m"],
    parse_reference: ["cancer:2", "a.b@champion"],
    parse_tags: ["a=0.9,b,c-"],
    values.path_in_output: ["${OARLOCK_OUTPUT_DIR}/a/../model.pt", "pvc://a/b"],
    parse_probe_option: ["path: /healthz", "command=cat /tmp/ok"],
    parse_deadline: ["2030-06-30T18:00:00+02:00"],
    parse_requirement: ["accuracy>=0.9"],
    results: ['{"a": {"b": [1, NaN]}}', "a;b\n0,5;1.234,5", 'class,f1\ncat,"1,250.5"\ndog,3%'],
    stack_report: ['[{"pid":7,"ranks":["1"],"frames":[["f","/a.py",3,false]],"ended":true}]'],
    metrics: ["loss=tensor(0.5, a=b) acc: 9%", "{'a': {'b': nan}}", *(each.log for each in SAMPLES.values())],
    metrics_csv: ["epoch,step,loss,val_loss\r\n0,49,0.5,\r\n0,49,,nan\r\n"],
    parse_metric_pattern: [r"(?P<step>\d+): (?P<loss>[0-9.]{1,9})", r"(\w+)=(\S+)"],
    log_line: ["a.b.ValueError: sh: x://a:b@c TOKEN='d'", *(case["log"][:1500] for case in CASES)],
    exemptions: ["*.b.test:443, 198.51.100.0/24,[2001:db8::1]:443,bücher.test"],
    proxy_url: ["https://a:b%2F@proxy.test:3128/", "[::1]"],
    id_token: ["e30.eyJleHAiOiAxfQ.c2ln"],
    parse_named: ["a:b"],
    parse_share: ["25%", "2"],
    parse_version: ["v2"],
    inference_request: REQUESTS,
    mlmodel_file: [
        "flavors:\n  python_function:\n    env: a\n  sklearn:\n    pickled_model: model.pkl # b\nrun_id: c\n",
        "flavors:\n  pytorch:\n    model_data: 'data'\n",
    ],
    ignore_file: ["# a\n/data/**/b/\n*.log\n!*a*.p[x-y]\n\\#b\\ \n"],
    notebook_spec: [json.dumps(NOTEBOOK), yaml.safe_dump(NOTEBOOK)],
    mlflow_record: [record_tag(VERSION)[RECORD]],
    **({event_file: list(events())} if HAS_TENSORBOARD else {}),
}


def mutated(text, chance):
    for _ in range(chance.randint(1, 4)):
        start = chance.randint(0, len(text))
        end = min(start + chance.choice([0, 1, 1, 2, 5, 40]), len(text))
        piece = chance.choice([chance.choice(PIECES), "", text[start:end], text[chance.randint(0, len(text)) :][:20]])
        text = (text[:start] + piece * chance.choices([1, 2, 100, LONGEST], [80, 10, 7, 3])[0])[
            : LONGEST - 2000
        ] + text[end:][:2000]
    return text


def too_slow(*_):
    raise TimeoutError(f"over {MAX_SECONDS} s of CPU time")


def main(inputs, seed=1, *names):
    most = psutil.Process().memory_info().vms + MAX_MEMORY  # numpy has reserved some for each core.
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    signal.signal(signal.SIGPROF, too_slow)
    failed = False
    for parse, seeds in PARSERS.items():
        if names and parse.__name__ not in names:
            continue
        chance, accepted = random.Random(seed), 0
        for _ in range(inputs):
            text = mutated(chance.choice(seeds), chance)
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            try:
                parse(text)
                accepted += 1
            except (InvalidInputError, RequestError):
                pass
            except Exception:
                failed = True
                print(f"{parse.__name__} fails on {text[:700]!a} ({len(text)} long)\n{traceback.format_exc(-3)[-900:]}")
                break
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        print(f"{parse.__name__}: {accepted} of {inputs} accepted", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
