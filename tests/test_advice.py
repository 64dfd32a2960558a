"""The first finding is the cause, and following its advice removes its evidence."""
import os
import re
import shlex
from pathlib import Path

import pytest

from harness import LIBRARY, TCMALLOCS, allocator_file, host, program, run, trace
from launching import compiled, under_run


def traced(scenario, allocator="glibc", env=None):
    command = [host("curable"), *scenario.split()]
    return trace(command, allocator, env=env, timeout=240).report


def first_finding(report, expected):
    assert report["verdict"]["severity"] in ("moderate", "severe"), report["verdict"]
    assert [finding["id"] for finding in report["findings"]][:1] == [expected], report["findings"]
    assert report["findings"][0]["memory"]
    assert report["findings"][0]["measure"].startswith(f"heapjam tune -- {host('curable')}")
    return report["findings"][0]


def cured(finding, scenario, allocator="glibc", env=None):
    assert all(f"{name}={shlex.quote(value)}" in finding["advice"]
               for name, value in finding["environment"].items())
    env = {**(env or {}), **finding["environment"]}
    if "LD_PRELOAD" in env:
        env["LD_PRELOAD"] = f"{LIBRARY} {env['LD_PRELOAD']}"
    return traced(scenario, allocator, env)


def ids(report):
    return [finding["id"] for finding in report["findings"]]


@pytest.mark.parametrize("scenario, allocator, env, expected", [
    ("batches 4", "glibc", {}, "heap-trimming"),
    ("batches-in-step", "glibc", {"MALLOC_ARENA_MAX": 1}, "heap-trimming"),
    ("batches 100", "glibc", {}, "heap-trimming"),
    ("batches 4", "glibc", {"GLIBC_TUNABLES": "glibc.malloc.trim_threshold=4096"}, "heap-trimming"),
    ("crowd-with-large-requests 100", "glibc", {}, "heap-trimming"),
    ("buffers 512", "glibc", {"MALLOC_TOP_PAD_": 4096}, "mmap-per-block"),
    ("buffers 40000", "glibc", {}, "mmap-per-block"),
    ("buffers 512", "jemalloc", {"MALLOC_CONF": "dirty_decay_ms:0"}, "costly-setting"),
    ("buffers 12000", "jemalloc", {}, "eager-purge"),
    ("buffers-on-main-thread 12000", "jemalloc", {}, "eager-purge"),
    ("buffers 12000", "jemalloc", {"MALLOC_CONF": "dirty_decay_ms:0"}, "eager-purge"),
    ("buffers 12000", "jemalloc", {"MALLOC_CONF": "retain:false"}, "mmap-per-block"),
    ("buffers-beside-an-arena 12000", "jemalloc", {}, "eager-purge"),
    ("buffers-on-main-thread 12000", "jemalloc", {"MALLOC_CONF": "oversize_threshold:0"},
     "eager-purge"),
    ("buffers 12000", "jemalloc-5.2", {}, "eager-purge"),
    ("buffers 12000", "jemalloc-5.3.1", {}, "eager-purge"),
    ("short-lived-threads", "jemalloc", {"MALLOC_CONF": "narenas:4"}, "eager-purge"),
    ("buffers 2048", "tcmalloc", {"TCMALLOC_AGGRESSIVE_DECOMMIT": "true"}, "costly-setting"),
    ("buffers 2048", "mimalloc-2.0", {"MIMALLOC_DECOMMIT_DELAY": 0}, "costly-setting"),
    ("little-address-space 20000", "glibc", {}, "no-room-for-arenas"),
])
def test_memory_is_kept_with_the_findings_own_environment(scenario, allocator, env, expected):
    before = traced(scenario, allocator, env)
    after = cured(first_finding(before, expected), scenario, allocator, env)
    assert after["kernel"]["released_bytes"] < before["kernel"]["released_bytes"] / 3
    assert after["kernel"]["minor_faults"] <= before["kernel"]["minor_faults"]
    assert expected not in ids(after)


@pytest.mark.parametrize("allocator", ["tcmalloc", "tcmalloc-2.18"])
def test_a_costly_call_comes_with_the_setting_that_makes_it_do_nothing(allocator):
    before = traced("gives-back", allocator)
    finding = first_finding(before, "costly-call")
    assert finding["environment"] is None and "in use_and_give_back" in finding["evidence"]
    name, value = re.search(r"Or try (\w+)=(\w+)", finding["advice"]).groups()
    after = traced("gives-back", allocator, {name: value})
    assert after["kernel"]["released_bytes"] < before["kernel"]["released_bytes"] / 3


def test_refreshing_statistics_is_a_costly_call_and_no_shortage_of_cpus():
    report = traced("refreshes-statistics 3000", "jemalloc")
    assert "mallctl in check_usage" in first_finding(report, "costly-call")["evidence"]
    assert "shortage" not in report["verdict"]["text"]


