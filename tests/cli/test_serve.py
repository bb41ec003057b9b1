"""What the flags of services become. Of TensorFlow Serving, Triton and the operators, only the objects are read."""

import json
import shlex
from pathlib import Path

import pytest

from oarlock import Service, TensorFlowServing
from oarlock.backends.kubernetes.serving.editing import edited
from oarlock.frameworks.servers import kind_for
from tests.serving import ECHO, HANDLER, REQUEST, free_port
from tests.support import write_files

CUSTOM = "custom --name web --version v1 --image a --restful-port 5000"


@pytest.fixture
def rendered(arena):
    """Return the objects of a dry run by their kind. Of several, the last one counts."""
    return lambda line: {
        each["kind"]: each for each in json.loads(arena(f"serve {line} --dry-run -o json").stdout)["items"]
    }


def pod_of(objects):
    spec = objects["Deployment"]["spec"]["template"]["spec"]
    return spec, spec["containers"][0]


def test_a_custom_service_has_arenas_names_labels_and_variables(rendered):
    flags = "--port 9000 --metrics-port 9100 --replicas 3 --model-name m --model-version 2 -l team=a --gpucore 50"
    objects = rendered(
        f"{CUSTOM} {flags} --env-from-secret KEY=keys --max-surge 1 --max-unavailable 50% 'python app.py'"
    )
    deployment, service, (_, container) = objects["Deployment"], objects["Service"], pod_of(objects)
    assert (deployment["metadata"]["name"], service["metadata"]["name"]) == ("web-v1-custom-serving", "web-v1")
    labels = {
        "servingName": "web",
        "servingVersion": "v1",
        "servingType": "custom-serving",
        "modelName": "m",
        "team": "a",
    }
    assert all(
        labels.items() <= each["metadata"]["labels"].items()
        for each in (deployment, service, deployment["spec"]["template"])
    )
    assert [(each["name"], each["port"]) for each in service["spec"]["ports"]] == [
        ("http-serving", 5000),
        ("grpc-serving", 9000),
        ("http-metrics", 9100),
    ]
    assert "type" not in service["spec"]
    assert (deployment["spec"]["replicas"], deployment["spec"]["strategy"]["rollingUpdate"]) == (
        3,
        {"maxSurge": 1, "maxUnavailable": "50%"},
    )
    variables = {each["name"]: each for each in container["env"]}
    assert variables["KEY"]["valueFrom"] == {"secretKeyRef": {"name": "keys", "key": "KEY"}}
    assert variables["ARENA_POD_IP"]["valueFrom"] == {"fieldRef": {"fieldPath": "status.podIP"}}
    assert (container["name"], container["imagePullPolicy"], container["args"][-1]) == (
        "custom-serving",
        "IfNotPresent",
        "python app.py",
    )
    assert container["resources"]["limits"] == {"aliyun.com/gpu-core.percentage": "50"}
    assert container["readinessProbe"] == {"tcpSocket": {"port": 5000}, "periodSeconds": 1}


def test_probes_and_folders_reach_the_pod(rendered):
    probes = "--readiness-probe-action httpGet --readiness-probe-action-option 'path: /ready'"
    probes += " --readiness-probe-option 'periodSeconds: 3'"
    probes += " --liveness-probe-action exec --liveness-probe-action-option 'command=cat /tmp/ok'"
    folders = "-d work:/data --data-subpath-expr 'work:$(ARENA_POD_NAME)' --temp-dir cache:/cache"
    spec, container = pod_of(rendered(f"{CUSTOM} {probes} {folders}"))
    assert container["readinessProbe"] == {"httpGet": {"path": "/ready", "port": 5000}, "periodSeconds": 3}
    assert container["livenessProbe"] == {"exec": {"command": ["cat", "/tmp/ok"]}}
    volumes = {each.pop("name"): each for each in spec["volumes"]}
    mounts = {each["mountPath"]: (volumes[each["name"]], each.get("subPathExpr")) for each in container["volumeMounts"]}
    assert mounts["/data"] == ({"persistentVolumeClaim": {"claimName": "work"}}, "$(ARENA_POD_NAME)")
    assert mounts["/cache"] == ({"emptyDir": {}}, None)
    assert "command" not in container  # The image's own runs.


