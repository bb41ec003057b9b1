"""Define a model server or a notebook as its author describes it.

Every field is optional, so the same struct also says what an update changes. Its kind says which fields it takes.
"""

import re
from typing import Annotated, Literal

import msgspec

from oarlock.core import values
from oarlock.core.errors import InvalidInputError
from oarlock.core.models import parse_reference
from oarlock.core.text import quote
from oarlock.job.model import Job, Role
from oarlock.job.options import Flag, checked, option, parse_pair
from oarlock.job.types import (
    Count,
    Duration,
    Memory,
    Model,
    MountPath,
    Name,
    NonEmpty,
    ObjectName,
    PortNumber,
    Positive,
)
from oarlock.runtime.model_server.formats import FORMATS


def parse_version(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,28}[a-z0-9])?", text):
        raise InvalidInputError(
            f"{quote(text)} cannot be a version, which becomes part of a host name. "
            "Use at most 30 lower-case letters, digits and hyphens, such as v2."
        )
    return text


def parse_share(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,4}|([0-9]{1,2}|100)%", text):
        raise InvalidInputError(f"{quote(text)} is not a number of replicas. Write it like 1 or 25%.")
    return text


def parse_named(text: str) -> dict[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise InvalidInputError(f"{quote(text)} has no ':'. Put the name before one, and its value after it.")
    return {name: value}


def parse_probe_option(text: str) -> dict[str, str]:
    """Arena takes a line of YAML, such as `path: /healthz`, and also `command=cat /tmp/healthy`."""
    if not (found := re.fullmatch(r"(?s)(\w+)\s*[:=](.*)", text.strip())):
        raise InvalidInputError(f"{quote(text)} is not an option of a probe. Write it like 'periodSeconds: 3'.")
    return {found[1]: found[2].strip()}


Share = Annotated[str, checked(parse_share)]
Large = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]


class Probe(Model, frozen=True, kw_only=True):
    """A probe is one of Kubernetes' checks of a replica's health."""

    action: Annotated[
        Literal["httpGet", "exec", "grpc", "tcpSocket"] | None,
        option("How it checks.", Flag("--action", "httpGet|exec|grpc|tcpSocket")),
    ] = None
    action_options: Annotated[
        dict[NonEmpty, str],
        option(
            "A field of that action, such as 'path: /healthz'.",
            Flag("--action-option", "'KEY: VALUE'", parse_probe_option),
        ),
    ] = {}
    options: Annotated[
        dict[NonEmpty, Large],
        option(
            "A field of the probe, such as 'periodSeconds: 3'.", Flag("--option", "'KEY: VALUE'", parse_probe_option)
        ),
    ] = {}


class ModelServer(Model, frozen=True, kw_only=True):
    """These are the settings of Oarlock's own model server."""

    handler: Annotated[
        NonEmpty | None, option("A Python file with your own load and predict.", Flag("--handler", "FILE"))
    ] = None
    format: Annotated[
        Annotated[str, checked(lambda text: values.one_of(text, FORMATS))] | None,
        option(
            f"The model's format, if its files do not tell: {', '.join(FORMATS)}.", Flag("--model-format", "FORMAT")
        ),
    ] = None
    max_batch: Annotated[Positive | None, option("The most rows in a batch of requests.", Flag("--max-batch", "N"))] = (
        None
    )
    max_queue: Annotated[Positive | None, option("The most requests that may wait.", Flag("--max-queue", "N"))] = None
    max_body: Annotated[Memory | None, option("The size of the largest request.", Flag("--max-body", "SIZE"))] = None
    token_secret: Annotated[
        NonEmpty | None,
        option(
            "Ask for the bearer token in this Secret, whose key is 'token' by default. Locally, name a variable.",
            Flag("--token-secret", "SECRET[/KEY]"),
        ),
    ] = None


class TensorFlowServing(Model, frozen=True, kw_only=True):
    """These are the settings of TensorFlow Serving."""

    model_config_file: Annotated[
        NonEmpty | None, option("A file that lists the models to serve.", Flag("--model-config-file", "PATH"))
    ] = None
    monitoring_config_file: Annotated[
        NonEmpty | None, option("A file that sets up its metrics.", Flag("--monitoring-config-file", "PATH"))
    ] = None
    version_policy: Annotated[
        NonEmpty | None, option("This has no effect, here or in Arena.", Flag("--version-policy", "POLICY"))
    ] = None


