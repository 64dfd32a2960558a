"""What looking for allocators adds to a threaded host with many libraries, or a large one."""

import shutil
import subprocess
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from measure import (LIBRARY, SILENT, Environment, interleave, preload, program, row, run, spread,
                     table, wall_seconds)

COUNT = 300
MEGABYTE = 1000000

PLAIN = "#include <stdio.h>\nint work(void) { return puts(\"malloc\"); }\n"
# Such a library can't be ruled out by its imports, so all its constants are read.
SUSPECT = """#include <pthread.h>
#include <sys/mman.h>
__thread pthread_mutex_t *mutex;
int work(void) { return madvise(0, 0, 0) + pthread_mutex_trylock(mutex); }
"""


def build(name: str, source: str, code_bytes: int, constant_bytes: int) -> str:
    """The constants are text, in which letters of the word that is looked for are common."""
    text = Path(__file__).read_bytes()
    Path("constants").write_bytes((text * (constant_bytes // len(text) + 1))[:constant_bytes])
    source += f'__asm__(".text; .skip {code_bytes}; .section .rodata; .incbin \\"constants\\"");'
    subprocess.run(["cc", "-shared", "-fPIC", "-O2", "-xc", "-", "-o", name], input=source,
                   text=True, check=True)
    return str(Path(name).resolve())


def copies(library: str) -> list[str]:
    return [shutil.copy(library, f"{library}.{number}") for number in range(COUNT)]


def linked_with(paths: Sequence[str]) -> str:
    """A library that needs them all, to preload: that loads them with the program."""
    name = f"{paths[0]}.all"
    subprocess.run(["cc", "-shared", "-o", name, "-xc", "/dev/null", "-xnone",
                    "-Wl,--no-as-needed", *paths], check=True)
    return name


def measure(title: str, linked: str, opened: Sequence[str], rounds: int) -> None:
    command = [program("opening"), *opened]
    plain, traced = preload(linked), preload(LIBRARY, linked) | SILENT
    times = interleave({"plain": partial(wall_seconds, command, plain),
                        "traced": partial(wall_seconds, command, traced)}, 6 * rounds)

    def kilobytes(added: Environment) -> int:
        return int(run(command, added))
    row(title, spread([value * 1e3 for value in times["plain"]], 1, " ms"),
        spread([(value - base) * 1e3 for value, base in zip(times["traced"], times["plain"])], 1,
               " ms"), f"{kilobytes(traced) - kilobytes(plain):,} kB")


def many_libraries(rounds: int) -> None:
    table("Looking for allocators, in a host that starts one thread", "Host", "Plain",
          "heapjam adds", "to peak resident memory")
    measure("No libraries", "", [], rounds)
    for kind, source in ("", PLAIN), (" that import what an allocator does", SUSPECT):
        many = copies(build("many.so", source, 100000, 30000))
        measure(f"{COUNT} libraries{kind}, linked", linked_with(many), [], rounds)
        measure(f"{COUNT} libraries{kind}, opened one by one", "", many, rounds)
    for kind, source, constants in (("", PLAIN, 190),
                                    (" that imports what an allocator does", SUSPECT, 10),
                                    (" that imports what an allocator does", SUSPECT, 190)):
        large = build("large.so", source, (200 - constants) * MEGABYTE, constants * MEGABYTE)
        measure(f"A library of 200 MB{kind}, with {constants} MB of constants", "", [large], rounds)
