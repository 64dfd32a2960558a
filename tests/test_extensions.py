"""The entry points that only some allocators have are reported like the standard ones."""
import re
from collections import Counter

import pytest

from harness import (JEMALLOCS, TCMALLOCS, allocator_file, functions, host, program, run, trace,
                     trace_unchanged)

# The first that a name matches is its operation.
OPERATIONS = {"free_aligned_sized": "free_aligned_sized", "free_sized": "free_sized",
              "Release": "ReleaseToSystem", "free$": "free", "delete": "delete",
              "_malloc": "malloc", "_new": "new", "calloc": "calloc", "realloc": "realloc",
              "posix_memalign": "posix_memalign", "memalign": "memalign", "pvalloc": "pvalloc",
              "valloc": "valloc", "aligned_alloc": "aligned_alloc"}
EXTENSION = r"tc_|__libc_|__posix_memalign|__aligned_alloc|cfree|free_|MallocExtension_Release"
NO_BLOCKS = r"tc_(mallinfo2?|mallopt|malloc_size|malloc_stats|nallocx|version|\w+_new_mode)"


def operation_of(name):
    return next(operation for part, operation in OPERATIONS.items() if re.search(part, name))


@pytest.mark.parametrize("allocator", [*TCMALLOCS, "jemalloc-5.3.1"])
def test_every_exported_extension_has_its_operation_and_size(allocator):
    exports = run([program("nm"), "-D", "--defined-only", allocator_file(allocator)]).stdout
    names = [name for name in re.findall(r" [TW] (\w+)", exports)
             if re.match(EXTENSION, name) and not re.fullmatch(NO_BLOCKS, name)]
    result = trace_unchanged([host("extensions"), *names], allocator)
    assert result.stdout.split() == names != []

    found = Counter()
    for stack in result.report["stacks"]:
        assert functions(stack)[0] == "wait_in"
        found[stack["operation"]] += stack["count"]
        if stack["operation"] != "ReleaseToSystem":
            [size_class] = stack["size_classes"]
            assert size_class["count"] == stack["count"]
            assert size_class["min"] <= (5056 if allocator in JEMALLOCS else 1 << 20)
            assert size_class["max"] >= (5056 if allocator in JEMALLOCS else 1 << 20)
    assert found == Counter(map(operation_of, names))


@pytest.mark.versions
def test_a_thread_that_waits_in_a_sized_free_is_not_taken_to_allocate():
    reports = [trace([host("extensions"), name], "jemalloc-5.3.1").report
               for name in ("free", "free_sized", "free_aligned_sized")]
    assert len({report["locks"][0]["allocating_threads"] for report in reports}) == 1


@pytest.mark.parametrize("allocator", TCMALLOCS)
def test_maintenance_through_cxx_has_its_operation(allocator):
    report = trace([host("malloc_extension")], allocator).report
    found = {functions(stack)[0]: stack["operation"] for stack in report["stacks"]}
    assert found == {"in_release": "ReleaseToSystem", "in_get": "GetNumericProperty"}
    assert {holder["operation"] for holder in report["holders"]} == {"GetNumericProperty"}