class Triton(Model, frozen=True, kw_only=True):
    """These are the settings of the Triton Inference Server."""

    model_repository: Annotated[
        NonEmpty | None, option("The folder or URL with its models.", Flag("--model-repository", "PATH"))
    ] = None
    load_models: Annotated[list[NonEmpty], option("A model to load at the start.", Flag("--load-model", "NAME"))] = []
    allow_metrics: Annotated[bool | None, option("Serve Prometheus metrics.", Flag("--allow-metrics"))] = None
    backend: Annotated[
        Literal["vllm", "trt-llm"] | None,
        option("Use the default image that has this backend.", Flag("--backend", "vllm|trt-llm")),
    ] = None
    extend_command: Annotated[
        NonEmpty | None, option("Shell text to put after its command.", Flag("--extend-command", "TEXT"))
    ] = None


class KServe(Model, frozen=True, kw_only=True):
    """These are the settings of KServe's predictor."""

    model_format: Annotated[
        NonEmpty | None, option("The format by which KServe picks a runtime.", Flag("--model-format", "NAME[:VERSION]"))
    ] = None
    runtime: Annotated[NonEmpty | None, option("The ServingRuntime.", Flag("--runtime", "NAME"))] = None
    runtime_version: Annotated[NonEmpty | None, option("Its image's tag.", Flag("--runtime-version", "TAG"))] = None
    protocol_version: Annotated[NonEmpty | None, option("Such as v1 or v2.", Flag("--protocol-version", "NAME"))] = None
    min_replicas: Annotated[Count | None, option("The fewest replicas.", Flag("--min-replicas", "N"))] = None
    max_replicas: Annotated[Count | None, option("The most replicas.", Flag("--max-replicas", "N"))] = None
    scale_metric: Annotated[
        NonEmpty | None,
        option("What it scales by: cpu, memory, rps, concurrency or your own.", Flag("--scale-metric", "NAME")),
    ] = None
    scale_target: Annotated[Large | None, option("That metric's target.", Flag("--scale-target", "N"))] = None
    container_concurrency: Annotated[
        Large | None, option("The most requests at once for a replica.", Flag("--container-concurrency", "N"))
    ] = None
    timeout: Annotated[Large | None, option("The seconds that a request may take.", Flag("--timeout", "N"))] = None
    canary_traffic_percent: Annotated[
        Annotated[int, msgspec.Meta(ge=0, le=100)] | None,
        option("The share of requests for the latest revision.", Flag("--canary-traffic-percent", "N")),
    ] = None
    enable_prometheus: Annotated[
        bool | None, option("Have Prometheus read its metrics.", Flag("--enable-prometheus"))
    ] = None
    security_context: Annotated[
        dict[Literal["runAsUser", "runAsGroup", "fsGroup"], Large],
        option("Its runAsUser, runAsGroup or fsGroup.", Flag("--security-context", "KEY=N", parse_pair)),
    ] = {}


class Notebook(Model, frozen=True, kw_only=True):
    """These are the settings of a notebook."""

    like: Annotated[
        Name | None, option("Give it this job's image, variables, code and output.", Flag("--like", "JOB"))
    ] = None
    idle_timeout: Annotated[
        Duration | None,
        option("Stop it, and so free its GPUs, once it has been idle this long.", Flag("--idle-timeout", "DURATION")),
    ] = None


