"""A report is left however the host ends, and the host can't tell."""
import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import (CPU, LIBRARY, add_reporter, finish, host, in_namespaces, on_small_disk,
                     program, read_json, report_of, run, started, trace, trace_unchanged,
                     wait_until, waits_in)

EXITS = ["return", "exit", "_exit", "_Exit", "quick_exit", "in-contention", "in-other-thread",
         "without-descriptors"]
EXECS = ["execl", "execle", "execlp", "execv", "execve", "execvp", "execvpe", "fexecve", "execveat"]
FATAL_SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user or group")


@pytest.mark.parametrize("ending", EXITS + EXECS)
def test_an_exit_or_exec_leaves_a_report(allocator, ending):
    command = [host("endings"), ending]
    result = trace_unchanged(command, allocator, status=7, env={"PLACE": "inherited"})
    assert waits_in(result.report, "wait_here") == 3
    assert result.report["processes"][0]["ending"] == ("exec" if ending in EXECS else "exit")
    assert result.stderr.count("heapjam: endings") == 1


def test_exit_in_a_handler_that_interrupted_a_wait(allocator):
    report = trace_unchanged([host("endings"), "in-handler"], allocator, status=7).report
    assert waits_in(report, "wait_here") == 3
    assert report["totals"]["unfinished_count"] == 1


@pytest.mark.parametrize("number", FATAL_SIGNALS)
def test_a_fatal_signal_leaves_a_report_and_still_kills(allocator, number):
    report = trace_unchanged([host("endings"), int(number)], allocator, status=-number).report
    assert waits_in(report, "wait_here") == 3
    assert report["processes"][0]["ending"] == "signal"


def test_the_reporter_survives_a_second_signal_to_the_group():
    with started([host("on_demand")], preload=[LIBRARY], env={"HEAPJAM_LOG": "r.json"}) as process:
        print("w", end="", file=process.stdin, flush=True)
        assert process.stdout.readline() == "ok\n"
        os.killpg(process.pid, signal.SIGINT)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        os.killpg(process.pid, signal.SIGINT)
        assert finish(process).status == -signal.SIGINT
    assert waits_in(read_json("r.json"), "wait_here") == 1


@pytest.mark.parametrize("ending, status", [
    ("abort", -signal.SIGABRT),
    ("crash", -signal.SIGTRAP if CPU == "aarch64" else -signal.SIGILL),
    (int(signal.SIGKILL), -signal.SIGKILL),
    ("exit_group", 7),
])
def test_a_capture_survives_an_ending_without_warning(allocator, ending, status):
    command = [host("endings"), ending]
    plain = run(command, allocator)
    traced = run(command, allocator, [LIBRARY], {"HEAPJAM_CAPTURE": "capture"})
    assert (traced.status, traced.stdout) == (plain.status, plain.stdout) == (status, "flushed\n")
    report = report_of("capture")
    assert waits_in(report, "wait_here") == report["totals"]["count"] == 3
    assert report["processes"][0]["ending"] == "unknown"


@pytest.mark.parametrize("scenario, status, waits", [
    ("dispositions", 0, 1),
    ("sigwait", 0, 1),
    ("handle-then-restore", -signal.SIGTERM, 1),
    ("child-handler", 0, 2),
    ("child-ignored", 0, 2),
])
def test_the_host_sees_its_own_signals_and_no_child(allocator, scenario, status, waits):
    report = trace_unchanged([host("signals"), scenario], allocator, status=status).report
    assert waits_in(report, "wait_here") == waits
    assert [path.name for path in Path().glob("report*")] == ["report.json"]


def test_a_signal_that_was_ignored_stays_ignored():
    result = trace_unchanged([program("nohup"), host("signals"), "raise-hangup"])
    assert result.stdout == "survived\n"


def test_as_pid_1_a_default_signal_stays_harmless():
    command = in_namespaces("--pid", "--fork", "--mount-proc")
    result = trace_unchanged([*command, host("signals"), "raise-hangup"])
    assert result.stdout == "survived\n"
    assert result.report["processes"][0]["pid"] == 1


def test_ctrl_c_still_raises_keyboard_interrupt_in_python():
    script = """if True:
        import ctypes, signal, sys, threading
        plugin = ctypes.CDLL(sys.argv[1])
        print(signal.getsignal(signal.SIGINT).__name__, signal.getsignal(signal.SIGTERM))
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            print("interrupted")
        plugin.early_finish()
    """
    command = ["/usr/bin/python3", "-c", script, host("libearly.so")]
    result = trace_unchanged(command, env={"MALLOC_ARENA_MAX": 1})
    assert "interrupted" in result.stdout
    assert waits_in(result.report, "early_finish") == 1


def assert_raw_report(text):
    assert "7 waits" in text
    assert "forced+0x" in text


@pytest.mark.parametrize("script", [None, "exit 3", "kill -KILL $$"])
def test_without_a_working_reporter_the_library_prints_raw_stacks(lone_library, script):
    if script:
        add_reporter(lone_library, script)
    result = run([host("forced")], preload=[lone_library], env={"HEAPJAM_LOG": "log"})
    assert result.status == 0
    assert_raw_report(result.stderr)
    assert_raw_report(Path("log").read_text())


def test_without_a_reporter_a_log_in_another_format_becomes_a_capture(lone_library):
    result = run([host("forced")], preload=[lone_library], env={"HEAPJAM_LOG": "log.json"})
    assert "log.json.capture" in result.stderr
    assert waits_in(report_of("log.json.capture"), "wait_in_malloc") == 7


