"""heapjam run takes each capture as its process goes, within a bounded amount of room."""
import contextlib
import mmap
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import (HEAPJAM, TIME_LIMIT, finish, host, in_namespaces, read_json, report_of, run,
                     started, wait_until, waits_in)
from launching import captures_folder, is_gone, jobs

MIB = 1 << 20


def room_taken(folder):
    total = 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def live_captures(pid):
    """Those of a process's children. It has one too if forking them kept it busy for long."""
    return [path for path in captures_folder(pid).glob("*,*,*")
            if not path.name.startswith(f"{pid},")]


def threaded(report):
    """The children, for the same reason."""
    return [each for each in report["processes"] if each["threads"] > 1]


def with_shared_memory(size, setup=":"):
    """The start of a command for which /dev/shm has this size, and is the only place there is."""
    script = (f"mount -t tmpfs -o size={size} none /dev/shm && {setup} && "
              'for place in /tmp /var/tmp; do mount --rbind $place $place && '
              'mount -o remount,bind,ro $place || exit; done; unset TMPDIR; exec "$@"')
    return [*in_namespaces("--mount"), "sh", "-c", script, "sh"]


@pytest.mark.parametrize("ending", ["exit", "exec", "raw", signal.SIGTERM, signal.SIGKILL])
def test_a_capture_is_taken_however_its_process_ends(ending):
    with jobs("one-by-one", 30, ending, 2) as (process, pid):
        wait_until(lambda: not live_captures(pid))
        assert room_taken(captures_folder(pid)) < 30 * max(100_000, 10 * mmap.PAGESIZE)
        assert finish(process).status == 0
    report = read_json("run.json")
    assert (len(threaded(report)), waits_in(report, "wait_in_job")) == (30, 60)
    assert report["allocator"]["coverage"] == "full"


def test_200_idle_workers_take_under_2_mb_each():
    with jobs("together", 200, "exit") as (process, pid):
        assert len(live_captures(pid)) == 200
        assert room_taken(captures_folder(pid)) < 200 * 2_000_000
        process.stdin.close()
        peak_bytes = os.wait4(process.pid, 0)[2].ru_maxrss * 1024
    assert peak_bytes < 200 * 2_000_000
    assert len(threaded(read_json("run.json"))) == 200


def test_the_holes_of_a_capture_are_not_read():
    with jobs("together", 1, "exit", 2) as (process, pid):
        [capture] = live_captures(pid)
        script = '"$0" report "$1" >/dev/null; grep rchar /proc/$$/io'
        assert int(run(["sh", "-c", script, HEAPJAM, capture]).stdout.split()[1]) < 4 * MIB
        assert waits_in(report_of(capture), "wait_in_job") == 2
        finish(process)


def test_room_is_given_back_so_that_any_number_of_processes_fit():
    # Each round's captures take a fifth of the budget, and end before the next round starts.
    script = ('for round in $(seq 40); do "$0" one-by-one 20 exec 1 </dev/null >/dev/null; '
              'while ls "${HEAPJAM_CAPTURE%/*}" | grep -q ,jobs,; do sleep 0.01; done; done')
    result = run([*with_shared_memory("64m"), HEAPJAM, "run", "-o", "run.json", "sh", "-c", script,
                  host("jobs")])
    assert result.status == 0, result.stderr
    report = read_json("run.json")
    assert (len(threaded(report)), waits_in(report, "wait_in_job")) == (800, 800)
    assert report["allocator"]["coverage"] == "full"


def test_captures_leave_three_quarters_of_the_free_space_and_the_rest_is_owned_up_to():
    with jobs("together", 60, "exit", options=["--fail-above", 100],
              wrapper=with_shared_memory("8m")) as (process, pid):
        memory = os.statvfs(f"/proc/{pid}/root/dev/shm")
        assert 5.9 * MIB < memory.f_bavail * memory.f_frsize < 7 * MIB
        result = finish(process)
    report = read_json("run.json")
    assert result.status == 125 and report["allocator"]["coverage"] == "partial"
    missing = 60 - len(threaded(report))
    assert re.search(rf"{missing} captures could not be read.*found no room",
                     report["allocator"]["note"])


