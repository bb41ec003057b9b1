"""The hook that registers a job's Python processes, and the script that asks them, on real processes."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from oarlock.core.stacks import read_report
from oarlock.job.plan import SCRIPTS
from oarlock.runtime.scripts import take_stacks
from tests.support import PATIENCE, eventually, write_files


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "stacks").mkdir()
    return tmp_path / "stacks"


@pytest.fixture
def start(folder):
    """Run a program with the hook, and return once it has printed a line."""
    started = []

    def start(program, path="", **variables):
        variables |= {"OARLOCK_STACKS_DIR": str(folder), "PYTHONPATH": f"{SCRIPTS / 'hook'}:{path}".rstrip(":")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        command = [sys.executable, "-u", "-c", f"import os, signal, sys, time\n{program}"]
        started.append(process := subprocess.Popen(command, env=os.environ | variables, process_group=0, **pipes))
        process.first_line = process.stdout.readline().strip()
        return process

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()


def take(folder, *pids):
    found = take_stacks.take(folder, dict.fromkeys(pids, "python"))
    return {each.pid: each for each in read_report(take_stacks.report(found))}


def functions(process):
    return [frame.function for frame in process.frames]


def test_the_users_own_sitecustomize_still_runs_and_is_the_one_imported(start):
    own = write_files("own", {"sitecustomize.py": "import sys\nsys.marked = MARK = 'mine'\n"}).resolve()
    program = "import sitecustomize; print(sys.marked, sitecustomize.MARK, any('hook' in each for each in sys.path))"
    assert start(program, own).first_line == "mine mine False"


def test_an_error_in_the_users_own_sitecustomize_is_still_reported(start):
    own = write_files("own", {"sitecustomize.py": "import no_such_module\n"}).resolve()
    process = start("", own)
    assert "no_such_module" in process.first_line + process.stdout.read()


def test_a_folder_that_is_gone_changes_nothing_for_the_program(start, folder):
    folder.rmdir()
    assert start("print(os.open(os.devnull, os.O_RDONLY))").first_line == "3"


def test_a_fork_gives_its_own_stack(start, folder):
    parent = start("def child(): print(os.getpid()); time.sleep(600)\nos.wait() if os.fork() else child()")
    taken = take(folder, parent.pid, child := int(parent.first_line))
    assert (functions(taken[parent.pid]), functions(taken[child])) == (["<module>"], ["child", "<module>"])


def test_a_process_that_is_busy_in_python_survives_being_asked_again_and_again(start, folder):
    """faulthandler's own handler crashes Python 3.11 in this loop, about one time in 600."""
    process = start("print()\nwhile True: sorted(range(3), key=lambda each: -each); list(map(lambda each: each, 'ab'))")
    answers = [functions(take(folder, process.pid)[process.pid]) for _ in range(100)]
    assert process.poll() is None
    assert {each[-1] for each in answers if each} == {"<module>"}


def test_a_read_that_waits_is_not_disturbed(start, folder):
    process = start("def wait(): print(); print(os.read(0, 9))\nwait()")
    assert functions(take(folder, process.pid)[process.pid]) == ["wait", "<module>"]
    assert process.communicate("text", timeout=PATIENCE)[0] == "b'text'\n"


def test_a_process_outside_the_job_is_not_signalled_whatever_the_folder_says(start, folder):
    process = start("signal.signal(signal.SIGURG, lambda *_: os._exit(9)); print(); input()")
    assert take(folder) == {}
    process.communicate("\n", timeout=PATIENCE)
    assert process.returncode == 0


def test_a_process_that_has_become_another_program_counts_as_unregistered(start, folder):
    process = start("os.execv(sys.executable, [sys.executable, '-Iuc', 'print(); input()'])")
    assert not take(folder, process.pid)[process.pid].is_registered
    assert process.poll() is None


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a process's handlers")
def test_a_process_that_has_reset_its_handlers_is_not_killed(start, folder):
    reset = "[signal.signal(each, signal.SIG_DFL) for each in signal.valid_signals() - {9, 19}]"
    process = start(f"{reset}; print(); input()")
    assert take(folder, process.pid)[process.pid].frames == ()
    process.communicate("\n", timeout=PATIENCE)
    assert process.returncode == 0


def test_a_program_that_closes_all_files_gets_no_stack_written_into_its_own(start, folder):
    process = start("os.closerange(3, 999); file = open('own', 'w'); print(); input()")
    process.send_signal(signal.SIGURG)
    assert not take(folder, process.pid)[process.pid].is_registered
    process.communicate("\n", timeout=PATIENCE)
    assert (process.returncode, Path("own").read_text()) == (0, "")


def test_a_stopped_process_gives_no_stack_and_goes_on_later(start, folder):
    process = start("print(); input()")
    process.send_signal(signal.SIGSTOP)
    eventually(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)
    taken = take(folder, process.pid)[process.pid]
    assert (taken.frames, taken.is_registered) == ((), True)
    process.send_signal(signal.SIGCONT)
    process.communicate("\n", timeout=PATIENCE)
    assert (process.returncode, take(folder)) == (0, {})  # Its late answer is no last word.


@pytest.mark.parametrize(("ranks", "expected"), [("2", [["wait", "<module>"]]), ("1", [])])
def test_one_of_a_launchers_ranks_leaves_its_stack_when_it_is_terminated(start, folder, ranks, expected):
    process = start("def wait(): print(); time.sleep(600)\nwait()", LOCAL_WORLD_SIZE=ranks)
    take(folder, process.pid)
    process.terminate()
    assert process.wait(PATIENCE) == -signal.SIGTERM
    assert [functions(each) for each in take(folder).values() if each.has_ended] == expected
