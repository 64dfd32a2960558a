"""What the tests of `heapjam attach` share."""
import contextlib
import os
import re
import signal
import struct
from pathlib import Path

from harness import (HEAPJAM, ONE_ARENA, finish, host, read_json, run, started, wait_until,
                     waits_in)

PT_LOAD = 1


def threads_of(pid):
    return sorted(os.listdir(f"/proc/{pid}/task"))


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


@contextlib.contextmanager
def running(scenario, allocator="glibc", launcher=(), env=ONE_ARENA, plugin=None):
    """Gives hosts/attached.c once it is ready, and checks that it ends well."""
    command = [*launcher, host("attached"), scenario, plugin or host("libplugin.so")]
    with started(command, allocator, env=env) as process:
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        yield process
        result = finish(process)
        assert (result.status, result.stderr) == (0, "")


def attach(pid, *options, seconds=0.01, status=0, launcher=(), heapjam=HEAPJAM):
    log = Path("attach.json")
    log.unlink(missing_ok=True)
    result = run([*launcher, heapjam, "attach", "--seconds", seconds, "-o", log, *options, pid])
    assert result.status == status, result.stderr
    result.report = read_json(log) if log.exists() else None
    return result


@contextlib.contextmanager
def attached(pid, *options, heapjam=(HEAPJAM,)):
    """Gives `heapjam attach` once it will see the host's next call. Its log is attach.json."""
    with started([*heapjam, "attach", "-o", "attach.json", *options, pid]) as process:
        line = process.stderr.readline()
        assert "until Ctrl-C" in line, line
        yield process


def detach(process):
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert result.status == 0, result.stderr
    return read_json("attach.json")


def loaded_part(path, limit):
    """A file up to the limit, or to the end of the last segment that starts before that."""
    content = Path(path).read_bytes()
    [offset], [count] = struct.unpack_from("Q", content, 32), struct.unpack_from("H", content, 56)
    segments = struct.iter_unpack("IIQQQQQQ", content[offset:offset + 56 * count])
    return content[:min(limit, max((start + size for kind, _, start, _, _, size, _, _ in segments
                                    if kind == PT_LOAD and start < limit)))]


def hooks_in(pid, with_stub=True):
    """How many segments of code differ from their files, and how many slots lead into heapjam: to
    its library, which is anonymous memory, or to its stub, which lies past the end of a segment."""
    lines = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    mappings = [([int(end, 16) for end in line[0].split("-")], line[1], int(line[2], 16),
                 "".join(line[5:])) for line in lines]
    ours = [range(*ends) for ends, access, _, path in mappings if not path and "x" in access]
    count, words = 0, set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for (start, end), access, offset, path in mappings:
            if not re.search(r"/(libc\.so|ld-linux|libjemalloc|attached$|on_demand$)", path):
                continue
            stored = loaded_part(path, offset + end - start)[offset:]
            loaded = os.pread(memory.fileno(), len(stored), start)
            if "x" in access:
                count += loaded != stored
                ours += [range(start + len(stored) + 1, end)] if with_stub else []
            elif loaded != stored:
                words |= set(memoryview(loaded[:len(loaded) & -8]).cast("Q"))
    return count + sum(word in each for word in words for each in ours)


def force_waits(process, count, letter="w"):
    for _ in range(count):
        process.stdin.write(letter)
        process.stdin.flush()
        assert process.stdout.readline() == "ok\n", process.stderr.read()


def is_in_the_stub(thread):
    """The stub blocks signal 32 too, which libc lets no program do."""
    return int(status_field(thread, "SigBlk"), 16) >> 31 & 1


def assert_sees_three_waits(process, pid, *options, **how):
    force_waits(process, 2)
    with attached(pid, *options, **how) as heapjam:
        # Other threads go on while one puts the hooks in, so a wait just then may be missed.
        force_waits(process, 1, "m")
        wait_until(lambda: not any(map(is_in_the_stub, threads_of(pid))))
        force_waits(process, 3)
        report = detach(heapjam)
    assert waits_in(report, "wait_here") == 3
    return report
