"""Each flag of a job has a sample value here, for the tests that go through all of them."""

VALUES = {
    "N": "2",
    "CPUS": "4",
    "SIZE": "4Gi",
    "PORT": "1234",
    "DURATION": "7m",
    "KEY=VALUE": "a=b",
    "MIN:MAX": "1:2",
    "DIR": ".",
    "DIR[:PATH]": "/usr",
    "FILE[:PATH]": "/usr/bin/env",
    "KEY=VALUE:EFFECT,OP": "gpu",
    "N|auto|cpu|gpu": "cpu",
    "FILE": "/usr/bin/env",
    "REGEX": "(?P<a>.)",
    "UID": "1000",
    "NAME=SECRET/KEY": "HOME=a/b",
    "JVM-SIZE": "1g",
    "X.Y.Z": "4.0.0",
    "MODEL:VERSION": "other:2",
    "CLAIM:PATH": "a:/a",
    "PLUGIN[=ARGUMENTS]": "env",
}
BY_FLAG = {
    "--device": "example.org/fpga=1",
    "--sync-source": ".",
    "--pass-env": "PATH",
    "--jar": "https://127.0.0.1:9/a.jar",
    "--notify": "https://127.0.0.1:9/hook",
    "--schedule": "@daily",
    "--time-zone": "Asia/Tokyo",
    "--deadline": "2999-01-01T00:00:00Z",
    "--require": "a>1",
    "--model-job": "job",
    "--job-restart-policy": "OnFailure",
    "--worker-restart-policy": "OnFailure",
}


def value_for(flag, kind=None):
    """Return a valid value that is not the flag's default."""
    if flag.name == "--role-sequence":
        return {"sparkjob": "executor", "volcanojob": "task-0"}.get(kind, "w")
    metavar = flag.flag.metavar
    value = VALUES.get(metavar, metavar.split("|")[-1].lower()) if metavar else ""
    return BY_FLAG.get(flag.name, value)


def required_flags(flag, kind):
    """Return the other flags, with values, that must be given beside this one."""
    needed = {"--schedule": "@yearly"} if flag.path[0] == "schedule" else {}
    needed |= {"--workers": "2"} if flag.name == "--min-workers" else {}
    return needed | ({"--model-name": "m", "--model-path": "p"} if kind == "evaluatejob" else {})
