"""heapjam diff."""
import json
import re

import pytest

from harness import HEAPJAM, host, run, trace
from reports import (BLIND, HOSTILE, MIB, SECOND, UNSAFE, cheap_kernel, costly_kernel, frame,
                     heapjam, stack, write_hostile_report, write_report)


def diff(*arguments):
    return json.loads(heapjam("diff", "--format", "json", *arguments))


def changes(*arguments, kind="stacks"):
    return [(s["frames"][0]["function"], s["change"]) for s in diff(*arguments)[kind]]


def write_pair():
    write_report("a.json", [stack("up main", 100), stack("down main", 900), stack("old main", 50),
                            stack("flat main", 100)], holders=[stack("trim main", 3)])
    write_report("b.json", [stack("up main", 300), stack("down main", 90), stack("new main", 70),
                            stack("flat main", 109)])
    return "a.json", "b.json"


def test_changes_are_told_apart_and_the_largest_comes_first():
    assert changes(*write_pair()) == [("down", "shrank"), ("up", "grew"), ("new", "appeared"),
                                      ("old", "went"), ("flat", "unchanged")]
    assert changes(*write_pair(), kind="holders") == [("trim", "went")]


def test_text_has_each_stack_under_its_change():
    text = heapjam("diff", *write_pair())
    for heading, figures, name in [("stack grew", "100 -> 300", "up"),
                                   ("stack appeared", "0 -> 70", "new"),
                                   ("stack shrank", "900 -> 90", "down"),
                                   ("stack went", "50 -> 0", "old"),
                                   ("holder went", "3 -> 0", "trim")]:
        assert re.search(rf"\n1 {heading}\n\n  malloc .* {figures} .*\n +{name} ", text)
    assert "flat" not in text and "1 stack changed by less than 10%" in text
    assert re.search(r"Waits +1,150 +569 +-51%", text)


def test_top_limits_the_text_and_says_so():
    write_report("a.json", [])
    write_report("b.json", [stack(f"site{i} main", i) for i in range(1, 10)])
    text = heapjam("diff", "--top", "2", "a.json", "b.json")
    assert "9 stacks appeared (showing 2)" in text
    assert re.findall(r"site\d", text) == ["site9", "site8"]


def test_stacks_match_after_a_rebuild_moves_lines_and_addresses():
    write_report("a.json", [stack([frame("f", line=1, offset=16)], 30),
                            stack([frame("f", line=2, offset=32)], 70)])
    write_report("b.json", [stack([frame("f", line=9, offset=99, module="/new/server")], 100)],
                 modules=[{"path": "/new/server", "build_id": "ff"}])
    [only] = diff("a.json", "b.json")["stacks"]
    assert (only["change"], only["before"]["count"]) == ("unchanged", 100)
    assert only["frames"][0]["line"] == 9


def test_two_real_builds_match(tmp_path):
    trace([host("forced"), 3])
    (tmp_path / "report.json").rename("before.json")
    trace([host("forced-fp"), 12])
    [found] = [s for s in diff("--totals", "before.json", "report.json")["stacks"]
               if s["frames"][0]["function"] == "wait_in_malloc"]
    assert (found["change"], found["before"]["count"], found["after"]["count"]) == ("grew", 3, 12)


def test_runs_of_different_lengths_are_compared_by_rate():
    write_report("a.json", [stack("steady", 100), stack("once", 100)], seconds=2)
    write_report("b.json", [stack("steady", 500), stack("once", 100)], seconds=10)
    assert dict(changes("a.json", "b.json")) == {"steady": "unchanged", "once": "shrank"}
    assert dict(changes("--totals", "a.json", "b.json")) == {"steady": "grew", "once": "unchanged"}
    found = diff("a.json", "b.json")
    assert [found[side]["duration_ns"] for side in ("before", "after")] == [2 * SECOND, 10 * SECOND]
    assert [found[side]["count_per_second"] for side in ("before", "after")] == [100, 60]
    text = heapjam("diff", "a.json", "b.json")
    assert re.search(r"Run length +2.0 s +10.0 s", text) and "--totals" in text


def test_runs_of_unknown_length_are_compared_by_totals():
    write_report("a.json", [stack("f", 1)], seconds=0)
    write_report("b.json", [stack("f", 5)])
    assert diff("a.json", "b.json")["per_second"] is False
    assert changes("a.json", "b.json") == [("f", "grew")]


def test_sort_wait_compares_time():
    write_report("a.json", [stack("f", 100, wait_ns=1000)])
    write_report("b.json", [stack("f", 10, wait_ns=9000)])
    assert changes("a.json", "b.json") == [("f", "shrank")]
    assert changes("--sort", "wait", "a.json", "b.json") == [("f", "grew")]