def test_many_ended_captures_are_merged_and_survive_the_killing_of_heapjam():
    with jobs("one-by-one", 600, "exit", 1) as (process, pid):
        folder = captures_folder(pid)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        wait_until(lambda: not live_captures(pid) and children.read_text().split() == [str(pid)]
                   and room_taken(folder) < 5 * MIB)
        process.kill()
        wait_until(lambda: is_gone(pid))
    report = report_of(*folder.iterdir())
    shutil.rmtree(folder.parent)
    assert (len(threaded(report)), waits_in(report, "wait_in_job")) == (600, 600)
    assert {each["totals"]["count"] for each in threaded(report)} == {1}


def test_signals_are_forwarded_while_names_are_being_read():
    script = ('until [ -e stop ]; do "$0" one-by-one 50 exit 1 </dev/null; done >rounds & '
              'trap "echo got" USR1; echo $$; wait; wait')
    with started([HEAPJAM, "run", "-o", "run.json", "sh", "-c", script, host("jobs")]) as process:
        shell = process.stdout.readline().strip()
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")

        def stop_merger():
            for child in set(children.read_text().split()) - {shell}:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(child), signal.SIGSTOP)
                    return True
            return False

        wait_until(stop_merger)
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "got\n"
        Path("stop").touch()
        result = finish(process)
    assert result.status == 0 and "left processes" not in result.stderr
    rounds = Path("rounds").read_text().count("ready")
    assert waits_in(read_json("run.json"), "wait_in_job") == 50 * rounds > 0


def test_captures_are_taken_without_inotify():
    wrapper = [*in_namespaces(), "sh", "-c",
               'echo 0 >/proc/sys/user/max_inotify_instances && exec "$@"', "sh"]
    with jobs("one-by-one", 20, signal.SIGKILL, 1, options=["--capture", "kept"],
              wrapper=wrapper) as (process, pid):
        wait_until(lambda: not live_captures(pid))
        assert finish(process).status == 0
    assert waits_in(read_json("run.json"), "wait_in_job") == 20
    assert waits_in(report_of(*Path().glob("kept*")), "wait_in_job") == 20


def test_captures_are_taken_after_inotify_has_overflowed():
    script = 'echo $$; read -r line; exec "$0" one-by-one 5 exec 1'
    with started([HEAPJAM, "run", "-o", "run.json", "sh", "-c", script, host("jobs")]) as process:
        pid = int(process.stdout.readline())
        folder = captures_folder(pid)
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 1):
            (folder / "noise").write_text("")
            (folder / "noise").unlink()
        print(file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("ready")
        process.send_signal(signal.SIGCONT)
        wait_until(lambda: not live_captures(pid))
        assert finish(process).status == 0
    assert waits_in(read_json("run.json"), "wait_in_job") == 5


def test_more_live_processes_than_descriptors():
    wrapper = ["sh", "-c", 'ulimit -n 64; exec "$@"', "sh"]
    with jobs("together", 100, "exit", wrapper=wrapper) as (process, _):
        assert finish(process).status == 0
    assert len(threaded(read_json("run.json"))) == 100


def test_a_capture_that_is_removed_is_owned_up_to():
    with jobs("together", 2, "exit", 1, options=["--capture", "kept"]) as (process, _):
        wait_until(Path("kept").exists)
        Path("kept").resolve().unlink()
        assert finish(process).status == 0
    assert "1 capture could not be read" in read_json("run.json")["allocator"]["note"]


@pytest.mark.parametrize("ending", ["exec", signal.SIGKILL])
def test_a_kept_capture_is_compact_as_soon_as_its_process_has_gone(ending):
    with jobs("one-by-one", 1, ending, 2, options=["--capture", "kept"]) as (process, _):
        wait_until(lambda: Path("kept").is_file() and not Path("kept").is_symlink())
        assert Path("kept").stat().st_size < MIB
        assert waits_in(report_of("kept"), "wait_in_job") == 2
        process.stdin.close()
        assert process.wait(TIME_LIMIT) == 0
