"""Which files the library and heapjam run replace, and which they leave alone."""
import fcntl
import gzip
import os
import shutil
import signal
from pathlib import Path

import pytest

from attaching import force_waits
from harness import HEAPJAM, LIBRARY, SOURCE, finish, host, report_of, run, started, waits_in
from launching import needs_root


@pytest.fixture(params=["library", "run"])
def write(request):
    """Traces a host with these HEAPJAM_ settings, in one of the two ways."""
    def traced(command, streams=None, **settings):
        env = {f"HEAPJAM_{name}": value for name, value in {"LOG": "off", **settings}.items()}
        if request.param == "run":
            return run([HEAPJAM, "run", *command], env=env, **(streams or {}))
        return run(command, preload=[LIBRARY], env=env, **(streams or {}))
    return traced


def make_old(path, content=None):
    if content is not None:
        Path(path).write_bytes(content)
    os.utime(path, (1, 1))


def crash(write, waits):
    """Leaves a capture without an ending, which is known by its number of waits."""
    write([host("jobs"), "one-by-one", 1, int(signal.SIGKILL), waits], CAPTURE="a.capture")


def waits_by_file():
    return {path.name: waits_in(report_of(path), "wait_in_job") for path in Path().glob("a.*")
            if path.is_file() and not path.is_symlink() and path.stat().st_size > 100}


@pytest.mark.parametrize("setting", ["LOG", "CAPTURE"])
@pytest.mark.parametrize("content", [
    pytest.param(b"the application's own log\n", id="text"),
    pytest.param(b"heapjam: HEAPJAM_TOP=0 is not valid\nlistening on port 80\n", id="stderr"),
    pytest.param(b"heapjam: app\n2 waits for allocator locks took 1 s\nup\nheapjam: app\n",
                 id="summaries"),
    pytest.param(b'{\n  "format": "other"\n}\n', id="json"),
    pytest.param(b"main;work;malloc 3\nmain;work 12\n", id="folded"),
    pytest.param(b"<!DOCTYPE html>\n<title>mine</title>\n</html>\n", id="html"),
    pytest.param(gzip.compress(b"another profile"), id="gzip"),
])
def test_another_programs_file_is_left_alone(write, setting, content):
    make_old("app.log", content)
    result = write([host("forced")], QUIET=1, **{setting: "app.log"})
    assert Path("app.log").read_bytes() == content
    [other] = Path().glob("app.*.log")
    [line] = result.stderr.splitlines()
    assert "app.log" in line and other.name in line and other.stat().st_size


@pytest.mark.parametrize("name", ["text", "json", "folded", "pprof", "html", "prometheus"])
def test_an_older_log_is_replaced_in_any_format(write, name):
    write([host("forced"), 5], LOG="log", FORMAT=name)
    result = write([host("forced"), 2], LOG="log", FORMAT="json", QUIET=1)
    assert (os.listdir(), result.stderr) == (["log"], "")
    assert report_of("log")["totals"]["count"] == 2


def test_folded_stacks_of_system_calls_are_replaced(write):
    for _ in range(2):
        write([host("trimming_loop"), 300], LOG="log", FORMAT="folded")
    assert os.listdir() == ["log"] and ";madvise " in Path("log").read_text()


@pytest.mark.parametrize("name", ["text", "json", "folded", "html"])
def test_a_log_that_the_application_has_added_to_is_left_alone(write, name):
    write([host("forced")], LOG="log", FORMAT=name)
    content = Path("log").read_bytes() + b"served a request\n" * 10000
    make_old("log", content)
    write([host("forced")], LOG="log")
    assert Path("log").read_bytes() == content


@pytest.mark.parametrize("waits", [0, 3])
def test_a_plain_report_is_replaced(write, waits):
    Path("alone").mkdir()
    run([host("forced"), waits], preload=[shutil.copy(LIBRARY, "alone")],
        env={"HEAPJAM_LOG": "log"})
    assert " us" in Path("log").read_text()
    write([host("forced"), 2], LOG="log", FORMAT="json")
    assert report_of("log")["totals"]["count"] == 2


@pytest.mark.parametrize("setting, old", [("LOG", None), ("CAPTURE", None),
                                          ("LOG", "version-1.json"),
                                          ("CAPTURE", "version-1.capture")])
