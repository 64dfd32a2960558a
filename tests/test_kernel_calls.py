"""The allocators' system calls are all counted, and nothing else is counted or changed."""
import collections
import mmap
import os
import re
import signal
import struct
import sys
from pathlib import Path

import pytest

from harness import (CPU, JEMALLOCS, LIBRARY, NO_SAMPLES, TCMALLOCS, family, functions,
                     host, preload_setting, program, read_json, report_of, run, stacks_through,
                     trace, trace_unchanged)
from launching import heapjam_run

MIB = 1 << 20
HUGE_BYTES = 300 * MIB  # from hosts/mapping.c
CALLS = ["mmap", "munmap", "mremap", "madvise", "mprotect", "brk"]
EAGER = {"MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0", "MIMALLOC_PURGE_DELAY": 0,
         "MIMALLOC_DECOMMIT_DELAY": 0}
OTHERS = [*JEMALLOCS, *TCMALLOCS, "mimalloc", "mimalloc-3.4", "scudo", "tbbmalloc"]


def mapping(*arguments):
    return [host("mapping"), *arguments]


def counts(report):
    return collections.Counter({row["call"]: row["count"] for row in report["kernel"]["calls"]})


def under_strace(command, allocator, env):
    """What strace and heapjam each count in one run."""
    strace = [program("strace"), "-f", "-b", "execve", "-o", "calls", "-e", ",".join(CALLS)]
    if run([*strace, "true"]).status != 0:
        pytest.skip("strace can't trace here")
    result = run([*strace, "-E", preload_setting(allocator), *command],
                 env={"HEAPJAM_LOG": "report.json", **env})
    assert result.status == 0, result.stderr
    report = read_json("report.json")
    assert report["kernel"]["measured"]
    # Some builds of sbrk() first ask where the break is.
    names = re.findall(r"^\d+ +(?!brk\(NULL)(\w+)\(", Path("calls").read_text(), re.MULTILINE)
    return collections.Counter(names), counts(report)


def assert_agrees_with_strace(scenario, rounds, where, allocator="glibc", env=None, hosts_own=None):
    """Takes away a short run, and with it the calls of the loader and of heapjam itself."""
    seen, counted = under_strace(mapping(scenario, rounds + 2, where), allocator, env or {})
    seen_before, counted_before = under_strace(mapping(scenario, 2, where), allocator, env or {})
    seen.subtract(seen_before + collections.Counter(hosts_own))
    counted.subtract(counted_before)
    assert sum(counted.values()) >= rounds / 4
    for call in CALLS:
        # heapjam maps a little for a return address that is new to it.
        assert counted[call] == pytest.approx(seen[call], rel=0.01, abs=2), call
    return counted


@pytest.mark.parametrize("scenario, where, env, call", [
    ("churn", "main", {}, "brk"), ("churn", "thread", {}, "madvise"),
    ("churn", "thread", {"MALLOC_ARENA_MAX": 1}, "brk"), ("huge", "thread", {}, "munmap"),
    ("huge-unwrapped", "main", {}, "munmap"), ("resize", "main", {}, "mremap"),
    ("trim", "thread", {}, "madvise"), ("second-heap", "thread", {}, "mprotect")])
def test_counts_agree_with_strace_under_glibc(scenario, where, env, call):
    # Aligning a new heap takes one munmap or two, as its address falls in each of the two runs.
    assert assert_agrees_with_strace(scenario, 200, where, env=env)[call] >= 199


def test_so_do_those_of_a_thread_that_exits():
    # libc itself gives back each thread's stack.
    counted = assert_agrees_with_strace("threads-exit", 200, "main", hosts_own={"madvise": 200})
    assert counted["madvise"] >= 200
    stacks = read_json("report.json")["kernel_stacks"]
    assert any(stack["released_bytes"] and "put" not in functions(stack) for stack in stacks)


@pytest.mark.parametrize("allocator", OTHERS)
def test_counts_agree_with_strace_under_other_allocators(allocator):
    assert_agrees_with_strace("huge", 200, "thread", allocator, EAGER)


@pytest.mark.parametrize("allocator", JEMALLOCS)
def test_so_do_those_of_jemallocs_background_thread(allocator):
    env = {"MALLOC_CONF": "background_thread:true,dirty_decay_ms:10,muzzy_decay_ms:0"}
    seen, counted = under_strace(mapping("background", 100), allocator, env)
    seen_before, counted_before = under_strace(mapping("background", 0), allocator, env)
    assert (counted - counted_before)["madvise"] == (seen - seen_before)["madvise"] > 0
    report = trace(mapping("background", 100), allocator, env=env).report
    assert any(stack["released_bytes"] and "run" not in functions(stack) and
               "background" not in functions(stack) for stack in report["kernel_stacks"])


