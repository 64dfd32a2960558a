"""heapjam attach --tree, and what attach says of a parent without it."""
import contextlib
import os
import signal
import sys
from pathlib import Path

import pytest

from attaching import (attach, attached, detach, force_waits, hooks_in, is_in_the_stub,
                       status_field, threads_of)
from harness import (HEAPJAM, LIBRARY, ONE_ARENA, finish, host, read_json, report_of, run, started,
                     wait_until, waits_in)
from launching import compiled, script

# Starts a command for each line, and passes any other line to the latest, whose answer it gives.
PARENT = """
import subprocess, sys
print("ready", flush=True)
children = []
for line in sys.stdin:
    if line.startswith("start"):
        children.append(subprocess.Popen(line.split()[1:], stdin=-1, stdout=-1, text=True))
        print(children[-1].pid, flush=True)
    else:
        print(line.strip(), end="", file=children[-1].stdin, flush=True)
        print(children[-1].stdout.readline(), end="", flush=True)
"""
BUSY = "int main(void) { for (volatile int forever = 1; forever;); }"


@contextlib.contextmanager
def parent():
    with started([sys.executable, "-c", PARENT], env=ONE_ARENA) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def start_child(process, *command):
    print("start", *command, file=process.stdin, flush=True)
    return int(process.stdout.readline())


def force_in_child(process, pid, count):
    """Once its hooks are in. Its first call puts them there."""
    wait_until(lambda: force_waits(process, 1, "m\n") or hooks_in(pid, with_stub=False) > 1)
    force_waits(process, 1, "m\n")
    wait_until(lambda: not any(map(is_in_the_stub, threads_of(pid))))
    force_waits(process, count, "w\n")


def test_present_and_future_descendants_are_one_report_and_keep_no_hooks():
    later = Path("later").resolve()
    later.write_bytes(host("on_demand").read_bytes())
    later.chmod(0o755)
    with parent() as process:
        first = start_child(process, host("on_demand"))
        force_waits(process, 2, "w\n")
        with attached(process.pid, "--tree", "--capture", "%e.capture") as heapjam:
            force_in_child(process, first, 3)
            wrapper = script("wrapper", f"sleep 0.2; exec {later}")
            second = start_child(process, wrapper)
            force_waits(process, 1, "m\n")
            force_in_child(process, second, 5)
            report = detach(heapjam)
        assert [hooks_in(pid) for pid in (process.pid, first, second)] == [0, 0, 0]
    assert {stack["program"]: stack["count"] for stack in report["stacks"]} == {
        "on_demand": 3, "later": 5}
    assert {process.pid, first, second} <= {each["pid"] for each in report["processes"]}
    assert report["allocator"]["coverage"] == "full"
    assert waits_in(report_of("later.capture"), "wait_here") == 5


def test_a_descendant_stays_traced_when_the_root_ends_and_the_last_ends_the_trace():
    with started(["sh", "-c", 'exec 3<&0; "$0" <&3 & echo $!; exec sleep 1000', host("on_demand")],
                 env=ONE_ARENA) as process:
        child = int(process.stdout.readline())
        force_waits(process, 1, "m")
        with attached(process.pid, "--tree") as heapjam:
            process.terminate()
            process.wait()
            force_waits(process, 1, "m")
            wait_until(lambda: not any(map(is_in_the_stub, threads_of(child))))
            force_waits(process, 3)
            process.stdin.close()
            assert finish(heapjam).status == 0
    assert waits_in(read_json("attach.json"), "wait_here") == 3


def test_the_hooks_come_out_when_heapjam_is_killed():
    with parent() as process:
        child = start_child(process, host("on_demand"))
        with attached(process.pid, "--tree") as heapjam:
            force_in_child(process, child, 1)
            os.kill(heapjam.pid, signal.SIGKILL)
            wait_until(lambda: hooks_in(child) == hooks_in(process.pid) == 0)
        force_waits(process, 1, "w\n")


def test_a_parent_of_busy_children_is_inconclusive_and_the_tree_is_severe():
    with parent() as process:
        start_child(process, "cat")
        assert attach(process.pid, seconds=0.3).report["verdict"]["severity"] == "negligible"
        start_child(process, host("trimming_loop"), 0)
        alone = attach(process.pid, "--fail-on", "severe", "--ignore", "glibc", "--capture", "kept",
                       seconds=0.5, status=125)
        whole = attach(process.pid, "--tree", "--fail-on", "severe", seconds=1, status=124)
    assert "Inconclusive" in alone.stderr and "Add --tree" in alone.stderr.splitlines()[-1]
    assert report_of("kept")["verdict"]["severity"] == "unknown"
    first = whole.report["findings"][0]
    assert (first["id"], first["program"]) == ("heap-trimming", "trimming_loop")
    assert "was in trimming_loop" in whole.report["verdict"]["text"]


