"""jemalloc treats a thread that only frees differently, and heapjam must not change that."""
from harness import host, stacks_through, trace_unchanged


def test_a_thread_that_only_frees_has_its_sizes_and_gains_no_cache():
    result = trace_unchanged([host("pure_consumer")], "jemalloc", env={"MALLOC_CONF": "narenas:1"})
    assert result.stdout == "1 threads\n"
    [stack] = stacks_through(result.report, "consume")
    [size_class] = stack["size_classes"]
    assert size_class["min"] <= 100000 <= size_class["max"]
    assert stack["foreign_ns"] == stack["wait_ns"]
    assert result.report["locks"][0]["name"] == "arena 0 extents_dirty"