def test_each_call_has_its_stack_operation_and_bytes():
    report = trace(mapping("huge", 50)).report
    [mapped], [unmapped] = ([stack for stack in report["kernel_stacks"]
                             if functions(stack)[:1] == [name]] for name in ("get", "put"))
    assert (mapped["call"], mapped["operation"], mapped["count"]) == ("mmap", "malloc", 50)
    assert (unmapped["call"], unmapped["operation"], unmapped["count"]) == ("munmap", "free", 50)
    assert mapped["released_bytes"] == 0 < mapped["wait_ns"]
    assert unmapped["released_bytes"] == 50 * (HUGE_BYTES + mmap.PAGESIZE)
    assert report["totals"]["count"] == 0


@pytest.mark.parametrize("allocator, scenario, where, each_bytes", [
    ("glibc", "churn", "main", 0.85 * MIB), ("glibc", "churn", "thread", 0.85 * MIB),
    ("glibc", "resize", "main", 5 * MIB), ("glibc", "second-heap", "thread", 4 * MIB),
    *((allocator, "huge", "thread", HUGE_BYTES)
      for allocator in ("jemalloc", "tcmalloc", "mimalloc", "mimalloc-3.4", "scudo",
                        "tbbmalloc"))])
def test_released_bytes_are_those_that_were_freed(allocator, scenario, where, each_bytes):
    report = trace(mapping(scenario, 100, where), allocator, env=EAGER).report
    assert report["kernel"]["released_bytes"] == pytest.approx(100 * each_bytes, rel=0.15)


def test_a_block_whose_mapping_was_cut_to_size_is_released_and_the_cuts_are_not():
    report = trace(mapping("huge", 50), preload=[LIBRARY, host("libcutting.so")]).report
    released = {name: sum(stack["released_bytes"]
                          for stack in stacks_through(report, name, "kernel_stacks"))
                for name in ("get", "put")}
    assert counts(report)["munmap"] >= 3 * 50
    assert released == {"get": 0, "put": 50 * (HUGE_BYTES + mmap.PAGESIZE)}


@pytest.mark.parametrize("allocator", ["glibc", *OTHERS])
def test_a_heap_that_only_grows_releases_nothing(allocator):
    before, after = (trace(mapping("grow", rounds), allocator).report["kernel"]
                     for rounds in (1, 3000))
    assert after["count"] > before["count"]
    assert after["released_bytes"] == before["released_bytes"]
    # tbbmalloc really does unmap some spare regions.
    assert after["released_bytes"] < (8 * MIB if allocator == "tbbmalloc" else MIB)


@pytest.mark.parametrize("allocator", ["glibc", "tcmalloc-with-profiler", *OTHERS])
def test_the_hosts_own_calls_are_neither_counted_nor_changed(allocator):
    report = trace(mapping("own-calls", 300), allocator).report
    assert not stacks_through(report, "call_kernel", "kernel_stacks")
    assert report["kernel"]["count"] < 150


def test_nor_are_those_of_a_handler_that_interrupts_malloc():
    result = trace(mapping("interrupted", 200))
    found = counts(result.report)
    assert found["mmap"] == found["munmap"] == int(result.stdout)
    assert found["madvise"] == found["mremap"] == found["mprotect"] == 0


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "scudo"])
def test_an_interposed_mmap_gets_the_calls_that_it_would_without_heapjam(allocator):
    plain = run(mapping("huge", 20), allocator, [host("libmapping.so")])
    traced = trace(mapping("huge", 20), allocator, [LIBRARY, host("libmapping.so")])
    assert traced.stdout == plain.stdout
    assert (int(plain.stdout) > 0) == (allocator != "glibc")
    assert counts(traced.report)["mmap"] >= max(1, int(plain.stdout))


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "mimalloc", "tbbmalloc"])
def test_calls_that_fail_leave_the_same_results_and_errno(allocator):
    result = trace_unchanged(mapping("refused", 5), allocator)
    assert result.stdout.splitlines()[1].startswith("1 ")
    assert counts(result.report)["mmap"] >= 5


def test_a_forked_child_counts_only_its_own_calls():
    result = run(mapping("forks", 30), preload=[LIBRARY], env={"HEAPJAM_LOG": "%p.json"})
    assert result.status == 0, result.stderr
    found = {int(path.stem) == result.pid: counts(read_json(path))["munmap"]
             for path in Path().glob("*.json")}
    assert found == {True: 30, False: 60}


def test_libc_may_be_further_away_than_a_call_reaches():
    report = trace(mapping("huge", 30), preload=[LIBRARY, host("libvast.so")]).report
    assert report["kernel"]["measured"] and counts(report)["munmap"] == 30


