"""What the tests of `heapjam attach` share."""
import contextlib
import os
import re
import signal
import struct
from pathlib import Path

from harness import HEAPJAM, ONE_ARENA, finish, host, read_json, run, started, wait_until

ENDED_BY_SIGNAL = ("computes", "allocates")


def threads_of(pid):
    return sorted(os.listdir(f"/proc/{pid}/task"))


def status_field(pid, name):
    return re.search(rf"^{name}:\s*(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


@contextlib.contextmanager
def running(scenario, allocator="glibc", launcher=(), env=ONE_ARENA):
    """Gives hosts/attached.c once it is ready, and checks that it ends well."""
    command = [*launcher, host("attached"), scenario, host("libplugin.so")]
    with started(command, allocator, env=env) as process:
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        yield process
        if scenario in ENDED_BY_SIGNAL:
            process.send_signal(signal.SIGUSR1)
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
def attached(pid, *options):
    """Gives `heapjam attach` once the hooks are in. Its log is attach.json."""
    with started([HEAPJAM, "attach", "-o", "attach.json", *options, pid]) as process:
        line = process.stderr.readline()
        assert "until Ctrl-C" in line, line
        yield process


def detach(process):
    process.send_signal(signal.SIGINT)
    result = finish(process)
    assert result.status == 0, result.stderr
    return read_json("attach.json")


def loaded_part(path):
    """A file up to the end of its last segment. In memory, .bss follows that in the same page."""
    content = Path(path).read_bytes()
    [offset], [count] = struct.unpack_from("Q", content, 32), struct.unpack_from("H", content, 56)
    segments = struct.iter_unpack("IIQQQQQQ", content[offset:offset + 56 * count])
    return content[:max(start + size for _, _, start, _, _, size, _, _ in segments)]


def hooks_in(pid):
    """How many bytes of code differ from their files, and how many slots lead into heapjam."""
    lines = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    mappings = [([int(end, 16) for end in line[0].split("-")], line[1], int(line[2], 16), line[5])
                for line in lines if len(line) > 5]
    ours = [range(*ends) for ends, access, _, path in mappings
            if "heapjam-library" in path and "x" in access]
    count = 0
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for (start, end), access, offset, path in mappings:
            if not re.search(r"/(libc\.so|libjemalloc|attached$|on_demand$)", path):
                continue
            stored = loaded_part(path)[offset:offset + end - start]
            loaded = os.pread(memory.fileno(), len(stored), start)
            if "x" in access:
                count += loaded != stored
            elif loaded != stored:
                words = set(memoryview(loaded[:len(loaded) & -8]).cast("Q"))
                count += sum(word in each for word in words for each in ours)
    return count


def await_detached(pid):
    def has_our_thread():
        for thread in threads_of(pid):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/task/{thread}/comm").read_text() == "heapjam\n":
                    return True
        return False
    wait_until(lambda: not has_our_thread())
