"""heapjam run stays out of the way: streams, signals, statuses and descendants."""
import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import (HEAPJAM, TIME_LIMIT, finish, host, in_namespaces, preload_setting, read_json,
                     report_of, run, started, wait_until, waits_in)
from launching import captures_folder, heapjam_run, is_gone


@contextlib.contextmanager
def subject(scenario, wrapper=()):
    """Gives `heapjam run` on the host, once that is ready, and the host's pid."""
    command = [HEAPJAM, "run", "--log", "run.json", host("run_subject"), scenario]
    with started([*wrapper, *command]) as process:
        yield process, int(process.stdout.readline().split()[1])


@contextlib.contextmanager
def subject_on_terminal(scenario):
    keyboard, terminal = os.openpty()
    # The first terminal that a session's leader opens becomes the session's.
    wrapper = ["sh", "-c", 'exec "$@" <"$0"', os.ttyname(terminal)]
    with open(keyboard, "wb", 0) as keys, open(terminal):
        with subject(scenario, wrapper) as (process, _):
            yield process, keys


def remaining_signals(process):
    process.send_signal(signal.SIGRTMIN)
    assert process.wait(TIME_LIMIT) == 0
    return process.stdout.read().splitlines()


def test_streams_arguments_and_status_pass_through():
    result = run([HEAPJAM, "run", "-q", "sh", "-c", 'cat; echo "$0$1" >&2; exit 42', "--top", " x"],
                 stdin="input")
    assert (result.status, result.stdout, result.stderr) == (42, "input", "--top x\n")


def test_command_inherits_what_it_would_without_heapjam():
    odd = ["sh", "-c", 'exec env --ignore-signal=CHLD,HUP --block-signal=USR1 "$@" <&-', "sh"]
    for probe in ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"], ["ls", "/proc/self/fd"]:
        traced = run([*odd, HEAPJAM, "run", *probe])
        assert traced.status == 0 and traced.stdout == run([*odd, *probe]).stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1])
def test_signal_kills_the_command_and_then_heapjam_after_its_report(number):
    with subject("linger") as (process, pid):
        process.send_signal(number)
        process.wait(TIME_LIMIT)
        result = finish(process)
    assert result.status == -number and is_gone(pid)
    assert result.stderr.count("for allocator locks took") == 1
    assert waits_in(read_json("run.json"), "wait_thrice") == 3


def test_each_signal_is_forwarded_once():
    with subject("list-signals") as (process, _):
        for number in signal.SIGINT, signal.SIGQUIT, signal.SIGUSR2, signal.SIGWINCH:
            process.send_signal(number)
            assert process.stdout.readline() == f"signal {number:d}\n"
        assert remaining_signals(process) == []


def test_control_c_is_not_doubled():
    with subject_on_terminal("list-signals") as (process, keys):
        # Held back until the command has taken the terminal's, a second could not merge with it.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        keys.write(b"\x03")
        assert process.stdout.readline() == f"signal {signal.SIGINT:d}\n"
        process.send_signal(signal.SIGCONT)
        assert remaining_signals(process) == [f"signal {signal.SIGCONT:d}"]


def test_control_c_reaches_a_command_that_left_the_group():
    with subject_on_terminal("leave-group") as (process, keys):
        keys.write(b"\x03")
        assert process.stdout.readline() == f"signal {signal.SIGINT:d}\n"
        assert remaining_signals(process) == []


def test_hangup_reaches_the_command_when_heapjam_leads_the_session():
    with subject_on_terminal("list-signals") as (process, keys):
        keys.close()
        assert process.stdout.readline() == f"signal {signal.SIGHUP:d}\n"
        assert remaining_signals(process) == [f"signal {signal.SIGCONT:d}"]


def test_killing_heapjam_kills_the_command():
    with subject("list-signals") as (process, pid):
        folder = captures_folder(pid)
        process.kill()
        wait_until(lambda: is_gone(pid))
    report = report_of(*folder.iterdir())
    shutil.rmtree(folder.parent)
    assert waits_in(report, "wait_thrice") == 3


