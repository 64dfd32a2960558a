"""The verdict names a part of the run that is much worse than the rest."""
import time

import pytest

from harness import report_of, wait_until
from phases import CAPTURE, snapshot, tell
from reports import MS, SECOND, cheap_kernel, cpu, heapjam, stack, write_report


def made_run(interval_ns, lost, threads=4):
    """`lost` has the threads that waited in each interval."""
    intervals = [{"count": 100, "wait_ns": int(each * interval_ns)} for each in lost]
    wait_ns = sum(interval["wait_ns"] for interval in intervals)
    return report_of(write_report(
        "run.json", [stack("work main", 100 * len(lost), wait_ns)],
        processes=[{"pid": 1, "threads": threads, "duration_ns": interval_ns * len(lost)}],
        timeline={"interval_ns": interval_ns, "intervals": intervals}, **cheap_kernel(), **cpu()))


@pytest.mark.parametrize("interval_ns, lost, severity, phase", [
    (100 * MS, [0.01] * 70 + [0.4, 0.3, 0.5, 0.32] * 3 + [0.01] * 18, "moderate",
     {"start_ns": 7 * SECOND, "duration_ns": 1200 * MS, "threads_lost": 0.38,
      "severity": "severe"}),
    (5000 * SECOND, [0] * 99 + [0.05], "negligible",
     {"start_ns": 495000 * SECOND, "duration_ns": 5000 * SECOND, "threads_lost": 0.05,
      "severity": "moderate"}),
    (MS, [3] * 8 + [0] * 92, "severe", None),  # a burst at the start
    (500 * MS, [0.04] + [0] * 99, "negligible", None),  # the same, in a longer run
    (SECOND, [0.2, 0.3] * 50, "severe", None)])
def test_verdict_names_a_phase_that_is_much_worse(interval_ns, lost, severity, phase):
    verdict = made_run(interval_ns, lost)["verdict"]
    assert (verdict["severity"], verdict["worst_phase"]) == (severity, phase)
    assert ("worst phase" in verdict["text"]) == bool(phase)
    assert not phase or "worth your attention" not in verdict["text"]


def test_real_phase_is_found_where_it_was(live):
    time.sleep(1)
    start_ns = snapshot("a.json")["processes"][0]["duration_ns"]
    tell(live, "a 1 400")
    end_ns = snapshot("a.json")["processes"][0]["duration_ns"]
    phase = wait_until(lambda: report_of(CAPTURE)["verdict"]["worst_phase"])
    assert start_ns < phase["start_ns"] + phase["duration_ns"] / 2 < end_ns
    assert phase["severity"] == "severe"


def test_the_last_row_of_the_timeline_counts_only_the_time_that_the_run_lasted():
    """One thread waits throughout. The run ends half way through its last interval."""
    waits = [100 * MS] * 40 + [50 * MS]
    write_report("run.json", [stack("work main", 4100, sum(waits))], seconds=4.05, timeline={
        "interval_ns": 100 * MS, "intervals": [{"count": 100, "wait_ns": each} for each in waits]})
    rows = heapjam("report", "run.json").partition("Waits over time")[2].splitlines()
    assert len({tuple(row.split()[-2:]) for row in rows if "#" in row}) == 1
