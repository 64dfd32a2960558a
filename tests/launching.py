"""What the tests of `heapjam run` and `heapjam tune` share."""
import contextlib
import os
import re
import shutil
from pathlib import Path

import pytest

from harness import (ATTACH_LIBRARY, CPU, HEAPJAM, LIBRARY, RELEASE_STACK_LIBRARY, host, program,
                     read_json, run, started)

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def heapjam_run(*words, status=0, heapjam=HEAPJAM, **options):
    """Runs `heapjam run` with a JSON log, and checks its status."""
    log = Path("run.json")
    log.unlink(missing_ok=True)
    result = run([heapjam, "run", "--log", log, *words], **options)
    assert result.status == status, result.stderr
    result.report = read_json(log) if log.exists() else None
    return result


@contextlib.contextmanager
def jobs(mode, count, ending, waits=0, options=(), wrapper=()):
    """Gives `heapjam run` on hosts/jobs.c, once that is ready, and the host's pid."""
    command = [HEAPJAM, "run", "--log", "run.json", *options, host("jobs"), mode, count,
               ending if isinstance(ending, str) else int(ending), waits]
    with started([*wrapper, *command]) as process:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield process, int(line.split()[1])


def captures_folder(pid):
    """The folder in which `heapjam run` has this process and its descendants keep captures."""
    pattern = re.search(rb"HEAPJAM_CAPTURE=([^\0]*)", Path(f"/proc/{pid}/environ").read_bytes())
    return Path(os.fsdecode(pattern[1])).parent


def copy_heapjam(folder):
    """Puts the program and its libraries in a folder, and returns the program's path."""
    folder = Path(folder).resolve()
    folder.mkdir(exist_ok=True)
    for file in HEAPJAM, LIBRARY, RELEASE_STACK_LIBRARY, ATTACH_LIBRARY:
        shutil.copy(file, folder)
    return folder / HEAPJAM.name


def script(name, text, interpreter="/bin/sh"):
    path = Path(name).resolve()
    path.write_text(f"#!{interpreter}\n{text}\n")
    path.chmod(0o755)
    return path


def compiled(name, source, *flags):
    result = run([program("gcc"), "-x", "c", "-", "-o", name, *flags], stdin=source)
    assert result.status == 0, result.stderr
    return Path(name).resolve()


def static_program():
    return compiled("static", '#include <stdio.h>\nint main(void) { puts("ran"); }', "-static")


def program_of_32_bits():
    if CPU != "x86_64":
        pytest.skip("this CPU's compiler makes no 32-bit programs")
    source = 'void _start(void) { __asm__("int $0x80" : : "a"(1), "b"(0)); }'
    return compiled("old", source, "-m32", "-nostdlib", "-static")


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def under_run(command, allocator="glibc", prefix=(), **options):
    result = run([*prefix, HEAPJAM, "run", "-o", "run.json", "--", *command], allocator, **options)
    assert result.status == 0, result.stderr
    result.report = read_json("run.json")
    return result