@pytest.mark.parametrize("wrapper, status",
                         [([], -signal.SIGKILL), (["sh", "-c", '"$0" "$1"; :'], 0)])
def test_sigkill_loses_neither_waits_nor_time(wrapper, status):
    result = heapjam_run("--capture", "kept", *wrapper, host("run_subject"), "idle-then-die",
                         status=status)
    for report in result.report, report_of("kept"):
        assert waits_in(report, "wait_thrice") == 3
        assert report["processes"][0]["duration_ns"] >= 1e9


def test_closed_stderr_loses_neither_log_nor_status():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        result = heapjam_run("sh", "-c", '"$0"; exit 5', host("forced"), stderr=pipe, status=5)
    assert waits_in(result.report, "wait_in_malloc") == 7


def daemon(*options):
    """The command starts a lingering host, and ends once that is ready."""
    os.mkfifo("ready")
    text = 'exec 3<&0; "$0" linger <&3 >ready 2>/dev/null & read -r line <ready; echo $$'
    return started([HEAPJAM, "run", "--log", "run.json", *options, "sh", "-c", text,
                    host("run_subject")])


def test_descendant_that_lives_on_is_reported_so_far_and_left_alone():
    with daemon() as process:
        assert process.wait(TIME_LIMIT) == 0
        (survivor,) = read_json("run.json")["processes"]
        assert survivor["ending"] == "running" and not is_gone(survivor["pid"])
        result = finish(process)
        wait_until(lambda: is_gone(survivor["pid"]))
    folder = Path(re.search(r"writing captures to (\S+);", result.stderr)[1])
    report = report_of(*folder.iterdir())
    shutil.rmtree(folder.parent)
    assert report["processes"][0]["ending"] == "exit"


def test_wait_waits_for_descendants():
    with daemon("--wait") as process:
        shell = int(process.stdout.readline())
        wait_until(lambda: is_gone(shell))
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        result = finish(process)
    assert result.status == 0 and "left processes running" not in result.stderr
    assert read_json("run.json")["processes"][0]["ending"] == "exit"


def test_child_left_by_the_shell_is_not_taken_for_a_descendant():
    result = run(["bash", "-c", 'exec "$0" run --wait true 2> >(cat)', HEAPJAM])
    assert result.status == 0
    assert "No waits" in result.stdout and "left processes" not in result.stdout


@pytest.mark.parametrize("offset", [-60, 3600])
def test_a_host_in_a_time_namespace_has_its_true_length(offset):
    shifted = in_namespaces("--time", "--fork", f"--monotonic={offset}")
    start = time.monotonic_ns()
    report = heapjam_run(*shifted, "sh", "-c", '"$0" idle-then-die; :', host("run_subject")).report
    assert waits_in(report, "wait_thrice") == 3
    assert 1e9 <= report["processes"][0]["duration_ns"] <= time.monotonic_ns() - start

    start = time.monotonic_ns()
    with started([*shifted, "env", preload_setting("glibc"), host("run_subject"), "linger"],
                 env={"HEAPJAM_CAPTURE": "live"}) as process:
        process.stdout.readline()
        time.sleep(0.1)
        [live] = report_of("live")["processes"]
        assert 1e8 <= live["duration_ns"] <= time.monotonic_ns() - start


def test_cpu_time_from_before_an_exec_is_not_the_new_programs():
    burn = "import os, sys, time\nwhile time.process_time() < 0.5: pass\n" \
           "os.execv(sys.argv[1], sys.argv[1:])"
    report = heapjam_run(sys.executable, "-c", burn, host("run_subject"), "idle-then-die",
                         status=-9).report
    assert waits_in(report, "wait_thrice") == 3
    assert report["processes"][0]["cpu_ns"] < 0.4e9
