"""The HTML report's controls, in a real browser: zooming, search, links, keys and touch."""
import pytest
from pytest import approx

from harness import HEAPJAM, run
from pages import ORDERS, PUT, SHOP, STALL, share, shares, words
from reports import SECOND, frame, heapjam, stack, write_report


def fragment(page):
    return page.evaluate("location.hash")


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
    for part in name, "shop.c:77", "inlined", "3 waits (23%)":
        assert part in page.text("#tooltip")


@pytest.mark.parametrize("count, wait_ns, figures", [
    (125, 1250, ("(12%)", "1.2 us")), (375, 1750, ("(38%)", "1.8 us")),
    (9, 10500, ("(<1%)", "10 us")), (991, 999_500, ("(>99%)", "1.0 ms")),
    (123, 599_500_000_000, ("(12%)", "10.0 min"))])
def test_graph_rounds_as_the_text_report_does(show, count, wait_ns, figures):
    report = write_report("in.json", [stack("parse main", count, wait_ns),
                                      stack("evict main", 1000 - count, 10**6)])
    page = show(report, "--sort", "count")
    page.press("/", *"parse")
    text = run([HEAPJAM, "report", report]).stdout
    for figure in figures:
        assert figure in text and figure in page.text("#status")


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
    assert words(page.texts("#lines .row"))[0] == "shop.c:11 8%"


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
    assert copy("#stack") == ("20 waits (2%), 20 us of waiting (10%)\n"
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


def test_keyboard_reaches_every_frame_and_keeps_its_focus(show):
    page = show(write_report("in.json", [stack("parse main", 10**6), stack("tiny main", 2),
                                         stack("tinier main", 1)]))
    page.press("/", "Tab")
    assert page.focused() == "all waits, 100%"
    page.press("ArrowDown", "ArrowDown", "ArrowRight")
    assert page.focused() == "2 small frames, <1%" and "3 waits" in page.text("#tooltip")
    page.press("Enter", "ArrowDown", "ArrowRight", "Enter")
    assert page.focused() == "tinier, <1%" and page.text("#panel > .name") == "tinier"
    page.resize(1100, 900)
    page.wait_until("document.querySelector('.box').offsetWidth < 700")
    assert page.focused() == "tinier, <1%"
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


def two_programs():
    """With the same code. None of the helper's stacks is among the first ten."""
    for pid, name, weight in (7, "web", 1000), (8, "helper", 1):
        write_report(f"{name}.json", [
            stack([frame("handle", line=line), frame("main")], weight * line, weight * line * 10**6)
            for line in range(11, 23)],
            processes=[{"pid": pid, "command": [name], "threads": 4, "duration_ns": SECOND}],
            locks=[{"name": "main arena", "count": 198 * weight}],
            findings=[{"id": "few-arenas", "text": "So.", "pid": pid, "wait_ns": 100 * SECOND}])
    heapjam("report", "-o", "both.json", "web.json", "helper.json")
    return "both.json"


def test_choosing_a_program_limits_the_graph_and_the_lists(show):
    page = show(two_programs())
    assert set(page.texts("#waiters .program")) == {"web"} and len(page.texts("#findings li")) == 2
    page.click(".process .link", "helper")
    for _ in range(2):
        assert shares(page)["helper"] == share(1) and "web" not in shares(page)
        assert page.texts("#waiters .program") == ["helper"] * 10
        assert page.texts("#locks .program") == ["helper"]
        assert page.texts(".source") == ["In helper:"]
        assert page.texts("#processes code") == page.each("#program", "e.value") == ["helper"]
        page.open("page.html", fragment=fragment(page))
    page.evaluate("document.getElementById('program').focus()")
    page.press("ArrowUp")
    assert set(page.texts("#waiters .program")) == {"web"} and "helper" not in shares(page)


def test_search_finds_programs_locks_and_whole_rows(show):
    page = show(two_programs())
    page.press("/", *"helper")
    assert "Matched: 198 waits" in page.text("#status")
    holder = stack("trim main", 2, 1000, locks=[{"name": "arena 3", "count": 2}])
    page = show(write_report("in.json", SHOP, holders=[holder],
                             threads=[{"name": "http", "count": 100}]))
    page.press("/", *page.texts("#waiters .site")[1])
    assert "Matched: 30 waits" in page.text("#status")
    page.press("Escape", *"http")
    assert "a row does under Waits by thread name" in page.text("#status")
    page.press("Escape", *"arena 3")
    assert page.text("#status") == "No match in this view, but there is one under Holders."
    page.press("Enter")
    assert "Lock held: arena 3" in page.text("#stack")


def test_search_says_when_its_match_is_in_another_view(show):
    page = show(write_report("in.json", ORDERS), fragment="#code=own&search=push_back")
    page.click("#status button", "All frames")
    assert "Matched: 20 waits" in page.text("#status")
    page = show(two_programs(), fragment="#program=web&search=helper")
    assert page.text("#status button") == "All programs"


def test_the_very_stack_is_opened_linked_and_copied(show):
    def place():
        return page.texts("#stack li small")[1]

    page = show(write_report("in.json", STALL))
    for row in range(10):
        where = f"#waiters details:nth-child({row + 1})"
        page.click(f"{where} summary")
        page.click(f"{where} .action", "Show")
        assert place() == page.text(f"{where} summary .place") == f"shop.c:{11 + row}"
    page.click("#stack button", "›")
    page.open("page.html", fragment=fragment(page))
    assert place() == "shop.c:21"
    page.press("/", *"shop.c:17", "Enter")
    assert place() == "shop.c:17"
    page.click("#stack .copy")
    page.wait_until("document.querySelector('#stack .copy').textContent === 'Copied'")
    assert "handle  shop.c:17" in page.paste()
    link = fragment(page)
    show(write_report("in.json", STALL[:3]), fragment=link)
    assert "does not have the stack" in page.text("#status")


def test_a_call_site_has_the_same_figures_after_a_click(show):
    """Its line is a caller in other stacks too, and its name is a part of another's."""
    page = show(write_report("in.json", [
        stack("put serve main", 10), stack("put main", 8), stack("grow put main", 36),
        stack("put_all main", 46)]))
    assert "put shop.c:10 18 18 us 18% 2" in words(page.texts("#call-sites tbody tr"))
    page.click("#call-sites .link", "put shop")
    for _ in range(2):
        assert page.text("#status") == "Matched: 18 waits (18%), 18 us of waiting (18%)"
        page.open("page.html", fragment=fragment(page))


def test_timeline_opens_on_the_time_lost_and_keys_reach_it_and_the_setting(show):
    def tallest():
        heights = page.each("#bars div", "parseFloat(getComputedStyle(e, '::after').height)")
        return heights.index(max(heights))

    bars = [{"count": 100, "wait_ns": SECOND // 3}] * 10
    bars[6] = {"count": 1, "wait_ns": 7 * SECOND}
    page = show(write_report(
        "in.json", [stack("parse main", 901, 10 * SECOND)], seconds=10,
        timeline={"interval_ns": SECOND, "intervals": bars},
        findings=[{"id": "few-arenas", "text": "So.", "environment": {"A": "b c"}}]))
    assert tallest() == 6
    page.evaluate("document.getElementById('theme').focus()")
    page.press("Tab")
    assert page.focused() == "Copy setting"
    page.press("Enter")
    page.wait_until("document.activeElement.textContent === 'Copied'")
    assert page.paste() == "A='b c'"
    page.press("/", "Tab", "Tab", "Tab")
    assert page.focused() == page.text("#bar") == "From 6.0 s: 1 wait, 7.0 s of waiting"
    page.press("ArrowRight")
    assert page.text("#bar").startswith("From 7.0 s")
    page.press("Home")
    assert page.text("#bar").startswith("From 0 ns")
    page.click("#heights label", "Waits")
    assert tallest() == 0
