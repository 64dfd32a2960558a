"""The release stack frees each block exactly once, within its bounds, and only in its own library.

The hosts check by the allocator's own statistics that no block is left over or freed twice.
"""
import pytest

from harness import (LIBRARY, NO_GLIBC_CACHES, NO_SAMPLES, ONE_ARENA, RELEASE_STACK_LIBRARY, host,
                     trace, trace_unchanged, waits_in)

BLOCKS_MAX = 4096
BYTES_MAX = 16 << 20


def trace_deferring(allocator, *arguments, library=RELEASE_STACK_LIBRARY, behind=(), env=None):
    return trace([host("deferring"), *arguments], allocator, [library, *behind],
                 {**NO_GLIBC_CACHES, **(env or {})})


def trace_own_arenas(*arguments, env=None):
    return trace([host("own_arenas"), *arguments], "jemalloc", [RELEASE_STACK_LIBRARY], env)


def says(result, words):
    return words in " ".join(result.stderr.split())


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
    result = trace_deferring("glibc", "fill-up", 270000, env={"MALLOC_MMAP_THRESHOLD_": 1 << 20})
    assert int(result.stdout) == result.report["deferred_frees"] == 0


def test_deferred_deletes_all_reach_jemalloc_once():
    result = trace([host("deleting")], "jemalloc", [RELEASE_STACK_LIBRARY])
    assert result.stdout == "100 freed\n"
    assert result.report["deferred_frees"] == 100


def test_under_another_allocator_it_says_that_it_did_nothing():
    result = trace([host("forced")], "tcmalloc", [RELEASE_STACK_LIBRARY])
    assert says(result, "release stack did nothing")


def test_blocks_from_a_library_in_front_of_the_allocator_are_left_alone(allocator):
    result = trace_deferring(allocator, "fill-up", behind=[host("libheaders.so")])
    assert int(result.stdout) == result.report["deferred_frees"] == 0
    assert says(result, "release stack did nothing")


def test_blocks_of_glibcs_debugging_malloc_are_left_alone():
    result = trace_deferring("glibc", "fill-up", behind=["libc_malloc_debug.so.0"],
                             env={"MALLOC_CHECK_": 3})
    assert int(result.stdout) == result.report["deferred_frees"] == 0
    assert says(result, "release stack did nothing")


def test_glibc_perturbs_a_deferred_block_when_it_gets_it():
    result = trace_deferring("glibc", "watch-byte", env={"MALLOC_PERTURB_": 165})
    assert result.stdout == "1 165\n"


def test_a_thread_that_only_frees_defers_and_gains_no_cache():
    result = trace_deferring("jemalloc", "consume", env={"MALLOC_CONF": "tcache:true"})
    assert (result.stdout, result.report["deferred_frees"]) == ("0\n", 1)


def test_the_plain_library_never_defers(allocator):
    result = trace_deferring(allocator, "fill-up", library=LIBRARY)
    assert int(result.stdout) == 0
    assert not result.report.get("release_stack") and not result.report.get("deferred_frees")


MOMENTS = ["before-constructors", "before-threads", "after-threads", "while-held", "in-child"]


@pytest.mark.parametrize("what", ["destroy", "reset"])
@pytest.mark.parametrize("how", ["name", "mib", "dlsym", "hooks", "ext"])
@pytest.mark.parametrize("when", MOMENTS)
def test_no_block_is_held_once_the_host_has_made_an_arena(when, how, what):
    result = trace_own_arenas(when, how, what)
    assert result.stdout == "0\n"
    assert says(result, "stopped deferring")


@pytest.mark.parametrize("when", MOMENTS)
def test_no_block_is_held_once_the_host_has_set_extent_hooks(when):
    result = trace_own_arenas(when, "dlsym", "hook-arena-0")
    assert result.stdout == "0\n"
    assert says(result, "stopped deferring")


@pytest.mark.parametrize("options", ["", "oversize_threshold:0", "background_thread:true"])
def test_only_the_hosts_own_arenas_and_hooks_stop_the_deferring(options):
    result = trace_own_arenas("after-threads", "name", "read-hooks", env={"MALLOC_CONF": options})
    assert result.stdout == "100\n"


def test_an_arena_is_not_mistaken_for_the_one_for_oversized_blocks():
    result = trace_own_arenas("before-constructors", "name", "destroy",
                              env={"MALLOC_CONF": "oversize_threshold:0"})
    assert result.stdout == "0\n"


def test_without_contention_it_adds_no_instruction_to_the_tracers(allocator):
    def instructions(library):
        result = trace([host("stepping")], allocator, [library], NO_SAMPLES)
        return [int(word) for word in result.stdout.split()]

    before_waits, after_wait, after_quiet = (
        ours - plain
        for ours, plain in zip(instructions(RELEASE_STACK_LIBRARY), instructions(LIBRARY)))
    assert (before_waits, after_quiet) == (0, 0)
    assert after_wait > 0


def test_it_defers_again_when_the_contention_returns(allocator):
    assert int(trace_deferring(allocator, "fill-up-after-quiet", 2000).stdout) == BLOCKS_MAX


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