@pytest.mark.parametrize("cpu_ms", [30, 300])
def test_a_few_samples_name_no_cause(cpu_ms):
    source = """#include <malloc.h>
        #include <time.h>
        int main(void) {
            while (clock() < CPU_MS * 1000)
                for (int i = 0; i < 1000; i++)
                    mallinfo();
        }"""
    report = under_run([compiled("inspects", source, f"-DCPU_MS={cpu_ms}")]).report
    assert report["cpu"]["samples"] >= cpu_ms // 30
    assert ids(report) == ["costly-call"] * (report["cpu"]["samples"] >= 10)


@pytest.mark.parametrize("allocator, env, cure", [
    ("glibc", {"MALLOC_PERTURB_": 69}, {"MALLOC_PERTURB_": "0"}),
    ("glibc", {"GLIBC_TUNABLES": "glibc.malloc.perturb=0XA5"},
     {"MALLOC_PERTURB_": "0", "GLIBC_TUNABLES": "glibc.malloc.perturb=0"}),
    ("jemalloc", {"MALLOC_CONF": "junk:true,narenas:3"}, {"MALLOC_CONF": "narenas:3,junk:false"}),
    ("jemalloc", {"MALLOC_CONF": "zero:true"}, {"MALLOC_CONF": "zero:false"}),
    ("jemalloc", {"MALLOC_CONF": "prof:true,lg_prof_sample:8"},
     {"MALLOC_CONF": "prof:true,lg_prof_sample:19"}),
    ("tcmalloc-with-profiler", {"TCMALLOC_SAMPLE_PARAMETER": 256},
     {"TCMALLOC_SAMPLE_PARAMETER": "0"}),
])
def test_a_setting_that_slows_each_call_is_put_back(allocator, env, cure):
    finding = first_finding(traced("sparse-blocks 1000000", allocator, env), "costly-setting")
    assert finding["environment"] == cure
    assert "costly-setting" not in ids(cured(finding, "sparse-blocks 1000000", allocator, env))


def test_the_setting_of_a_mimalloc_that_is_called_directly_is_put_back():
    source = """
        #include <pthread.h>
        #include <string.h>
        void *mi_malloc(size_t), mi_free(void *);
        static void *work(void *unused) {
            void *blocks[8];
            for (int round = 0; round < 200; round++) {
                for (int i = 0; i < 8; i++)
                    blocks[i] = memset(mi_malloc((3 + i) << 17), 1, (3 + i) << 17);
                for (int i = 0; i < 8; i++)
                    mi_free(blocks[i]);
            }
            return unused;
        }
        int main(void) {
            pthread_t thread;
            return pthread_create(&thread, 0, work, 0) || pthread_join(thread, 0);
        }"""
    library = Path(allocator_file("mimalloc-3.4"))
    direct = compiled("direct", source, "-x", "none", library, f"-Wl,-rpath,{library.parent}")
    first = under_run([direct], env={"MIMALLOC_PURGE_DELAY": 0}).report["findings"][0]
    assert first["id"] == "costly-setting"
    assert first["environment"] == {"MIMALLOC_PURGE_DELAY": "1000"}
    assert "costly-setting" not in ids(under_run([direct], env=first["environment"]).report)


def test_a_setting_that_this_version_ignores_is_not_blamed():
    report = traced("buffers 100000", "mimalloc-2.0", {"MIMALLOC_PURGE_DELAY": 0})
    assert report["allocator"]["version"] == "2.0" and "costly-setting" not in ids(report)


@pytest.mark.parametrize("value, limit", [("010", 8), (" +3", 3), ("0XB", 11)])
def test_glibcs_numbers_are_read_as_it_reads_them(value, limit):
    assert traced("crowd 1", env={"MALLOC_ARENA_MAX": value})["allocator"]["arena_limit"] == limit


def test_own_work_is_cured_by_an_installed_allocator_and_other_preloads_stay():
    allocator_file("tcmalloc")
    before = traced("edits-records 30000", env={"LD_PRELOAD": f"{LIBRARY} libm.so.6"})
    finding = first_finding(before, "allocator-work")
    assert re.fullmatch(r"libtcmalloc_minimal.so.4 libm.so.6", finding["environment"]["LD_PRELOAD"])
    assert "in edits_records" in finding["evidence"] or "in filled_block" in finding["evidence"]
    assert cured(finding, "edits-records 30000")["allocator"]["name"] == "tcmalloc"


@pytest.mark.parametrize("scenario, allocator, expected", [
    ("sparse-blocks 20000000", "jemalloc", "allocator-work"),
    ("untouched-blocks 20000", "glibc", "allocator-work"),
    ("untouched-blocks 400000", "glibc", "mmap-per-block"),
])
def test_no_allocator_or_huge_page_is_advised_that_may_be_slower(scenario, allocator, expected):
    finding = first_finding(traced(scenario, allocator), expected)
    assert finding["environment"] is None and "No allocator is usually better" in finding["advice"]


