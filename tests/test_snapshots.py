"""Several snapshots and windows of one process, in a merge or a diff."""
import json
import shutil
from pathlib import Path

from harness import report_of, waits_in
from phases import CAPTURE, snapshot, tell, window
from reports import SECOND, heapjam, made_snapshot, words


def test_merge_counts_each_wait_of_a_process_once(live):
    tell(live, "a 2 0")
    snapshot("earlier.json")
    tell(live, "b 3 0")
    later = snapshot("later.json")
    heapjam("report", "--base", "earlier.json", "-o", "window.json", "later.json")
    for files in (["earlier.json", "later.json"], ["later.json", "earlier.json"],
                  ["later.json"] * 2, ["window.json", "later.json", "earlier.json"]):
        merged = report_of(*files)
        assert "each wait counts once" in merged["remarks"].pop()
        assert merged == later
    assert report_of(CAPTURE, "earlier.json", CAPTURE)["totals"]["count"] == 5


def test_a_killed_hosts_last_window_counts_once_even_with_no_length(live):
    tell(live, "a 2 0")
    snapshot("earlier.json")
    tell(live, "b 1 0")
    last = window("earlier.json", CAPTURE)
    last["processes"][0].update(duration_ns=0, ending="unknown")
    for name in "last.json", "again.json":
        Path(name).write_text(json.dumps(last))
    joined = report_of("earlier.json", "last.json", "again.json")
    assert (waits_in(joined, "first_site"), waits_in(joined, "second_site")) == (2, 1)


def test_a_killed_hosts_capture_is_not_silently_added_to_its_own_window(live):
    snapshot("earlier.json")
    tell(live, "b 3 0")
    snapshot("later.json")
    heapjam("report", "--base", "earlier.json", "-o", "window.json", "later.json")
    live.kill()
    live.wait()
    assert "counted twice" in words("report", CAPTURE, "window.json")
    assert report_of(CAPTURE, "window.json", "later.json")["totals"]["count"] == 3


def test_a_copy_of_a_capture_does_not_stand_for_later_waits(live):
    tell(live, "a 2 0")
    shutil.copy(CAPTURE, "copy.capture")
    tell(live, "b 3 0")
    snapshot("later.json")
    assert report_of("copy.capture")["processes"][0]["ending"] == "unknown"
    assert report_of("copy.capture", "later.json")["totals"]["count"] == 5


def test_snapshots_are_recognised_inside_a_merge():
    made_snapshot("early.json", 1, 1)
    made_snapshot("late.json", 3, 3)
    heapjam("report", "-o", "fleet.json", made_snapshot("middle.json", 2, 2),
            made_snapshot("other.json", 2, 100, host="b"))
    for other in "early.json", "fleet.json":
        assert report_of(other, "fleet.json")["totals"]["count"] == 102
    assert "counted twice" in words("report", "fleet.json", "late.json")
    assert "counted twice" not in words("report", "fleet.json")


def test_start_that_a_tool_has_rounded_still_matches():
    rounded = made_snapshot("b.json", 2, 2, start_realtime_ns=1_700_000_000 * SECOND + 128)
    assert report_of(made_snapshot("a.json", 1, 1), rounded)["totals"]["count"] == 2


def test_diff_compares_a_snapshot_with_the_time_after_it():
    files = made_snapshot("a.json", 100, 100), made_snapshot("b.json", 101, 600)
    diff = json.loads(heapjam("diff", "-f", "json", *files))
    assert [diff[side]["count_per_second"] for side in ("before", "after")] == [1, 500]
    assert "snapshots of one process" in words("diff", *files)
    assert json.loads(heapjam("diff", "-f", "json", *files[::-1]))["before"]["count"] == 500
