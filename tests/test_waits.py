"""Every wait is counted once, timed truly, and put on the right line, operation and size."""
import json
import re

import pytest

from harness import (CPU, JEMALLOCS, LIBC, LIBRARY, MUSL, NO_GLIBC_CACHES, ONE_ARENA, ROOT, SOURCE,
                     STAND_INS, TCMALLOCS, assert_true_time, family, functions, host, run,
                     stacks_through, trace, trace_unchanged, waits_in)

SHARED_OPERATIONS = ["malloc", "calloc", "realloc", "reallocarray", "posix_memalign",
                     "aligned_alloc", "memalign", "valloc", "free"]
OPERATIONS = {
    "glibc": SHARED_OPERATIONS + ["pvalloc", "malloc_trim", "mallinfo", "mallinfo2",
                                  "malloc_stats", "malloc_info", "mallopt"],
    "musl": SHARED_OPERATIONS,
    "jemalloc": SHARED_OPERATIONS + ["mallocx", "rallocx", "dallocx", "sdallocx", "mallctl",
                                     "malloc_stats_print"],
}
FORMS_OF_NEW = 12

every_version = pytest.mark.parametrize("allocator", ["glibc", *JEMALLOCS, *TCMALLOCS])
glibc_and_every_jemalloc = pytest.mark.parametrize("allocator", ["glibc", *JEMALLOCS])


def assert_forced_waits(report, forced):
    """Checks a report of the host `forced` against what that printed."""
    lines = (SOURCE / "tests/hosts/forced.c").read_text().splitlines()
    [stack] = report["stacks"]
    assert stack["count"] == report["totals"]["count"] == forced["count"]
    assert stack["operation"] == "malloc"
    assert functions(stack)[:3] == ["wait_in_malloc", "wait_often", "main"]
    assert stack["frames"][0]["file"].endswith("forced.c")
    assert "the waiting line" in lines[stack["frames"][0]["line"] - 1]
    assert_true_time(stack["wait_ns"], forced)
    assert stack["wait_ns"] / stack["count"] <= stack["max_wait_ns"] < stack["wait_ns"]
    assert report["allocator"]["coverage"] == "full"


@every_version
@pytest.mark.parametrize("name, unwind", [("forced", "auto"), ("forced-fp", "auto"),
                                          ("forced-fp", "fp")])
def test_forced_waits_are_exact(allocator, name, unwind):
    result = trace([host(name), 7, 20], allocator, env={"HEAPJAM_UNWIND": unwind})
    assert_forced_waits(result.report, json.loads(result.stdout))
    assert result.report["allocator"]["name"] == family(allocator)
    assert result.report["totals"]["unattributed_count"] == 0
    assert result.report["totals"]["unfinished_count"] == 0


def glibc_version():
    """That of the glibc on which the hosts run, as a tuple."""
    [libc] = re.findall(r"=> (\S*/libc\.so\.6)",
                        run([host("forced")], env={"LD_TRACE_LOADED_OBJECTS": 1}).stdout)
    found = re.search(rb"release version (\d+)\.(\d+)", (ROOT / libc[1:]).read_bytes())
    return int(found[1]), int(found[2])


def test_the_report_names_the_glibc_that_is_under_test():
    version = "{}.{}".format(*glibc_version())
    assert LIBC in (None, version) or (LIBC == "newest" and glibc_version() >= (2, 43))
    assert trace([host("forced")]).report["allocator"]["version"].startswith(version)


@pytest.mark.parametrize("command, waits, lock", [
    (["own_locks", 2], 2, "main arena"),
    (["unwrapped", "thread-exit"], 1, "main arena"),
    (["second_arena"], 1, "arena 2"),
])
def test_only_glibcs_arenas_count(command, waits, lock):
    report = trace([host(command[0]), *command[1:]]).report
    assert [(entry["name"], entry["count"]) for entry in report["locks"]] == [(lock, waits)]


def test_a_whole_stack_ends_at_the_programs_start(allocator):
    [stack] = trace([host("forced")], allocator).report["stacks"]
    # musl's start-up code jumps to a function that has no name, and that calls main().
    assert functions(stack)[-2:] == ["main", None] if MUSL else functions(stack)[-1] == "_start"
    assert not stack["truncated"]


@glibc_and_every_jemalloc
def test_each_entry_point_is_reported_under_its_name(allocator):
    # conda-forge's jemalloc has no aligned_alloc, and in 5.2 valloc takes no bin's lock. On
    # aarch64 its pages are of 64 KiB, so that valloc takes another bin's.
    lacks = {"jemalloc-5.2": ["aligned_alloc", "valloc"], "jemalloc-5.3.1": ["aligned_alloc"],
             "jemalloc": ["valloc"] if CPU == "aarch64" else [],
             "glibc": ["pvalloc"] if MUSL else ["mallinfo2"] if glibc_version() < (2, 33) else [],
             }.get(STAND_INS.get(allocator, allocator), [])
    report = trace_unchanged([host("operations"), *lacks], allocator).report
    found = [(functions(stack)[0], stack["operation"], stack["count"])
             for stack in report["stacks"]]
    assert sorted(found) == sorted((f"in_{name}", name, 1)
                                   for name in OPERATIONS[family(allocator)] if name not in lacks)


