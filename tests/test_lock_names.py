"""A lock has its true name in every version of an allocator, or else its address."""
import json
import mmap
import re
from pathlib import Path

import pytest

from harness import (JEMALLOCS, LIBRARY, ONE_ARENA, TCMALLOCS, allocator_file, host, trace,
                     trace_unchanged)

ONLY_ARENA_0 = {"MALLOC_CONF": "narenas:1"}

each_jemalloc = pytest.mark.parametrize("allocator", JEMALLOCS)


def names(report):
    return [lock["name"] for lock in report["locks"]]


def with_words_changed(allocator, changes):
    """What to preload for a copy of the allocator in whose strings these words are replaced."""
    pattern = b"|".join(old + b"\0" for old in changes)
    library, count = re.subn(pattern, lambda found: changes[found[0][:-1]] + b"\0",
                             allocator_file(allocator).read_bytes())
    assert count >= len(changes)
    Path("libchanged.so").write_bytes(library)
    return [LIBRARY, Path("libchanged.so").resolve()]


@each_jemalloc
@pytest.mark.parametrize("options", ["", "background_thread:true", "retain:false"])
def test_a_created_arenas_bin_has_its_number(allocator, options):
    result = trace([host("named_locks"), "new-arena"], allocator, env={"MALLOC_CONF": options})
    assert int(result.stdout) >= 3
    assert f"arena {int(result.stdout)} bin 5120 B" in names(result.report)


@each_jemalloc
def test_the_oversize_arenas_extent_grow_is_named(allocator):
    result = trace([host("named_locks"), "oversize"], allocator)
    assert int(result.stdout) > 0
    assert names(result.report)[0] == f"arena {int(result.stdout)} extent_grow"


@each_jemalloc
def test_shards_shift_no_name(allocator):
    env = {"MALLOC_CONF": "bin_shards:1-160:5|5120-5120:1"}
    assert names(trace([host("forced"), 1], allocator, env=env).report) == ["arena 0 bin 5120 B"]


@each_jemalloc
def test_a_sharded_bin_has_the_counts_of_jemalloc(allocator):
    env = {"MALLOC_CONF": ONE_ARENA["MALLOC_CONF"] + ",bin_shards:1-160:2"}
    result = trace([host("jemalloc_counters"), "malloc"], allocator, env=env)
    truth = json.loads(result.stdout)
    for name in "arena 0 bin 64 B", "arena 0 bin 128 B":
        count = sum(lock["count"] for lock in result.report["locks"]
                    if lock["name"] in (f"{name} shard 0", f"{name} shard 1"))
        assert count == pytest.approx(truth[name], abs=0.005 * sum(truth.values()))


def test_names_follow_jemallocs_own_and_not_an_order():
    preload = with_words_changed("jemalloc", {b"extents_dirty": b"extents_muzzy",
                                              b"extents_muzzy": b"extents_dirty"})
    report = trace([host("pure_consumer")], preload=preload, env=ONLY_ARENA_0).report
    assert names(report)[0] == "arena 0 extents_muzzy"


@each_jemalloc
@pytest.mark.parametrize("scenario, name",
                         [("new-arena", "bin 5120 B"), ("oversize", "extent_grow")])
def test_without_mutex_statistics_bins_and_arenas_are_known(allocator, scenario, name):
    preload = with_words_changed(allocator, {b"num_ops": b"missing"})
    result = trace([host("named_locks"), scenario], preload=preload)
    assert names(result.report)[0] == f"arena {int(result.stdout)} {name}"


def test_without_mutex_statistics_another_lock_has_its_arena_and_address():
    preload = with_words_changed("jemalloc", {b"num_ops": b"missing"})
    report = trace([host("pure_consumer")], preload=preload, env=ONLY_ARENA_0).report
    assert re.fullmatch("arena 0 0x[0-9a-f]+", names(report)[0])


@each_jemalloc
def test_learning_the_names_leaves_no_tag_in_the_statistics(allocator):
    assert trace_unchanged([host("named_locks"), "counters"], allocator).stdout == "0\n"


@pytest.mark.skipif(mmap.PAGESIZE != 4096, reason="forcing this wait takes pages of 4 KiB")
@pytest.mark.parametrize("allocator", TCMALLOCS)
def test_a_central_cache_is_named(allocator):
    report = trace([host("named_locks"), "central-list"], allocator).report
    assert names(report) == ["central cache 4096 B"]
