"""Ways in which a preloaded tracer breaks its host, at start-up and while it walks stacks.

Each host runs with and without heapjam, and the waits that it forces must be in the report.
"""
import shutil
from pathlib import Path

import pytest

from harness import (EMULATED, family, functions, host, read_json, stacks_through, trace_unchanged,
                     waits_in)


def test_allocations_and_threads_before_heapjams_constructor(allocator):
    result = trace_unchanged([host("early")], allocator)
    assert "missing_late" in result.stdout
    assert waits_in(result.report, "wait_in_constructor") >= 1
    assert waits_in(result.report, "early_finish") == 1


@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc", "scudo"])
def test_results_errno_and_the_presence_of_mallocx_are_unchanged(allocator):
    env = {"SCUDO_OPTIONS": "may_return_null=1"}
    result = trace_unchanged([host("contract")], allocator, env=env)
    assert waits_in(result.report, "keep_errno_and_content") >= 3
    assert ("mallocx: 0 by weak symbol, 0 by dlsym" in result.stdout) == (allocator != "jemalloc")


@pytest.mark.parametrize("scenario, function, waits", [
    ("large-malloc-first", "first_act_waits", 30),
    ("getattr-first", "wait_in_getattr", 30),
    ("smallest-stack", "wait_once", 1),
    ("cancellation-pending", "wait_while_cancelled", 1),
])
def test_threads_in_delicate_states_survive_a_wait(allocator, scenario, function, waits):
    report = trace_unchanged([host("threads"), scenario], allocator).report
    assert waits_in(report, function) == waits


@pytest.mark.parametrize("depth", [64, 256])
def test_a_wait_needs_under_4_kib_of_stack(allocator, depth):
    command = [host("threads"), "one-page-of-stack-left"]
    report = trace_unchanged(command, allocator, env={"HEAPJAM_DEPTH": depth}).report
    assert waits_in(report, "wait_near") == 1


@pytest.mark.parametrize("scenario, callers", [
    ("handler", ["wait_here", "handler", "interrupted", "main"]),
    ("alternate-stack", ["wait_here", "handler", "interrupted", "main"]),
    ("realigned", ["wait_here", "realigned", "main"]),
    ("fibre", ["wait_here", "fibre_main"]),
    ("leaf", ["wait_here", "fault_handler", "leaf", "above_leaf", "main"]),
    ("large-frame", ["wait_here", "large_frame", "main"]),
    ("no-entry", ["wait_here", "without_entry", "above_assembly", "main"]),
])
def test_callers_appear_on_odd_stacks(allocator, scenario, callers):
    [stack] = trace_unchanged([host("odd_stacks"), scenario], allocator).report["stacks"]
    assert stack["count"] == 3
    assert [name for name in functions(stack) if name in callers] == callers


def test_callers_of_generated_code_appear(allocator):
    report = trace_unchanged([host("odd_stacks"), "generated"], allocator).report
    assert waits_in(report, "above_generated") == waits_in(report, "main") == 3


@pytest.mark.parametrize("scenario", ["handler", "alternate-stack", "realigned", "fibre"])
def test_the_plain_chain_survives_code_without_frame_pointers(scenario):
    command = [host("odd_stacks"), scenario]
    assert waits_in(trace_unchanged(command, env={"HEAPJAM_UNWIND": "fp"}).report, "wait_here") == 3


@pytest.mark.parametrize("unwind", ["auto", "fp"])
def test_junk_in_the_frame_pointer_is_survived_and_not_reported(allocator, unwind):
    command = [host("odd_stacks"), "junk"]
    result = trace_unchanged(command, allocator, env={"HEAPJAM_UNWIND": unwind})
    assert result.report["totals"]["count"] == int(result.stdout) > 0
    for stack in result.report["stacks"]:
        assert all(4096 <= frame["offset"] < 1 << 48
                   for frame in stack["frames"] if frame["module"] is None)


def test_a_plugins_exceptions_and_cancellation_still_unwind(allocator):
    result = trace_unchanged([host("loader"), "keep-all", host("libthrowing.so")], allocator)
    assert result.stdout.count("a destructor ran") == 2
    assert waits_in(result.report, "wait_here") == 3