# jemalloc 5.2 has no aligned forms.
@pytest.mark.parametrize("allocator", ["glibc", "jemalloc", "jemalloc-5.3.1", *TCMALLOCS])
def test_every_form_of_new_and_delete_counts_after_an_exception(allocator):
    result = trace_unchanged([host("operators")], allocator)
    assert "bad_alloc was caught" in result.stdout
    operations = {"in_new_handler": [], "in_new": [], "in_delete": []}
    for stack in result.report["stacks"]:
        [caller] = {(name or "").split("(")[0] for name in functions(stack)} & set(operations)
        operations[caller] += [stack["operation"]] * stack["count"]

    assert len(operations["in_new_handler"]) == 1
    if allocator == "glibc":
        # Which function an aligned new calls is libstdc++'s choice.
        aligned = [name for name in operations["in_new"] if "align" in name]
        assert (len(aligned), operations["in_new"].count("malloc")) == (6, 6)
        assert operations["in_delete"] == ["free"] * FORMS_OF_NEW
    else:
        assert operations["in_new"] == ["new"] * FORMS_OF_NEW
        assert operations["in_delete"] == ["delete"] * FORMS_OF_NEW


def size_class_in(report, function):
    [stack] = stacks_through(report, function)
    [size_class] = stack["size_classes"]
    assert size_class["count"] == 1
    return size_class["min"], size_class["max"]


@glibc_and_every_jemalloc
@pytest.mark.parametrize("size", [17, 24, 25, 100, 128, 129, 1024, 2048, 2049, 2056, 2057, 14000])
def test_a_free_falls_in_the_size_class_of_its_malloc(allocator, size):
    report = trace([host("sizes"), size], allocator, env=NO_GLIBC_CACHES).report
    least, most = size_class_in(report, "allocate")
    assert least <= size <= most <= max(2 * least, least + 24)
    assert size_class_in(report, "release") == (least, most)
    assert sum(size_class["count"] for size_class in report["size_classes"]) == 3


@every_version
def test_waits_inside_free_and_realloc_are_safe(allocator):
    report = trace_unchanged([host("sizes")], allocator).report
    assert [waits_in(report, name) for name in ("allocate", "release", "shrink")] == [1, 1, 1]
    assert size_class_in(report, "release") == size_class_in(report, "allocate")


@glibc_and_every_jemalloc
@pytest.mark.parametrize("scenario", ["thread-exit", "fork"])
def test_waits_outside_every_wrapper_count(allocator, scenario):
    result = trace([host("unwrapped"), scenario], allocator)
    [stack] = result.report["stacks"]
    assert stack["count"] == 1
    assert_true_time(stack["wait_ns"], json.loads(result.stdout))
    assert stack["frames"]
    assert not any("libheapjam" in frame["module"] or "libjemalloc" in frame["module"]
                   for frame in stack["frames"])
    assert ("in_fork" in functions(stack)) == (scenario == "fork")


@pytest.mark.parametrize("allocator", JEMALLOCS)
@pytest.mark.parametrize("kind, operations", [("malloc", {"malloc", "free"}),
                                              ("new", {"new", "delete"}),
                                              ("xallocx", {"xallocx"})])
def test_free_running_counts_match_jemallocs_own(allocator, kind, operations):
    result = trace([host("jemalloc_counters"), kind], allocator, env=ONE_ARENA)
    truth = json.loads(result.stdout)
    counts = {lock["name"]: lock["count"] for lock in result.report["locks"]}
    assert result.report["totals"]["count"] == sum(counts.values())
    # jemalloc has no counters for extent_grow, which xallocx takes once the pages after its block
    # are in use, nor for 5.2's pool of nameless mutexes.
    counted = {name: count for name, count in counts.items() if name != "arena 0 extent_grow"
               and not (allocator == "jemalloc-5.2" and name.startswith("0x"))}
    assert counted == {name: count for name, count in truth.items() if count}
    assert result.report["stacks"][0]["operation"] in operations


@every_version
def test_the_hosts_own_mutexes_and_streams_do_not_count(allocator):
    report = trace([host("own_locks"), 2], allocator).report
    assert report["totals"]["count"] == waits_in(report, "wait_in_malloc") == 2
    assert sum(lock["count"] for lock in report["locks"]) == 2
    assert stacks_through(report, "hold_lock", "holders") == report["holders"]


def test_recording_allocates_nothing(allocator):
    report = trace([host("counted")], allocator, [LIBRARY, host("libcounting.so")]).report
    assert waits_in(report, "wait_and_count") == 12
