"""Functions that ended in a jump are put back where that is certain, and nowhere else."""
import pytest

from building import HOSTS, build, line_in
from harness import CPU, LIBRARY, host, run, stacks_through, trace

FAR = HOSTS / "libtail_calls.c"
MARKED_TARGETS = {"x86_64": "-fcf-protection -Wl,-z,ibtplt",
                  "aarch64": "-mbranch-protection=standard"}[CPU]


def restored(report, caller):
    """The function, line and mark of each frame between the allocator and the caller."""
    [stack] = stacks_through(report, caller)
    end = [frame["function"] for frame in stack["frames"]].index(caller)
    assert not any(frame["tail_call"] for frame in stack["frames"][end:end + 2])
    return [(frame["function"], frame["line"] if frame["tail_call"] else "real")
            for frame in stack["frames"][:end]]


def at(function, source="tail_calls.c"):
    return function, line_in(source, function)


def assert_all_restored(report):
    assert restored(report, "via_nothing") == []
    assert restored(report, "via_one") == [at("release")]
    assert restored(report, "via_chain") == [at("far_release", FAR), at("forward")]
    assert restored(report, "via_frame") == [("release_in_frame", "real"), at("jump_to_frame")]
    assert restored(report, "via_dead_end") == [at("release"), at("release_or_mark")]
    # The function that was called is certain. Its way on, and so its line, is not.
    assert restored(report, "via_either") == [("either_function", None)]
    assert restored(report, "via_itself") == [("itself_or_another", None)]
    assert restored(report, "via_pointer_or_name") == [("pointer_or_name", None)]
    assert restored(report, "via_pointer") == []


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("options", ["-gdwarf-5", "-gdwarf-4", "-fno-plt", MARKED_TARGETS,
                                     "-fno-pie -no-pie"])
def test_certain_tail_calls_are_restored_across_units(compiler, options):
    program = build("tail_calls.c", FAR, *options.split(), compiler=compiler)
    assert_all_restored(trace([program]).report)


def test_a_chain_is_followed_into_a_library_that_the_capture_knows(allocator):
    assert_all_restored(trace([host("tail_calls"), "1"], allocator).report)


def test_a_chain_stops_at_a_library_that_it_does_not_know():
    report = trace([host("tail_calls")]).report
    known = any(module["path"].endswith("libtail_calls.so") for module in report["modules"])
    assert not known and restored(report, "via_chain") == [at("forward")]


def test_nothing_is_restored_without_call_site_entries():
    report = trace([build("tail_calls.c", FAR, "-g0")]).report
    assert restored(report, "via_chain") == []
    assert restored(report, "via_frame") == [("release_in_frame", "real")]


def test_the_text_marks_them():
    run([host("tail_calls")], preload=[LIBRARY], env={"HEAPJAM_LOG": "log", "HEAPJAM_TOP": 10})
    with open("log") as log:
        lines = [line.split() for line in log]
    assert ["forward", f"tail_calls.c:{at('forward')[1]}", "(tail", "call)"] in lines