def test_an_empty_file_or_one_of_the_first_version_is_replaced(write, setting, old):
    make_old("out.json", (SOURCE / "tests/data" / old).read_bytes() if old else b"")
    write([host("forced"), 2], **{setting: "out.json"})
    assert report_of("out.json")["totals"]["count"] == 2


@pytest.mark.parametrize("setting", ["LOG", "CAPTURE"])
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_the_hosts_own_output_is_left_alone_even_while_empty(write, setting, stream):
    make_old("out.json", b"")
    with open("out.json", "a") as file:
        write([host("jobs"), "one-by-one", 1, "exit", 2], {stream: file}, QUIET=1,
              **{setting: "out.json"})
    assert Path("out.json").read_text().startswith("ready" if stream == "stdout" else "heapjam:")
    assert waits_in(report_of(*Path().glob("out.*.json")), "wait_in_job") == 2


def test_the_last_three_captures_without_an_ending_are_kept(write):
    for waits in range(1, 7):
        crash(write, waits)
    files = waits_by_file()
    assert files.pop("a.capture") == 6
    assert sorted(files.values()) == [3, 4, 5]
    assert sorted(files) == [f"a.earlier-{number}.capture" for number in (1, 2, 3)]


def test_a_capture_with_an_ending_is_not_kept(write):
    for waits in 1, 2:
        write([host("jobs"), "one-by-one", 1, "exit", waits], CAPTURE="a.capture")
    assert waits_by_file() == {"a.capture": 2}


def test_keeping_a_capture_destroys_nothing_else(write):
    crash(write, 1)
    make_old("a.earlier-1.capture", b"mine")
    Path("a.earlier-2.capture").symlink_to("absent")
    os.link(shutil.copy("a.capture", "linked"), "a.earlier-3.capture")
    shutil.copy("a.capture", "a.earlier-4.capture")
    with open("a.earlier-4.capture") as in_use:
        fcntl.flock(in_use, fcntl.LOCK_EX)
        for waits in range(2, 7):
            crash(write, waits)
    assert Path("a.earlier-1.capture").read_text() == "mine"
    assert os.readlink("a.earlier-2.capture") == "absent" and not Path("absent").exists()
    assert sorted(waits_by_file().values()) == [1, 1, 3, 4, 5, 6]


def pipe_of(user, path):
    """Makes a pipe that anyone may write to, and opens it for reading."""
    os.mkfifo(path)
    os.chmod(path, 0o666)
    os.chown(path, user, -1)
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb")


@needs_root
def test_another_users_pipe_gets_no_log(write):
    with pipe_of(65534, "a.json") as pipe:
        result = write([host("forced")], LOG="a.json")
        [other] = Path().glob("a.*.json")
        assert waits_in(report_of(other), "wait_in_malloc") == 7 and other.name in result.stderr
        result = run([HEAPJAM, "report", "-o", "a.json", other])
        assert result.status == 1 and "another user's pipe" in result.stderr
        assert not pipe.read()


def test_ones_own_pipe_gets_the_log(write):
    with pipe_of(os.geteuid(), "a.folded") as pipe:
        write([host("forced")], LOG="a.folded")
        assert b"wait_in_malloc" in pipe.read()


def test_a_log_never_replaces_a_capture(write):
    write([host("forced"), 3], CAPTURE="a")
    make_old("a")
    write([host("forced"), 5], LOG="a")
    assert waits_in(report_of("a"), "wait_in_malloc") == 3 and len(os.listdir()) == 2


@pytest.mark.parametrize("ways", [("run", "run"), ("run", "library"), ("library", "run")], ids=str)
def test_runs_that_overlap_keep_both_logs(ways):
    def start(way):
        launcher, preload = ([HEAPJAM, "run"], []) if way == "run" else ([], [LIBRARY])
        return started([*launcher, host("on_demand")], preload=preload,
                       env={"HEAPJAM_LOG": "r.json"})
    with start(ways[0]) as first, start(ways[1]) as second:
        force_waits(first, 1)
        force_waits(second, 2)
        assert finish(first).status == finish(second).status == 0
    assert sorted(waits_in(report_of(path), "wait_here") for path in Path().glob("r.*")) == [1, 2]
