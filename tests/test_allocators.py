"""Holders, locks and threads under each allocator, and what is said of unseen waits."""
import json
import re
import shutil

import pytest

from harness import (JEMALLOCS, LIBRARY, TCMALLOCS, allocator_file, assert_true_time, family,
                     functions, host, preload_setting, program, run, stacks_through, trace,
                     trace_unchanged, waits_in)

with_holders = pytest.mark.parametrize("allocator", ["glibc", *JEMALLOCS, *TCMALLOCS])


def assert_says_waits_are_unseen(result, *words):
    """Both the JSON and the summary say that something is unseen."""
    allocator = result.report["allocator"]
    assert allocator["coverage"] in ("partial", "none")
    assert all(word in allocator["note"] for word in words), allocator["note"]
    summary = " ".join(result.stderr.split())
    assert " ".join(allocator["note"].split()[:6]) in summary
    assert not re.search("no (lock )?contention|all were recorded", summary, re.IGNORECASE)


# With busy threads, the query in which the holder stalls crashes jemalloc 5.2, traced or not.
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "jemalloc-5.3.1", *TCMALLOCS])
def test_a_long_holder_outranks_busy_threads(allocator):
    result = trace([host("long_hold")], allocator)
    forced = json.loads(result.stdout)
    first, *others = result.report["holders"]
    assert "hold_lock" in functions(first)
    assert_true_time(first["wait_ns"], forced)
    assert first["max_wait_ns"] >= 16e6
    # Only jemalloc's releases are seen under the lock. A busy thread may overtake any other.
    overtaken = 0 if family(allocator) == "jemalloc" else 2
    assert forced["count"] - overtaken <= first["count"] <= forced["count"]
    assert forced["count"] < sum(holder["count"] for holder in others)


@with_holders
def test_waiting_is_split_between_holders_and_handoff(allocator):
    result = trace([host("forced"), 5, 20], allocator)
    [holder] = result.report["holders"]
    totals = result.report["totals"]
    assert holder["count"] == 5
    assert_true_time(holder["wait_ns"], json.loads(result.stdout))
    assert holder["wait_ns"] + totals["handoff_ns"] == totals["wait_ns"]
    assert totals["handoff_ns"] > 0 and holder["wake_ns"] > 0


@with_holders
def test_a_lock_has_its_name_count_time_and_threads(allocator):
    names = {"glibc": "main arena", "jemalloc": "arena 0 bin 5120 B", "tcmalloc": "page heap"}
    name = names[family(allocator)]
    report = trace([host("forced"), 4], allocator).report
    [lock] = report["locks"]
    assert (lock["name"], lock["count"], lock["threads"]) == (name, 4, 2)
    assert lock["wait_ns"] == report["totals"]["wait_ns"]


@pytest.mark.parametrize("tunables", ["", "glibc.malloc.hugetlb=2"])
def test_a_secondary_arena_is_named(tunables):
    [lock] = trace([host("second_arena")], env={"GLIBC_TUNABLES": tunables}).report["locks"]
    assert (lock["name"], lock["count"]) == ("arena 2", 1)


def test_waits_are_counted_for_each_thread_name():
    report = trace([host("crowd"), 9]).report
    groups = {group["name"]: (group["threads"], group["count"])
              for group in report["threads"] if group["count"]}
    assert groups == {"crowd": (1, 1), "third": (3, 3), "other": (6, 6)}
    assert report["locks"][0]["threads"] == report["processes"][0]["threads"] == 11


@pytest.mark.parametrize("build", ["tcmalloc", "tcmalloc-with-profiler"])
def test_tcmalloc_is_seen_in_full(build):
    result = trace([host("forced"), 7, 20], build)
    allocator = result.report["allocator"]
    assert (allocator["name"], allocator["coverage"]) == ("tcmalloc", "full")
    [stack] = result.report["stacks"]
    assert (functions(stack)[0], stack["count"]) == ("wait_in_malloc", 7)
    assert_true_time(stack["wait_ns"], json.loads(result.stdout))


