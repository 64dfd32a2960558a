"""The summary points at the program's own code, whatever library it allocates through."""
import re
from pathlib import Path

import pytest

from building import HOSTS, build, line_in, tool
from harness import HEAPJAM, WITH_STACKS, host, report_of, run, stacks_through, trace
from reports import SECOND, frame, heapjam, stack, write_report


def shown_stacks(summary):
    """The functions that are shown for each stack."""
    return [[re.split(" {3,}", line.strip())[0] for line in lines.splitlines()]
            for lines in re.findall(r"^#\d .*\n((?: {6}.*\n)+)", summary, re.M)]


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("options", ["-O0 -g", "-O0 -g0", "-O2 -g", "-O2 -g0"])
def test_cpp_templates_are_folded(compiler, options):
    summary = trace([build("containers.cpp", *options.split(), compiler=compiler)],
                    env=WITH_STACKS).stderr
    [functions] = [names for names in shown_stacks(summary) if "shop::Cache::put" in names]
    own = functions.index("shop::Cache::put")
    assert own <= 1 and all(name.startswith("std::vector::") for name in functions[:own])
    assert all(name.startswith("main::") for name in functions[own + 1:]), summary
    if options.endswith("-g"):
        assert re.search(rf"put +containers.cpp:{line_in('containers.cpp', 'put')}\b", summary)


@pytest.mark.parametrize("options", ["-g", "-Cdebuginfo=0", "-O -g", "-O",
                                     "-Csymbol-mangling-version=v0"])
def test_rusts_standard_crates_are_folded(options):
    tool("rustc", *options.split(), "-o", "host", "-L", host("libhost-support.a").parent,
         "-lstatic=host-support", HOSTS / "containers.rs")
    summary = trace(["./host"], env=WITH_STACKS).stderr
    stacks = [names for names in shown_stacks(summary) if "containers::Shelf::fill" in names]
    assert len(stacks) == 2, summary
    for functions in stacks:
        assert all(name.startswith("containers::") for name in functions[1:]), summary


@pytest.mark.parametrize("wrapper", ["xmalloc", "g_strnfill"])
def test_scattered_stacks_are_added_up_by_the_caller_of_the_wrapper(wrapper):
    glib = ["-DGLIB", *tool("pkg-config", "--cflags", "--libs", "glib-2.0").split()]
    summary = trace([build("wrapped.c", "-fno-optimize-sibling-calls",
                           *(glib if wrapper != "xmalloc" else []))], env=WITH_STACKS).stderr
    place = f"wrapped.c:{line_in('wrapped.c', 'load_item')}"
    assert re.search(rf"call site.*\n +load_item +{place} +\d+% of waits", summary)
    assert [wrapper, "load_item"] in [names[:2] for names in shown_stacks(summary)]
    assert "start_thread" not in summary and "clone" not in summary


def test_a_pool_is_one_row_in_text_and_keeps_its_names_in_json():
    report = trace([host("wrapped")]).report
    assert {f"http-worker-{i}" for i in range(8)} <= {each["name"] for each in report["threads"]}
    text = heapjam("report", "report.json")
    assert re.search(r"\n  http-worker-\* +8 .* 8\n", text) and "http-worker-0" not in text


def test_a_holder_names_its_lock_and_a_merge_adds_them_up():
    report = trace([host("wrapped")]).report
    [holder] = stacks_through(report, "hold_lock", "holders")
    assert holder["locks"] == [
        {"name": "main arena", "count": holder["count"], "wait_ns": holder["wait_ns"]}]
    assert "\n    Lock held: main arena.\n" in heapjam("report", "report.json")

    other = {**holder, "locks": [{"name": "arena 1", "count": 1, "wait_ns": 100 * SECOND},
                                 *holder["locks"]]}
    write_report("other.json", [], holders=[other], modules=report["modules"])
    [merged] = stacks_through(report_of("report.json", "other.json"), "hold_lock", "holders")
    assert [(lock["name"], lock["count"]) for lock in merged["locks"]] == [
        ("arena 1", 1), ("main arena", 2 * holder["count"])]


def test_names_are_short_in_a_pipe_and_whole_in_a_file():
    name = "bool shop::Cache<int>::put<long>(long)"
    write_report("a.json", [stack([frame(name)], 100)])
    write_report("b.json", [stack([frame(name)], 900)])
    for command in ["report", "a.json"], ["diff", "a.json", "b.json"]:
        assert re.search(r"\n +shop::Cache::put +shop.c:10\n", heapjam(*command))
    assert run([HEAPJAM, "report", "-o", "a.txt", "a.json"]).status == 0
    assert name in Path("a.txt").read_text()