class Service(Model, frozen=True, kw_only=True):
    """This describes a model server or a notebook. Its name, version and kind identify it."""

    name: Annotated[Name | None, option("Its name.", Flag("--name --serving-name", "NAME"))] = None
    version: Annotated[
        Annotated[str, checked(parse_version)] | None,
        option("Which of the services of that name it is.", Flag("--version --serving-version", "VERSION")),
    ] = None
    kind: Annotated[NonEmpty | None, option("Its kind. By default, custom if it has a command, and else model.")] = None
    job: Annotated[Job, option("What each replica runs and needs, in the fields of a plain job.")] = Job(kind="job")
    replicas: Annotated[Count | None, option("How many replicas. Default: 1.", Flag("--replicas", "N"))] = None
    model: Annotated[
        Annotated[str, checked(parse_reference)] | None,
        option("A registered version, such as cancer:2 or cancer@champion.", Flag("--model", "MODEL:VERSION")),
    ] = None
    model_path: Annotated[
        NonEmpty | None, option("Where a replica finds a model that is not registered.", Flag("--model-path", "PATH"))
    ] = None
    model_name: Annotated[
        NonEmpty | None, option("The name of the model that it serves.", Flag("--model-name", "NAME"))
    ] = None
    model_version: Annotated[NonEmpty | None, option("That model's version.", Flag("--model-version", "VERSION"))] = (
        None
    )
    storage_uri: Annotated[
        NonEmpty | None, option("Where the operator fetches the model.", Flag("--storage-uri --model-uri", "URI"))
    ] = None

    restful_port: Annotated[PortNumber | None, option("Its HTTP port.", Flag("--restful-port --http-port", "PORT"))] = (
        None
    )
    port: Annotated[PortNumber | None, option("Its gRPC port.", Flag("--port --grpc-port", "PORT"))] = None
    metrics_port: Annotated[PortNumber | None, option("The port of its metrics.", Flag("--metrics-port", "PORT"))] = (
        None
    )
    enable_istio: Annotated[bool | None, option("Give its pods Istio's sidecar.", Flag("--enable-istio"))] = None
    expose_service: Annotated[
        bool | None, option("Open it beyond the cluster, through Istio's gateway.", Flag("--expose-service"))
    ] = None

    readiness_probe: Annotated[Probe, option("When a replica gets requests. By default, once its port is open.")] = (
        Probe()
    )
    liveness_probe: Annotated[Probe, option("When a replica is restarted.")] = Probe()
    startup_probe: Annotated[Probe, option("When the other probes begin.")] = Probe()
    max_surge: Annotated[
        Share | None, option("How many more replicas an update may run.", Flag("--max-surge", "N|N%"))
    ] = None
    max_unavailable: Annotated[
        Share | None,
        option(
            "How many fewer an update may leave ready. Default: 0, or 1 with no surge.",
            Flag("--max-unavailable", "N|N%"),
        ),
    ] = None
    temp_dirs: Annotated[
        dict[ObjectName, MountPath], option("Mount an empty folder.", Flag("--temp-dir", "NAME:PATH", parse_named))
    ] = {}
    subpaths: Annotated[
        dict[ObjectName, NonEmpty],
        option(
            "Mount only this folder of a claim or an empty folder. It may hold $(VARIABLES).",
            Flag("--data-subpath-expr --temp-dir-subpath-expr", "NAME:FOLDER", parse_named),
        ),
    ] = {}

    leader: Annotated[Role | None, option("The leader of each replica of a distributed service.")] = None
    worker: Annotated[Role | None, option("Its workers.")] = None
    init_backend: Annotated[
        Literal["ray"] | None, option("Join each replica's pods in a Ray cluster first.", Flag("--init-backend", "ray"))
    ] = None
    implementation: Annotated[
        NonEmpty | None, option("Seldon's server. Default: TENSORFLOW_SERVER.", Flag("--implementation", "NAME"))
    ] = None
    model_type: Annotated[
        NonEmpty | None, option("KFServing's predictor. Default: custom.", Flag("--model-type", "NAME"))
    ] = None
    canary_percent: Annotated[
        Count | None, option("This has no effect, here or in Arena.", Flag("--canary-percent", "N"))
    ] = None
    server: Annotated[ModelServer, option("For Oarlock's own model server.")] = ModelServer()
    tensorflow: Annotated[TensorFlowServing, option("For TensorFlow Serving.")] = TensorFlowServing()
    triton: Annotated[Triton, option("For Triton.")] = Triton()
    kserve: Annotated[KServe, option("For KServe.")] = KServe()
    notebook: Annotated[Notebook, option("For a notebook.")] = Notebook()
