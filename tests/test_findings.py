"""Each finding has a host that triggers it, and a near miss that contends without that cause."""
import json
import os
import subprocess

import pytest

from attaching import attached, detach, force_waits
from harness import LIBRARY, host, in_namespaces, preload_setting, program, run, started, trace

ONE_ARENA = {"MALLOC_ARENA_MAX": 1}


def findings(scenario, allocator="glibc", env=None):
    """Each finding's text by its id, for a scenario whose contention is worth attention."""
    result = trace([host("causes"), scenario], allocator, env={**ONE_ARENA, **(env or {})})
    assert result.report["verdict"]["severity"] in ("moderate", "severe"), result.stderr
    assert all(finding["id"] in result.stderr for finding in result.report["findings"])
    return {finding["id"]: finding["text"] for finding in result.report["findings"]}


def test_few_arenas(allocator):
    text = findings("threads-allocate", allocator)["few-arenas"]
    assert "6 threads share 1 arena" in text
    assert ("MALLOC_ARENA_MAX=" if allocator == "glibc" else "MALLOC_CONF=narenas:") in text
    assert ("without the call to mallopt()" in text) == (allocator == "glibc")


def test_one_arena_is_enough_for_one_allocating_thread(allocator):
    assert "few-arenas" not in findings("one-thread-allocates", allocator)


def test_above_thread_cache():
    text = findings("large-blocks")["above-thread-cache"]
    assert "1,032 bytes" in text and "1-2 KiB" in text


def test_blocks_that_only_overflow_the_cache_are_not_above_it():
    assert not {"above-thread-cache", "long-holder"} & findings("small-blocks").keys()


def test_cross_thread_free(allocator):
    assert "free in free_blocks" in findings("another-thread-frees", allocator)["cross-thread-free"]


def test_what_is_inferred_has_no_percentage():
    text = findings("another-thread-frees")["cross-thread-free"]
    assert "probably" in text and "%" not in text


def test_a_thread_that_frees_its_own_blocks_from_before_attaching_is_not_blamed(allocator):
    with started([host("causes"), "frees-its-blocks-when-told"], allocator) as process:
        assert process.stdout.readline() == "ready\n"
        with attached(process.pid) as heapjam:
            force_waits(process, 1)
            report = detach(heapjam)
    assert report["totals"]["count"] >= 20
    assert "cross-thread-free" not in [finding["id"] for finding in report["findings"]]


def test_two_waits_show_no_pattern(allocator):
    assert findings("another-thread-frees-twice", allocator).keys() <= {"long-holder",
                                                                        "preempted-holder"}


def test_a_thread_that_frees_its_own_blocks_is_not_blamed(allocator):
    assert "cross-thread-free" not in findings("the-same-thread-frees", allocator)


def test_long_holder():
    found = findings("one-thread-allocates")
    assert "malloc_stats in hold_lock" in found["long-holder"]
    assert "try calling malloc_stats less often" in found["long-holder"]
    assert "preempted-holder" not in found


def test_a_holder_that_lost_its_cpu_is_not_a_long_holder():
    found = findings("holder-starves")
    assert "long-holder" not in found
    assert "lost their CPU" in found["preempted-holder"] and "1 CPU)" in found["preempted-holder"]


def test_idle_cpus_that_the_host_may_not_use_do_not_hide_a_shortage():
    pinned = [program("taskset"), "-c", str(min(os.sched_getaffinity(0)))]
    with subprocess.Popen([*pinned, "sh", "-c", "while :; do :; done"]) as neighbour:
        try:
            report = trace([*pinned, program("env"), preload_setting("glibc"), host("causes"),
                            "holder-starves"], preload=(), env=ONE_ARENA).report
        finally:
            neighbour.kill()
    assert report["processes"][0]["others_cpu_ns"] > 0
    assert [finding["id"] for finding in report["findings"]] == ["preempted-holder"]


def test_a_shortage_of_cpus_leads_when_it_explains_the_waiting():
    report = trace([host("causes"), "threads-allocate-and-holder-starves"], env=ONE_ARENA).report
    first, *others = [finding["id"] for finding in report["findings"]]
    assert first == "preempted-holder" and {"few-arenas", "above-thread-cache"} <= set(others)
    assert "shortage of CPUs" in report["verdict"]["text"]


def test_the_cpus_are_those_of_all_threads():
    report = trace([host("causes"), "main-thread-is-pinned"]).report
    assert report["processes"][0]["cpus"] == len(os.sched_getaffinity(0))


@pytest.mark.parametrize("folder, files", [
    (".", "echo 50000 100000 >cpu.max"),
    ("cpu", "echo 25000 >cpu.cfs_quota_us; echo 50000 >cpu.cfs_period_us"),
], ids=["version 2", "version 1"])
def test_a_cgroups_quota_is_read(folder, files):
    """Its files are made up, as few machines let a test have a cgroup of either version."""
    cgroups = "0::/pod/web\\n" if folder == "." else "4:cpu,cpuacct:/docker/1f\\n0::/\\n"
    script = f"""
        mount -t tmpfs none /sys/fs/cgroup && mkdir -p /sys/fs/cgroup/{folder} || exit
        printf '{cgroups}' >cgroup && mount --bind cgroup /proc/$$/cgroup || exit
        (cd /sys/fs/cgroup/{folder}; {files}; periods=0
         while kill -0 $$; do
             printf 'nr_periods 9\\nnr_throttled %d\\n' $((periods += 1)) >next
             mv next cpu.stat; sleep 0.01
         done) >&- 2>&- &
        until [ -e /sys/fs/cgroup/{folder}/cpu.stat ]; do sleep 0.01; done
        exec env "$@"
    """
    command = [*in_namespaces("--mount"), "sh", "-c", script, "sh", preload_setting("glibc"),
               host("causes"), "threads-allocate-and-holder-starves"]
    report = trace(command, preload=()).report
    assert (report["processes"][0]["cpus"], report["processes"][0]["cpu_quota"]) == (1, 500)
    first = report["findings"][0]
    assert (first["id"], first["environment"]) == ("cpu-limit", None)
    assert "quota of 0.5 CPUs" in first["evidence"] and "throttled" in report["verdict"]["text"]
    assert "preempted-holder" not in str(report["findings"])


def test_waits_after_a_suspend_have_their_true_length():
    command = [*in_namespaces(), program("env"), preload_setting("glibc"), host("causes"),
               "waits-after-suspend"]
    result = trace(command, preload=())
    truth = json.loads(result.stdout)
    assert 0.9 * truth["least_ns"] <= result.report["totals"]["wait_ns"] <= 1.1 * truth["most_ns"]


def test_negligible_contention_gets_no_advice():
    result = trace([host("causes"), "threads-allocate-and-idle"], env=ONE_ARENA)
    assert result.report["totals"]["count"] >= 4
    assert result.report["verdict"]["severity"] == "negligible"
    assert result.report["findings"] == [] and "Try" not in result.stderr


def test_the_log_has_the_detail():
    run([host("causes"), "threads-allocate"], preload=[LIBRARY],
        env={**ONE_ARENA, "HEAPJAM_LOG": "log"})
    with open("log") as log:
        text = log.read()
    for part in ("Median wait", "99th percentile", "few-arenas: ", "long-holder: ", "holder #1",
                 "wake-up", "  4-8 KiB ", "  main arena ", "  causes ", "over time"):
        assert part in text
