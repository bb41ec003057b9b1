"""Launchers and signals."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "killed",
        Cause.SIGNAL,
        "killed|sigkill|exitcode 9|return code 9|exit code 9|signal 9 killed",
        "The kernel usually sends SIGKILL when memory runs out. Raise --memory, or load less in each process. Else "
        "a person or a script sent it.",
        weight=Weight.FINAL,
        regex=r"(?m)^Killed$|\d+ Killed\b|Signal 9 \(SIGKILL\)|(exitcode|return code|exit code) ?[:=]? -9\b|"
        r"Signals\.SIGKILL|with signal SIGKILL|signal 9 \(Killed\)",
    ),
    Kind(
        "too-few-slots",
        Cause.ERROR,
        "not enough slots available",
        "Leave out -np, or raise --workers or --slots-per-worker.",
    ),
    Kind(
        "horovod-without-gloo",
        Cause.ERROR,
        "gloo support is required to use elastic training|gloo support has not been built",
        "This Horovod was built without Gloo, as conda-forge's is. Build it with HOROVOD_WITH_GLOO=1, or run a "
        "horovodjob, which can use MPI.",
    ),
    Kind(
        "mpi-root-flag",
        Cause.ERROR,
        "unrecognized argument allow run as root",
        "That flag is Open MPI's. Leave it out: neither needs it here.",
    ),
    Kind(
        "mpi-as-root",
        Cause.ERROR,
        "has detected an attempt to run as root",
        "Pass allow-run-as-root to mpirun, or use --run-as-user.",
    ),
    Kind(
        "bus-error",
        Cause.SIGNAL,
        "bus error|sigbus|exitcode 7|return code 7",
        "Shared memory (/dev/shm) is often full: raise --share-memory. Or a mapped file shrank, or its disk is full.",
        weight=Weight.VAGUE,
        regex=r"Bus error|SIGBUS|-7\b",
    ),
    Kind(
        "crash",
        Cause.SIGNAL,
        "segmentation fault|sigsegv|exitcode 11|return code 11|double free or corruption|free invalid pointer|"
        "corrupted size vs prev size|corrupted double linked list|floating point exception",
        "Native code crashed. Run it again with --env PYTHONFAULTHANDLER=1 to see where.",
        weight=Weight.VAGUE,
        regex=r"(?i)segm|sigsegv|-11\b|free|corrupted|floating",
    ),
    Kind(
        "ray-slow-start",
        Cause.ERROR,
        "current node timed out during startup",
        "Ray gives a node 30 seconds to start. Raise --cpu, or run it on a machine that is less busy.",
    ),
    Kind(
        "ray-worker-died",
        Cause.ERROR,
        "workercrashederror|nodediederror|node it was running on is dead",
        "The process or the node that ran a task of Ray's died, often for lack of memory. Raise --memory, or run "
        "fewer tasks at once by asking Ray for more CPUs for each.",
        weight=Weight.VAGUE,
    ),
    Kind(
        "worker-died",
        Cause.ERROR,
        "dataloader worker * exited unexpectedly|brokenprocesspool|terminatedworkererror|has abruptly died|"
        "actor died unexpectedly|worker died unexpectedly|python worker exited unexpectedly|"
        "executorlostfailure|missing an output location for shuffle",
        "A worker process died, often for lack of memory. Raise --memory or --share-memory, or run with no workers "
        "(num_workers=0) to see its error.",
        weight=Weight.VAGUE,
    ),
    Kind(
        "child-failed",
        Cause.ERROR,
        "failed with exit code|failed with return code|exited with code|exited with non zero|subprocess failed|"
        "see * logs above|see * error above|see above for",
        'A child process failed, and printed its own error before this one. Find it with "oarlock logs".',
        weight=Weight.VAGUE,
        regex=r"(Error|Exception): (?!Horovod detected)",
    ),
    Kind(
        "told-to-stop",
        Cause.SIGNAL,
        "signalexception|killed by signal terminated|keyboardinterrupt|received sigterm|exitcode 15|return code 15",
        weight=Weight.ECHO,
        regex=r"Signal|Terminated|Interrupt|SIGTERM|-15\b",
    ),
    Kind(
        "wrapper",
        Cause.ERROR,
        "childfailederror|calledprocesserror|processraisedexception|processexitedexception|"
        "in dataloader worker process|in pin memory thread|pin memory thread exited|caught * in replica|raytaskerror|"
        "trainingfailederror|tuneerror|py4jjavaerror|pythonexception|sparkuserappexception|"
        "exception thrown in awaitresult|instantiationexception|exceptiongroup|datasetgenerationerror|"
        "engine core initialization failed|terminate called|process abort signal|sigabrt|fatal python error aborted|"
        "exits with return code|failed exitcode|check failure stack trace|checkpointexception|remotetraceback|"
        "horovod detected that one or more processes exited",
        weight=Weight.ECHO,
    ),
)
