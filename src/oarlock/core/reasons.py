"""Why a job is in its state, as data: a code and its facts. Words and advice are made from those, here alone."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from oarlock.core.text import join_words


class Code(StrEnum):
    # The job has not started.
    STARTING = "Starting"
    RESUMING = "Resuming"
    SUBMITTING = "Submitting"
    SETTING_UP = "SettingUp"
    WAITING_FOR_GPUS = "WaitingForGPUs"
    QUEUED = "Queued"
    NOT_QUEUED = "NotQueued"
    NO_OPERATOR = "NoOperator"
    POD_REFUSED = "PodRefused"
    DRIVER_REFUSED = "DriverRefused"
    RETRYING = "Retrying"

    # One pod has not started. The caller adds the fact `pod`, which says whose it is.
    UNSCHEDULABLE = "Unschedulable"
    NO_SCHEDULER = "NoScheduler"
    IMAGE_PULL = "ImagePull"
    HELPER_IMAGE_PULL = "HelperImagePull"
    CRASH_LOOP = "CrashLoop"
    CANNOT_START = "CannotStart"
    INITIALIZING = "Initializing"

    # The job is running.
    RUNNING = "Running"
    RESTARTING = "Restarting"
    REPLICAS_LOST = "ReplicasLost"
    NODE_UNREACHABLE = "NodeUnreachable"
    WAITING_FOR_SERVERS = "WaitingForServers"
    WAITING_FOR_PEERS = "WaitingForPeers"
    STOPPING_PEERS = "StoppingPeers"
    FINISHING = "Finishing"
    STOPPING = "Stopping"

    # The job has ended, or is suspended.
    SUCCEEDED = "Succeeded"
    PEER_FAILED = "PeerFailed"
    PEERS_OVERRAN = "PeersOverran"
    FAILED = "Failed"
    STOPPED = "Stopped"
    REPLACED = "Replaced"
    SUSPENDED = "Suspended"
    CREATED_SUSPENDED = "CreatedSuspended"

    # These explain a failure that no replica is to blame for.
    STARTING_TIMEOUT = "StartingTimeout"
    RUNNING_TIMEOUT = "RunningTimeout"
    SUBMIT_INTERRUPTED = "SubmitInterrupted"
    SETUP_FAILED = "SetupFailed"
    PODS_REJECTED = "PodsRejected"
    POD_DELETED = "PodDeleted"
    FAILED_POD_DELETED = "FailedPodDeleted"
    OPERATOR_FAILED = "OperatorFailed"
    DRIVER_FAILING = "DriverFailing"
    DRIVER_NOT_STARTED = "DriverNotStarted"
    SUPERVISOR_CRASHED = "SupervisorCrashed"
    SUPERVISOR_KILLED = "SupervisorKilled"
    SUPERVISOR_SIGNALLED = "SupervisorSignalled"
    SUPERVISOR_ERROR = "SupervisorError"
    MACHINE_RESTARTED = "MachineRestarted"

    # These are about a sweep or a pipeline, or one of its children.
    WAITING_FOR_STEPS = "WaitingForSteps"
    QUOTA_FULL = "QuotaFull"
    RUNNER_WAITING = "RunnerWaiting"
    RUNNER_MISSING = "RunnerMissing"
    RUNNER_REFUSED = "RunnerRefused"
    RUNNER_CRASHED = "RunnerCrashed"
    NO_OPTUNA = "NoOptuna"
    SKIPPED = "Skipped"
    STEP_FAILED = "StepFailed"
    GOAL_REACHED = "GoalReached"
    TOO_MANY_FAILED = "TooManyFailed"
    FIRST_TRIALS_FAILED = "FirstTrialsFailed"
    NO_TRIAL_SUCCEEDED = "NoTrialSucceeded"
    NO_SCORE = "NoScore"
    NO_METRICS = "NoMetrics"
    SCORE_NOT_A_NUMBER = "ScoreNotANumber"
    SCORE_LOST = "ScoreLost"
    PRUNED = "Pruned"
    SWEEP_ENDED = "SweepEnded"
    WORKFLOW_STOPPED = "WorkflowStopped"
    CHILD_DELETED = "ChildDeleted"
    CHILD_REFUSED = "ChildRefused"

    # A service is not ready.
    NOT_READY = "NotReady"
    NO_WORKLOAD = "NoWorkload"
    NO_OPERATOR_YET = "NoOperatorYet"
    OPERATOR_SAYS = "OperatorSays"

    STORED_TEXT = "StoredText"
    """The reason was stored as words, with no code."""


class Reason(NamedTuple):
    """This is stored as an array, so a new field goes last and needs a default."""

    code: Code
    facts: Mapping[str, Any] = {}
    """Each is text, a number, or a list of names. `message` holds another program's own words."""

    @classmethod
    def of(cls, code: Code, **facts: object) -> "Reason":
        """Facts that are None or empty are left out."""
        return cls(code, {name: value for name, value in facts.items() if value not in (None, "", [])})

    def about(self, pod: str) -> "Reason":
        return Reason(self.code, {**self.facts, "pod": pod})


