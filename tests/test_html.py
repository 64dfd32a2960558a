"""The HTML report, in a real browser."""
import pytest
from pytest import approx

from browser import opened_browser
from harness import host, trace
from reports import (BLIND, SECOND, TWO_ALLOCATORS, UNSAFE, costly_kernel, frame, heapjam, stack,
                     write_hostile_report, write_report)

SHOP = [stack("parse serve main", 60, wait_ns=1000),
        stack("evict serve main", 30, wait_ns=8000, operation="free"),
        stack("flush main", 10, wait_ns=1000)]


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
    assert page.each("#findings h3", "e.textContent") == [f["id"] for f in report["findings"]]
    page.click("#role label", "Holders")
    assert "hold_lock" in shares(page)


def test_widths_follow_count_or_time(show):
    page = show(write_report("in.json", SHOP))
    assert (shares(page)["parse"], shares(page)["serve"]) == (share(0.6), share(0.9))
    page.click("#measure label", "Time")
    assert (shares(page)["parse"], shares(page)["evict"]) == (share(0.1), share(0.8))
    assert shares(show("in.json", "--sort", "wait"))["evict"] == share(0.8)


def test_graph_can_start_from_the_allocator(show):
    page = show(write_report("in.json", SHOP))
    page.click("#order label", "From allocator")
    assert page.each(".box", "e.textContent")[:3] == ["all waiters", "malloc", "free"]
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
    assert "not everything could be seen" in page.text("#graph")
    assert "egligible" not in page.text("body")
    assert show(write_report("in.json", [])).text("#graph") == "No waits."


def test_real_run_with_no_waits_opens_on_its_system_calls(show):
    trace([host("trimming_loop"), 100])
    page = show("report.json")
    assert "system calls took" in page.text("#verdict h2")
    assert "madvise\t100" in page.text("#kernel") and "empty_heap" in page.text("#kernel-stacks")
    assert {"all system calls", "empty_heap", "free", "madvise"} <= set(shares(page))
    page.click("#role label", "Waiters")
    assert page.text("#graph") == "No waits. The cost is in the system calls."


def test_waits_that_matter_lead_and_system_calls_are_a_choice(show):
    holder = stack("trim main", 2, 1000, kernel_ns=750)
    page = show(write_report("in.json", [stack("parse main", 60, SECOND)], holders=[holder],
                             **costly_kernel()))
    assert "60 waits" in page.text("#verdict h2") and "system calls took" in page.text("#verdict")
    assert shares(page)["parse"] == share(1) and "trim" not in shares(page)
    assert "calls caused 750 ns of that (75%)" in page.each("#holders", "e.textContent")[0]
    page.click("#role label", "System calls")
    assert (shares(page)["trim"], shares(page)["mmap"]) == (share(0.9), share(0.1))
    page.click("#measure label", "Time")
    page.point_at(".box", "madvise")
    assert "900 calls (90%), 150 ms in calls (75%), 900 MiB released" in page.text("#tooltip")


def test_system_calls_that_were_not_measured_do_not_read_as_none(show):
    page = show(write_report("in.json", SHOP))
    page.click("#role label", "System calls")
    assert "not measured" in page.text("#graph") and "not measured" in page.text("#kernel")


def test_findings_are_ready_to_use_and_several_allocators_are_told_apart(show):
    label = TWO_ALLOCATORS[1]["label"]
    fields = {"locks": [{"name": "bin 3", "count": 100, "allocator": label}],
              "findings": [{"id": "few-arenas", "text": "Try more.", "memory": "It takes more.",
                            "allocator": label, "environment": {"A": "b:1,c:2", "D": "e f"}}]}
    stacks = [{**each, "allocator": label} for each in SHOP]
    page = show(write_report("in.json", stacks, allocators=TWO_ALLOCATORS, **fields))
    assert page.text(".environment") == "A=b:1,c:2 D='e f'"
    assert "It takes more." in page.text("#findings")
    assert f"{label}, version 5.3.0\t100\t10 us\tfull" in page.text("#allocators")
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
    while page.each(".group.leads:not(.ancestor)", "0") and not page.each(".match", "0"):
        page.click(".group.leads:not(.ancestor)")
    page.click(".match")
    assert shares(page)["handler7531"] == shares(page)["leaf"] == share(1)


def test_hostile_names_stay_text(show):
    page = show(write_hostile_report("in.json"))
    assert page.evaluate("document.title").startswith("heapjam: ")
    assert page.each("script", "e.id") == ["data", ""] and page.each("img", "0") == []
    page.point_at(".box.operation")
    for part in ("#locks", "#threads", "#caveats", "#findings", "#waiters", "#tooltip", "h1",
                 "#kernel", "#kernel-stacks", "#allocators"):
        text = "".join(page.each(part, "e.textContent"))
        assert "<!--<img src=x>&amp;{{data}}%s%n;e\\x0af" in text, part
        assert not UNSAFE.search(text), part


def test_all_but_the_graph_works_without_scripts(show):
    page = show(write_report("in.json", SHOP), scripts=False)
    assert "100 waits" in page.text("#verdict") and "parse" in page.text("#waiters")
    assert page.each(".box", "0") == []


def test_narrow_window_needs_no_sideways_scrolling(show):
    page = show(write_hostile_report("in.json"), width=420)
    assert page.evaluate("document.documentElement.scrollWidth") <= 420