@pytest.mark.parametrize(
    ("line", "name", "image", "command"),
    [
        (
            "tf --servingName s --version 1 --model-name mnist --modelPath '/models/a b' --monitoring-config-file /m",
            "s-1-tensorflow-serving",
            "tensorflow/serving:latest",
            "/usr/bin/tensorflow_model_server --port=8500 --rest_api_port=8501"
            " --model_name=mnist '--model_base_path=/models/a b' --monitoring_config_file=/m",
        ),
        (
            "tensorflow --name s --version 1 --model-config-file /c --port 1 --restful-port 2 --image i",
            "s-1-tensorflow-serving",
            "i",
            "/usr/bin/tensorflow_model_server --port=1 --rest_api_port=2 --model_config_file=/c",
        ),
        (
            "triton --name s --version 1 --model-repository /r",
            "s-1-tritoninferenceserver",
            "nvcr.io/nvidia/tritonserver:24.01-py3",
            "tritonserver --http-port=8000 --grpc-port=8001 --allow-metrics=false --model-repository=/r",
        ),
        (
            "triton --name s --version 1 --model-repository /r --backend vllm --allow-metrics --load-model a"
            " --load-model b --http-port 80 --extend-command '--x=1 --y'",
            "s-1-tritoninferenceserver",
            "nvcr.io/nvidia/tritonserver:24.01-vllm-python-py3",
            "tritonserver --http-port=80 --grpc-port=8001 --allow-metrics=true --metrics-port=8002"
            " --model-repository=/r --load-model=a --load-model=b --x=1 --y",
        ),
    ],
)
def test_the_command_lines_of_tensorflow_serving_and_triton(rendered, line, name, image, command):
    _, container = pod_of(objects := rendered(line))
    assert (objects["Service"]["metadata"]["name"], container["image"], container["args"][-1]) == (name, image, command)


def test_kserve_gets_its_predictor(rendered):
    flags = "--model-format sklearn:1 --storage-uri gs://m --runtime r --min-replicas 0 --max-replicas 3 --timeout 9"
    objects = rendered(
        f"kserve --name iris {flags} --canary-traffic-percent 10 --cpu 1 --selector a=b --security-context fsGroup=5"
    )
    predictor = objects["InferenceService"]["spec"]["predictor"]
    model = {key: predictor["model"][key] for key in ("modelFormat", "storageUri", "runtime", "resources")}
    assert model == {
        "modelFormat": {"name": "sklearn", "version": "1"},
        "storageUri": "gs://m",
        "runtime": "r",
        "resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "1"}},
    }
    assert "image" not in predictor.pop("model")
    assert predictor == {
        "minReplicas": 0,
        "maxReplicas": 3,
        "timeout": 9,
        "canaryTrafficPercent": 10,
        "nodeSelector": {"a": "b"},
        "securityContext": {"fsGroup": 5},
    }
    assert objects.keys() == {"ConfigMap", "Secret", "InferenceService"}


def test_kserve_with_an_image_and_a_metric_of_ones_own(rendered):
    objects = rendered(
        "kserve --name llm --image a --port 80 --scale-metric gpu --max-replicas 2 --enable-prometheus run"
    )
    (container,) = objects["InferenceService"]["spec"]["predictor"]["containers"]
    assert (container["name"], container["command"], container["ports"]) == (
        "kserve-container",
        ["sh", "-c", "run"],
        [{"containerPort": 80}],
    )
    assert objects["HorizontalPodAutoscaler"]["spec"]["metrics"][0]["pods"]["metric"] == {"name": "gpu"}
    assert (
        objects["ServiceMonitor"]["spec"]["selector"]["matchLabels"].items()
        <= objects["Service"]["metadata"]["labels"].items()
    )


def test_seldon_and_kfserving_get_their_resources(rendered):
    (predictor,) = rendered("seldon --name s --modelUri gs://m --replicas 2 --memory 1Gi")["SeldonDeployment"]["spec"][
        "predictors"
    ]
    assert predictor["graph"] == {"name": "inference", "implementation": "TENSORFLOW_SERVER", "modelUri": "gs://m"}
    assert (predictor["replicas"], predictor["labels"]["servingType"]) == (2, "seldon-serving")
    assert predictor["componentSpecs"][0]["spec"]["containers"][0]["resources"]["limits"] == {"memory": "1Gi"}
    resource = rendered("kfs --name k --version 1 --model-type sklearn --storage-uri gs://m")["InferenceService"]
    assert (resource["metadata"]["name"], resource["spec"]["default"]["predictor"]["sklearn"]["storageUri"]) == (
        "k-1",
        "gs://m",
    )


