"""What the HTML report shows, in a real browser."""
import json
from pathlib import Path

import pytest

from harness import host, trace
from pages import ORDERS, SHOP, STALL, share, shares, words
from reports import (BLIND, SECOND, TWO_ALLOCATORS, UNSAFE, cheap_kernel, costly_kernel, cpu, frame,
                     heapjam, sampled, stack, write_hostile_report, write_report)


def test_real_run_shows_verdict_stacks_timeline_and_tables(show):
    report = trace([host("forced"), 7, 20]).report
    page = show("report.json")
    assert "7 waits for allocator locks" in page.text("#verdict")
    assert shares(page)["wait_in_malloc"] == share(1)
    assert "main arena\t7" in page.text("#locks")
    assert "KiB\t7" in page.text("#size-classes")
    assert "forced\t7" in page.text("#threads")
    bars = page.each("#bars div", "Number(e.title.match(/: (\\d+) wait/)[1])")
    assert sum(bars) == 7 and len(bars) > 7
    assert report["findings"]
    assert page.each("#findings h3 code", "e.textContent") == [f["id"] for f in report["findings"]]
    page.click("#role label", "Holders")
    assert "hold_lock" in shares(page)
    page.click(".box", "hold_lock")
    assert "Lock held: main arena" in page.text("#stack")
    assert "holding main arena" in page.text("#holders summary")


def test_waits_without_a_stack_have_their_share(show):
    page = show(write_report("in.json", SHOP, unattributed=100))
    assert (shares(page)["[no stack]"], shares(page)["main"]) == (share(0.5), share(0.5))


def test_unseen_allocator_does_not_read_as_no_contention(show):
    page = show(write_report("in.json", [], allocator=BLIND))
    assert BLIND["note"] in page.text("#caveats")
    assert page.text(".badge") == "INCONCLUSIVE" and "unknown" not in page.text("body").lower()
    assert "egligible" not in page.text("body")


def test_real_run_with_no_waits_opens_on_its_system_calls(show):
    trace([host("trimming_loop"), 100])
    page = show("report.json")
    assert "of the CPU time" in page.text("#verdict h2") and "taken again" in page.text("#costs")
    assert "madvise\t100" in page.text("#kernel") and "empty_heap" in page.text("#kernel-stacks")
    assert {"all system calls", "empty_heap", "free", "madvise"} <= set(shares(page))
    assert "Waiters" not in page.texts("#role label")


def test_own_work_opens_on_its_flame_graph(show):
    page = show(write_report("in.json", [], **cheap_kernel(),
                             **cpu(sampled("parse main", 75), sampled("load main", 25))))
    assert "40% of the CPU time" in page.text("#verdict h2")
    assert shares(page)["parse"] == share(0.75) and "parse" in page.text("#cpu-stacks")


def test_waits_that_matter_lead_and_system_calls_are_a_choice(show):
    holder = stack("trim main", 2, 1000, kernel_ns=750)
    page = show(write_report("in.json", [stack("parse main", 60, SECOND)], holders=[holder],
                             **costly_kernel()))
    assert "were waiting" in page.text("#verdict h2") and "60 waits" in page.text("#costs")
    assert shares(page)["parse"] == share(1) and "trim" not in shares(page)
    assert "(75%), it was in system calls" in page.each("#holders", "e.textContent")[0]
    page.click("#role label", "System calls")
    assert (shares(page)["trim"], shares(page)["mmap"]) == (share(0.9), share(0.1))
    page.click("#measure label", "Time")
    page.point_at(".box", "madvise")
    assert "900 calls (90%), 150 ms in calls (75%), 900 MiB given back" in page.text("#tooltip")


def test_system_calls_that_were_not_measured_do_not_read_as_none(show):
    page = show(write_report("in.json", SHOP))
    assert "not measured" in page.text("#kernel")