# A part in square brackets appears only if all of its facts are known.
_WORDS = {
    Code.STARTING: "starting",
    Code.RESUMING: "resuming",
    Code.SUBMITTING: "it is still being submitted",
    Code.SETTING_UP: "running {program} to {purpose}",
    Code.WAITING_FOR_GPUS: "waiting for {wanted}: {free} of {total} free[, {held} held by {holders}][; behind {ahead}]",
    Code.QUEUED: "waiting in the queue {queue}[, after {failure}]",
    Code.NOT_QUEUED: "Kueue does not manage pods in this namespace, so they would have passed the queue {queue} by",
    Code.NO_OPERATOR: "no operator has picked it up",
    Code.POD_REFUSED: "its pods cannot be created[: {message}]",
    Code.DRIVER_REFUSED: "the pod of its driver cannot be created[: {message}]",
    Code.RETRYING: "about to retry[ ({retry} of {retries})]: {failure}",
    Code.UNSCHEDULABLE: "[{pod} ]cannot be scheduled[: {message}]",
    Code.NO_SCHEDULER: "[{pod} ]has not been looked at by the scheduler {scheduler}",
    Code.IMAGE_PULL: "[{pod} ]cannot get the image {image}[: {message}]",
    Code.HELPER_IMAGE_PULL: "[{pod} ]cannot get the image {image}[: {message}]",
    Code.CRASH_LOOP: "[{pod} ]cannot start: its container {container} keeps failing: {exit}",
    Code.CANNOT_START: "[{pod} ]cannot start[: {message}]",
    Code.INITIALIZING: "[{pod} ]is at its step {container}",
    Code.RUNNING: "",
    Code.RESTARTING: "restarting {replica}, which {exit}",
    Code.REPLICAS_LOST: "going on without {replicas}",
    Code.NODE_UNREACHABLE: "the node of {replica}, {node}, has stopped answering",
    Code.WAITING_FOR_SERVERS: "trained, and waiting for its servers to exit",
    Code.WAITING_FOR_PEERS: "succeeded, and waiting for {replicas} to finish",
    Code.STOPPING_PEERS: "{verdict}, and stopping the rest",
    Code.FINISHING: "{verdict}, and finishing",
    Code.STOPPING: "stopping its replicas[: {because}]",
    Code.SUCCEEDED: "",
    Code.PEER_FAILED: "but {failure}",
    Code.PEERS_OVERRAN: "but {replicas} did not finish in time",
    Code.FAILED: "[{failure}]",
    Code.STOPPED: "stopped on request",
    Code.REPLACED: "stopped to make way for {successor}, as the concurrency policy is Replace",
    Code.SUSPENDED: "suspended on request",
    Code.CREATED_SUSPENDED: "created suspended",
    Code.STARTING_TIMEOUT: "not started after its starting timeout[ of {timeout}][: {because}]",
    Code.RUNNING_TIMEOUT: "still running after its running timeout[ of {timeout}]",
    Code.SUBMIT_INTERRUPTED: "its submit was interrupted before it had created all of the job's objects",
    Code.SETUP_FAILED: "could not {purpose}[: {message}]",
    Code.PODS_REJECTED: "its pods were rejected[: {message}]",
    Code.POD_DELETED: "a replica's pod was deleted, and nothing is left to say which",
    Code.FAILED_POD_DELETED: "{replica} failed, and its pod has since been deleted",
    Code.OPERATOR_FAILED: "[{message}; ]the operator has left no pod that failed, nor its log",
    Code.DRIVER_FAILING: "the job's driver kept failing",
    Code.DRIVER_NOT_STARTED: "its driver never started",
    Code.SUPERVISOR_CRASHED: "the job's supervisor crashed, so its replicas were ended",
    Code.SUPERVISOR_KILLED: "the job's supervisor was killed, so its replicas were ended",
    Code.SUPERVISOR_SIGNALLED: "the supervisor was ended by {signal}, as at a shutdown",
    Code.SUPERVISOR_ERROR: "the supervisor could not go on[: {message}]",
    Code.MACHINE_RESTARTED: "the machine restarted while the job was running",
    Code.WAITING_FOR_STEPS: "waiting for {steps}",
    Code.QUOTA_FULL: "waiting for room in the quota to create {child}[: {message}]",
    Code.RUNNER_WAITING: "its runner cannot go on for now[: {message}]",
    Code.RUNNER_MISSING: "its runner has been deleted",
    Code.RUNNER_REFUSED: "the pod of its runner cannot be created[: {message}]",
    Code.RUNNER_CRASHED: "its runner crashed[; see {log}][: {message}]",
    Code.NO_OPTUNA: "its runner has no Optuna[: {message}]",
    Code.SKIPPED: "{steps} did not succeed",
    Code.STEP_FAILED: "step {step} failed[: {failure}]",
    Code.GOAL_REACHED: "it reached its goal of {goal}",
    Code.TOO_MANY_FAILED: "the trials that have failed reached its limit of {count}[; the last was {child}: {failure}]",
    Code.FIRST_TRIALS_FAILED: "its first {count} trials all failed for one cause[, as {child} did: {failure}]",
    Code.NO_TRIAL_SUCCEEDED: "no trial succeeded[; the last to fail was {child}: {failure}]",
    Code.NO_SCORE: "it printed no {metric}, only {printed}",
    Code.NO_METRICS: "it printed no {metric}, nor any other metric",
    Code.SCORE_NOT_A_NUMBER: "its {metric} was NaN or infinite",
    Code.SCORE_LOST: "its log, or a part of it, was lost before its {metric} could be read",
    Code.PRUNED: "stopped early, as {method} pruning found it behind the other trials",
    Code.SWEEP_ENDED: "stopped, as its sweep had ended",
    Code.WORKFLOW_STOPPED: "stopped with its {kind}",
    Code.CHILD_DELETED: "its job was deleted",
    Code.CHILD_REFUSED: "its job could not be created[: {message}]",
    Code.NOT_READY: "{pod} runs, but is not ready[: {message}]",
    Code.NO_WORKLOAD: "nothing runs it: its start was cut short, or its Deployment was deleted",
    Code.NO_OPERATOR_YET: "no operator has taken up its {kind} yet",
    Code.OPERATOR_SAYS: "its operator says: {message}",
    Code.STORED_TEXT: "[{message}]",
}

