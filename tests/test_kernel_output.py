"""What is printed and written for a process that never waits, but keeps the kernel busy."""
import re
import shutil
from pathlib import Path

from harness import HEAPJAM, LIBRARY, NO_SAMPLES, host, run

TRIMMING = r"\nsystem call #\d  100 calls .* madvise from free\n"


def logs():
    return [path.read_text() for path in Path().glob("heapjam.*.log")]


def test_library_prints_a_summary_and_leaves_a_log():
    summary = run([host("trimming_loop"), 100], preload=[LIBRARY]).stderr
    [log] = logs()
    for text in summary, log:
        assert "No waits" in text and re.search(TRIMMING + " +empty_heap ", text)
    assert re.search(r"^  madvise +100 ", log, re.MULTILINE)


def test_run_prints_a_summary():
    summary = run([HEAPJAM, "run", "--", host("trimming_loop"), 100]).stderr
    assert re.search(TRIMMING + " +empty_heap ", summary) and len(logs()) == 1


def test_heap_that_only_grows_has_no_cost_in_the_kernel_and_no_log_for_one():
    summary = run([host("trimming_loop"), 20, "keep"], preload=[LIBRARY], env=NO_SAMPLES).stderr
    assert summary.count("\n") == 2 and logs() == []


def test_library_without_the_program_lists_the_system_calls():
    alone = Path(shutil.copy(LIBRARY, ".")).resolve()
    summary = run([host("trimming_loop"), 100], preload=[alone]).stderr
    [log] = logs()
    for text in summary, log:
        assert "system calls took" in text
        assert re.search(TRIMMING + r" +\S*/trimming_loop\+0x", text)
