"""heapjam attach never changes the host, even when it is killed itself."""
import contextlib
import hashlib
import itertools
import os
import re
import shutil
import socket
import threading
from pathlib import Path

import pytest

from attaching import (assert_sees_three_waits, attach, attached, detach, force_waits, hooks_in,
                       running, status_field, threads_of)
from harness import (CPU, HEAPJAM, ONE_ARENA, finish, host, program, read_json, repeats, run,
                     started, wait_until, waits_in)
from launching import compiled, needs_root

UNSUPPORTED = 77
ATTACHMENTS = repeats(30, 200)


def attach_briefly(pid):
    result = run([HEAPJAM, "attach", "--seconds", 0.005, "-o", "off", "-q", pid])
    assert (result.status, result.stderr) == (0, "")


def assert_gets_hooks(pid):
    with attached(pid) as heapjam:
        wait_until(lambda: hooks_in(pid, with_stub=False))
        assert detach(heapjam)["allocator"]["coverage"] == "full"


@contextlib.contextmanager
def sensitive(scenario, allocator="glibc", path=None):
    """Gives hosts/sensitive.c once it is ready, and checks that it ends well."""
    with started([path or host("sensitive"), scenario], allocator) as process:
        process.stdin.write("w")
        process.stdin.flush()
        if not process.stdout.readline() and process.wait() == UNSUPPORTED:
            pytest.skip("this kernel or user lacks what the host needs")
        yield process
        result = finish(process)
        assert (result.status, result.stderr) == (0, "")


def state_of(pid):
    names = "Uid", "Gid", "CapEff", "VmLck", "SigCgt", "SigIgn", "TracerPid", "FDSize"
    return ({name: status_field(pid, name) for name in names}, threads_of(pid),
            {path.name: os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()})


def test_many_attachments_in_a_row(allocator):
    """The host contends, forks, opens and closes a library, and takes signals."""
    with running("busy", allocator) as process:
        for count in range(ATTACHMENTS):
            attach_briefly(process.pid)
            if count == ATTACHMENTS // 10:
                mappings = len(Path(f"/proc/{process.pid}/maps").read_text().splitlines())
                resident_kib = int(status_field(process.pid, "RssAnon"))
        assert len(Path(f"/proc/{process.pid}/maps").read_text().splitlines()) < mappings + 20
        assert int(status_field(process.pid, "RssAnon")) < resident_kib + 8000
        assert hooks_in(process.pid) == 0
        report = wait_until(lambda: (each := attach(process.pid, seconds=0.2).report)["stacks"]
                            and each)
        assert report["totals"]["max_wait_ns"] <= report["processes"][0]["duration_ns"]


def test_many_attachments_to_a_loaded_redis():
    command = [program("redis-server"), "--port", 0, "--unixsocket", "socket", "--save", ""]
    is_over, replies = threading.Event(), []

    def load(client):
        lines = client.makefile("rb")
        while not is_over.wait(0.001):
            client.sendall(b"SADD s %s\r\nUNLINK s\r\n" % b" ".join(b"m%d" % i for i in range(500)))
            replies.append(lines.readline() + lines.readline())

    with started(command, env=ONE_ARENA) as process, socket.socket(socket.AF_UNIX) as client:
        wait_until(lambda: client.connect_ex("socket") == 0)
        loader = threading.Thread(target=load, args=[client], daemon=True)
        loader.start()
        wait_until(lambda: replies)
        before = state_of(process.pid)[:2]
        for _ in range(ATTACHMENTS):
            attach_briefly(process.pid)
        assert_gets_hooks(process.pid)
        is_over.set()
        loader.join()
        assert set(replies) == {b":500\r\n:1\r\n"} and state_of(process.pid)[:2] == before
        process.terminate()
        assert finish(process).status == 0