_HINTS = {
    Code.SUBMITTING: "Wait. If its submit was interrupted, the job fails by itself within a few minutes.",
    Code.SUBMIT_INTERRUPTED: "Submit it again with --replace.",
    Code.FAILED_POD_DELETED: "Without a driver, only its pod says how a replica ended. --via driver keeps that.",
    Code.OPERATOR_FAILED: "Add --storage CLAIM to keep the logs, or leave out --via operator.",
    Code.QUEUED: "Check that Kueue runs, and the queue's name and quota. Then wait, or ask for less.",
    Code.NOT_QUEUED: "Ask an admin to turn on Kueue's pod integration, or use --via operator.",
    Code.NO_OPERATOR: "Check that the operator runs and watches this namespace, or leave out --via operator.",
    Code.POD_REFUSED: "Change what the message names, and start it again with --replace.",
    Code.DRIVER_REFUSED: "Change what the message names, and submit the job again with --replace.",
    Code.UNSCHEDULABLE: "Check --selector, --toleration and the affinity against the nodes' labels and taints.",
    Code.NO_SCHEDULER: "Check that a scheduler of that name runs in the cluster.",
    Code.IMAGE_PULL: "Check the image's name and tag, --image-pull-secret, and --image-pull-policy.",
    Code.HELPER_IMAGE_PULL: "Set OARLOCK_HELPER_IMAGE to an image with Python that the cluster can pull.",
    Code.CRASH_LOOP: "Fix that container. To see its log, add -c CONTAINER to 'logs'.",
    Code.DRIVER_FAILING: "Check the driver's rights and image with 'oarlock doctor', then: oarlock rerun NAME",
    Code.DRIVER_NOT_STARTED: "Check that the cluster can pull OARLOCK_HELPER_IMAGE, and has room for one more pod.",
    Code.QUOTA_FULL: "Delete jobs that have finished, or have the namespace's quota raised. It then goes on by itself.",
    Code.RUNNER_WAITING: "Mend what the message names. It then goes on by itself.",
    Code.NO_OPTUNA: "Set OARLOCK_HELPER_IMAGE to an image that has Optuna, or locally install oarlock[sweep].",
    Code.NO_SCORE: "Give --minimize or --maximize one of those names, or have the program print this one.",
    Code.NO_METRICS: "Have the program print a line such as loss=0.41, or give --metric-pattern.",
    Code.NO_WORKLOAD: "Start it again with --replace.",
    Code.NO_OPERATOR_YET: "Check that the operator runs and watches this namespace.",
    Code.SCORE_NOT_A_NUMBER: "The training has diverged. Narrow the ranges, such as that of the learning rate.",
}

