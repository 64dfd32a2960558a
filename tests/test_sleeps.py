"""Where not every wait can be seen, those that sleep are counted, and the coverage says so."""
import json
from pathlib import Path

import pytest

from building import HOSTS, tool
from harness import (LIBRARY, TCMALLOCS, allocator_file, assert_true_time, functions, host, program,
                     run, stacks_through, trace, version_file, waits_in)


def locked_allocator(*options):
    tool("gcc", "-O2", "-fno-builtin", "-shared", "-fPIC", "-o", "liblocked.so",
         HOSTS / "liblocked.c", *options)
    return Path("liblocked.so").resolve()


def assert_sleeps_are_counted(result, function):
    [stack] = stacks_through(result.report, function)
    assert stack["count"] == result.report["totals"]["count"] == 3
    assert_true_time(stack["wait_ns"], json.loads(result.stdout))
    assert result.report["allocator"]["coverage"] == "partial"
    assert result.report["holders"][0]["count"] == 3
    assert "hold_lock" in functions(result.report["holders"][0])


@pytest.mark.parametrize("lock", ["-DMUTEX", "-DFUTEX"])
@pytest.mark.parametrize("mark", ["-DUNKNOWN", "-DMARK=mi_collect", "-DMARK=__TBB_malloc_proxy"])
def test_an_untraced_allocators_sleeps_are_counted(mark, lock):
    result = trace([host("sleeping"), "liblocked"], preload=[LIBRARY, locked_allocator(mark, lock)])
    assert_sleeps_are_counted(result, "in_malloc")
    assert result.report["stacks"][0]["operation"] == "malloc"


@pytest.mark.versions
def test_mimalloc_3s_sleeps_are_counted():
    result = trace([host("sleeping"), "mimalloc"], "mimalloc-3.4")
    assert_sleeps_are_counted(result, "in_new_heap")
    assert functions(result.report["stacks"][0])[0] == "in_new_heap"


@pytest.mark.versions
def test_two_such_allocators_have_each_their_own_sleeps():
    preload = [LIBRARY, locked_allocator("-DMARK=__TBB_malloc_proxy")]
    report = trace([host("sleeping"), "liblocked", "mimalloc", "mimalloc"], "mimalloc-3.4",
                   preload).report
    counts = {found["name"]: found["count"] for found in report["allocators"]}
    assert counts == {"tbbmalloc": 3, "mimalloc": 6}


def test_a_mimalloc_is_partly_seen_only_if_it_has_a_mutex():
    """Debian 12's has none, and Debian 13's has a few."""
    has_mutex = "pthread_mutex_lock" in tool("nm", "--dynamic", allocator_file("mimalloc"))
    report = trace([host("churn"), 2, 10], "mimalloc").report
    assert report["allocator"]["coverage"] == ("partial" if has_mutex else "none")


def test_tbbmallocs_system_calls_are_seen_behind_its_proxy():
    report = trace([host("churn"), 2, 10, 1 << 20], "tbbmalloc").report
    assert any("churn" in functions(stack) for stack in report["kernel_stacks"])
    assert report["allocator"]["coverage"] == "none"


def test_scudos_sleep_in_fork_is_seen():
    result = trace([host("unwrapped"), "fork"], "scudo")
    stacks = stacks_through(result.report, "in_fork")
    assert_true_time(sum(stack["wait_ns"] for stack in stacks), json.loads(result.stdout))
    assert {stack["operation"] for stack in stacks} == {"fork"}


@pytest.fixture(scope="module", params=["tcmalloc-2.9", "tcmalloc-2.18"])
def bound_tcmalloc(request, tmp_path_factory):
    """A tcmalloc that is linked as Ubuntu's is. Debian's archive can't go into a library."""
    library = tmp_path_factory.mktemp("bound") / "libtcmalloc.so"
    tool("g++", "-shared", "-o", library, "-pthread", "-Wl,-Bsymbolic-functions,--whole-archive",
         version_file(request.param, "lib/libtcmalloc_minimal.a"), "-Wl,--no-whole-archive")
    assert "SlowLock" not in tool("readelf", "--relocs", "--wide", library)
    return library


def test_a_tcmalloc_that_calls_itself_directly_is_seen_in_full(bound_tcmalloc):
    result = trace([host("forced"), 3, 20], preload=[LIBRARY, bound_tcmalloc])
    assert result.report["allocator"]["coverage"] == "full"
    assert waits_in(result.report, "wait_in_malloc") == 3
    assert [lock["name"] for lock in result.report["locks"]] == ["page heap"]
    assert "hold_lock" in functions(result.report["holders"][0])
    assert_true_time(result.report["totals"]["wait_ns"], json.loads(result.stdout))


def test_without_writable_code_its_sleeps_are_seen(bound_tcmalloc):
    launcher = [host("hardened"), "no-code-writes"]
    if run([*launcher, "/bin/true"]).status == 77:
        pytest.skip("this kernel can't enforce no-code-writes")
    result = trace([*launcher, program("env"), f"LD_PRELOAD={LIBRARY} {bound_tcmalloc}",
                    host("forced"), 3, 20], preload=[])
    assert_sleeps_are_counted(result, "wait_in_malloc")
    assert "may not be patched" in result.report["allocator"]["note"]


def test_a_tcmalloc_that_sleeps_outside_its_lock_code_loses_its_full_coverage():
    Path("slow.c").write_text("""
        void slow_lock(void *lock) __asm__("_ZN8SpinLock8SlowLockEv");
        void slow_lock(void *lock) {}
        void *call_it(void *lock) { slow_lock(lock); return lock; }""")
    preload = [LIBRARY, locked_allocator("-DMARK=tc_malloc", "-DFUTEX", "slow.c")]
    assert trace([host("forced"), 0], preload=preload).report["allocator"]["coverage"] == "full"

    result = trace([host("sleeping"), "liblocked"], preload=preload)
    assert_sleeps_are_counted(result, "in_malloc")
    assert "slept outside" in result.report["allocator"]["note"]


@pytest.mark.parametrize("allocator", TCMALLOCS)
@pytest.mark.parametrize("env, settings", [
    ({}, (32 << 20, 0, 1000)),
    ({"TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES": 5 << 20, "TCMALLOC_AGGRESSIVE_DECOMMIT": "true",
      "TCMALLOC_RELEASE_RATE": "2.5"}, (5 << 20, 1, 2500)),
])
def test_tcmallocs_settings_are_its_own(allocator, env, settings):
    [found] = trace([host("forced"), 1], allocator, env=env).report["allocators"]
    keys = "max_total_thread_cache_bytes", "aggressive_decommit", "release_rate_milli"
    assert set(found["settings"].split(",")) - {"heap_limit_mb:0"} == {
        f"{key}:{value}" for key, value in zip(keys, settings)}
