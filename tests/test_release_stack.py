"""The release stack frees each block exactly once, within its bounds, and only in its own library.

libcounting.so ends a host that frees a block twice, and the host checks that none is left over.
"""
import pytest

from harness import (LIBRARY, ONE_ARENA, RELEASE_STACK_LIBRARY, host, trace, trace_unchanged,
                     waits_in)

BLOCKS_MAX = 4096
BYTES_MAX = 16 << 20


def trace_deferring(allocator, *arguments, library=RELEASE_STACK_LIBRARY):
    return trace([host("deferring"), *arguments], allocator, [library, host("libcounting.so")])


@pytest.mark.parametrize("size", [2000, 8000])
def test_frees_are_deferred_up_to_the_bound_and_drained_afterwards(allocator, size):
    result = trace_deferring(allocator, "fill-up", size)
    deferred = int(result.stdout)
    bound = min(BLOCKS_MAX, BYTES_MAX // size)
    assert 0.95 * bound <= deferred <= bound
    assert result.report["deferred_frees"] == deferred
    assert result.report["release_stack"]
    assert "release stack" in result.stderr and f"{deferred:,}" in result.stderr


def test_a_large_block_is_never_deferred():
    tunables = {"GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=1048576"}
    result = trace([host("deferring"), "fill-up", 270000], "glibc",
                   [RELEASE_STACK_LIBRARY, host("libcounting.so")], env=tunables)
    assert int(result.stdout) == result.report["deferred_frees"] == 0


def test_deferred_deletes_all_reach_jemalloc_once():
    result = trace([host("deleting")], "jemalloc", [RELEASE_STACK_LIBRARY])
    assert result.stdout == "100 freed\n"
    assert result.report["deferred_frees"] == 100


def test_under_another_allocator_it_says_that_it_did_nothing():
    result = trace([host("forced")], "tcmalloc", [RELEASE_STACK_LIBRARY])
    assert "release stack did nothing" in " ".join(result.stderr.split())


def test_the_plain_library_never_defers(allocator):
    result = trace_deferring(allocator, "fill-up", library=LIBRARY)
    assert int(result.stdout) == 0
    assert not result.report.get("release_stack") and not result.report.get("deferred_frees")


def test_nothing_is_deferred_once_the_host_has_made_an_arena():
    result = trace_deferring("jemalloc", "own-arena")
    assert int(result.stdout) == result.report["deferred_frees"] == 0
    assert "stopped deferring" in " ".join(result.stderr.split())


def test_parent_and_child_each_free_what_was_deferred_at_a_fork(allocator):
    assert trace_deferring(allocator, "across-fork").report["deferred_frees"] == 100


def test_under_stress_each_block_is_freed_exactly_once(allocator):
    assert trace_deferring(allocator, "stress").report["deferred_frees"] >= 50


def test_waits_are_still_traced(allocator):
    report = trace([host("forced")], allocator, [RELEASE_STACK_LIBRARY]).report
    assert waits_in(report, "wait_in_malloc") == 7
    assert (report["release_stack"], report["deferred_frees"]) == (True, 0)


def test_a_cpp_program_is_unchanged(allocator):
    result = trace_unchanged([host("strings")], allocator, [RELEASE_STACK_LIBRARY], env=ONE_ARENA)
    assert result.report["totals"]["count"] > 0