def test_scudos_sleeps_are_seen_and_marked_partial():
    result = trace([host("forced"), 7, 20], "scudo")
    allocator = result.report["allocator"]
    assert (allocator["name"], allocator["coverage"]) == ("scudo", "partial")
    assert_says_waits_are_unseen(result, "spin")
    # Scudo's holder lets go of its locks one by one, so a call may wait for several.
    [stack] = stacks_through(result.report, "wait_in_malloc")
    assert stack["count"] >= 7
    assert_true_time(stack["wait_ns"], json.loads(result.stdout))


@pytest.mark.parametrize("allocator", ["mimalloc", "tbbmalloc"])
def test_an_allocator_without_a_probe_is_named_with_a_note(allocator):
    result = trace_unchanged([host("churn"), 4, 50], allocator)
    assert result.report["allocator"]["name"] == allocator
    assert_says_waits_are_unseen(result, allocator)


def test_an_unknown_allocator_is_reported_as_unseen():
    result = trace([host("forced"), 0], preload=[LIBRARY, host("libbump.so")])
    assert result.report["allocator"]["name"] == "unknown"
    assert_says_waits_are_unseen(result, "libbump.so")


def test_an_executables_own_malloc_is_reported_as_unseen():
    assert_says_waits_are_unseen(trace([host("forced-own-malloc"), 0]), "malloc")


@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc", "mimalloc"])
def test_the_wrong_preload_order_is_explained(allocator):
    command = [host("churn"), 4, 50]
    result = trace(command, preload=[allocator_file(allocator), LIBRARY])
    assert result.report["allocator"]["name"] == allocator
    assert_says_waits_are_unseen(result, "LD_PRELOAD")


def trace_hardened(policy, allocator):
    launcher = [host("hardened"), policy]
    if run([*launcher, "/bin/true"]).status == 77:
        pytest.skip(f"this kernel can't enforce {policy}")
    preload = preload_setting(allocator)
    return trace([*launcher, program("env"), preload, host("forced")], preload=[])


with_read_only_code = pytest.mark.parametrize("policy", ["mdwe", "no-code-writes"])


@with_read_only_code
def test_jemalloc_is_seen_in_full_without_writable_code(policy):
    report = trace_hardened(policy, "jemalloc").report
    assert report["allocator"]["coverage"] == "full"
    assert waits_in(report, "wait_in_malloc") == 7


@with_read_only_code
def test_a_libc_that_cannot_be_patched_is_reported_as_unseen(policy):
    result = trace_hardened(policy, "glibc")
    assert result.report["allocator"]["coverage"] == "none"
    assert result.report["totals"]["count"] == 0
    assert_says_waits_are_unseen(result)


@pytest.fixture(params=["embedded", "embedded-prefixed"])
def embedded(request):
    """A host that contains jemalloc, and blocks on its own mutex as well."""
    return host(request.param)


def test_jemalloc_inside_the_executable_gives_full_stacks(embedded):
    report = trace_unchanged([embedded, 5]).report
    assert report["allocator"]["name"] == "jemalloc"
    [stack] = report["stacks"]
    assert stack["count"] == 5
    assert functions(stack)[:2] == ["wait_in_malloc", "main"]


def test_jemalloc_whose_functions_were_renamed_at_link_time_has_named_locks(embedded):
    renamings = [f"--redefine-sym={name}={name}.lto_priv.0"
                 for name in ("background_thread_entry", "je_malloc_mutex_lock_slow")]
    assert run([program("objcopy"), *renamings, embedded, "renamed"]).status == 0
    [lock] = trace(["./renamed", 5]).report["locks"]
    assert (lock["name"], lock["count"]) == ("arena 0 bin 5120 B", 5)


def test_a_thread_that_only_frees_has_its_sizes_and_gains_no_cache():
    result = trace_unchanged([host("pure_consumer")], "jemalloc", env={"MALLOC_CONF": "narenas:1"})
    assert result.stdout == "1 threads\n"
    [stack] = stacks_through(result.report, "consume")
    [size_class] = stack["size_classes"]
    assert size_class["min"] <= 400000 <= size_class["max"]
    assert stack["foreign_ns"] == stack["wait_ns"]
    assert result.report["locks"][0]["name"] == "arena 0 extents_dirty"


def test_a_second_copy_of_the_library_counts_no_wait_twice():
    copy = shutil.copy(LIBRARY, "./libheapjam-copy.so")
    assert waits_in(trace([host("forced"), 3], preload=[LIBRARY, copy]).report,
                    "wait_in_malloc") == 3
