"""The HTML report, in a real browser."""
import json
from pathlib import Path

import pytest
from pytest import approx

from browser import opened_browser
from harness import host, trace
from reports import (BLIND, SECOND, TWO_ALLOCATORS, UNSAFE, costly_kernel, frame, heapjam, stack,
                     write_hostile_report, write_report)

SHOP = [stack("parse serve main", 60, wait_ns=1000),
        stack("evict serve main", 30, wait_ns=8000, operation="free"),
        stack("flush main", 10, wait_ns=1000)]

# Twelve lines with many short waits, and line 120 with one that is 88% of the waiting.
STALL = [*(stack([frame("handle", line=line), frame("main")], 100, 1000) for line in range(11, 23)),
         stack([frame("handle", line=120), frame("main")], 1, 88000)]

PUT = "void shop::Cache<shop::Quote>::put(std::string const&)"


def put_under(library_function, count, line):
    return stack([frame(library_function, file="/usr/include/c++/12/bits/stl_vector.h"),
                  frame(PUT, file="/src/shop/orders.cpp", line=line, inlined=True), frame("main")],
                 count)


ORDERS = [put_under("std::vector<char>::resize(unsigned long)", 40, 20),
          put_under("std::vector<char>::reserve(unsigned long)", 30, 22),
          put_under("std::vector<char>::push_back(char&&)", 20, 22), SHOP[2]]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with opened_browser(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def show(browser):
    def show_report(report, *arguments, **options):
        heapjam("report", "-o", "page.html", *arguments, report)
        browser.open("page.html", **options)
        return browser
    yield show_report
    assert browser.problems() == []


def shares(page):
    """The share of the graph's width that each labelled box has."""
    return dict(page.each(".box", "[e.textContent, e.offsetWidth / e.parentNode.offsetWidth]"))


def share(fraction):
    return approx(fraction, abs=0.005)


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


def test_widths_follow_count_or_time(show):
    page = show(write_report("in.json", SHOP))
    assert (shares(page)["parse"], shares(page)["serve"]) == (share(0.6), share(0.9))
    page.click("#measure label", "Time")
    assert (shares(page)["parse"], shares(page)["evict"]) == (share(0.1), share(0.8))
    assert shares(show("in.json", "--sort", "wait"))["evict"] == share(0.8)


def test_graph_can_start_from_the_allocator(show):
    page = show(write_report("in.json", SHOP))
    page.click("#order label", "Allocator first")
    assert page.each(".box", "e.textContent")[:3] == ["all waits", "malloc", "free"]
    assert shares(page)["malloc"] == share(0.7)


def test_click_zooms_in_and_out(show):
    page = show(write_report("in.json", SHOP))
    page.click(".box", "evict")
    assert shares(page)["evict"] == share(1) and "parse" not in shares(page)
    page.click(".box", "serve")
    assert shares(page)["parse"] == share(2 / 3) and "flush" not in shares(page)
    page.press("Escape")
    assert shares(page)["flush"] == share(0.1)


def test_search_marks_frames_and_counts_each_wait_once(show):
    page = show(write_report("in.json", SHOP))
    page.press("/", *"SE")
    # Every frame's module is "server".
    assert "Matched: 100 waits" in page.text("#status")
    page.press("Escape", *"EVI")
    assert page.each(".match", "e.textContent") == ["evict"]
    assert "30 waits (30%)" in page.text("#status")


def test_tooltip_has_the_whole_name_and_the_figures(show):
    name = "shop::Cart<std::vector<int> >::add(std::string const&)"
    page = show(write_report("in.json", [stack([frame(name, line=77, inlined=True)], 3), SHOP[2]]))
    page.point_at(".box", "shop::Cart::add")
    for part in name, "shop.c:77", "inlined", "3 waits (23.1%)":
        assert part in page.text("#tooltip")


def test_theme_follows_the_system_and_the_button(show):
    def is_dark(page):
        ground, ink = (float(page.evaluate(f"getComputedStyle(document.body).{part}").split()[1])
                       for part in ("backgroundColor", "color"))
        assert abs(ground - ink) > 0.5
        return ground < ink

    write_report("in.json", SHOP)
    for scheme in "light", "dark":
        page = show("in.json", scheme=scheme)
        assert is_dark(page) == (scheme == "dark")
        page.click("#theme")
        assert is_dark(page) != (scheme == "dark")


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
    assert "system calls took" in page.text("#verdict h2")
    assert "madvise\t100" in page.text("#kernel") and "empty_heap" in page.text("#kernel-stacks")
    assert {"all system calls", "empty_heap", "free", "madvise"} <= set(shares(page))
    assert page.texts("#role label") == []


def test_waits_that_matter_lead_and_system_calls_are_a_choice(show):
    holder = stack("trim main", 2, 1000, kernel_ns=750)
    page = show(write_report("in.json", [stack("parse main", 60, SECOND)], holders=[holder],
                             **costly_kernel()))
    assert "60 waits" in page.text("#verdict h2") and "system calls took" in page.text("#verdict")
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


def test_each_of_ten_thousand_stacks_can_be_reached(show):
    middle = " ".join(f"layer{depth}" for depth in range(28))
    stacks = [stack(f"leaf {middle} handler{i} main", 1) for i in range(10000)]
    page = show(write_report("in.json", stacks))
    assert len(page.each(".box", "0")) < 1000
    assert sum(page.each(".group", "e.offsetWidth / e.parentNode.offsetWidth")) == approx(1, 0.05)
    page.press("/", *"handler7531")
    assert "Matched: 1 wait " in page.text("#status")
    page.click(".group.leads")
    page.click(".group ~ .group.leads")
    page.click(".match")
    assert shares(page)["handler7531"] == shares(page)["leaf"] == share(1)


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


def words(texts):
    return [" ".join(text.split()) for text in texts]


def fragment(page):
    return page.evaluate("location.hash")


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


def test_frame_shows_each_of_its_lines_with_its_share(show):
    page = show(write_report("in.json", STALL))
    page.click("#measure label", "Time")
    page.point_at(".box", "handle")
    assert words(page.texts("#tooltip .row"))[:2] == ["shop.c:120 88%", "shop.c:11 1%"]
    page.click(".box", "handle")
    page.click("#lines .more")
    assert words(page.texts("#lines .row")) == [
        "shop.c:120 88%", *(f"shop.c:{line} 1%" for line in range(11, 23))]
    page.click("#measure label", "Count")
    assert words(page.texts("#lines .row"))[0] == "shop.c:11 8.3%"


@pytest.mark.parametrize("query, waits", [
    ("Cache::put", 90), ("shop::Cache<shop::Quote>::put(...)", 90), ("orders.cpp:22", 50),
    ("shop/orders.cpp:20", 40), ("shop::Cache::put (orders.cpp:22)", 50)])
def test_search_finds_labels_as_displayed_and_lines(show, query, waits):
    page = show(write_report("in.json", ORDERS))
    page.press("/", *query)
    assert page.texts(".match") == ["shop::Cache::put"]
    assert f"Matched: {waits} waits" in page.text("#status")
    page.press("Enter")
    assert page.text("#panel > .name") == PUT and page.focused() == "shop::Cache::put, 90%"


def test_search_for_a_line_marks_only_the_frames_at_that_line(show):
    page = show(write_report("in.json", [*STALL, stack([frame("handle", line=1)], 300)]))
    page.press("/", *"shop.c:12")
    assert "Matched: 100 waits" in page.text("#status") and page.texts(".match") == ["handle"]
    page.press("5")
    assert page.text("#status") == "No frame matches." and page.texts(".match") == []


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


@pytest.mark.parametrize("has_clipboard_api", [True, False])
def test_any_stack_can_be_copied_as_clean_text(show, has_clipboard_api):
    def copy(where):
        page.click(f"{where} .copy")
        page.wait_until(f"document.querySelector('{where} .copy').textContent === 'Copied'")
        return page.paste()

    page = show(write_report("in.json", [*ORDERS, *STALL]))
    if not has_clipboard_api:
        page.evaluate("delete Navigator.prototype.clipboard")
    page.click(".box", "shop::Cache::put")
    page.click("#lines .row", "orders.cpp:22")
    page.click("#stack button", "›")
    assert page.text("#stack h3") == "Stack 2 of 2"
    assert copy("#stack") == ("20 waits (1.5%), 20 us of waiting (10.5%)\n"
                              "    malloc\n"
                              "    std::vector<char>::push_back(char&&)  stl_vector.h:10\n"
                              f"    {PUT}  orders.cpp:22 (inlined)\n"
                              "    main  shop.c:10\n")
    page.click("#waiters summary")
    assert copy("#waiters").splitlines()[1:] == [
        "    malloc", "    handle  shop.c:11", "    main  shop.c:10"]
    page.evaluate("getSelection().selectAllChildren(document.querySelector('#waiters ol'))")
    assert page.evaluate("String(getSelection())").split() == [
        "handle", "shop.c:11", "main", "shop.c:10"]


def test_listed_stack_can_be_shown_in_the_graph(show):
    page = show(write_report("in.json", SHOP, holders=[stack("trim main", 2, 1000)]))
    page.click("#holders summary")
    page.click("#holders .action", "Show")
    assert page.texts(".box") == ["all waiting, by holder", "main", "trim", "malloc"]


def test_address_keeps_the_view_for_links_back_and_forward(show):
    def seen():
        return (page.texts("label:has(:checked)"), page.each("#search", "e.value"),
                page.texts(".box"), page.texts(".match"), page.text("#panel"))

    page = show(write_report("in.json", [*SHOP, *ORDERS], holders=[stack("trim main", 2, 1000)]))
    views = [(fragment(page), seen())]
    for act in (lambda: page.click("#measure label", "Time"), lambda: page.click(".box", "serve"),
                lambda: page.press("/", *"evi"), lambda: page.click("#code label", "Your"),
                lambda: page.click("#order label", "Allocator"), lambda: page.click(".box", "free"),
                lambda: page.click("#role label", "Holders")):
        act()
        assert seen() != views[-1][1]
        views.append((fragment(page), seen()))
    for steps, expected in (-1, views[-2::-1]), (1, views[1:]):
        for view in expected:
            page.go(steps)
            assert (fragment(page), seen()) == view
    for address, view in views[2::2]:
        assert page.problems() == []
        page.open("page.html", fragment=address)
        assert seen() == view


def test_link_finds_its_frame_in_a_later_report_or_says_that_it_is_gone(show):
    page = show(write_report("in.json", SHOP))
    page.click(".box", "evict")
    link = fragment(page)
    show(write_report("in.json", [stack("other main", 500), *SHOP]), fragment=link)
    assert page.text("#panel > .name") == "evict"
    show(write_report("in.json", SHOP[::2]), fragment=link)
    assert "does not have the frame" in page.text("#status") and "parse" in shares(page)


def test_malformed_address_leaves_a_working_page(show):
    page = show(write_report("in.json", SHOP))
    for address in ("#%", "#role=holders&measure=]&order=__proto__&code=own", "#frame=999999-zz",
                    "#frame=0-0&group=0-99", "#frame=0-0&group=1-0", "#frame=-1&group=x", "#flame",
                    "#search=%3Cimg%20src=x%3E(%E0%A4%A&__proto__=1&constructor=2"):
        page.open("page.html", fragment=address)
        assert shares(page)["parse"] == share(0.6) and page.problems() == [], address
    page.evaluate("location.hash = 'measure=time'")
    page.wait_until("document.documentElement.classList.contains('by-time')")
    assert shares(page)["evict"] == share(0.8)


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


def test_keyboard_reaches_every_frame_and_keeps_its_focus(show):
    page = show(write_report("in.json", [stack("parse main", 10**6), stack("tiny main", 2),
                                         stack("tinier main", 1)]))
    page.press("/", "Tab")
    assert page.focused() == "all waits, 100%"
    page.press("ArrowDown", "ArrowDown", "ArrowRight")
    assert page.focused() == "2 small frames, <0.1%" and "3 waits" in page.text("#tooltip")
    page.press("Enter", "ArrowDown", "ArrowRight", "Enter")
    assert page.focused() == "tinier, <0.1%" and page.text("#panel > .name") == "tinier"
    page.resize(1100, 900)
    page.wait_until("document.querySelector('.box').offsetWidth < 700")
    assert page.focused() == "tinier, <0.1%"
    page.press("Tab")
    assert page.focused() == "Close, and zoom out"
    page.go(-1)
    assert page.evaluate("document.activeElement.classList.contains('box')")
    page.press("Escape", "ArrowUp", "ArrowLeft")
    assert page.focused() == "all waits, 100%" and page.texts("#panel") == []


def test_finger_reaches_frames_too_narrow_to_tap(show):
    page = show(write_report("in.json", [stack("parse main", 10**6), stack("tiny main", 1),
                                         stack("lonely", 1)]), width=390, height=800, touch=True)
    assert min(page.each(".box", "e.offsetHeight")) >= 30
    page.tap(".box", "main")
    page.tap("#under .row", "tiny")
    assert shares(page)["tiny"] == share(1) and page.texts("#tooltip") == []
    page.tap("#panel > .action")
    page.tap(".box", "all waits")
    page.tap("#under .row", "lonely")
    assert shares(page)["lonely"] == share(1)


def test_tooltips_go_away(show):
    page = show(write_report("in.json", STALL), height=500)
    for dismiss in (lambda: page.point_at(".brand"), lambda: page.press("Escape"),
                    lambda: page.evaluate("scrollBy(0, 100)"), lambda: page.click(".box", "main")):
        page.point_at(".box", "handle")
        assert page.texts("#tooltip")
        dismiss()
        page.wait_until("document.getElementById('tooltip').hidden")
    for key in "Escape", "Tab":
        page.press("ArrowDown")
        assert page.texts("#tooltip")
        page.press(key)
        assert page.texts("#tooltip") == []


def test_merged_page_lists_its_processes_and_whose_each_finding_is(show):
    for pid, command, finding in (7, ["/bin/web", "--name", "a b"], "few-arenas"), (
            8, ["indexer"], "long-holder"):
        write_report(f"{pid}.json", [stack("parse main", 100 - pid, pid * SECOND)],
                     processes=[{"pid": pid, "command": command, "threads": 4, "ending": "exit",
                                 "duration_ns": SECOND}],
                     findings=[{"id": finding, "text": "So.", "pid": pid, "wait_ns": 7 * SECOND}])
    page = show("8.json", "7.json")
    assert page.texts("#processes code") == ["/bin/web --name 'a b'", "indexer"]
    page.click("#measure label", "Time")
    assert words(page.texts(".process"))[0] == (
        "indexer pid 8 4 threads, 1.0 s 92 waits 8.0 s of waiting avg. 8.00 threads waiting")
    assert words(page.texts("#findings li")) == [
        "Threads share too few arenas few-arenas In web (pid 7): So.",
        "One call holds the lock for long long-holder In indexer (pid 8): So."]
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


def test_page_has_only_the_controls_that_do_something(show):
    page = show(write_report("in.json", []), fragment="#role=kernel&frame=1-a&search=x")
    page.press("/", "Escape")
    assert "No waits" in page.text("#verdict") and page.texts("#flame") == []
    assert len(page.texts("button, input, summary")) == len(page.texts("#theme")) == 1
    assert show(write_report("in.json", SHOP)).texts("label") == [
        "Count", "Time", "Callers first", "Allocator first"]


def test_many_deep_stacks_of_equal_weight_make_few_boxes(show):
    middle = " ".join(f"layer{depth}" for depth in range(60))
    page = show(write_report("in.json", [stack(f"{middle} job{i} main", 1) for i in range(300)]))
    assert len(page.each(".box", "0")) < 5000
    page.click(".group")
    link, boxes = fragment(page), page.texts(".box")
    assert "layer0" in boxes and show("in.json", fragment=link).texts(".box") == boxes