def test_an_unseen_allocator_is_not_shown_as_an_improvement():
    write_report("a.json", [stack("f", 100)], unattributed=20)
    write_report("b.json", [], allocator=BLIND)
    text = heapjam("diff", "a.json", "b.json")
    assert BLIND["note"] in text and "-100%" not in text
    assert re.search(r"with no stack +20 ", text)
    found = diff("a.json", "b.json")
    assert (found["after"]["coverage"], found["before"]["unattributed_count"]) == ("none", 20)


def test_system_calls_are_compared_apart_from_waits():
    write_report("a.json", [stack("f", 100)], **costly_kernel())
    write_report("b.json", [stack("f", 100)], **costly_kernel(3))
    found = diff("a.json", "b.json")
    assert changes("a.json", "b.json") == [("f", "unchanged")] and found["after"]["count"] == 100
    assert changes("a.json", "b.json", kind="kernel_stacks") == [("trim", "grew"), ("grow", "grew")]
    assert found["kernel_stacks"][0]["call"] == "madvise"
    assert found["kernel_stacks"][0]["after"] == {
        "count": 2700, "time_ns": 450_000_000, "released_bytes": 2700 * MIB,
        "count_per_second": 2700}
    assert [found[side]["kernel"]["count"] for side in ("before", "after")] == [1000, 3000]
    assert (found["kernel_change"], diff("b.json", "a.json")["kernel_change"]) == ("grew", "shrank")
    text = heapjam("diff", "a.json", "b.json")
    assert re.search(r"System calls +1,000 +3,000 +3.00x", text)
    assert re.search(r"2 system call stacks grew\n\n  madvise from free .* 900 -> 2,700 calls, .* "
                     r"900 MiB -> 2.6 GiB given back\n +trim ", text)


@pytest.mark.parametrize("scale, seconds, warning", [
    (3, 1, "rose, from"), (2, 2, "rose if both runs did the same work"), (1, 1, "is still severe"),
    (1, 0.5, "rose for the length of the run")])
def test_fewer_waits_do_not_hide_the_cost_in_the_kernel(scale, seconds, warning):
    write_report("a.json", [stack("f", 100, SECOND)], **costly_kernel())
    write_report("b.json", [], seconds, **costly_kernel(scale))
    above_table = heapjam("diff", "a.json", "b.json").split("Run length")[0]
    assert f"Waiting fell, but the allocator's cost in the kernel {warning}" in above_table


def test_negligible_system_calls_get_no_warning():
    write_report("a.json", [stack("f", 100, SECOND)], **cheap_kernel())
    write_report("b.json", [], **cheap_kernel())
    assert "allocator's cost" not in heapjam("diff", "a.json", "b.json")
    assert diff("a.json", "b.json")["kernel_change"] == "unchanged"


@pytest.mark.parametrize("old, files", [("after", ("new.json", "old.json")),
                                        ("before", ("old.json", "new.json"))])
def test_system_calls_that_were_not_measured_are_not_zero(old, files):
    write_report("new.json", [], **costly_kernel())
    write_report("old.json", [])
    text = heapjam("diff", *files)
    assert f"were not measured {old}" in text and "system call stack" not in text
    rows = text[text.index("System calls"):].split("\n\n")[0].splitlines()
    assert len(rows) > 5 and all("not measured" in row and "%" not in row for row in rows)
    found = diff(*files)
    assert found[old]["kernel"] == {"measured": False}
    assert (found["kernel_change"], found["kernel_stacks"]) == (None, None)


def test_a_setting_that_stops_real_trimming_shows(tmp_path):
    trace([host("trimming_loop"), 100])
    (tmp_path / "report.json").rename("before.json")
    trace([host("trimming_loop"), 100], env={"MALLOC_TRIM_THRESHOLD_": 64 * MIB})
    assert diff("--totals", "before.json", "report.json")["kernel_change"] == "shrank"
    assert ("empty_heap", "went") in changes("before.json", "report.json", kind="kernel_stacks")


def test_hostile_names_stay_text():
    files = (write_report("a.json", [], **cheap_kernel()),
             write_hostile_report("b\x1b[2J\n\udcff.json"))
    text = heapjam("diff", *files)
    assert "\\x1b]0;owned" in text and not UNSAFE.search(text)
    assert not UNSAFE.search(heapjam("diff", "--format", "json", *files))
    assert changes(*files) == [(HOSTILE, "appeared")]


def test_unreadable_side_is_named():
    result = run([HEAPJAM, "diff", write_report("a.json", []), "missing.json"])
    assert (result.status, result.stdout) == (1, "") and "missing.json" in result.stderr
