"""Commands and arguments."""

from oarlock.core.failures.kind import Kind, Weight
from oarlock.core.states import Cause

KINDS = (
    Kind(
        "local-rank-argument",
        Cause.ERROR,
        "unrecognized arguments * local rank|not used by the hfargumentparser * local rank",
        "The launcher passes the local rank as an argument. Start the script with torchrun and read LOCAL_RANK, or "
        "accept both spellings of that flag.",
        weight=Weight.FINAL,
    ),
    Kind(
        "bad-arguments",
        Cause.ERROR,
        "error unrecognized arguments|error the following arguments are required|error argument|"
        "error ambiguous option|error one of the arguments|error no such option|error missing option|"
        "error missing argument|error invalid value for|error got unexpected extra argument|error no such command|"
        "not used by the hfargumentparser|flags parsing error|could not consume arg|"
        "error the function received no value",
        "The program refused its arguments. Compare the command's flags with the program's usage, and check the "
        "quotes.",
        weight=Weight.FINAL,
        regex=r"\berror: |^Error: |HfArg|Flags parsing|consume arg|received no value",
    ),
    Kind(
        "hydra-missing-value",
        Cause.ERROR,
        "missing mandatory value",
        "The config has ??? for that key. Give it a value after the script's name, as in key=value.",
        weight=Weight.FINAL,
    ),
    Kind(
        "hydra-override-syntax",
        Cause.ERROR,
        "error parsing override|lexernoviablealtexception",
        "Write each override as key=value. Quote a value that has = or other punctuation, as in 'key=\"a=b\"'.",
        weight=Weight.FINAL,
    ),
    Kind(
        "hydra-config",
        Cause.ERROR,
        "could not override|is not in struct|cannot find primary config|error merging override|"
        "could not append to config|interpolation key * not found|missingconfigexception|"
        "primary config directory not found|in * could not find",
        "Check the config's name, its keys and the overrides. Hydra adds a new key only with a plus sign, as in "
        "+key=value.",
        weight=Weight.FINAL,
        regex=r"Could not (override|append|find ')|in struct|rimary config|override|nterpolation|ConfigException",
    ),
    Kind("requirement-missed", Cause.REQUIREMENT, "oarlock missed", weight=Weight.FINAL, regex=r"^oarlock: missed "),
    Kind(
        "launcher-unavailable",
        Cause.MISSING_COMMAND,
        "oarlock cannot run spark|oarlock cannot run ray|oarlock cannot run the mpi agent",
        "Do as that line says, and submit it again.",
        weight=Weight.FINAL,
    ),
    Kind(
        "ray-runtime-env",
        Cause.SETUP,
        "oarlock cannot set up ray",
        "Fix the job's ray.runtime_env, or a RayJob's runtimeEnvYAML. Each node must reach what it names.",
        weight=Weight.FINAL,
    ),
    Kind(
        "spark-example",
        Cause.MISSING_FILE,
        "oarlock cannot find opt spark",
        "Give an application of your own. The pyspark package has Spark's Python examples, but not its jar of them.",
        weight=Weight.FINAL,
    ),
    Kind(
        "quoted-command",
        Cause.MISSING_COMMAND,
        "oarlock cannot run",
        "After --, each word is one argument. Take off the quotes.",
        weight=Weight.FINAL,
        regex=r"^oarlock: cannot run '[^\s']+ ",
    ),
    Kind("unrunnable-command", Cause.MISSING_COMMAND, "oarlock cannot run", weight=Weight.FINAL),
    Kind(
        "setup-failed",
        Cause.SETUP,
        "oarlock could not install|oarlock could not unpack",
        "Check the lines above, and that the image has sh, tar and pip.",
        weight=Weight.FINAL,
    ),
    Kind(
        "windows-line-ends",
        Cause.MISSING_COMMAND,
        "r no such file|r command not found|m bad interpreter|not found|no such file or directory|invalid option|"
        "illegal option|r invalid option",
        "The script has Windows line endings (CRLF). Convert it, as with dos2unix.",
        regex=r"\\r'?: |\^M: bad|^: (not found|No such file|invalid option|command not found)",
    ),
    Kind(
        "wrong-platform",
        Cause.MISSING_COMMAND,
        "exec format error|cannot execute binary file",
        "The program or --image is for another CPU architecture, such as arm64, or a script lacks its #! line.",
    ),
    Kind(
        "needs-bash",
        Cause.MISSING_COMMAND,
        "source not found|not found|illegal option o pipefail|bad substitution",
        "That is bash's, not sh's. Add --shell bash, or run the script with bash.",
        regex=r"(: source|\[\[): not found|-o pipefail|: Bad substitution",
    ),
    Kind(
        "shell-syntax",
        Cause.ERROR,
        "syntax error|unexpected eof while looking for matching",
        "Check the command's quotes. For bash's syntax, add --shell bash.",
        regex=r"sh: ",
    ),
    Kind(
        "unset-variable",
        Cause.ERROR,
        "unbound variable|parameter not set|keyerror",
        "If that is an environment variable, set it with --env or --secret-env.",
        unless="rank|world size|master addr|master port",
        regex=r"unbound variable|parameter not set|KeyError: '[A-Z]+(_[A-Z0-9]+)*_(TOKEN|KEY|URI|URL|DIR|HOME|PATH|"
        r"ID|NAME)'",
    ),
    Kind(
        "not-executable",
        Cause.MISSING_COMMAND,
        "permission denied",
        'Make the script executable with chmod +x, or start it with its interpreter, as in "bash run.sh".',
        regex=r"sh: (line )?(\d+: )?(\./[^\s.]+|\S+\.(sh|py)): Permission denied|exec: .{0,200}ermission denied",
    ),
    Kind(
        "missing-command",
        Cause.MISSING_COMMAND,
        "command not found|not found|bad interpreter|env * no such file or directory",
        regex=r"command not found|sh: .*: not found$|bad interpreter|^(/usr/bin/)?env: ",
    ),
    Kind(
        "conda-not-set-up",
        Cause.ERROR,
        "run conda init before|shell has not been properly configured to use conda",
        "A job's shell has not set conda up. Use \"conda run -n ENV\", or the full path of the environment's python.",
    ),
    Kind(
        "hydra-target",
        Cause.ERROR,
        "error locating target",
        "Hydra could not import that _target_. Check its name and that its package is installed; --env "
        "HYDRA_FULL_ERROR=1 shows why.",
        weight=Weight.FINAL,
    ),
    Kind(
        "invalid-setting",
        Cause.ERROR,
        "validationerror * validation error for|validationerror * validation errors for",
        "A value does not fit its schema. Correct the field that the message names, in the config or the arguments.",
        weight=Weight.GENERAL,
    ),
)