def test_nothing_is_exposed_unless_asked(rendered):
    assert "Gateway" not in (objects := rendered(f"{CUSTOM} --enable-istio"))
    assert objects["Deployment"]["spec"]["template"]["metadata"]["annotations"] == {"sidecar.istio.io/inject": "true"}
    assert objects["VirtualService"]["spec"]["hosts"] == ["web"]
    exposed = rendered(f"{CUSTOM} --enable-istio --expose-service")
    assert exposed["VirtualService"]["spec"]["gateways"] == [exposed["Gateway"]["metadata"]["name"]] == ["web-gateway"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("serve model --model m", "--name: is missing"),
        ("serve model --name a", "--model: is missing"),
        ("serve model --name a --model m:1", "--model: No model is named 'm'"),
        ("serve model --name a --model handler.py", "For a file, use --model-path"),
        ("serve model --name a --model m --model-path p", "--model-path: says where the model is"),
        ("serve model --name a --handler missing.py", "--handler: "),
        ("serve model --name a --handler handler.py id", "COMMAND: is not for a model service"),
        ("serve model --name a --handler handler.py --model-format caffe", "--model-format: 'caffe'"),
        ("serve model --name a --handler handler.py --token-secret api-token", "export the token as 'API_TOKEN'"),
        ("serve model --name a --handler handler.py --replicas 65", "--replicas: 65 is too many"),
        ("serve model --name a --handler handler.py --version 1.0", "--version: '1.0' cannot be a version"),
        ("serve model --name a --handler handler.py --cpu lots", "--cpu: 'lots'"),
        ("serve model --name a --handler handler.py -d work:/data", "--data: claim 'work' needs a cluster"),
        ("serve custom --name a id", "--restful-port: is missing"),
        ("serve custom --name a --port 1 --metrics-port 1 id", "one port twice"),
        ("serve custom --name a --port 29874 --replicas 2 id", "have the command listen on $PORT"),
        ("serve custom --name a --port 29874 --command a b", "Give one of them"),
        ("serve custom --name a --port 29874 --expose-service id", "Add --enable-istio"),
        ("serve custom --name a --port 29874 --temp-dir a:/b id", "--temp-dir: needs a cluster"),
        ("serve custom --name a --port 29874 --data-subpath-expr a:b id", "mounted neither by --data"),
        (
            "serve custom --name a --port 29874 --liveness-probe-option 'periodSeconds: 1' id",
            "--liveness-probe-action: is missing",
        ),
        (
            "serve custom --name a --port 29874 --readiness-probe-option 'period: 1' id",
            "'period' is not one of its options",
        ),
        ("serve distributed --name a --port 29874 --leader-num 2 id", "--leader-num: 2 is not allowed"),
        ("serve distributed --name a --port 29874 --leader-command a --worker-num 1", "--worker-command: is missing"),
        ("serve tensorflow --name a --model-name m", "--model-path: is missing"),
        ("serve kserve --name a --model-format sklearn", "KServe runs such a service, in a cluster"),
        ("--on k8s serve custom --name a --port 1 id", "--image: is missing"),
        (
            "--on k8s serve kserve --name a --image a --code . --dry-run",
            "--code: is not for a service that KServe runs",
        ),
        (
            "--on k8s serve kfs --name a --image a --selector a=b --dry-run",
            "nodeSelector, which KFServing has no field for",
        ),
        ("serve traffic-split --name a -v v1:60 -v v2:60", "add up to 100"),
        ("serve traffic-split --name a -v v1", "Write it like v1:80"),
        ("serve list -T nothing", "'nothing' is not a kind of service"),
        ("notebook start --like nobody", "--like: No job on this machine is named 'nobody'"),
        ("notebook start --idle-timeout soon", "--idle-timeout: 'soon'"),
    ],
)
def test_bad_input_is_named_and_starts_nothing(cli, local, line, message):
    Path("handler.py").write_text(HANDLER)
    assert message in cli(line + " --dry-run" * ("--image: " in message), code=2).stderr
    assert not list(Path("../home").glob("state/services/*"))


