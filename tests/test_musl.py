"""Programs that are linked with musl.

The suites on waits and hazards also run on it as they are: see TEST_LIBC in harness.py.
"""
import errno
import json
import re
import shutil
from pathlib import Path

import pytest

from harness import (ATTACH_LIBRARY, CPU, HEAPJAM, LIBRARY, RELEASE_STACK_LIBRARY, VERSIONS,
                     allocator_file, functions, host, program, report_of, run, stacks_through,
                     trace, trace_unchanged, version_file, waits_in)
from launching import compiled, heapjam_run, script, static_program

LOADER = f"/lib/ld-musl-{CPU}.so.1"
WITH_ALLOCATORS = {"LD_LIBRARY_PATH": VERSIONS / "musl"}


def musl(name):
    return host(name, "musl")


@pytest.mark.parametrize("library", [LIBRARY, RELEASE_STACK_LIBRARY, ATTACH_LIBRARY])
def test_the_library_imports_nothing_that_musl_lacks(library):
    program("musl-gcc")
    result = run([LOADER, "--list", library])
    assert (result.status, result.stderr) == (0, "")


def assert_forced(report, waits=7):
    [stack] = stacks_through(report, "wait_in_malloc")
    [sizes] = stack["size_classes"]
    assert (stack["count"], stack["operation"], stack["truncated"]) == (waits, "malloc", False)
    assert sizes["min"] <= 5000 <= sizes["max"]
    assert [(lock["name"], lock["count"]) for lock in report["locks"]] == [("malloc lock", waits)]
    [holder] = report["holders"]
    assert (functions(holder)[0], holder["operation"]) == ("hold_lock", "free")
    assert holder["wait_ns"] > 0.8 * stack["wait_ns"]
    assert (report["allocator"]["name"], report["allocator"]["coverage"]) == ("musl", "full")
    assert report["kernel"]["measured"] and report["cpu"]["measured"]


def test_a_plain_preload_sees_each_wait_with_its_size_and_holder():
    assert_forced(trace([musl("forced"), 7, 20]).report)


def test_so_does_run():
    assert_forced(heapjam_run(musl("forced"), 7, 20).report)


@pytest.mark.versions
def test_so_does_it_under_the_newest_musl_with_the_loader_as_the_command():
    loader = version_file("musl-newest", "usr/lib/*/libc.so")
    assert_forced(heapjam_run(loader, musl("forced"), 7, 20).report)


def test_a_tree_may_mix_both_libcs_with_an_untraced_program_in_between():
    source = "#include <unistd.h>\nint main(int n, char **a) { execv(a[1], a + 1); return n; }"
    static = compiled("launcher", source, "-static")
    assert run([program("musl-gcc"), "-x", "c", "-", "-o", "from_musl"], stdin=source).status == 0
    tree = script("tree", f"set -e; {musl('forced')} 1; {static} {musl('forced')} 2;"
                          f"./from_musl {host('forced')} 4")
    result = heapjam_run(tree)
    waits = {each["name"]: each["count"] for each in result.report["allocators"]}
    assert waits == {"musl": 3, "glibc": 4}
    assert "ld.so" not in result.stderr


def test_a_scripts_interpreter_has_its_own_file_and_arguments():
    # The script's path becomes the first argument, which means no waits.
    report = trace([script("job", "", musl("own_locks"))]).report
    assert report["processes"][0]["command"][0] == str(musl("own_locks"))
    report = trace([script("job", "", f"{musl('forced')} 3")]).report
    assert waits_in(report, "wait_in_malloc") == 3


def test_stacks_lead_through_libc_which_has_no_unwind_tables():
    report = trace([musl("inside_libc"), "callers"]).report
    for name in "strdup", "asprintf", "fopen", "getline", "regcomp", "qsort":
        [stack] = stacks_through(report, f"through_{name}")
        own = [frame["function"] for frame in stack["frames"] if "musl-" not in frame["module"]]
        assert own == ["compare"] * (name == "qsort") + [f"through_{name}", "call_all"]
        assert (stack["count"], stack["truncated"]) == (1, False)


def test_calloc_clears_a_used_block_and_leaves_a_new_one_untouched():
    assert trace_unchanged([musl("inside_libc"), "clearing"]).report["kernel"]["count"]


def test_calloc_makes_no_more_resident_than_it_does_untraced():
    command = [musl("inside_libc"), "sparse"]
    assert int(run(command, preload=[LIBRARY]).stdout) < int(run(command).stdout) + 10 < 50


def test_a_thread_that_libc_starts_on_the_smallest_stack_survives_a_wait():
    assert waits_in(trace([musl("inside_libc"), "timer"]).report, "on_timer") == 1


def test_aligned_blocks_are_still_refused_to_a_program_that_replaces_only_malloc():
    source = """#include <stdlib.h>
        static _Alignas(16) char heap[4096];
        void *malloc(size_t size) { return heap; }
        void free(void *block) {}
        int main(void) { void *block; return posix_memalign(&block, 64, 100); }"""
    assert run([program("musl-gcc"), "-x", "c", "-", "-o", "own"], stdin=source).status == 0
    assert run(["./own"], preload=[LIBRARY]).status == run(["./own"]).status == errno.ENOMEM


