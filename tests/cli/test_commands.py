import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oarlock import InvalidInputError, __version__
from oarlock.config import Config
from tests.support import FOREVER, need_program, oarlock

ARENA_KEYS = (
    "uuid name namespace chiefName status trainer duration tensorboard priority requestGPUs allocatedGPUs "
    "creationTimestamp modelName modelVersion modelSource instances"
)
HELPER = {"helper_image": "docker.io/library/python:3.13-slim", "helper_cpu": None, "helper_memory": None}
ARENA_INSTANCE_KEYS = "name ip status age node nodeIP chief requestGPUs gpuMetrics creationTimestamp"


def test_submit_says_where_the_job_went_and_prints_its_name(cli, local):
    result = cli(f"submit pytorch --workers 2 '{FOREVER}'")
    assert "to this machine: pytorchjob, 2 replicas" in result.stderr
    assert local.until_up(result.stdout.strip()).kind == "pytorchjob"


def test_follow_streams_output_and_explains_a_failure(cli):
    result = cli("submit jax --name job --workers 2 --follow 'echo hi; sleep 0.3; exit $PROCESS_ID'", code=1)
    assert sorted(result.stdout.splitlines()) == ["[worker-0] hi", "[worker-1] hi"]
    assert "job failed: worker-1 exited with code 1" in result.stderr
    assert "worker-1 exited with code 1" in cli("list").stdout
    assert "Last lines of worker-1:\n  hi" in cli("get job").stdout
    assert "Last lines of worker-1:\n  hi" in cli("why job").stdout
    cli("wait job", code=1)


def test_waiting_off_a_terminal_prints_plain_lines(cli):
    result = cli("submit pytorch --name job --workers 2 --wait 'sleep $((2 - RANK))'")
    assert "job is RUNNING (2 running)\njob is RUNNING (1 running, 1 succeeded)\n" in result.stderr
    assert result.stderr.splitlines()[-1].startswith("job succeeded in")
    assert "\x1b" not in result.output


def test_json_has_arenas_keys_and_stdout_holds_nothing_else(cli):
    job = json.loads(cli("submit pytorch --name job --follow -o json 'echo noise'").stdout)
    assert job.keys() >= set(ARENA_KEYS.split())
    assert job["instances"][0].keys() >= set(ARENA_INSTANCE_KEYS.split())
    assert (job["status"], job["chiefName"], job["instances"][0]["status"]) == (
        "SUCCEEDED",
        "job-master-0",
        "Completed",
    )


@pytest.mark.parametrize(
    "line",
    [
        "list",
        "get job",
        "wait job",
        "why job",
        "stop job",
        "cp job out",
        "prune -s 0 --dry-run",
        "config",
        "version",
        "schema",
    ],
)
def test_json_and_yaml_say_the_same(cli, local, line):
    local.run("true")
    assert json.loads(cli(f"{line} -o json").stdout) == yaml.safe_load(cli(f"{line} -o yaml").stdout) != []


def test_logs(cli, local):
    local.run("echo $RANK a; sleep 0.$((RANK * 5)); echo $RANK b", master=1, worker=1)
    assert cli("logs job").stdout == "0 a\n0 b\n"
    assert cli("logs job -i worker-0 --tail 1 --since 1h").stdout == "1 b\n"
    assert cli("logs job --all -t 1 -f").stdout == "[master-0] 0 b\n[worker-0] 1 b\n"
    last = json.loads(cli("logs job -i worker-0 -o json").stdout.splitlines()[-1])
    assert yaml.safe_load(cli("logs job -i worker-0 -o yaml").stdout)[-1] == last
    assert cli(f"logs job -i worker-0 --timestamps --since-time {last['time']}").stdout == f"{last['time']} 1 b\n"
    assert "not a time" in cli("logs job --since-time yesterday", code=2).stderr
    cli("logs job --all -i worker-0", code=2)


