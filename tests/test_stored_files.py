"""Every release must open the files in tests/data/. Never make them again.

There is a capture of each version, and beside it the JSON report that was made from it. One is
from aarch64, with pages of 64 KiB, and the others are from x86-64.
"""
import pytest

from harness import HEAPJAM, SOURCE, read_json, report_of, run

CAPTURES = [SOURCE / "tests" / "data" / f"version-{version}.capture"
            for version in (1, 2, "2-aarch64", 3)]
REPORTS = [capture.with_suffix(".json") for capture in CAPTURES]


def assert_includes(new, old):
    """A later release may add members, and must keep the rest."""
    if isinstance(old, dict):
        for key in old:
            assert_includes(new[key], old[key])
    elif isinstance(old, list):
        assert len(new) == len(old)
        for new_item, old_item in zip(new, old):
            assert_includes(new_item, old_item)
    else:
        assert new == old


@pytest.mark.parametrize("report", REPORTS)
def test_the_report_opens_whole(report):
    stored = read_json(report)
    del stored["verdict"]["text"]
    assert_includes(report_of(report), stored)


@pytest.mark.parametrize("capture, report", zip(CAPTURES, REPORTS))
def test_the_capture_opens_whole(capture, report):
    """Names need the binaries, which are not kept."""
    loaded, stored = report_of(capture), read_json(report)
    for key in ("processes", "modules", "allocator", "totals", "size_classes", "locks", "threads",
                "timeline"):
        assert_includes(loaded[key], stored[key])
    for kind in ("stacks", "holders"):
        assert stored[kind] and len(loaded[kind]) == len(stored[kind])
        for new, old in zip(loaded[kind], stored[kind]):
            assert addresses(new.pop("frames")) == addresses(old.pop("frames"))
            assert_includes(new, old)


def test_a_capture_keeps_its_own_machines_page_size():
    sizes = [report_of(capture)["kernel"]["page_bytes"] for capture in CAPTURES]
    assert sizes == [4096, 4096, 65536, 4096]


def addresses(frames):
    return [(frame["module"], frame["offset"]) for frame in frames
            if not frame["inlined"] and not frame["tail_call"]]


@pytest.mark.parametrize("path", CAPTURES + REPORTS)
def test_all_give_the_same_headline(path):
    assert "3 waits for allocator locks took" in run([HEAPJAM, "report", path]).stdout