@pytest.mark.parametrize("scenario", ["aligned-buffers 102400", "aligned-buffers 40000",
                                      "buffers 100000"])
def test_blocks_that_no_threshold_keeps_get_fewer_faults_and_no_more_memory(scenario):
    allocator_file("tcmalloc")
    before = traced(scenario)
    finding = first_finding(before, "mmap-per-block")
    mode = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    has_huge_pages = mode.exists() and "[madvise]" in mode.read_text()
    assert list(finding["environment"]) == ["GLIBC_TUNABLES" if has_huge_pages else "LD_PRELOAD"]
    after = cured(finding, scenario)
    assert after["kernel"]["peak_resident_bytes"] < 1.5 * before["kernel"]["peak_resident_bytes"]
    assert not any(each["environment"] == finding["environment"] for each in after["findings"])


def test_no_threshold_is_advised_for_blocks_far_below_it():
    report = traced("little-address-space 20000")
    first_finding(report, "no-room-for-arenas")
    assert "THRESHOLD" not in str(report["findings"])


@pytest.mark.parametrize("scenario, allocator, function, variable", [
    ("buffers-with-mallctl 512", "jemalloc", "mallctl", "MALLOC_CONF"),
    *[("crowd-with-a-property 100 preempted", each, "SetNumericProperty",
       "TCMALLOC_MAX_TOTAL_THREAD_CACHE_BYTES") for each in TCMALLOCS],
])
def test_what_the_program_sets_is_not_advised_as_a_variable(scenario, allocator, function,
                                                            variable):
    findings = traced(scenario, allocator)["findings"]
    assert f"with {function}(), which overrides" in findings[0]["advice"]
    assert not any(variable in (each["environment"] or {}) for each in findings)


def test_advice_under_a_heap_limit_does_not_make_malloc_fail():
    env = {"TCMALLOC_HEAP_LIMIT_MB": 80}
    finding = first_finding(traced("large-block-among-holes", "tcmalloc", env), "eager-purge")
    assert finding["environment"] is None and "TCMALLOC_HEAP_LIMIT_MB=80" in finding["advice"]
    keeping = {**env, "TCMALLOC_DISABLE_MEMORY_RELEASE": 1}
    assert run([host("curable"), "large-block-among-holes"], "tcmalloc", env=keeping).status == 99


def test_no_cache_is_advised_for_blocks_that_it_would_not_take():
    env = {"MALLOC_CONF": "narenas:1,tcache:false"}
    report = traced("crowd-with-huge-requests 2000 preempted", "jemalloc", env)
    assert "above-thread-cache" in ids(report)
    assert not {"small-thread-caches", "costly-setting"} & set(ids(report))


def test_a_thread_that_frees_its_own_oversize_block_is_not_blamed():
    env = {"MALLOC_CONF": "narenas:2,tcache:false"}
    report = traced("crowd-with-mixed-requests 300 preempted", "jemalloc", env)
    assert any(lock["name"].startswith("arena 2 ") for lock in report["locks"])
    assert sum(stack["foreign_ns"] for stack in report["stacks"]) == 0


def test_more_arenas_are_not_advised_while_each_would_be_trimmed():
    report = traced("crowd-with-large-requests 100", env={"MALLOC_ARENA_MAX": 4})
    assert "few-arenas" not in ids(report)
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
    ("batches-with-mallopt 4", {}, "heap-trimming", "Then try MALLOC_MMAP_THRESHOLD_="),
    ("gives-back", {"MALLOC_ARENA_MAX": 1}, "costly-call", "calling malloc_trim less often"),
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
    ("crowd 1000", "jemalloc", {"MALLOC_CONF": "narenas:1,tcache:false"}, "costly-setting"),
    ("crowd-with-large-requests 100", "tcmalloc", {}, "small-thread-caches"),
])
def test_waits_fall_with_the_findings_own_environment(scenario, allocator, env, expected):
    before = traced(f"{scenario} preempted", allocator, env)
    after = cured(first_finding(before, expected), f"{scenario} preempted", allocator, env)
    assert after["totals"]["count"] < before["totals"]["count"] / 2


def test_an_arena_of_the_programs_own_is_not_cured_by_narenas():
    scenario = "manual-arena 1000 preempted"
    before = traced(scenario, "jemalloc")
    finding = first_finding(before, "shared-manual-arena")
    assert cured(finding, scenario, "jemalloc")["totals"]["count"] < before["totals"]["count"]
    assert "narenas" not in str(before["findings"])
    after = traced(scenario, "jemalloc", {"ARENA_EACH": 1})
    assert after["totals"]["count"] < before["totals"]["count"] / 2


@pytest.mark.skipif(len(os.sched_getaffinity(0)) == 1, reason="no CPU idles during the wait")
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