@pytest.mark.skipif(CPU != "x86_64", reason="this test rewrites x86-64's instructions")
def test_a_libc_that_lacks_a_call_is_not_said_to_be_measured():
    """In this copy, the calls of mremap() go to the next byte. None of them is ever made."""
    [libc] = set(re.findall(r"/\S*/libc\.so\.6", Path("/proc/self/maps").read_text()))
    listing = run([program("nm"), "--dynamic", libc]).stdout
    mremap = int(re.search(r"^(\w+) \w mremap@", listing, re.MULTILINE)[1], 16)
    code = bytearray(Path(libc).read_bytes())
    sites = [call.start() + 1 for call in re.finditer(b"\xe8", code)
             if code[call.end():call.end() + 4] == struct.pack("<i", mremap - call.end() - 4)]
    assert sites
    for at in sites:
        code[at:at + 4] = struct.pack("<i", mremap + 1 - at - 4)
    Path("libc.so.6").write_bytes(code)
    result = run(["env", "LD_LIBRARY_PATH=.", preload_setting("glibc"), "HEAPJAM_CAPTURE=capture",
                  *mapping("huge", 3, "main", "kill")])
    assert result.status == -signal.SIGKILL
    report = report_of("capture")
    assert not report["kernel"]["measured"] and counts(report)["munmap"] == 3


def assert_usage_agrees(kernel, stderr):
    faults, system_us, early_us = map(int, re.search(r"usage: (\d+) (\d+) (\d+)", stderr).groups())
    # The loader and the launcher have their faults and time before the process is watched.
    assert faults - 1000 < kernel["minor_faults"] < faults + 300
    assert kernel["system_ns"] / 1000 == pytest.approx(system_us - early_us, rel=0.1, abs=30000)
    assert kernel["peak_resident_bytes"] == pytest.approx(68 * MIB, abs=5 * MIB)


def test_faults_system_time_and_peak_are_the_kernels():
    result = trace(mapping("peak", 5))
    assert_usage_agrees(result.report["kernel"], result.stderr)


def test_so_they_are_under_run():
    result = heapjam_run(*mapping("peak", 5))
    assert_usage_agrees(result.report["kernel"], result.stderr)


def test_a_killed_process_has_them_as_of_its_last_calls():
    result = run(mapping("peak", 5, "main", "kill"), preload=[LIBRARY],
                 env={"HEAPJAM_CAPTURE": "capture"})
    assert result.status == -signal.SIGKILL
    assert_usage_agrees(report_of("capture")["kernel"], result.stderr)


def test_those_of_a_large_program_are_not_inherited_through_exec():
    script = ("import os, sys; large = b'x' * (300 << 20); "
              "os.execve(sys.argv[2], sys.argv[2:], {**os.environ, 'LD_PRELOAD': sys.argv[1]})")
    kernel = trace([sys.executable, "-c", script, LIBRARY, *mapping("peak", 1)],
                   preload=()).report["kernel"]
    assert kernel["peak_resident_bytes"] == pytest.approx(68 * MIB, abs=5 * MIB)
    assert kernel["minor_faults"] < 80 * MIB / mmap.PAGESIZE


def hold_with_brk(scenario, function):
    report = trace([host("kernel_holds"), scenario]).report
    [holder] = stacks_through(report, function, "holders")
    assert "brk" in [stack["call"] for stack in stacks_through(report, function, "kernel_stacks")]
    assert holder["count"] == 1
    return holder


def test_a_hold_that_trims_is_spent_in_the_kernel():
    holder = hold_with_brk("trims", "give_back")
    assert holder["kernel_ns"] == holder["long_ns"] > 0


def test_one_that_merges_blocks_and_then_grows_the_heap_is_not():
    holder = hold_with_brk("merges", "merge_and_grow")
    assert holder["kernel_ns"] == 0 < holder["long_ns"]


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_one_thread_is_recorded_once_its_allocator_wastes_enough(allocator):
    command = mapping("churn" if allocator == "glibc" else "huge", 1000, "alone")
    for report in (trace(command, allocator, env=EAGER).report,
                   heapjam_run(*command, allocator=allocator, env=EAGER).report):
        assert report["allocator"]["name"] == family(allocator)
        assert report["kernel"]["released_bytes"] > 800 * MIB
        assert 0 < report["kernel"]["unattributed_count"] < report["kernel"]["count"]
        assert stacks_through(report, "run", "kernel_stacks")


@pytest.mark.parametrize("scenario, rounds", [("churn", 100), ("peak", 2), ("huge", 10)])
def test_one_that_does_not_stays_silent_and_leaves_no_file(scenario, rounds):
    command = mapping(scenario, rounds, "alone")
    result = run(command, preload=[LIBRARY],
                 env={"HEAPJAM_LOG": "log", "HEAPJAM_CAPTURE": "file", **NO_SAMPLES})
    assert (result.status, len(result.stderr.splitlines()), os.listdir()) == (0, 1, [])