def test_findings_are_ready_to_use_and_several_allocators_are_told_apart(show):
    label = TWO_ALLOCATORS[1]["label"]
    fields = {"locks": [{"name": "bin 3", "count": 100, "allocator": label}],
              "findings": [{"id": "few-arenas", "text": "Try more.", "memory": "It takes more.",
                            "allocator": label, "environment": {"A": "b:1,c:2", "D": "e f"}}]}
    stacks = [{**each, "allocator": label} for each in SHOP]
    page = show(write_report("in.json", stacks, allocators=TWO_ALLOCATORS, **fields))
    assert page.text(".environment") == "A=b:1,c:2 D='e f'"
    assert "It takes more." in page.text("#findings")
    assert f"{label}, version 5.3.0\t100\t10 us\t100%\tall" in page.text("#allocators")
    for part in "#locks", "#waiters", "#findings":
        assert label in page.text(part)
    page = show(write_report("in.json", stacks, allocators=TWO_ALLOCATORS[1:], **fields))
    assert page.each("#allocators, .label", "0") == []


def test_hostile_names_stay_text(show):
    page = show(write_hostile_report("in.json"))
    assert page.evaluate("document.title").startswith("heapjam: ")
    assert page.each("script", "e.id") == ["data", ""] and page.each("img", "0") == []
    page.click(".box.operation")
    page.point_at(".box.operation")
    for part in ("#locks", "#threads", "#caveats", "#findings", "#waiters", "#tooltip", "h1",
                 "#kernel", "#kernel-stacks", "#allocators", "#panel", "#processes"):
        text = "".join(page.each(part, "e.textContent"))
        assert "<!--<img src=x>&amp;{{data}}%s%n;e\\x0af" in text, part
        assert not UNSAFE.search(text), part


def test_all_but_the_graph_works_without_scripts(show):
    page = show(write_report("in.json", SHOP), scripts=False)
    assert "100 waits" in page.text("#verdict") and "parse" in page.text("#waiters")
    assert page.each(".box", "0") == []


def test_narrow_window_needs_no_sideways_scrolling(show):
    page = show(write_hostile_report("in.json"), width=390, touch=True)
    page.tap(".box.operation")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@pytest.mark.parametrize("sort, other", [("count", "Time"), ("wait", "Count")])
def test_tables_and_stacks_rank_by_the_chosen_measure(show, sort, other):
    rows = [{"name": "often", "count": 1200, "wait_ns": 12000},
            {"name": "long", "count": 1, "wait_ns": 88000}]
    page = show(write_report("in.json", STALL, locks=rows, threads=rows), "--sort", sort)
    for _ in range(2):
        by_time = page.text("#measure label:has(:checked)") == "Time"
        for table in "#locks", "#threads":
            assert page.texts(f"{table} td:first-child")[0] == ("long" if by_time else "often")
        assert ("88 us\t88%" in page.text("#locks")) == by_time
        places = page.texts("#waiters summary .place")
        assert len(places) == 10 and ("shop.c:120" in places) == by_time
        assert (places[0] == "shop.c:120") == by_time
        assert ("shop.c:120" in page.text("#waiters .note")) != by_time
        page.click("#measure label", other)
    assert page.text("#measure label:has(:checked)") == other


def test_own_code_leads_the_lists_and_can_fill_the_graph(show):
    page = show(write_report("in.json", ORDERS))
    assert page.texts("#waiters .site")[0] == "malloc in shop::Cache::put orders.cpp:20"
    assert words(page.texts("#call-sites tbody tr"))[0] == (
        "shop::Cache::put orders.cpp:22 50 50 us 50% 2")
    assert len(page.texts(".box.faint")) == 3
    page.click("#code label", "Your code")
    assert set(shares(page)) == {"all waits", "main", "shop::Cache::put", "flush", "malloc"}
    page.click("#call-sites .link")
    assert "Matched: 50 waits" in page.text("#status")


def test_numbered_threads_are_one_pool(show):
    threads = [{"name": f"http-{i}", "count": 25, "wait_ns": 2500, "threads": 1} for i in range(4)]
    page = show(write_report("in.json", SHOP, threads=threads))
    assert words(page.texts("#threads tbody tr")) == ["http-* 100 10 us 100% 4"]


