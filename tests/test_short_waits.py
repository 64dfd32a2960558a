"""What a short wait costs under the lock, and what is estimated when waits come very fast."""
import json
import os
from pathlib import Path

import pytest

from harness import (BUILD, HEAPJAM, allocator_file, assert_true_time, host, in_namespaces,
                     preload_setting, read_json, run, stacks_through, trace, waits_in)

BENCH_LIBRARY = BUILD / "libheapjam-bench.so"
CLOCK_SOURCE = Path("/sys/devices/system/clocksource/clocksource0/current_clocksource")
CAVEAT = "Lock holders are estimated"

# From hosts/short_waits.c.
WATCHED_ROUNDS = 6
SITES = {"common_site": (120, 2000), "rare_site": (40, 12000)}  # waits per weight, ns each
LONG_HOLDS, LONG_HOLD_NS = 2, 20e6


def need_cycle_counter():
    if not CLOCK_SOURCE.exists() or CLOCK_SOURCE.read_text() != "tsc\n":
        pytest.skip("the kernel's clock source is not the cycle counter")


def need_spinning(release):
    if release == "retry" and len(os.sched_getaffinity(0)) == 1:
        pytest.skip("jemalloc does not spin on one CPU")


def holds_of(result):
    calls = [json.loads(line) for line in result.stdout.splitlines()]
    assert len(calls) == 2 * WATCHED_ROUNDS
    assert all(call["held"]["instructions"] for call in calls)
    return [(call["role"], call["held"]) for call in calls]


def assert_holds_are_undisturbed(result):
    for role, held in holds_of(result):
        assert (held["locked"], held["kernel_calls"], held["lines"]) == (0, 0, []), role


def assert_totals_are_sums(report):
    for field in ("count", "wait_ns"):
        for kind in ("locks", "stacks"):
            assert report["totals"][field] == sum(item[field] for item in report[kind])


def text_report():
    return " ".join(run([HEAPJAM, "report", "report.json"]).stdout.split())


@pytest.mark.parametrize("wrapped", [True, False], ids=["wrapped", "unwrapped"])
@pytest.mark.parametrize("allocator, release", [
    ("glibc", "failure"), ("glibc", "futex"), ("jemalloc", "failure"), ("jemalloc", "retry"),
    ("tcmalloc", "failure"), ("scudo", "futex")])
def test_a_short_wait_adds_no_shared_write_or_clock_call_to_a_hold(allocator, release, wrapped):
    need_cycle_counter()
    need_spinning(release)
    library = "libc.so.6" if allocator == "glibc" else allocator_file(allocator)
    result = trace([host("short_waits"), "holds", release, *([] if wrapped else [library])],
                   allocator)
    assert_holds_are_undisturbed(result)
    # This build of tcmalloc may hide the waits that don't sleep.
    if allocator != "tcmalloc" or result.report["allocator"]["coverage"] == "full":
        assert waits_in(result.report, "common_site") == WATCHED_ROUNDS


@pytest.mark.parametrize("release", ["failure", "retry"])
def test_nor_does_it_when_jemalloc_is_linked_in(release):
    need_cycle_counter()
    need_spinning(release)
    result = trace([host("short_waits-embedded"), "holds", release])
    assert_holds_are_undisturbed(result)
    assert waits_in(result.report, "common_site") == WATCHED_ROUNDS


@pytest.mark.parametrize("allocator, release", [("glibc", "futex"), ("jemalloc", "retry")])
@pytest.mark.parametrize("weight", [1, 4])
def test_sampled_holders_are_unbiased_and_all_else_is_exact(allocator, release, weight):
    need_spinning(release)
    report = trace([host("short_waits"), "sites", release, weight], allocator,
                   [BENCH_LIBRARY], timeout=400).report
    assert_totals_are_sums(report)

    def total(site, kind, field):
        return sum(stack[field] for stack in stacks_through(report, site, kind))

    for site, (share, each_ns) in SITES.items():
        count = share * weight
        assert total(site, "stacks", "count") == count
        assert total(site, "stacks", "wait_ns") == pytest.approx(count * each_ns, rel=0.01)
        # Two standard deviations. Every run picks the same waits.
        error = 2 * ((weight - 1) / count) ** 0.5
        assert total(site, "holders", "count") == pytest.approx(count, rel=error)
        assert total(site, "holders", "wait_ns") == pytest.approx(count * each_ns, rel=error + 0.01)

    # One of the long waits was picked at first, and one was not.
    assert total("long_site", "stacks", "count") == LONG_HOLDS
    assert total("long_site", "holders", "count") == LONG_HOLDS
    assert total("long_site", "holders", "wait_ns") == pytest.approx(
        total("long_site", "stacks", "wait_ns"), rel=0.02)
    assert total("long_site", "stacks", "wait_ns") == pytest.approx(
        LONG_HOLDS * LONG_HOLD_NS, rel=0.05)

    short_waits = weight * sum(share for share, _ in SITES.values())
    if weight == 1:
        assert report["totals"]["sampled_count"] == 0
    else:
        assert short_waits <= report["totals"]["sampled_count"] <= short_waits + LONG_HOLDS
    assert (CAVEAT in text_report()) == (weight > 1)


@pytest.mark.parametrize("exact", [False, True])
def test_very_fast_waits_are_sampled_unless_the_setting_forbids_it(exact):
    report = trace([host("fast_waits"), 300000], preload=[BENCH_LIBRARY],
                   env={"HEAPJAM_EXACT": 1} if exact else {}).report
    assert report["totals"]["count"] == 300000
    assert_totals_are_sums(report)
    assert (report["totals"]["sampled_count"] == 0) == exact
    assert (CAVEAT in text_report()) != exact


def test_slow_waits_are_not_sampled(allocator):
    report = trace([host("forced"), 50, 1], allocator).report
    assert (report["totals"]["count"], report["totals"]["sampled_count"]) == (50, 0)
    assert CAVEAT not in text_report()


def run_without_cycle_counter(source, allocator, *command):
    """`source` is the name that the kernel seems to give, or None for no file."""
    Path("source").write_text(f"{source}\n")
    mount = (f"mount --bind source {CLOCK_SOURCE}" if source
             else f"mount -t tmpfs none {CLOCK_SOURCE.parent}")
    result = run([*in_namespaces("--mount"), "sh", "-c", f'{mount} && exec env "$@"', "sh",
                  preload_setting(allocator), "HEAPJAM_LOG=report.json", *command])
    assert result.status == 0, result.stderr
    result.report = read_json("report.json")
    return result


@pytest.mark.parametrize("source", ["hpet", "tsc-early", None])
def test_times_are_true_without_the_cycle_counter(allocator, source):
    need_cycle_counter()
    result = run_without_cycle_counter(source, allocator, host("forced"), 5, 20)
    [stack], [holder] = result.report["stacks"], result.report["holders"]
    assert stack["count"] == holder["count"] == 5
    assert_true_time(stack["wait_ns"], json.loads(result.stdout))
    assert_true_time(holder["wait_ns"], json.loads(result.stdout))

    # The kernel's clock really is in use: a waiter reads it once, when it has the lock.
    result = run_without_cycle_counter(source, allocator, host("short_waits"), "holds", "failure")
    assert all(held["kernel_calls"] for role, held in holds_of(result) if role == "waiter")