# For these codes, Kubernetes' own message often allows better advice. The first pattern that it fits gives that.
_QUOTING_KUBERNETES = (
    Code.POD_REFUSED,
    Code.DRIVER_REFUSED,
    Code.RUNNER_REFUSED,
    Code.UNSCHEDULABLE,
    Code.CANNOT_START,
    Code.STORED_TEXT,
)
_LIMIT_RANGE = r"(minimum|maximum) \S+ usage per|limit to request ratio"
_HINTS_BY_MESSAGE = {
    _LIMIT_RANGE: "Fit --cpu and --memory to the namespace's LimitRange.",
    r"(?i)persistentvolumeclaim": "Create the claim in this namespace, or check its name and that it is bound.",
    r"secret \S+ not found|couldn't find key": "Create the Secret in this namespace, or check its name and key.",
    r"exceeded quota": "Ask for less, wait for other jobs to end, or have the namespace's quota raised.",
    r"failed quota|must specify": "The namespace's quota wants --cpu and --memory for every role.",
    r"violates PodSecurity": "Add --run-as-user UID, and drop host folders and host namespaces.",
    r"Insufficient|Too many pods": "Ask for less for each replica (500m is half a CPU), or wait for room.",
    r"nodes are available": _HINTS[Code.UNSCHEDULABLE],
    r"failed to pull|pulling image": _HINTS[Code.IMAGE_PULL],
}
_HINTS_BY_KUEUES_WORDS = {
    r"Queue \S+ doesn't exist": "Waiting will not help. Check the queue's name against: kubectl get localqueues",
    r"> maximum capacity": "Waiting will not help, since the queue's whole quota is too small. Ask for less.",
    r"Preempted to accommodate": "Wait: it starts again once there is room. A higher --priority makes this rarer.",
}


def queue_hint(kueues_words: str) -> str:
    """Return advice that fits what Kueue says of a job that waits, or an empty string."""
    too_small = set(re.findall(r"insufficient quota for \S+ in flavor ([^\s,]+)", kueues_words))
    busy = set(re.findall(r"insufficient unused quota for \S+ in flavor ([^\s,]+)", kueues_words))
    if busy - too_small:  # Kueue reports on every flavor, and the job needs only one that is large enough.
        kueues_words = kueues_words.replace("> maximum capacity", "")
    return next((advice for pattern, advice in _HINTS_BY_KUEUES_WORDS.items() if re.search(pattern, kueues_words)), "")


def describe(reason: Reason) -> str:
    """Return the reason as part of a sentence about the job."""
    facts = {name: join_words(each, most=4) if isinstance(each, list) else each for name, each in reason.facts.items()}

    def if_known(part: re.Match[str]) -> str:
        return part[1] if facts.keys() >= set(re.findall(r"{(\w+)}", part[1])) else ""

    return re.sub(r"\[(.*?)\]", if_known, _WORDS[reason.code]).format_map(facts)


def hint(reason: Reason) -> str:
    """Return what the user could try about it, or an empty string."""
    if reason.code in (Code.DRIVER_REFUSED, Code.RUNNER_REFUSED) and re.search(
        _LIMIT_RANGE, reason.facts.get("message", "")
    ):
        return "Fit that pod to the namespace's LimitRange with OARLOCK_HELPER_CPU and OARLOCK_HELPER_MEMORY."
    if reason.code in _QUOTING_KUBERNETES:
        for pattern, advice in _HINTS_BY_MESSAGE.items():
            if re.search(pattern, reason.facts.get("message", "")):
                return advice
    return _HINTS.get(reason.code, "")