def test_holders_shares_are_of_all_waiting_as_in_the_text(show):
    write_report("in.json", SHOP, holders=[stack("trim main", 1, 1900), stack("log main", 9, 200)])
    report = json.loads(Path("in.json").read_text())
    report["totals"]["handoff_ns"] = 7000
    Path("in.json").write_text(json.dumps(report))
    assert "1.9 us of waiting (19%)" in heapjam("report", "in.json")
    page = show("in.json")
    assert "1.9 us (19%)" in page.texts("#holders summary")[0]
    assert "(70%)" in page.text("#holders > .footnote")
    page.click("#role label", "Holders")
    assert page.text("#measure label:has(:checked)") == "Time"
    assert [shares(page)[name] for name in ("trim", "[hand-off]", "[holder not recorded]")] == [
        share(0.19), share(0.7), share(0.09)]
    page.point_at(".box", "trim")
    assert "1.9 us of waiting (19%), 1 hold" in page.text("#tooltip")
    page.point_at(".box", "[hand-off]")
    assert "the lock was free" in page.text("#tooltip")
    page.click("#role label", "Waiters")
    assert page.text("#measure label:has(:checked)") == "Count"


@pytest.mark.parametrize("width", [390, 950])
def test_file_and_line_stay_visible_beside_long_names(show, width):
    frames = [frame("warehouse::" * 12 + "put", file="inventory_cache.cpp", line=1234)] * 3
    page = show(write_report("in.json", [stack(frames, 123456), stack(frames[:2], 5)]), width=width)
    page.click("#waiters summary")
    page.click(".box", "warehouse")
    is_on_top = """(e.scrollIntoView({block: "center"}), [...e.getClientRects()].every(
        r => [r.left + 1, r.right - 1].every(
            x => document.elementFromPoint(x, r.top + 5) == e)))"""
    for places in (".site .place", "[open] li .place", "#lines .name", "#stack small:not(:empty)"):
        assert "inventory_cache.cpp:1234" in page.text(places)
        assert set(page.each(places, is_on_top)) == {True}, places


def test_merged_page_lists_its_processes_and_whose_each_finding_is(show):
    for pid, command, finding in (7, ["/bin/web", "--name", "a b"], "few-arenas"), (
            8, ["indexer"], "long-holder"):
        write_report(f"{pid}.json", [stack("parse main", 100 - pid, pid * SECOND)],
                     processes=[{"pid": pid, "command": command, "threads": 4, "ending": "exit",
                                 "duration_ns": SECOND}],
                     findings=[{"id": finding, "text": "So.", "pid": pid, "wait_ns": 7 * SECOND}])
    page = show("8.json", "7.json")
    assert page.texts("#processes code") == ["indexer", "/bin/web --name 'a b'"]
    assert words(page.texts(".process"))[0].startswith(
        "indexer pid 8 4 threads, 1.0 s 92 waits, 8.0 s of waiting")
    assert words(page.texts("#findings li")) == [
        "Threads share too few arenas few-arenas In web: So.",
        "One call holds the lock for long long-holder In indexer: So."]
    assert show("7.json").texts(".source") == []


def test_worst_phase_is_shaded_in_the_timeline(show):
    bars = [{"count": 50, "wait_ns": 2 * SECOND} if 40 <= i < 44 else {"count": 0, "wait_ns": 0}
            for i in range(100)]
    page = show(write_report("in.json", [stack("parse main", 200, 8 * SECOND)], seconds=100,
                             timeline={"interval_ns": SECOND, "intervals": bars}), touch=True)
    assert "worst phase" in page.text("#verdict") and "worst phase" in page.text("#timeline")
    assert page.each("#bars div", "e.className") == [
        "worst" if bar["count"] else "" for bar in bars]
    page.tap(".worst")
    assert page.text("#bar") == "From 40.0 s: 50 waits, 2.0 s of waiting"