def test_a_model_is_served_asked_updated_and_deleted(cli):
    write_files(".", {"handler.py": HANDLER, "two": "2", "three": "3", "request.json": REQUEST})
    cli("model create --name m --from two"), cli("model create --name m --from three")
    assert (
        "is ready, with 1 of 1 replica, at http://127.0.0.1:"
        in cli("serve model --name api --model m:1 --handler handler.py --wait").stderr
    )
    assert "exists. Change it with 'serve update'" in cli("serve model --name api --handler handler.py", code=1).stderr

    def predicted():
        return json.loads(cli("serve request api -d @request.json").stdout)["outputs"][0]["data"]

    assert predicted() == [2]
    assert "answered with status 400" in cli("serve request api -d '{}'", code=1).stderr
    url = cli("serve connect api").stdout.strip()
    cli(f"""serve connect api -- 'test "$URL" = {url}'""")
    assert "Updating api (version v1) to m:2." in cli("serve update api --model m --wait").stderr
    assert predicted() == [3]
    assert "--restful-port: cannot be changed" in cli("serve update model --name api --restful-port 1", code=2).stderr
    assert "--port: is not for a model service" in cli("serve update --name api --port 1", code=2).stderr
    assert "Nothing of api (version v1) is to be changed" in cli("serve update --name api", code=2).stderr

    header, row = (line.split() for line in cli("serve ls").stdout.splitlines())
    assert header == ["NAME", "TYPE", "VERSION", "DESIRED", "AVAILABLE", "ADDRESS", "PORTS"]
    assert row == ["api", "Model", "v1", "1", "1", "127.0.0.1", f"RESTFUL:{url.rpartition(':')[2]}"]
    data = json.loads(cli("serve get api -o json").stdout)
    arenas = "uuid name namespace type version age desiredInstances availableInstances ip endpoints instances"
    assert {
        *arenas.split(),
        "requestCPUs",
        "requestGPUs",
        "requestGPUMemory",
        "requestGPUCore",
        "creationTimestamp",
    } <= data.keys()
    assert cli("serve logs api -t 1").stdout.startswith("Serving api")
    assert cli("why api").stdout == "api (version v1) is ready, with 1 of 1 replica.\n"
    assert cli("serve delete api missing").stdout == "api (version v1) is deleted\n"


def test_a_name_with_two_versions_needs_the_version(cli):
    command = shlex.quote(f"exec python -c {shlex.quote(ECHO)} $PORT")
    cli(f"serve custom --name web --version a --restful-port {free_port()} {command}")
    assert (
        "so this one gets" in cli(f"serve custom --name web --version b --restful-port {free_port()} {command}").stderr
    )
    assert (
        f"{free_port()} is the port of web-a"
        in cli(f"serve custom --name other --restful-port {free_port()} {command}", code=2).stderr
    )
    assert "has the versions a (custom) and b (custom)" in cli("serve get web", code=2).stderr
    assert "has no version 'c'" in cli("serve trs --name web -v=c:100", code=2).stderr
    cli("serve traffic-split --name web -v a:30 -v b:70")
    assert "127.0.0.1(30%)" in cli("serve get web -v a").stdout
    cli(f"serve custom --name web --restful-port {free_port()} --replace {command}")
    assert len(cli("serve list").stdout.splitlines()) == 2


def test_an_update_changes_the_flags_of_a_command_that_arena_built():
    command = "/usr/bin/tensorflow_model_server --port=8500 --model_name=old --model_base_path=/old"
    deployment = {
        "kind": "Deployment",
        "metadata": {},
        "spec": {"template": {"spec": {"containers": [{"args": [command]}]}}},
    }
    changes = Service(model_path="/new one", tensorflow=TensorFlowServing(monitoring_config_file="/m"))
    (container,) = edited(deployment, changes, kind_for("tf").changed_flags(changes))["spec"]["template"]["spec"][
        "containers"
    ]
    assert shlex.split(container["args"][0])[2:] == [
        "--model_name=old",
        "--model_base_path=/new one",
        "--monitoring_config_file=/m",
    ]


@pytest.mark.parametrize(("surge", "unavailable"), [("0", 1), ("0%", 1), ("1", 0)])
def test_an_update_with_no_surge_may_take_a_replica_away(rendered, surge, unavailable):
    strategy = rendered(f"{CUSTOM} --max-surge {surge} 'python app.py'")["Deployment"]["spec"]["strategy"]
    assert strategy["rollingUpdate"]["maxUnavailable"] == unavailable
