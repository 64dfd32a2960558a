"""The first finding is the cause, and following its advice removes its evidence."""
import os

import pytest

from harness import LIBRARY, host, program, trace


def traced(scenario, allocator="glibc", env=None):
    command = [host("curable"), *scenario.split()]
    return trace(command, allocator, env=env, timeout=240).report


def first_finding(report, expected):
    assert report["verdict"]["severity"] in ("moderate", "severe"), report["verdict"]
    assert [finding["id"] for finding in report["findings"]][:1] == [expected], report["findings"]
    assert report["findings"][0]["memory"]
    return report["findings"][0]


def cured(finding, scenario, allocator="glibc", env=None):
    assert all(f"{name}={value}" in finding["advice"]
               for name, value in finding["environment"].items())
    return traced(scenario, allocator, {**(env or {}), **finding["environment"]})


@pytest.mark.parametrize("scenario, allocator, env, expected", [
    ("batches 4", "glibc", {}, "heap-trimming"),
    ("batches-in-step", "glibc", {"MALLOC_ARENA_MAX": 1}, "heap-trimming"),
    ("batches 100", "glibc", {}, "heap-trimming"),
    ("batches 4", "glibc", {"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=4096"}, "heap-trimming"),
    ("crowd-with-large-requests 100", "glibc", {}, "heap-trimming"),
    ("buffers 512", "glibc", {"MALLOC_TOP_PAD_": 4096}, "mmap-per-block"),
    ("buffers 40000", "glibc", {}, "mmap-per-block"),
    ("buffers 512", "jemalloc", {"MALLOC_CONF": "dirty_decay_ms:0"}, "eager-purge"),
    ("buffers 12000", "jemalloc", {}, "eager-purge"),
    ("buffers 12000", "jemalloc", {"MALLOC_CONF": "dirty_decay_ms:0"}, "eager-purge"),
    ("buffers 12000", "jemalloc-5.2", {}, "eager-purge"),
    ("buffers 12000", "jemalloc-5.3.1", {}, "eager-purge"),
    ("short-lived-threads", "jemalloc", {"MALLOC_CONF": "narenas:4"}, "eager-purge"),
    ("buffers 2048", "tcmalloc", {"TCMALLOC_AGGRESSIVE_DECOMMIT": "true"}, "eager-purge"),
    ("gives-back", "tcmalloc", {}, "eager-purge"),
    ("gives-back", "tcmalloc-2.18", {}, "eager-purge"),
])
def test_memory_is_kept_with_the_findings_own_environment(scenario, allocator, env, expected):
    before = traced(scenario, allocator, env)
    after = cured(first_finding(before, expected), scenario, allocator, env)
    assert after["kernel"]["released_bytes"] < before["kernel"]["released_bytes"] / 3
    assert after["kernel"]["minor_faults"] <= before["kernel"]["minor_faults"]
    assert expected not in [finding["id"] for finding in after["findings"]]


def test_more_arenas_are_not_advised_while_each_would_be_trimmed():
    report = traced("crowd-with-large-requests 100", env={"MALLOC_ARENA_MAX": 4})
    assert "few-arenas" not in [finding["id"] for finding in report["findings"]]
    first_finding(report, "heap-trimming")


@pytest.mark.parametrize("scenario, allocator, env, variable, kept", [
    ("buffers 512", "jemalloc", {"MALLOC_CONF": "junk:false,dirty_decay_ms:0,narenas:3"},
     "MALLOC_CONF", "junk:false,narenas:3,"),
    ("batches 4", "glibc",
     {"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=1:glibc.malloc.perturb=0"},
     "GLIBC_TUNABLES", "glibc.malloc.perturb=0:"),
])
def test_the_users_other_settings_are_kept(scenario, allocator, env, variable, kept):
    finding = traced(scenario, allocator, env)["findings"][0]
    assert finding["environment"][variable].startswith(kept)


@pytest.mark.parametrize("scenario, env, expected, advice", [
    ("batches-with-mallopt 4", {}, "heap-trimming", "sets M_TRIM_THRESHOLD with mallopt()"),
    ("gives-back", {"MALLOC_ARENA_MAX": 1}, "heap-trimming", "calling malloc_trim less often"),
    ("buffers 100000", {}, "mmap-per-block", "use them again"),
])
def test_no_variable_is_advised_where_none_can_work(scenario, env, expected, advice):
    finding = first_finding(traced(scenario, env=env), expected)
    assert finding["environment"] is None and advice in finding["advice"]


@pytest.mark.parametrize("scenario", ["grows 40", "grows 200", "maps-for-itself", "buffers 64"])
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])
def test_a_healthy_heap_is_no_finding(scenario, allocator):
    report = traced(scenario, allocator)
    assert report["kernel"]["measured"] and report["kernel"]["count"]
    assert not {"heap-trimming", "mmap-per-block", "eager-purge"} & {
        finding["id"] for finding in report["findings"]}
    assert "gave back" not in report["verdict"]["text"]


@pytest.mark.parametrize("scenario, allocator, env, expected", [
    ("crowd 4000", "glibc", {"MALLOC_ARENA_MAX": 2}, "few-arenas"),
    ("crowd 4000", "glibc", {"GLIBC_TUNABLES": "glibc.malloc.arena_max=2"}, "few-arenas"),
    ("crowd 1000", "jemalloc", {"MALLOC_CONF": "narenas:1,tcache:false"}, "few-arenas"),
    ("crowd-with-large-requests 100", "tcmalloc", {}, "small-thread-caches"),
])
def test_waits_fall_with_the_findings_own_environment(scenario, allocator, env, expected):
    before = traced(f"{scenario} preempted", allocator, env)
    after = cured(first_finding(before, expected), f"{scenario} preempted", allocator, env)
    assert after["totals"]["count"] < before["totals"]["count"] / 2


def test_an_arena_of_the_programs_own_is_not_cured_by_narenas():
    scenario = "manual-arena 1000 preempted"
    before = traced(scenario, "jemalloc")
    assert first_finding(before, "shared-manual-arena")["environment"] is None
    assert "narenas" not in str(before["findings"])
    after = traced(scenario, "jemalloc", {"ARENA_EACH": 1})
    assert after["totals"]["count"] < before["totals"]["count"] / 2


def test_a_long_hold_names_the_merging_of_fastbins():
    scenario = "expires-entries 4000000"
    before = traced(scenario)
    finding = first_finding(before, "long-holder")
    assert "malloc in first_large_request" in finding["evidence"]
    assert "fastbins" in finding["evidence"]
    assert "cross-thread-free" not in str(before["findings"])
    after = cured(finding, scenario)
    assert not [holder for holder in after["holders"] if holder["long_ns"] > finding["wait_ns"] / 2]


def test_glibcs_arena_limit_follows_the_online_cpus():
    """Debian 12's 2.36 has the fix for that, which 2.39 brought."""
    cpu = min(os.sched_getaffinity(0))
    launcher = [program("taskset"), "--cpu-list", cpu, "env", f"LD_PRELOAD={LIBRARY}"]
    report = trace([*launcher, host("curable"), "crowd", 1], preload=()).report
    assert report["processes"][0]["cpus"] == 1
    assert report["allocator"]["arena_limit"] == 8 * os.sysconf("SC_NPROCESSORS_ONLN")