def test_forty_libraries_with_thread_data_load_during_contention(allocator):
    plugins = [shutil.copy(host("libplugin.so"), f"./lib{number}.so") for number in range(40)]
    report = trace_unchanged([host("loader"), "keep-all-while-busy", *plugins], allocator).report
    assert waits_in(report, "in_first") >= 40


def test_a_busy_loader_does_not_deadlock(allocator):
    command = [host("loader"), "busy-loader", host("libplugin.so")]
    report = trace_unchanged(command, allocator).report
    assert waits_in(report, "wait_in_thread") == 1
    assert waits_in(report, "wait_here") >= 52


@pytest.mark.skipif(EMULATED, reason="qemu-user ignores MADV_WIPEONFORK")
def test_a_child_forked_while_the_loader_is_locked_can_still_wait(allocator):
    trace_unchanged([host("loader"), "fork-under-lock"], allocator)
    waits = [waits_in(read_json(log), "fork_in_thread") for log in Path().iterdir()]
    assert sorted(waits) == [0, 1]


@pytest.mark.skipif(EMULATED, reason="qemu-user does not reuse an unloaded library's address")
def test_libraries_loaded_at_one_address_each_get_their_own_waits(allocator):
    first, twin = host("libplugin.so"), host("libplugin-twin.so")
    command = [host("loader"), "one-after-another", first, twin, first, twin, twin]
    report = trace_unchanged(command, allocator).report
    for function, library, waits in [("in_first", first, 2), ("in_twin", twin, 3)]:
        [stack] = stacks_through(report, function)
        assert (stack["count"], stack["frames"][1]["module"]) == (waits, str(library))
        assert "main" in functions(stack)


def test_a_library_finds_another_through_its_runpath(allocator):
    Path("plugins").mkdir()
    opener = shutil.copy(host("libopener.so"), "plugins")
    shutil.copy(host("libplugin.so"), "plugins/libbeside.so")
    report = trace_unchanged([host("loader"), "keep-all", opener], allocator).report
    assert waits_in(report, "in_first") == 1


def test_a_library_loaded_by_a_relative_path_is_named_after_chdir(allocator):
    plugin = shutil.copy(host("libplugin.so"), "./librelative.so")
    report = trace_unchanged([host("loader"), "change-folder-first", plugin], allocator).report
    assert waits_in(report, "in_first") == 1


def test_descriptors_that_the_host_reuses_are_left_alone(allocator):
    report = trace_unchanged([host("surroundings"), "reuse-every-descriptor"], allocator).report
    assert waits_in(report, "wait_here") == 3
    assert [path.read_text() for path in Path().glob("data.*")] == ["precious data\n"] * 16


@pytest.mark.parametrize("capture", ["", "capture"])
def test_no_descriptor_of_heapjams_stays_open(capture):
    command = [host("surroundings"), "list-descriptors"]
    result = trace_unchanged(command, env={"HEAPJAM_CAPTURE": capture})
    assert result.stdout == "1 is open\n2 is open\n"
    assert waits_in(result.report, "wait_here") == 3


@pytest.mark.parametrize("allocator, scenario, options", [
    ("glibc", "c11", ""),
    ("glibc", "timer", ""),
    ("glibc", "preinit", ""),
    ("jemalloc", "c11", ""),
    ("jemalloc", "timer", ""),
    ("jemalloc", "preinit", ""),
    ("jemalloc", "jemalloc", ""),
    ("jemalloc", "none", "background_thread:true"),
])
def test_the_second_thread_may_come_from_anywhere(allocator, scenario, options):
    command = [host("first_thread"), scenario]
    report = trace_unchanged(command, allocator, env={"MALLOC_CONF": options}).report
    [stack] = stacks_through(report, "wait_here")
    assert (stack["count"], functions(stack)[:2]) == (1, ["wait_here", "main"])
    assert report["processes"][0]["command"] == [str(command[0])]
    assert report["processes"][0]["threads"] >= 3
    assert not report["locks"][0]["name"].startswith("0x")


def test_a_program_at_a_fixed_address_that_takes_mallocs_address(allocator):
    report = trace_unchanged([host("odd_stacks-no-pie"), "realigned"], allocator).report
    assert report["allocator"]["name"] == family(allocator)
    assert report["allocator"]["coverage"] == "full"
    [stack] = report["stacks"]
    assert (stack["operation"], functions(stack)[:2]) == ("malloc", ["wait_here", "realigned"])
