"""What `heapjam run` says of a program that may wait for musl's single lock."""
import re
from pathlib import Path

import pytest

from harness import program, run
from launching import heapjam_run, static_program


@pytest.mark.parametrize("options, words", [([], "uses musl"), (["-static", "-s"], "may use musl")])
def test_a_musl_program_is_told_of_the_single_lock(options, words):
    source = "int main(void) { return 0; }"
    built = run([program("musl-gcc"), "-x", "c", "-", "-o", "musl", *options], stdin=source)
    assert built.status == 0, built.stderr
    result = heapjam_run(Path("musl").resolve())
    for text in " ".join(result.stderr.split()), result.report["allocator"]["note"]:
        assert re.search(f"{words}.*single lock.*strace", text)


def test_a_static_glibc_program_is_not():
    assert "musl" not in heapjam_run(static_program()).report["allocator"]["note"]