def test_a_closed_pipe_ends_logs_quietly(local):
    local.run("seq 200000")
    done = subprocess.run(f"{sys.executable} -m oarlock logs job | head -1", shell=True, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_the_verbs_in_turn(cli, local):
    cli(f"submit jax --name job 'echo x > $OARLOCK_OUTPUT_DIR/model; {FOREVER}'")
    local.until_up()
    assert "still RUNNING" in cli("wait job --timeout 0.1s", code=1).stderr
    assert Path(cli("cp job:model copy").stdout.strip()).read_text() == "x\n"
    assert cli("suspend job").stdout == "job is SUSPENDED\n"
    cli("resume job")
    assert local.until_up().attempt == 2
    assert cli("stop job").stdout == "job is STOPPED\n"
    assert "oarlock rerun job" in cli("resume job", code=1).stderr
    assert cli("rerun job").stdout == "job-2\n"
    assert cli("prune --since 0").stdout == "job is deleted\n"
    result = cli("delete job-3 job-2", code=1)
    assert (result.stdout, "Did you mean 'job-2'?" in result.stderr) == ("job-2 is deleted\n", True)
    assert cli("list -o json").stdout == "[]\n"


def test_a_misspelt_command_gets_its_near_match(cli):
    assert "Did you mean 'submit'?" in cli("sumbit", code=2).stderr


def test_config(cli, monkeypatch):
    cli("config set gpus '0, 1'")
    assert cli("config get gpus").stdout == "0,1\n"
    monkeypatch.setenv("OARLOCK_GPUS", "3")
    assert json.loads(cli("config -o json").stdout)["settings"] == {"on": "local", "gpus": "3", **HELPER}
    monkeypatch.delenv("OARLOCK_GPUS")
    cli("config unset gpus")
    assert cli("config get gpus").stdout == ""
    assert "Did you mean 'gpus'?" in cli("config set gpu 0", code=2).stderr
    assert "'0,0' is not a list of GPUs" in cli("config set gpus 0,0", code=2).stderr


def test_the_backend_comes_from_the_flag_else_the_variable_else_the_file(cli, monkeypatch):
    cli("config set on local")
    Config().file.write_text('version = 1\non = "file"')
    assert "config.toml: on: 'file'" in cli("list", code=2).stderr
    monkeypatch.setenv("OARLOCK_ON", "variable")
    assert "OARLOCK_ON: 'variable'" in cli("list", code=2).stderr
    cli("--on local list")
    cli("list --on Local")


def test_a_config_file_as_people_save_it(cli):
    cli("config set on local")
    Config().file.write_bytes(b'\xef\xbb\xbfOn = "Local"\r\ngpus = [0, 1]\r\n')
    assert json.loads(cli("config -o json").stdout)["settings"] == {"on": "local", "gpus": "0,1", **HELPER}


@given(st.binary() | st.text('ongpusverion =[]".,\n012').map(str.encode))
def test_any_config_file_gives_a_value_or_our_error(content):
    config = Config()
    config.file.parent.mkdir(exist_ok=True)
    config.file.write_bytes(content)
    try:
        assert config.get("on") == "local"
    except InvalidInputError as error:
        assert "config.toml" in str(error)


@pytest.mark.skipif(sys.platform != "linux", reason="the folders differ by platform")
def test_without_oarlock_home_the_platforms_folders_are_used(monkeypatch, tmp_path):
    monkeypatch.delenv("OARLOCK_HOME")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    assert (Config().file, Config().state) == (tmp_path / "config/oarlock/config.toml", tmp_path / "data/oarlock/state")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", "relative")
    monkeypatch.delenv("XDG_CONFIG_HOME")
    assert Config().file == tmp_path / ".config/oarlock/config.toml"
    assert Config().state == tmp_path / ".local/share/oarlock/state"


def test_version():
    assert oarlock("version", "--short").stdout == f"{__version__}\n"


@pytest.mark.parametrize(
    ("typed", "offered"), [("sub", "submit"), ("submit jax --retr", "--retry"), ("why di", "digits")]
)
def test_bash_completes_commands_flags_and_names(local, typed, offered):
    need_program("bash")
    local.run("true", name="digits")
    script = f"""
        eval "$(oarlock completion bash)"
        COMP_WORDS=(oarlock {typed}) COMP_CWORD={len(typed.split())}
        _oarlock_completion oarlock
        echo "${{COMPREPLY[@]}}"
    """
    assert subprocess.check_output(["bash", "-c", script], text=True, env=os.environ).split() == [offered]


def test_the_help_sums_each_command_up_as_the_command_does(cli):
    summaries = re.findall(r"(?m)^  (\w+) {2,}(.*)", cli("--help").stdout)
    assert len(summaries) > 20
    assert [name for name, summary in summaries if summary not in cli(f"{name} --help").stdout] == []


@pytest.mark.parametrize("closed", [">&-", "2>&-", "<&- >&- 2>&-"])
def test_a_closed_stream_is_no_error(local, closed):
    script = (
        f"o='{sys.executable} -m oarlock'; $o submit job --name job --follow 'echo hi' {closed} && $o logs job {closed}"
    )
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr, local.lines()) == (0, False, ["hi"])
