"""The report at a host's end changes neither how it dies nor what it leaves behind."""
import contextlib
import os
import re
import signal
from pathlib import Path

import pytest

from harness import (HEAPJAM, LIBRARY, add_reporter, finish, host, in_namespaces, preload_setting,
                     program, read_json, report_of, run, started, trace, trace_unchanged,
                     wait_until, waits_in)

TERM = -signal.SIGTERM
SLOW_REPORTER = "/bin/sleep 0.3; : >reporting; /bin/sleep 0.3; echo reported >&2"


def dying(scenario):
    return [host("dying"), scenario]


@pytest.mark.parametrize("scenario, status", [
    ("exit-with-threads", 7), ("die-with-threads", TERM), ("undumpable", 7), ("ptrace-kills", 7)])
class TestThreadsWithNoStackForASignal:
    def test_they_survive(self, scenario, status):
        report = trace_unchanged(dying(scenario), status=status).report
        assert waits_in(report, "wait_here") == 1

    def test_none_runs_on_during_the_report(self, lone_library, scenario, status):
        add_reporter(lone_library, SLOW_REPORTER)
        result = run(dying(scenario), preload=[lone_library])
        assert (result.status, result.stdout, result.stderr) == (status, "", "reported\n")


@pytest.mark.parametrize("scenario", ["exit-with-threads", "die-with-threads"])
def test_the_report_is_complete_when_the_host_is_reaped(lone_library, scenario):
    add_reporter(lone_library, SLOW_REPORTER)
    with started(dying(scenario), preload=[lone_library]) as process:
        process.wait()
        assert Path("reporting").exists()


@pytest.mark.parametrize("sender, reports", [
    ("kill", True), ("killpg", True), ("sigqueue", True),
    ("pthread_kill", False), ("tgkill", False), ("blocked-kill", False)])
def test_a_thread_that_kills_its_own_process_does_not_run_on(sender, reports):
    for attempt in range(10):
        result = run(dying(sender), preload=[LIBRARY], env={"HEAPJAM_LOG": f"{attempt}.json"})
        assert (result.status, result.stdout) == (TERM, "")
    if reports:
        assert waits_in(read_json("0.json"), "wait_here") == 1


def test_an_exit_just_after_a_fatal_signal_does_not_change_the_status():
    # On one CPU the thread that was chosen for the signal can't run before the exit.
    pinned = [program("taskset"), "--cpu-list", min(os.sched_getaffinity(0))]
    for _ in range(10):
        assert waits_in(trace([*pinned, *dying("raw-kill")], status=TERM).report, "wait_here") == 1


def test_a_handler_that_resets_itself_and_raises_again_leaves_a_report():
    assert waits_in(trace_unchanged(dying("raise-again"), status=TERM).report, "wait_here") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_node_leaves_a_report_on_its_first_signal(number):
    command = [program("node"), "-e", "setInterval(() => {}, 99); console.log('ready')"]
    with started(command, preload=[LIBRARY], env={"HEAPJAM_LOG": "report.json"}) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        assert finish(process).status == -number
    assert read_json("report.json")["processes"][0]["ending"] == "signal"


def test_a_supervisor_finds_no_other_child_and_no_lock_held():
    assert waits_in(trace_unchanged(dying("supervise"), status=7).report, "wait_here") == 1


def holders_of(path):
    """The processes that are running this program."""
    return [link for link in Path("/proc").glob("[0-9]*/exe") if os.path.realpath(link) == path]


def test_a_host_that_is_killed_during_its_report_takes_the_helper_along(lone_library):
    add_reporter(lone_library, "echo $$ >&2; exec /bin/sleep 100")
    copy = str(Path("dying").resolve())
    Path(copy).write_bytes(host("dying").read_bytes())
    Path(copy).chmod(0o755)
    with started([copy, "die-with-threads"], preload=[lone_library]) as process:
        reporter = int(process.stderr.readline())
        assert len(holders_of(copy)) == 2
        process.kill()
        wait_until(lambda: process.poll() is not None and not holders_of(copy))
        # The helper would have killed the reporter, had it lived to its time limit.
        os.kill(reporter, signal.SIGKILL)


