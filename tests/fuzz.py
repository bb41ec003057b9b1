"""Feed our parsers mutated inputs, under caps on memory and CPU time. Each must give a result or our own error.

`python -m tests.fuzz INPUTS [SEED]` tries that many on each parser.
"""

import base64
import json
import random
import resource
import signal
import sys
import traceback
import zlib

import yaml

from oarlock import InvalidInputError, Job
from oarlock.backends.kubernetes.connection import no_proxy, oidc, proxy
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
from oarlock.core.models import parse_reference, parse_tags
from oarlock.core.results import read_file
from oarlock.core.stack_groups import REPORT_PREFIX
from oarlock.core.workflows.space import parse_parameter
from oarlock.formats.document import parse_documents
from oarlock.formats.files import FileInputs, entries_from_documents
from oarlock.formats.submarine import parse_resources
from oarlock.frameworks.planning import make_plan
from oarlock.job import options
from oarlock.job.serving import parse_probe_option
from tests.failure_logs import CASES
from tests.manifests import application, role
from tests.manifests import resource as manifest
from tests.resources import SAMPLE_FILES
from tests.support import EXAMPLES, ROOT
from tests.unit.metric_logs import SAMPLES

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


CRON = {"kind": "Cron", "spec": {"schedule": "@daily", "template": {"workload": manifest(Master=role(command="a"))}}}
TEMPLATE = {
    "name": "t",
    "parameters": [{"name": "a", "value": 1}],
    "experimentSpec": {"meta": {"name": "a", "framework": "pytorch", "cmd": "{{a}}"}, "spec": {"Master": {}}},
}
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


def main(inputs, seed=1):
    resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY, MAX_MEMORY))
    signal.signal(signal.SIGPROF, too_slow)
    failed = False
    for parse, seeds in PARSERS.items():
        chance, accepted = random.Random(seed), 0
        for _ in range(inputs):
            text = mutated(chance.choice(seeds), chance)
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            try:
                parse(text)
                accepted += 1
            except InvalidInputError:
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
    sys.exit(main(*map(int, sys.argv[1:])))
