"""heapjam attach never harms the host, even when it is killed itself."""
import itertools
import os
import re
from pathlib import Path

import pytest

from attaching import (attach, attached, await_detached, detach, hooks_in, running, status_field,
                       threads_of)
from harness import CPU, HEAPJAM, finish, host, program, run, started, system_call_of, wait_until


def test_200_attachments_in_a_row(allocator):
    """The host contends, forks, opens and closes a library, and takes signals."""
    with running("busy", allocator) as process:
        for count in range(200):
            result = run([HEAPJAM, "attach", "--seconds", 0.005, "-o", "off", "-q", process.pid])
            assert (result.status, result.stderr) == (0, "")
            if count == 20:
                mappings = len(Path(f"/proc/{process.pid}/maps").read_text().splitlines())
                resident_kib = int(status_field(process.pid, "RssAnon"))
        assert len(Path(f"/proc/{process.pid}/maps").read_text().splitlines()) < mappings + 20
        assert int(status_field(process.pid, "RssAnon")) < resident_kib + 8000
        assert hooks_in(process.pid) == 0
        report = wait_until(lambda: (each := attach(process.pid, seconds=0.2).report)["stacks"]
                            and each)
        assert report["totals"]["max_wait_ns"] <= report["processes"][0]["duration_ns"]


@pytest.mark.parametrize("scenario", ["reads", "polls", "sleeps", "computes", "allocates"])
def test_the_borrowed_thread_goes_on_as_it_was(scenario, allocator):
    with running(scenario, allocator) as process:
        for _ in range(5):
            attach(process.pid)


def test_a_sleep_is_continued_and_not_begun_again():
    """The kernel shows that as another system call."""
    with started([program("sleep"), 1000]) as process:
        def call():
            return system_call_of(process.pid)[0]
        wait_until(lambda: call() == "clock_nanosleep")
        attach(process.pid)
        assert wait_until(lambda: call() != "running" and call()) == "restart_syscall"


def killed_at(call, number, pid):
    """Returns whether heapjam got as far as making that call so often."""
    strace = [program("strace"), "-o", "/dev/null", "-e", f"trace={call}", "-e",
              f"inject={call}:signal=KILL:when={number}"]
    result = run([*strace, HEAPJAM, "attach", "--seconds", 0.02, "-o", "off", "-q", pid])
    assert result.status in (0, -9), result.stderr
    return result.status != 0


@pytest.mark.parametrize("scenario, call, step", [
    ("reads", "ptrace", 1), ("computes", "ptrace", 4), ("reads", "pwrite64", 1),
    ("reads", "ftruncate", 1), ("reads", "write", 1), ("busy", "ptrace", 5),
    ("busy", "ppoll" if CPU == "aarch64" else "poll", 1)])
def test_sigkill_at_each_step_of_a_first_attachment(scenario, call, step):
    for number in itertools.count(1, step):
        with running(scenario) as process:
            was_killed = killed_at(call, number, process.pid)
            assert status_field(process.pid, "TracerPid") == "0"
            if number % 8 == 1:
                attach(process.pid)
        if not was_killed:
            assert number > 1
            return


def test_sigkill_leaves_no_hook_thread_or_descriptor(allocator):
    with running("busy", allocator) as process:
        descriptors, threads = os.listdir(f"/proc/{process.pid}/fd"), threads_of(process.pid)
        with attached(process.pid) as heapjam:
            heapjam.kill()
        await_detached(process.pid)
        assert hooks_in(process.pid) == 0
        wait_until(lambda: threads_of(process.pid) == threads and
                   os.listdir(f"/proc/{process.pid}/fd") == descriptors)


def test_a_child_of_an_attached_host_has_no_hooks_and_can_be_attached_to():
    script = ("import os, sys; print(flush=True); sys.stdin.readline()\n"
              "if os.fork() == 0: print(os.getpid(), flush=True); sys.stdin.read()\n"
              "else: sys.exit(os.wait()[1])")
    with started(["/usr/bin/python3", "-c", script]) as process:
        process.stdout.readline()
        with attached(process.pid) as heapjam:
            process.stdin.write("\n")
            process.stdin.flush()
            child = int(process.stdout.readline())
            assert hooks_in(process.pid) and not hooks_in(child)
            detach(heapjam)
        assert attach(child).report["processes"][0]["pid"] == child
        assert finish(process).status == 0


@pytest.mark.parametrize("call, step", [("ptrace", 6), ("clock_nanosleep", 3)])
def test_a_host_that_dies_at_any_step_is_reaped_and_gets_a_message(call, step):
    for number in range(1, 10 * step, step):
        with started([host("attached"), "reads"]) as process:
            process.stdout.readline()
            pause = [program("strace"), "-o", "calls", "-e", f"trace={call}", "-e",
                     f"inject={call}:delay_exit=150ms:when={number}"]
            Path("calls").write_text("")
            with started([*pause, HEAPJAM, "attach", "-o", "off", process.pid]) as heapjam:
                wait_until(lambda: len(Path("calls").read_text().splitlines()) >= number - 1
                           or "heapjam-capture" in Path(f"/proc/{process.pid}/maps").read_text())
                process.kill()
                result = finish(heapjam)
            assert finish(process).status == -9
        assert result.status in (0, 125) and re.search("ended|no running", result.stderr)