def test_many_attachments_to_a_pipeline_leave_its_output_whole():
    block = b"".join(b"line %d\n" % i for i in range(20000))
    sent = hashlib.sha256()
    with started(["dd", "bs=4M", "iflag=fullblock", "status=none"], encoding=None,
                 errors=None) as first, \
            started(["sed", "s/line/\\U&/"], stdin=first.stdout) as second, \
            started(["sha256sum"], stdin=second.stdout) as third:
        is_over = threading.Event()

        def feed():
            while not is_over.wait(0.02):
                first.stdin.write(block)
                sent.update(block.upper())
            first.stdin.close()
        feeder = threading.Thread(target=feed, daemon=True)
        feeder.start()
        for process in itertools.islice(itertools.cycle([first, second, third]), ATTACHMENTS):
            attach_briefly(process.pid)
        assert_gets_hooks(second.pid)
        is_over.set()
        feeder.join()
        assert finish(third).stdout.split()[0] == sent.hexdigest()
        assert first.wait() == second.wait() == 0


@pytest.mark.parametrize("scenario", ["transfers", "keeps-its-state", "stays-in-a-handler"])
def test_what_a_stop_or_a_signal_would_disturb_goes_on(scenario, allocator):
    with sensitive(scenario, allocator) as process:
        for _ in range(5):
            assert_sees_three_waits(process, process.pid)


@pytest.mark.parametrize("call", ["io_uring", "epoll_pwait2", "futex", "nanosleep"])
def test_a_sleeping_thread_is_never_woken(call):
    with sensitive(f"idles-in-{call}") as process:
        thread = threads_of(process.pid)[-1]

        def sleep():
            return (Path(f"/proc/{thread}/comm").read_text(), status_field(thread, "State"),
                    status_field(thread, "voluntary_ctxt_switches"))
        before = wait_until(lambda: (each := sleep())[:2] == ("sleeper\n", "S") and each)
        attach(process.pid)
        assert_sees_three_waits(process, process.pid)
        assert sleep() == before


@pytest.mark.parametrize("scenario", ["plain", "locks-its-memory"])
def test_the_host_has_the_same_threads_descriptors_and_locked_memory_throughout(scenario):
    with sensitive(scenario) as process:
        force_waits(process, 1)
        before = state_of(process.pid)
        with attached(process.pid) as heapjam:
            force_waits(process, 3)
            assert state_of(process.pid) == before
            assert waits_in(detach(heapjam), "wait_here") == 3
        assert state_of(process.pid) == before


@needs_root
def test_a_host_changes_its_user_meanwhile():
    with sensitive("plain") as process, attached(process.pid) as heapjam:
        force_waits(process, 1)
        force_waits(process, 2, "u")
        assert {status_field(thread, "Uid") for thread in threads_of(process.pid)} == {"65534"}
        assert waits_in(detach(heapjam), "wait_here") == 3


def test_a_host_ends_with_its_last_thread():
    with sensitive("ends-with-its-last-thread") as process, attached(process.pid) as heapjam:
        force_waits(process, 3)
        assert finish(process).status == finish(heapjam).status == 0
        process.stdin = None
    assert waits_in(read_json("attach.json"), "wait_here") == 3


def test_a_host_whose_program_was_replaced_on_disk():
    path = Path(shutil.copy(host("sensitive"), ".")).resolve()
    with sensitive("plain", path=path) as process:
        path.unlink()
        path.write_text("newer")
        assert_sees_three_waits(process, process.pid)


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_operator_new_still_throws_and_calls_its_handler(allocator):
    with started([host("running_out")], allocator,
                 env={"TCMALLOC_LARGE_ALLOC_REPORT_THRESHOLD": 0}) as process:
        assert_sees_three_waits(process, process.pid)
        assert finish(process).status == 0


def test_a_shell_script_keeps_the_descriptors_that_it_names():
    script = """echo ready; until [ -e stop ]; do
                    exec 3>/dev/null 4>&3
                    for i in {1..200}; do echo >&3 && echo >&4 || exit 1; done
                    exec 3>&- 4>&-
                done"""
    with started(["bash", "-c", script]) as process:
        process.stdout.readline()
        for _ in range(20):
            assert_gets_hooks(process.pid)
        Path("stop").touch()
        assert finish(process).status == 0


