"""Stacks that were walked from inside the allocator start at its caller all the same."""
import shutil
from pathlib import Path

import pytest

from building import SUPPORT, build, tool
from harness import LIBRARIES, functions, host, trace

ARCHIVE = LIBRARIES / "libjemalloc_pic.a"
CALLERS = {"malloc": ["zmalloc", "main"], "calloc": ["call_calloc", "main"],
           "realloc": ["call_realloc", "main"], "free": ["jump_to_free", "main"]}


def callers(report):
    return {stack["operation"]: functions(stack)[:2] for stack in report["stacks"]}


@pytest.mark.skipif(not ARCHIVE.exists(), reason=f"{ARCHIVE.name} is not installed")
@pytest.mark.parametrize("prefix", ["", "je_", "_rjem_", "acme"])
@pytest.mark.parametrize("strip", [[], ["--strip-debug"]])
def test_jemalloc_inside_the_program_is_trimmed(prefix, strip):
    public = "malloc calloc realloc free mallctl malloc_conf".split()
    renamings = [f"{name}={prefix}{name}" for name in public if prefix]
    tool("objcopy", *strip, *(f"--redefine-sym={pair}" for pair in renamings), ARCHIVE, "lib.a")
    path = build("entries.c", SUPPORT / "force.c", "-fno-builtin", "-DINLINED_ENTRY",
                 *(f"-D{pair}" for pair in renamings), "lib.a", "-lm")
    report = trace([path]).report
    assert callers(report) == CALLERS
    assert report["allocator"]["prefix"] == (prefix or None)


@pytest.fixture(params=["installed", "stripped"])
def libc(request):
    """Settings for libc as it is, or for a copy whose debug file can't be found."""
    if request.param == "installed":
        return {}
    modules = trace([host("symbols")]).report["modules"]
    [module] = [module for module in modules if module["path"].endswith("/libc.so.6")]
    copy, build_id = Path(shutil.copy(module["path"], ".")), bytes.fromhex(module["build_id"])
    copy.write_bytes(copy.read_bytes().replace(build_id, build_id[::-1]))
    return {"LD_LIBRARY_PATH": Path.cwd()}


def test_glibc_is_trimmed_when_it_is_called_by_its_other_names(libc):
    path = build("entries.c", "-fno-builtin", *(f"-D{name}=__libc_{name}" for name in CALLERS))
    assert callers(trace([path], env=libc).report) == CALLERS


def test_a_threads_exit_is_named_and_keeps_some_frames(allocator, libc):
    [stack] = trace([host("unwrapped"), "thread-exit"], allocator, env=libc).report["stacks"]
    assert stack["operation"] == "thread exit"
    assert 2 <= len([frame for frame in stack["frames"] if not frame["inlined"]]) <= 3
    assert not any("free" in (name or "") for name in functions(stack))


def test_a_fork_is_named_and_keeps_its_caller(allocator, libc):
    [stack] = trace([host("unwrapped"), "fork"], allocator, env=libc).report["stacks"]
    assert stack["operation"] == "fork"
    assert "in_fork" in functions(stack)[1:3]
    assert not any("malloc" in (name or "") for name in functions(stack))


def test_the_depth_counts_from_the_caller(allocator):
    result = trace([host("unwrapped"), "fork"], allocator, env={"HEAPJAM_DEPTH": 3})
    [stack] = result.report["stacks"]
    assert len([frame for frame in stack["frames"] if not frame["inlined"]]) == 3
    assert "in_fork" in functions(stack) and stack["truncated"]
