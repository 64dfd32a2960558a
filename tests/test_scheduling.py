"""Waiting that is the scheduler's doing is told apart from waiting that is the holder's."""
from pathlib import Path

import pytest

from harness import host, trace

ALLOCATORS = pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "tcmalloc"])


def need_scheduler_figures():
    figures = Path("/proc/thread-self/schedstat")
    if not figures.exists() or figures.read_text().split() == ["0", "0", "0"]:
        pytest.skip("the kernel does not say how long a thread waited for a CPU")


def shares(scenario, rivals, allocator):
    """The parts of all waiting, by their JSON names."""
    report = trace([host("scheduled"), scenario, rivals], allocator).report
    parts = {field: sum(holder[field] for holder in report["holders"])
             for field in ("long_ns", "preempted_ns")}
    parts |= {field: report["totals"][field] for field in ("ready_ns", "handoff_ns")}
    return {field: ns / report["totals"]["wait_ns"] for field, ns in parts.items()}


@ALLOCATORS
@pytest.mark.parametrize("scenario", ["holder-works", "holder-sleeps"])
def test_a_hold_of_the_holders_making_is_long_on_a_crowded_cpu(allocator, scenario):
    need_scheduler_figures()
    found = shares(scenario, 3, allocator)
    assert found["long_ns"] > 0.9 * (1 - found["handoff_ns"]) > 0.5


@ALLOCATORS
@pytest.mark.parametrize("scenario, rivals", [("holder-starves", 4), ("process-is-stopped", 0)])
def test_a_holder_that_could_not_run_is_not_blamed(allocator, scenario, rivals):
    need_scheduler_figures()
    found = shares(scenario, rivals, allocator)
    assert found["preempted_ns"] > 0.8 * (1 - found["handoff_ns"]) > 0.5


@ALLOCATORS
def test_a_woken_waiter_that_gets_no_cpu_is_ready(allocator):
    need_scheduler_figures()
    found = shares("waiter-starves", 0, allocator)
    assert found["ready_ns"] > 0.6 * found["handoff_ns"]
