"""What is particular to other versions of glibc.

The suites on waits and hazards also run on each as they are: see TEST_LIBC in harness.py.
"""
import json
import re
import shutil
import signal
from pathlib import Path

import pytest

from attaching import attach, attached, detach, threads_of
from harness import (HEAPJAM, LIBRARY, NO_GLIBC_CACHES, ONE_ARENA, RELEASE_STACK_LIBRARY,
                     assert_true_time, finish, functions, host, program, read_json, report_of, run,
                     stacks_through, started, trace, trace_unchanged, waits_in)

BEFORE_2_34 = ["2.28", "2.31"]
GLIBCS = [*BEFORE_2_34, "2.34", "2.39", "newest"]
HOLDERS_UNSEEN = "Lock holders are unseen"

# mov $SYS_futex, %eax; syscall. And the same in other instructions.
FUTEX_CALL = bytes.fromhex("b8ca000000 0f05")
OTHER_FUTEX_CALL = bytes.fromhex("31c0 b0ca 90 0f05")
# mov $FUTEX_WAKE_PRIVATE, %esi. Likewise.
WAKE_OPERATION = bytes.fromhex("be81000000")
OTHER_WAKE_OPERATION = bytes.fromhex("31f6 40b681")


def library_of(glibc, name):
    """The path from which that glibc's hosts get a library."""
    listing = run([host("forced", glibc)], env={"LD_TRACE_LOADED_OBJECTS": 1}).stdout
    return Path(re.search(r"=> (\S*)/libc\.so\.6", listing)[1]) / name


def on_altered_libc(glibc, pattern, replacement):
    """A command that waits 7 times, on a copy of libc in which the pattern has been replaced."""
    altered, count = re.subn(pattern, replacement, library_of(glibc, "libc.so.6").read_bytes(),
                             flags=re.DOTALL)
    assert count
    Path("libc.so.6").write_bytes(altered)
    return [Path(shutil.copy(host("forced", glibc), ".")).resolve(), 7, 20]


def text_of(report_file):
    return " ".join(run([HEAPJAM, "report", report_file]).stdout.split())


def says_that_holders_are_unseen(result):
    """It must be said everywhere or nowhere."""
    [answer] = {HOLDERS_UNSEEN in text for text in
                (result.stderr, text_of("report.json"), " ".join(result.report["remarks"]))}
    return answer


@pytest.mark.parametrize("glibc", [glibc for glibc in GLIBCS if glibc != "2.31"])
def test_the_holder_is_seen(glibc):
    result = trace([host("forced", glibc), 7, 20])
    [holder] = stacks_through(result.report, "hold_lock", "holders")
    assert (holder["count"], holder["operation"]) == (7, "malloc_stats")
    assert_true_time(holder["wait_ns"], json.loads(result.stdout))
    assert not says_that_holders_are_unseen(result)


def test_on_2_31_the_report_says_that_holders_are_unseen():
    result = trace([host("forced", "2.31"), 7, 20])
    assert (result.report["totals"]["count"], result.report["holders"]) == (7, [])
    assert says_that_holders_are_unseen(result)


def test_on_2_31_no_holder_is_said_to_be_estimated():
    totals = trace([host("churn", "2.31"), 4, 1000], env=ONE_ARENA).report["totals"]
    assert totals["count"] > totals["sampled_count"] == 0


def test_jemallocs_holders_are_seen_on_2_31():
    result = trace([host("forced", "2.31"), 7, 20], "jemalloc-5.3.1")
    assert stacks_through(result.report, "hold_lock", "holders")
    assert not says_that_holders_are_unseen(result)


@pytest.mark.parametrize("glibc", GLIBCS)
def test_a_libc_whose_wait_is_not_recognised_is_left_alone(glibc):
    result = trace(on_altered_libc(glibc, re.escape(FUTEX_CALL), OTHER_FUTEX_CALL))
    assert json.loads(result.stdout)["count"] == 7
    assert (result.report["allocator"]["coverage"], result.report["totals"]["count"]) == ("none", 0)
    assert "does not lock in the way that heapjam knows" in text_of("report.json")


@pytest.mark.parametrize("glibc", ["2.28", "2.39"])
def test_a_libc_whose_wake_is_not_recognised_still_shows_its_waits(glibc):
    pattern = b"%s(?=.{0,5}%s)" % (re.escape(WAKE_OPERATION), re.escape(FUTEX_CALL))
    result = trace(on_altered_libc(glibc, pattern, OTHER_WAKE_OPERATION))
    assert (waits_in(result.report, "wait_in_malloc"), result.report["holders"]) == (7, [])
    assert says_that_holders_are_unseen(result)


def test_2_28_is_recognised_without_its_systemtap_probe():
    loop = FUTEX_CALL + bytes.fromhex("89d0 8707 85c0 75")
    ending = bytes.fromhex("5a 415a c3")
    command = on_altered_libc("2.28", re.escape(b"\x75\x08\x90" + loop + b"\xf0" + ending),
                              b"\x75\x07" + loop + b"\xf1" + ending + b"\x90")
    assert waits_in(trace(command).report, "wait_in_malloc") == 7


def test_the_hooks_keep_what_the_assembly_of_2_28_keeps():
    if "avx" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("this CPU has no AVX")
    table = run([program("nm"), library_of("2.28", "libc.so.6")]).stdout
    symbols = {name: int(at, 16) for at, name in re.findall(r"^(\w+) . (\w+)$", table, re.M)}
    distances = [symbols[name] - symbols["gnu_get_libc_version"]
                 for name in ("main_arena", "__lll_lock_wait_private", "__lll_unlock_wake_private")]
    report = trace_unchanged([host("registers", "2.28"), *distances]).report
    assert report["totals"]["count"] == 2