def test_a_hanging_reporter_holds_the_host_for_ten_seconds_only(lone_library):
    add_reporter(lone_library, "exec /bin/sleep 100")
    start = time.monotonic()
    result = run([host("forced")], preload=[lone_library], timeout=40)
    assert time.monotonic() - start >= 10
    assert result.status == 0
    assert_raw_report(result.stderr)


def test_other_threads_do_not_run_on_while_the_report_is_made(lone_library):
    add_reporter(lone_library, "/bin/sleep 0.5; : >reporting; /bin/sleep 0.5")
    assert run([host("endings"), "with-latecomer"], preload=[lone_library]).status == 7
    assert Path("reporting").exists()


def test_the_reporter_is_not_traced_and_inherits_no_descriptor(lone_library):
    add_reporter(lone_library, "/usr/bin/env >&2; exec /bin/ls /proc/self/fd >&2")
    with open("private", "w") as file:
        descriptor = os.dup2(file.fileno(), 77)
        result = run([host("forced")], preload=[lone_library], pass_fds=[descriptor])
        os.close(descriptor)
    assert "2" in result.stderr.splitlines() and "77" not in result.stderr.splitlines()
    assert "LD_PRELOAD" not in result.stderr


def surroundings(scenario):
    return [host("surroundings"), scenario]


def test_a_relative_log_stays_in_the_starting_folder(allocator):
    Path("elsewhere").mkdir()
    env = {"HEAPJAM_LOG": "report.json", "HEAPJAM_CAPTURE": "capture"}
    report = trace_unchanged(surroundings("change-folder"), allocator, env=env).report
    assert waits_in(report, "wait_here") == waits_in(report_of("capture"), "wait_here") == 3
    assert os.listdir("elsewhere") == []


def test_a_daemon_leaves_its_log_in_the_starting_folder(allocator):
    """musl's daemon() lets go of the pipes while it is still in the group that is killed."""
    with started(surroundings("daemon"), allocator, [LIBRARY], {"HEAPJAM_LOG": "log"}) as process:
        assert finish(process).status == 0
        wait_until(lambda: Path("log").exists() and "wait_here" in Path("log").read_text())


def test_a_file_that_took_stderrs_place_gets_no_report(allocator):
    report = trace_unchanged(surroundings("reuse-stderr"), allocator).report
    assert waits_in(report, "wait_here") == 3
    assert Path("data.0").read_text() == "precious data\n"


@needs_root
def test_a_host_that_dropped_its_privileges_still_reports(allocator):
    result = run(surroundings("drop-privileges"), allocator, [LIBRARY], {"HEAPJAM_LOG": "log"})
    assert (result.status, result.stdout) == (0, "")
    assert "3 waits" in result.stderr


@pytest.mark.parametrize("with_reporter", [True, False])
def test_a_closed_pipe_on_stderr_changes_nothing(lone_library, with_reporter):
    library = LIBRARY if with_reporter else lone_library
    reader, writer = os.pipe()
    os.close(reader)
    result = run([host("endings"), "exit"], preload=[library], stderr=writer,
                 env={"HEAPJAM_LOG": "log", "HEAPJAM_SORT": "bad"})
    os.close(writer)
    assert result.status == 7
    assert "3 waits" in Path("log").read_text()


def test_a_log_on_a_full_disk_is_an_error_beside_the_summary():
    command = on_small_disk("4k", full=True) + [host("forced")]
    result = run(command, preload=[LIBRARY], env={"HEAPJAM_LOG": "disk/log"})
    assert result.status == 0
    assert "7 waits" in result.stderr
    assert "No space left" in result.stderr


@pytest.mark.parametrize("setting", ["HEAPJAM_LOG", "HEAPJAM_CAPTURE"])
def test_a_file_size_limit_does_not_kill_the_host(setting):
    command = [program("prlimit"), "--fsize=100", host("forced")]
    result = run(command, preload=[LIBRARY], env={setting: "file"})
    assert result.status == 0
    assert "7 waits" in result.stderr


@pytest.mark.parametrize("scenario", ["set-title", "end-main-thread"])
def test_names_are_right_although_their_sources_changed(allocator, scenario):
    report = trace_unchanged(surroundings(scenario), allocator).report
    assert report["processes"][0]["command"] == [str(host("surroundings"))]
    assert waits_in(report, "wait_here") == 3


@pytest.mark.parametrize("setting", ["HEAPJAM_LOG", "HEAPJAM_CAPTURE"])
@pytest.mark.parametrize("kind", ["symlink", "link", pytest.param("owner", marks=needs_root)])
def test_a_link_or_another_users_file_is_not_written_to(setting, kind):
    Path("out.json" if kind == "owner" else "victim").write_text("precious")
    if kind == "owner":
        shutil.chown("out.json", 65534)
    else:
        getattr(os, kind)("victim", "out.json")
    result = run([host("forced")], preload=[LIBRARY], env={setting: "out.json"})
    assert Path("out.json").read_text() == "precious"
    assert waits_in(report_of(f"out.{result.pid}.json"), "wait_in_malloc") == 7


@needs_root
def test_a_setgid_host_ignores_the_settings(tmp_path):
    if os.statvfs(tmp_path).f_flag & os.ST_NOSUID:
        pytest.skip("this file system ignores the setgid bit")
    # The loader ignores LD_PRELOAD paths in such a program, so this one is linked to the library.
    copy = shutil.copy(host("forced-linked"), "./setgid")
    assert trace([copy], preload=[]).report["totals"]["count"] == 7
    Path("report.json").unlink()

    shutil.chown(copy, group=65534)
    os.chmod(copy, 0o2710)
    result = run([copy], env={"HEAPJAM_LOG": "log", "HEAPJAM_CAPTURE": "capture"})
    assert result.status == 0
    assert os.listdir() == ["setgid"]
