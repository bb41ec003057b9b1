"""The labels, annotations, keys and names that Oarlock writes in a cluster. They are stored, so they never change."""

# Labels. A job's name can pass to a new job, but its id cannot.
JOB, ID = "oarlock/job", "oarlock/id"
PART = "oarlock/part"
"""What a pod is to its job: `replica`, `driver` or `reader`. A workflow has a `record`, a `runner` and `page`s."""
ATTEMPT, ROLE, INDEX, RESTARTS = "oarlock/attempt", "oarlock/role", "oarlock/index", "oarlock/try"
EARLIER_ATTEMPTS = "oarlock/earlier-attempts"
"""This is the attempt as a JobSet's programs count it, from 0."""
CRON = "oarlock/cron"
"""The name of a cron, on its objects and its runs. On its CronJob, the annotation of this name holds its record."""
CRON_ID = "oarlock/cron-id"
"""Only the cron's own objects have this label, and its runs do not."""
WORKFLOW, WORKFLOW_ID = "oarlock/workflow", "oarlock/workflow-id"
"""The name and the id of a sweep or pipeline, on its own objects and on its children's roots."""
MODEL, MODEL_VERSION = "oarlock/model", "oarlock/model-version"
"""The ConfigMaps of the model registry have these. A model's own has the version 0."""
SERVING = "oarlock/serving"
"""The name of the root of a model server or notebook, on that root and on all that it owns."""
MANAGED_BY = {"app.kubernetes.io/managed-by": "oarlock"}
COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
BATCH_JOB_NAME = "batch.kubernetes.io/job-name"
OPERATOR_INDEX = "training.kubeflow.org/replica-index"

# Annotations of a job's root.
LAYOUT, PROGRESS = "oarlock/layout", "oarlock/progress"
STOPPED = "oarlock/stopped"
"""When the job was stopped. On a pod, when Oarlock stopped it, or empty if its replica had already ended."""
STOPPED_REASON = "oarlock/stopped-reason"
"""Why the job was stopped, if a user did not ask for it."""
STOPPED_FOR = "oarlock/stopped-for"
"""The crons of release 0.1.0 write that reason here instead, in words."""
INTERRUPTED = "oarlock/interrupted"
"""A suspension has cut the attempt short, and no driver has begun the next one yet."""
ENDED = "oarlock/ended"
"""When the job ended, if its driver stays on to send a notification."""
NOTIFICATION = "oarlock/notification"
"""What became of the notification. A driver that finds this sends no other."""
SUBMITTING = "oarlock/unfinished"
"""The job's other objects are still being created. This says how many seconds that may take."""
SUSPENDED = "oarlock/suspended"
"""A user has suspended a root that is in a queue, where Kueue owns the field `suspend`."""
SIZE = "oarlock/size"
"""How many replicas a user has scaled the job's last role to. On a replica's pod, it only wakes the driver."""
DRIVER = "oarlock/driver"
"""When the pod of the driver in charge was created, and its name. Any other driver exits."""

KINDS = "oarlock/kinds"
"""On a workflow's root: for each step, the kind of its jobs' roots."""
UNREACHABLE = "oarlock/unreachable"
"""On a pod that was told to end: its node did not answer then, so nobody waits for it."""

# Keys of Secrets.
JOB_KEY = "job.json"
"""The job as it was submitted."""
TOKEN_KEY = "key"
"""Random text by which the job's pods recognise each other."""
DRIVER_CONFIG_KEY = "orders.json"
RUN_KEY = "run-"
"""A number follows this. Together, those keys of a cron's Secrets hold the compressed objects of a run."""

RESULTS_CONTAINER = "oarlock-judge"
"""The container that checks an evaluation's results."""
END_OF_RESULTS = "end of the results"
"""That container prints this last."""
START_GATE = "oarlock/start"
"""The scheduling gate that holds a new pod until the driver has recorded it."""
DRIVER_ACCOUNT, MODELS_ACCOUNT = "oarlock-driver", "oarlock-models"
OWN_CODE = "/oarlock/runtime"
"""Where a replica that runs a program of Oarlock's own finds it."""
STORAGE_ROOT = "oarlock"
"""The folder of a claim that holds the jobs' folders."""
SHARED_CLAIM = "/mnt/oarlock"
"""Where a job mounts the claim that has other jobs' output."""


def service_label(service: str) -> str:
    """Return the label whose value, on the pods of that service, is the id of their job."""
    return f"oarlock/{service}"


def storage_folder(job_id: str) -> str:
    """Return the path of the job's folder on its claim."""
    return f"{STORAGE_ROOT}/{job_id}"


def shared_output(job_id: str) -> str:
    """Return where another job finds that one's output folder."""
    return f"{SHARED_CLAIM}/{storage_folder(job_id)}/output"