def test_the_lock_of_the_fork_handlers_does_not_count():
    report = trace([host("fork_handlers", "2.31")]).report
    assert (report["allocator"]["coverage"], report["totals"]["count"]) == ("full", 0)


@pytest.mark.parametrize("glibc", GLIBCS)
@pytest.mark.parametrize("libraries", [[], ["libdl.so.2"], ["libdl.so.2", "libpthread.so.0"]],
                         ids=["alone", "libdl", "libpthread"])
def test_a_host_finds_the_same_functions_as_without_heapjam(glibc, libraries):
    plain = run([host("unthreaded", glibc)], preload=libraries)
    traced = run([host("unthreaded", glibc)], preload=[LIBRARY, *libraries])
    assert (traced.status, traced.stdout, traced.stderr) == (0, plain.stdout, "")
    has_threads = glibc not in BEFORE_2_34 or "libpthread.so.0" in libraries
    assert f"pthread_create: {int(has_threads)} by weak symbol" in plain.stdout
    assert f"mallinfo2: {int(glibc not in BEFORE_2_34)} by weak symbol" in plain.stdout


@pytest.mark.parametrize("glibc", BEFORE_2_34)
def test_a_plugin_may_bring_libpthread(glibc):
    command = [host("unthreaded", glibc), host("libthreaded.so", glibc)]
    result = trace(command, preload=[LIBRARY, "libdl.so.2"])
    assert result.stdout == run(command, preload=["libdl.so.2"]).stdout
    assert result.stdout.count("pthread_create: 0 by weak symbol, 0 by dlsym") == 2
    [stack] = result.report["stacks"]
    assert (stack["count"], functions(stack)[:2]) == (3, ["wait_in_plugin", "main"])
    assert result.report["processes"][0]["threads"] == 2


@pytest.mark.parametrize("glibc", BEFORE_2_34)
def test_a_host_runs_on_where_code_cannot_be_changed(glibc):
    launcher = [host("hardened", None), "no-code-writes"]
    result = trace([*launcher, host("forced", glibc)])
    assert result.report["allocator"]["coverage"] == "none"
    assert "patched (Operation not permitted)" in result.report["allocator"]["note"]
    result = trace([*launcher, host("forced", glibc)], "jemalloc-5.3.1")
    assert waits_in(result.report, "wait_in_malloc") == 7


@pytest.mark.parametrize("glibc", GLIBCS)
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc-5.3.1"])
def test_the_release_stack_defers_frees(glibc, allocator):
    result = trace([host("deferring", glibc), "fill-up", 8000], allocator, [RELEASE_STACK_LIBRARY],
                   NO_GLIBC_CACHES)
    assert result.report["deferred_frees"] == int(result.stdout) > 0


@pytest.mark.parametrize("glibc", GLIBCS)
@pytest.mark.parametrize("way, status, ending", [
    ("return", 7, "exit"), ("_exit", 7, "exit"), ("quick_exit", 7, "exit"),
    ("in-contention", 7, "exit"), ("in-other-thread", 7, "exit"), ("in-handler", 7, "exit"),
    ("execlp", 7, "exec"), ("fexecve", 7, "exec"), (int(signal.SIGTERM), -signal.SIGTERM, "signal"),
])
def test_an_ending_leaves_a_report(glibc, way, status, ending):
    report = trace_unchanged([host("endings", glibc), way], status=status,
                             env={"PLACE": "inherited"}).report
    assert (waits_in(report, "wait_here"), report["processes"][0]["ending"]) == (3, ending)


@pytest.mark.parametrize("glibc", GLIBCS)
def test_a_capture_survives_sigkill(glibc):
    result = run([host("endings", glibc), int(signal.SIGKILL)], preload=[LIBRARY],
                 env={"HEAPJAM_CAPTURE": "capture"})
    assert (result.status, waits_in(report_of("capture"), "wait_here")) == (-signal.SIGKILL, 3)


@pytest.mark.parametrize("glibc", GLIBCS)
@pytest.mark.parametrize("scenario, waits", [("dispositions", 1), ("child-handler", 2)])
def test_the_host_sees_its_own_signals_and_no_child(glibc, scenario, waits):
    report = trace_unchanged([host("signals", glibc), scenario]).report
    assert waits_in(report, "wait_here") == waits


@pytest.mark.parametrize("glibc", GLIBCS)
def test_forking_200_times_during_contention(glibc):
    trace_unchanged([host("family", glibc), "many-while-busy"])
    waits = [(waits_in(report, "in_parent"), waits_in(report, "in_child"))
             for report in map(read_json, Path().glob("report*"))]
    assert sorted(waits) == [(0, 1)] * 4 + [(2, 0)]


def force_wait(process):
    process.stdin.write("w")
    process.stdin.flush()
    assert process.stdout.readline() == "ok\n"


@pytest.mark.parametrize("glibc", BEFORE_2_34)
def test_attaching_is_refused_with_the_reason(glibc):
    with started([host("on_demand", glibc)]) as process:
        force_wait(process)
        threads = threads_of(process.pid)
        assert "attaching needs glibc 2.34 or later" in attach(process.pid, status=125).stderr
        assert threads_of(process.pid) == threads
        assert "heapjam-" not in Path(f"/proc/{process.pid}/maps").read_text()
        force_wait(process)
        assert finish(process).status == 0


@pytest.mark.parametrize("glibc", [glibc for glibc in GLIBCS if glibc not in BEFORE_2_34])
def test_attaching_works(glibc):
    with started([host("on_demand", glibc)]) as process:
        force_wait(process)
        with attached(process.pid) as heapjam:
            force_wait(process)
            assert waits_in(detach(heapjam), "wait_here") == 1
        force_wait(process)
        assert finish(process).status == 0