def test_a_busy_descendant_that_cannot_be_traced_is_no_all_clear():
    with parent() as process:
        start_child(process, compiled("busy", BUSY, "-static"))
        result = attach(process.pid, "--tree", "--fail-on", "severe", seconds=0.5, status=125)
        attach(process.pid, "--tree", "--fail-on", "severe", "--ignore", "busy", seconds=0.5)
    assert result.report["verdict"]["severity"] == "unknown"
    assert "statically linked" in result.stderr and "--ignore busy" in result.stderr
    assert "not traced: busy" in run([HEAPJAM, "report", "attach.json"]).stdout


def test_descendants_too_short_to_attach_to_are_no_all_clear():
    with started(["sh", "-c", "sleep 1000 & while :; do /bin/true; done"]) as process:
        report = attach(process.pid, "--tree", "--fail-on", "severe", "--ignore", "sleep",
                        seconds=2, status=125).report
    assert "too short-lived" in report["allocator"]["note"]
    assert report["verdict"]["severity"] != "negligible"


@pytest.mark.parametrize("flags", [[], ["--tree"]])
def test_what_cannot_be_traced_at_all_is_an_error(flags):
    with started([compiled("busy", BUSY, "-static")]) as process:
        assert "statically linked" in attach(process.pid, *flags, seconds=0.1, status=125).stderr


def test_a_refused_descendant_is_named_although_its_first_thread_has_ended():
    source = """#include <pthread.h>
        static void *spin(void *unused) { for (volatile int forever = 1; forever;); return unused; }
        int main(void) { pthread_t other; pthread_create(&other, 0, spin, 0); pthread_exit(0); }"""
    with parent() as process:
        start_child(process, compiled("busy", source, "-static", "-pthread"))
        report = attach(process.pid, "--tree", seconds=0.5).report
    assert [Path(each["program"]).name for each in report["missing_processes"]] == ["busy"]


DAEMON = """#include <stdio.h>
    #include <stdlib.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        puts("ready"), fflush(stdout), getchar();
        if (fork()) return wait(0), getchar();
        if (setsid() < 0 || fork()) _exit(0);
        printf("%d\\n", getpid()), fflush(stdout);
        if (argc > 1) execv(argv[1], argv + 1);
        for (alarm(30);;) free(malloc(5000));
    }"""


@pytest.mark.parametrize("executes", [False, True])
def test_a_daemon_that_starts_meanwhile_is_traced_or_known_to_be_missed(executes):
    command = [compiled("daemon", DAEMON, "-fno-builtin"), *[compiled("busy", BUSY)] * executes]
    with started(command) as process:
        assert process.stdout.readline() == "ready\n"
        with attached(process.pid, "--tree") as heapjam:
            print(file=process.stdin, end="x", flush=True)
            pid = int(process.stdout.readline())
            try:
                wait_until(lambda: int(Path(f"/proc/{pid}/stat").read_text().split()[13]) > 50)
                is_adopted_by_init = status_field(pid, "PPid") == "1"
                report = detach(heapjam)
            finally:
                os.kill(pid, signal.SIGKILL)
    is_traced = pid in [each["pid"] for each in report["processes"]]
    assert is_traced or executes
    if is_traced or is_adopted_by_init:
        assert report["verdict"]["severity"] != "negligible"


def test_short_lived_descendants_keep_their_cpu_time():
    with started(["sh", "-c", 'while :; do "$0" 200; done', host("trimming_loop")]) as process:
        report = attach(process.pid, "--tree", seconds=2).report
    costly = [each for each in report["processes"] if each["totals"]["cpu_cost_ns"] > 30_000_000]
    assert costly and all(each["cpu_ns"] for each in costly)
    assert report["allocator"]["name"] == "glibc"


def test_a_preloaded_descendant_gives_a_window():
    with parent() as process:
        start_child(process, "env", f"LD_PRELOAD={LIBRARY}", "HEAPJAM_CAPTURE=live",
                    "HEAPJAM_LOG=off", host("on_demand"))
        force_waits(process, 2, "w\n")
        with attached(process.pid, "--tree") as heapjam:
            force_waits(process, 3, "w\n")
            assert waits_in(detach(heapjam), "wait_here") == 3
