"""Under heapjam run the host does nothing at its end, and the command finds out how it ended."""
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import (HEAPJAM, LIBRARY, TIME_LIMIT, finish, host, in_namespaces, program, read_json,
                     report_of, run, started, wait_until, waits_in)
from launching import compiled, heapjam_run, is_gone, jobs

ENDINGS = [("exit", "exit"), ("exec", "exec"), ("raw", "exit"), (signal.SIGINT, "signal"),
           (signal.SIGTERM, "signal"), (signal.SIGHUP, "signal"), (signal.SIGKILL, "unknown"),
           (signal.SIGSEGV, "unknown")]

GO_PROGRAM = """package main
// #include <stdlib.h>
import "C"
import ("os"; "syscall")
func main() {
    C.free(C.malloc(1))
    if len(os.Args) > 1 { syscall.Kill(os.Getpid(), syscall.SIGKILL) }
}
"""


def endings_in(report):
    return [process["ending"] for process in report["processes"]]


def assert_ending(expected, stderr):
    assert endings_in(read_json("run.json")) == endings_in(report_of("kept")) == [expected]
    assert ("abruptly" in stderr) == (expected == "unknown")


@pytest.mark.parametrize("number, expected", ENDINGS[3:])
def test_the_commands_ending_comes_from_its_status(number, expected):
    with started([HEAPJAM, "run", "-o", "run.json", "--capture", "kept", host("run_subject"),
                  "linger"]) as process:
        os.kill(int(process.stdout.readline().split()[1]), number)
        assert process.wait(TIME_LIMIT) == -number
        assert_ending(expected, finish(process).stderr)


@pytest.mark.parametrize("ending, expected", ENDINGS)
def test_an_orphans_ending_comes_from_its_status(ending, expected):
    with jobs("orphans", 1, ending, 1, options=["--wait", "--capture", "kept"]) as (process, _):
        assert_ending(expected, finish(process).stderr)


@pytest.mark.parametrize("ending, expected", ENDINGS)
def test_another_descendants_ending_comes_from_the_kernel(ending, expected):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15):
        pytest.skip("this kernel's pidfds give no exit status")
    with jobs("together", 1, ending, 1, options=["--capture", "kept"]) as (process, _):
        wait_until(Path("kept").exists)
        assert_ending(expected, finish(process).stderr)


def test_a_pid_of_another_namespace_gives_no_ending_of_a_stranger():
    # The host is process 2 of an inner namespace. Process 2 of heapjam's own is the command.
    private = ["--pid", "--fork", "--mount-proc"]
    inner = ["unshare", *private, "sh", "-c", '"$0" idle-then-die; :', host("run_subject")]
    result = run([*in_namespaces(*private), HEAPJAM, "run", "-o", "run.json", "sh", "-c",
                  '"$@"; sleep 2', "sh", *inner])
    assert result.status == 0, result.stderr
    [process] = read_json("run.json")["processes"]
    assert (process["pid"], process["ending"]) == (2, "unknown")


def test_a_host_that_idles_until_a_signal_is_not_taken_for_a_busy_one():
    with started([HEAPJAM, "run", "-o", "run.json", host("run_subject"), "linger"]) as process:
        process.stdout.readline()
        time.sleep(1)
        process.terminate()
        process.wait(TIME_LIMIT)
    [described] = read_json("run.json")["processes"]
    assert 0 < described["cpu_ns"] < 0.2e9 < 1e9 <= described["duration_ns"]


@pytest.mark.parametrize("ending", ["exit", "exec", int(signal.SIGTERM)])
def test_the_host_starts_signals_and_traps_nothing(ending):
    strace = [program("strace"), "-f", "-o", "calls", "-e",
              "trace=clone,clone3,fork,vfork,kill,tgkill,rt_tgsigqueueinfo,ptrace,rt_sigaction"]
    if run([*strace, "true"]).status != 0:
        pytest.skip("strace can't trace or print stacks here")

    def calls():
        pattern = r"^\d+ +(rt_sigaction\(\w+|\w+(?=\())"
        return sorted(re.findall(pattern, Path("calls").read_text(), re.MULTILINE))

    command = [*strace, host("jobs"), "one-by-one", 1, ending, 1]
    assert run(command).status == 0
    untraced = calls()
    assert waits_in(heapjam_run(*command).report, "wait_in_job") == 1
    assert calls() == untraced


def test_a_fatal_signal_kills_a_host_that_nothing_else_can_wake():
    with started([HEAPJAM, "run", "-o", "run.json", host("run_subject"), "in-vfork"]) as process:
        pid = int(process.stdout.readline().split()[1])
        process.terminate()
        # The child of the vfork() lives until its input ends.
        assert process.wait(TIME_LIMIT) == -signal.SIGTERM and is_gone(pid)
        folder = re.search(r"remove (\S+) when", finish(process).stderr)[1]
    shutil.rmtree(folder)
    report = read_json("run.json")
    assert (endings_in(report), waits_in(report, "wait_thrice")) == (["signal"], 3)


@pytest.fixture(scope="module")
def go_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("go")
    (folder / "main.go").write_text(GO_PROGRAM)
    result = run([program("go"), "build", "-o", "program", "main.go"], cwd=folder, timeout=300)
    assert result.status == 0, result.stderr
    return folder / "program"


def test_a_go_program_that_returns_from_main_has_exited(go_program):
    result = heapjam_run("--capture", "kept", go_program)
    assert_ending("exit", result.stderr)


def test_a_go_program_that_is_killed_has_ended_abruptly(go_program):
    result = heapjam_run("--capture", "kept", go_program, "die", status=-signal.SIGKILL)
    assert_ending("unknown", result.stderr)


def test_a_go_program_whose_ending_is_not_known_is_not_said_to_have_crashed(go_program):
    assert run([go_program], preload=[LIBRARY], env={"HEAPJAM_CAPTURE": "capture"}).status == 0
    assert run([HEAPJAM, "report", "-o", "report.json", "capture"]).status == 0
    assert endings_in(read_json("report.json")) == ["unknown"]
    for file in "capture", "report.json":
        text = run([HEAPJAM, "report", file]).stdout
        assert "Go program" in text and "crashed" not in text


@pytest.mark.parametrize("wrapper", [[], ["sh", "-c", '"$0"; exit $?']])
def test_a_program_with_address_sanitizer_starts_and_is_not_given_the_all_clear(wrapper):
    source = """#include <pthread.h>
        #include <stdlib.h>
        static void *work(void *unused) { return malloc(1); }
        int main(void) {
            pthread_t thread;
            void *block;
            pthread_create(&thread, NULL, work, NULL);
            pthread_join(thread, &block);
            free(block);
            return *(volatile char *)block;
        }"""
    command = compiled("checked", source, "-fsanitize=address", "-w")
    result = heapjam_run(*wrapper, command, env={"ASAN_OPTIONS": "exitcode=42"}, status=42)
    assert "heap-use-after-free" in result.stderr
    assert result.report["allocator"]["coverage"] == "none"
    assert "asan" in result.report["allocator"]["note"].lower()