def test_a_malloc_of_the_hosts_own_gets_no_call_from_heapjam():
    source = """
        #include <stdio.h>
        #include <unistd.h>
        static _Alignas(16) char heap[1 << 20], *top = heap;
        void *malloc(size_t bytes) { return top += bytes + -bytes % 16, top - bytes - -bytes % 16; }
        void *calloc(size_t count, size_t bytes) { return malloc(count * bytes); }
        void *realloc(void *block, size_t bytes) { __builtin_trap(); }
        void free(void *block) {}
        int main(void) {
            for (puts("ready"), fflush(0); access("stop", F_OK); usleep(100)) {
                char *before = top;
                fclose(fopen("/dev/null", "r"));
                static long step;
                if (step && top - before != step) return 1;
                step = top - before, top = before;
            }
        }"""
    with started([compiled("own", source, "-fno-builtin", "-rdynamic")]) as process:
        process.stdout.readline()
        for _ in range(5):
            assert attach(process.pid, seconds=0.05).report["allocator"]["coverage"] != "full"
        Path("stop").touch()
        assert finish(process).status == 0


def killed_at(call, number, pid):
    """Returns whether heapjam got as far as making that call so often."""
    strace = [program("strace"), "-o", "/dev/null", "-e", f"trace={call}", "-e",
              f"inject={call}:signal=KILL:when={number}"]
    result = run([*strace, HEAPJAM, "attach", "--seconds", 0.02, "-o", "off", "-q", pid])
    assert result.status in (0, -9), result.stderr
    return result.status != 0


@pytest.mark.parametrize("call", ["pwrite64", "ftruncate", "set_robust_list",
                                  "ppoll" if CPU == "aarch64" else "poll"])
def test_sigkill_at_each_step_of_a_first_attachment(call):
    for number in itertools.count(1):
        with sensitive("keeps-its-state") as process:
            before = state_of(process.pid)
            was_killed = killed_at(call, number, process.pid)
            force_waits(process, 1)
            wait_until(lambda: state_of(process.pid) == before)
            if number % 4 == 1:
                assert_sees_three_waits(process, process.pid)
        if not was_killed:
            assert number > 1
            return


def test_after_sigkill_the_host_takes_the_hooks_out(allocator):
    with started([host("on_demand")], allocator) as process:
        force_waits(process, 1)
        before = state_of(process.pid)
        with attached(process.pid) as heapjam:
            force_waits(process, 1)
            assert hooks_in(process.pid)
            heapjam.kill()
            heapjam.wait()
        force_waits(process, 1)
        assert hooks_in(process.pid, with_stub=False) == 0 and state_of(process.pid) == before
        attach(process.pid)
        assert hooks_in(process.pid) == 0


def test_a_child_of_an_attached_host_takes_the_hooks_out_and_can_be_attached_to():
    script = ("import os, sys; print(flush=True); sys.stdin.readline(); bytes(5000)\n"
              "if os.fork() == 0: bytes(5000); print(os.getpid(), flush=True); sys.stdin.read()\n"
              "else: sys.exit(os.wait()[1])")
    with started(["/usr/bin/python3", "-c", script]) as process:
        process.stdout.readline()
        with attached(process.pid) as heapjam:
            process.stdin.write("\n")
            process.stdin.flush()
            child = int(process.stdout.readline())
            assert hooks_in(process.pid) and not hooks_in(child, with_stub=False)
            detach(heapjam)
        assert attach(child).report["processes"][0]["pid"] == child
        assert finish(process).status == 0


def test_a_host_that_dies_at_any_step_gets_a_message():
    for number in range(1, 60, 5):
        with started([host("attached"), "busy", host("libplugin.so")]) as process:
            process.stdout.readline()
            pause = [program("strace"), "-o", "calls", "-e", "trace=pwrite64", "-e",
                     f"inject=pwrite64:delay_exit=150ms:when={number}"]
            Path("calls").write_text("")
            with started([*pause, HEAPJAM, "attach", "-o", "off", process.pid]) as heapjam:
                wait_until(lambda: len(Path("calls").read_text().splitlines()) >= number - 1)
                process.kill()
                result = finish(heapjam)
            assert finish(process).status == -9
        assert result.status in (0, 125) and re.search("ended|no running", result.stderr)