def test_the_first_child_in_a_new_pid_namespace_is_the_hosts_own():
    result = run([*in_namespaces(), *dying("new-pid-namespace")], preload=[LIBRARY])
    assert (result.status, result.stdout) == (7, "1\n")
    assert "1 waits" in result.stderr


def test_a_full_stderr_does_not_hold_the_host_for_ever():
    """Each host sits out heapjam's time limit, so they run at once."""
    scenarios = "full-stderr", "no-processes"
    with contextlib.ExitStack() as stack:
        hosts = {}
        for scenario in scenarios:
            for capture in {}, {"HEAPJAM_CAPTURE": f"{scenario}.capture"}:
                log = Path(f"{scenario}-{'with' if capture else 'without'}-capture.log")
                log.touch()
                hosts[log] = stack.enter_context(started(
                    dying(scenario), preload=[LIBRARY], env={"HEAPJAM_LOG": log, **capture}))
        for log, process in hosts.items():
            assert process.wait(timeout=40) == 7, log
    for scenario in scenarios:
        assert waits_in(report_of(f"{scenario}.capture"), "wait_here") == 1


def test_a_log_on_stderr_never_truncates_the_file_behind_it(lone_library):
    Path("app.log").write_text("precious\n")
    with open("app.log", "a") as log:
        run([host("forced")], preload=[lone_library], stderr=log,
            env={"HEAPJAM_LOG": "/dev/stderr", "HEAPJAM_FORMAT": "json", "HEAPJAM_QUIET": 1})
    assert re.match(r"precious\nheapjam: forced .* 7 waits", Path("app.log").read_text())


def caught_signals(launcher, **options):
    with started([*launcher, host("on_demand")], **options) as process:
        print("w", end="", file=process.stdin, flush=True)
        assert process.stdout.readline() == "ok\n"
        [caught] = re.findall(r"SigCgt:\s*(\w+)", Path(f"/proc/{process.pid}/status").read_text())
        return int(caught, 16), finish(process).stderr


def test_handlers_can_be_turned_off():
    env = {"HEAPJAM_CAPTURE": "capture"}
    untraced, _ = caught_signals([])
    assert caught_signals([], preload=[LIBRARY], env=env)[0] != untraced
    caught, summary = caught_signals([], preload=[LIBRARY], env={**env, "HEAPJAM_SIGNALS": 0})
    assert caught == untraced and "1 wait " in summary


def test_without_handlers_a_signal_ends_a_wait_that_only_death_can_end():
    result = run(dying("uninterruptible"), preload=[LIBRARY], env={"HEAPJAM_SIGNALS": 0})
    assert result.status == TERM
    result = run([HEAPJAM, "run", "--log", "report.json", *dying("uninterruptible")])
    assert result.status == TERM
    assert waits_in(read_json("report.json"), "wait_here") == 1


def test_a_debugger_sees_the_exit_and_its_status():
    commands = ["set startup-with-shell off", f"set environment {preload_setting('glibc')}", "run"]
    result = run([program("gdb"), "--nx", "--batch", "--return-child-result",
                  *(f"--eval-command={command}" for command in commands),
                  "--args", *dying("exit-with-threads")], env={"HEAPJAM_LOG": "report.json"})
    assert result.status == 7 and "exited with code 07" in result.stdout
    assert "received signal" not in result.stdout
    assert waits_in(read_json("report.json"), "wait_here") == 1


def test_a_go_program_is_told_that_it_leaves_no_report():
    Path("main.go").write_text('package main\nimport "C"\nfunc main() {}\n')
    built = run([program("go"), "build", "-ldflags=-s", "-o", "host", "main.go"],
                env={"GOCACHE": Path("cache").resolve()}, timeout=300)
    assert built.status == 0, built.stderr
    result = run(["./host"], preload=[LIBRARY])
    assert result.status == 0
    assert "Go program" in result.stderr and "heapjam run" in result.stderr
