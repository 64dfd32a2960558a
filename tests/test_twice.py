"""A user's own LD_PRELOAD may hold a copy of the library already."""
import shutil

from harness import LIBRARY, host, read_json, run, waits_in


def test_a_second_copy_of_the_library_stands_aside():
    copy = shutil.copy(LIBRARY, "libheapjam-copy.so")
    result = run([host("forced"), 3], env={"LD_PRELOAD": f"{LIBRARY} ./{copy}",
                                           "HEAPJAM_LOG": "report.json"})
    assert result.status == 0
    assert waits_in(read_json("report.json"), "wait_in_malloc") == 3
