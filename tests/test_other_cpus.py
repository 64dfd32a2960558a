"""A capture from another CPU gets the right names, or none. The files here only claim to be for
one that heapjam has no code for."""
import mmap
import struct

import pytest

from building import build
from harness import report_of
from test_symbols import EXPECTED, assert_unnamed, capture, described
from test_tail_calls import FAR, at, restored

RISCV = 243
ELF_MACHINE_AT = 18
FIRST_SECTION_OFFSET_AT = 32
PAGE_BYTES_AT, MACHINE_AT = 8496, 8500


def write_at(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def write_in_process(offset, data):
    with open("capture", "rb") as file:
        [process] = struct.unpack_from("<Q", file.read(64), FIRST_SECTION_OFFSET_AT)
    write_at("capture", process + offset, data)


@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_file_for_another_cpu_lends_no_names(build_id):
    path = build("symbols.c", f"-Wl,--build-id={build_id}")
    assert described(report_of(capture(path))) == EXPECTED
    write_in_process(MACHINE_AT, struct.pack("<H", RISCV))
    report = report_of("capture")
    assert_unnamed(report, path)
    assert f"{path} is for another CPU" in " ".join(report["remarks"])


def test_another_cpus_files_give_names_but_their_instructions_are_not_read():
    """Clang's DWARF omits a jump to free, so only the instructions tell its line."""
    path = build("tail_calls.c", FAR, compiler="clang")
    assert restored(report_of(capture(path)), "via_one") == [at("release")]
    write_in_process(MACHINE_AT, struct.pack("<H", RISCV))
    write_at(path, ELF_MACHINE_AT, struct.pack("<H", RISCV))
    assert restored(report_of("capture"), "via_one") == [("release", None)]


def test_the_size_of_pages_is_the_traced_machines():
    assert report_of(capture(build("symbols.c")))["kernel"]["page_bytes"] == mmap.PAGESIZE
    write_in_process(PAGE_BYTES_AT, struct.pack("<I", 65536))
    assert report_of("capture")["kernel"]["page_bytes"] == 65536