def test_libcs_frames_are_not_taken_for_the_programs_own():
    result = run([musl("inside_libc"), "callers"], preload=[LIBRARY], env={"HEAPJAM_TOP": 20})
    assert re.search(r"\(\d library frames\)\n +through_fopen", result.stderr)


def test_no_function_of_glibcs_appears():
    command = [musl("inside_libc"), "names"]
    assert run(command, preload=[LIBRARY]).stdout == run(command).stdout
    assert "malloc_trim: 0" in run(command).stdout


def test_the_system_calls_agree_with_strace():
    strace = [program("strace"), "-f", "-o", "calls", "-e", "munmap"]
    result = run([*strace, "-E", f"LD_PRELOAD={LIBRARY}", musl("inside_libc"), "clearing"],
                 env={"HEAPJAM_CAPTURE": "capture", "HEAPJAM_LOG": "off", "HEAPJAM_QUIET": 1})
    assert result.status == 0
    calls = {each["call"]: each["count"] for each in report_of("capture")["kernel"]["calls"]}
    assert calls["munmap"] == Path("calls").read_text().count("munmap(") - 1  # a thread's stack


def test_the_finding_asks_for_an_allocator_that_was_built_for_musl():
    report = heapjam_run(musl("causes"), "small-blocks").report
    findings = {each["id"]: each for each in report["findings"]}
    assert report["verdict"]["severity"] == "severe" and report["cpu"]["samples"]
    assert "a build of mimalloc for musl" in findings["single-lock"]["text"]
    assert not [each for each in findings.values() if each["environment"]]
    assert not {"few-arenas", "cross-thread-free"} & set(findings)


@pytest.mark.versions
def test_the_advice_works_as_it_stands_where_one_is_installed():
    allocator_file("mimalloc-musl")
    [first, *_] = heapjam_run(musl("logstat"), env=WITH_ALLOCATORS).report["findings"]
    assert first["environment"] == {"LD_PRELOAD": "libmimalloc.so.2"}
    report = trace([musl("logstat")], preload=[LIBRARY, first["environment"]["LD_PRELOAD"]],
                   env=WITH_ALLOCATORS).report
    assert report["allocator"]["name"] == "mimalloc" and report["cpu"]["measured"]


@pytest.mark.versions
def test_tune_tries_the_allocators_that_musl_can_load():
    allocator_file("mimalloc-musl")
    result = run([HEAPJAM, "tune", "--all", "--runs", 3, "-f", "json", "--", musl("inside_libc"),
                  "names"], env=WITH_ALLOCATORS)
    tried = {each["name"]: each["status"] for each in json.loads(result.stdout)["candidates"]}
    assert tried == {"jemalloc": "ok", "mimalloc": "ok"}


@pytest.mark.parametrize("by_path", [False, True])
def test_an_allocator_that_was_built_for_glibc_is_refused(by_path):
    allocator = shutil.copy(allocator_file("jemalloc"), "./own.so") if by_path else "jemalloc"
    result = heapjam_run("--allocator", allocator, musl("forced"), status=125)
    assert "for musl" in " ".join(result.stderr.split())


def test_an_allocator_that_reached_only_the_launcher_is_remarked_on():
    allocator_file("jemalloc")
    report = heapjam_run("--allocator", "jemalloc", "env", musl("forced"), 1).report
    assert "programs that use musl kept its malloc" in str(report["remarks"])
    assert not heapjam_run("--allocator", "jemalloc", "env", host("forced"), 1).report["remarks"]


@pytest.mark.versions
def test_tune_says_so_if_no_candidate_could_start_the_launcher():
    allocator_file("mimalloc-musl")
    result = run([HEAPJAM, "tune", "--all", "--", "env", musl("forced"), 1], env=WITH_ALLOCATORS)
    assert "No candidate got through its runs" in result.stdout


def test_tune_asks_for_an_allocator_where_musl_has_none():
    result = run([HEAPJAM, "tune", "--all", "--", musl("forced"), 1])
    assert "No other allocator was found for musl" in " ".join(result.stdout.split())


def test_the_release_stack_does_nothing_under_musls_malloc():
    report = heapjam_run("--release-stack", musl("sizes")).report
    assert "The release stack did nothing" in str(report["remarks"])


@pytest.mark.parametrize("uses_musl", [False, True])
def test_a_static_program_is_told_the_way_to_a_dynamic_build(uses_musl):
    path = static_program()
    if uses_musl:
        command = [program("musl-gcc"), "-x", "c", "-", "-o", path, "-static", "-s"]
        assert run(command, stdin="int main(void) {}").status == 0
    result = heapjam_run(path)
    for text in " ".join(result.stderr.split()), result.report["allocator"]["note"]:
        assert re.search("in C, leave out -static; in Rust, .*-crt-static", text)
        assert ("one lock for all threads" in text) == uses_musl
