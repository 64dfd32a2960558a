"""heapjam top, on a running host: in a pipe, and in tmux."""
import contextlib
import itertools
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from harness import HEAPJAM, LIBRARY, finish, host, program, report_of, run, started, wait_until
from reports import UNSAFE, heapjam

TOP = [HEAPJAM, "top", "--interval", "0.2", "live.capture"]


def steer(process, site):
    process.stdin.write(site)
    process.stdin.flush()


@contextlib.contextmanager
def live_host(name="steered", allocator="glibc"):
    settings = {"HEAPJAM_CAPTURE": "live.capture", "HEAPJAM_LOG": "off", "HEAPJAM_QUIET": "1"}
    command = [name] if allocator == "glibc" else [host("churn"), 2, 60000]
    with started(command, allocator, [LIBRARY], settings,
                 executable=host("steered") if allocator == "glibc" else None) as process:
        steer(process, "a")
        wait_until(lambda: run([HEAPJAM, "report", "live.capture"]).status == 0)
        if allocator == "glibc":
            wait_until(lambda: report_of("live.capture")["totals"]["count"])
        yield process


@pytest.fixture
def live():
    with live_host() as process:
        yield process


@pytest.fixture
def trimming():
    settings = {"HEAPJAM_CAPTURE": "live.capture", "HEAPJAM_LOG": "off", "HEAPJAM_QUIET": "1"}
    with started([host("trimming_loop"), 0], preload=[LIBRARY], env=settings) as process:
        wait_until(lambda: "empty_heap" in run([HEAPJAM, "report", "live.capture"]).stdout)
        yield process


def snapshot_where(top, condition):
    """Reads snapshots until one meets the condition."""
    def read_one():
        text = "".join(itertools.takewhile(str.strip, top.stdout))
        assert text, top.stderr.read()
        return text if condition(text) else None
    return wait_until(read_one)


class Pane:
    """A tmux pane, on a server of its own, in which a shell runs `heapjam top`."""

    def __init__(self, prefix):
        top = shlex.join(["sh", "-c", f'echo $$ >pid; {prefix} exec "$@"', "sh", *map(str, TOP)])
        Path("script").write_text(
            f"trap : INT; stty -g >before; echo OLD SCREEN; {top}; status=$?; stty -g >after\n"
            "echo STATUS $status; read line\n")
        self.tmux("-f", "/dev/null", "-u", "new-session", "-d", "-x", 100, "-y", 30, "sh script")

    def tmux(self, *arguments):
        result = run([program("tmux"), "-S", "tmux.socket", *arguments],
                     env={"LC_ALL": "C.UTF-8", "SHELL": "/bin/sh"})
        assert result.status == 0, result.stderr
        return result.stdout

    def screen_with(self, pattern, *flags):
        def matching():
            screen = self.tmux("capture-pane", "-p", *flags)
            return screen if re.search(pattern, screen, re.MULTILINE) else None
        return wait_until(matching)

    def assert_restored(self, status):
        screen = self.screen_with("STATUS")
        assert f"STATUS {status}\n" in screen and "OLD SCREEN" in screen and "quit" not in screen
        assert Path("before").read_text() == Path("after").read_text()
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
        return screen


@contextlib.contextmanager
def pane(prefix=""):
    opened = Pane(prefix)
    try:
        yield opened
    finally:
        opened.tmux("kill-server")


def test_snapshots_show_what_is_hot_now_and_not_what_was(live):
    with started(TOP) as top:
        first = snapshot_where(top, lambda text: "first_site" in text)
        assert re.search(r"^ +[\d.,]+ +\S+ +malloc .* first_site \(steered.c:\d+\) < main", first,
                         re.MULTILINE)
        steer(live, "b")
        snapshot_where(top, lambda text: "second_site" in text and "first_site" not in text)
        steer(live, "-")
        idle = snapshot_where(top, lambda text: "No waits in this time" in text)
        assert ": 0 waits/s" in idle and "In all: 0 " not in idle and not UNSAFE.search(idle)


def test_rate_is_the_growth_of_the_total_over_the_time_between(live):
    text = heapjam("top", "--interval", "1.5", "--updates", "2", "live.capture")
    [earlier, later] = [int(n.replace(",", "")) for n in re.findall(r"In all: (\S+) wait", text)]
    seconds, rate = re.search(r"\n\n.*\nLast (\S+) s: (\S+) waits/s", text).groups()
    assert float(rate) * float(seconds) == pytest.approx(later - earlier, rel=0.05)


@pytest.mark.parametrize("ending", ["exit", "kill", "capture removed"])
def test_snapshots_end_with_a_summary_when_the_host_does(live, ending):
    with started(TOP) as top:
        snapshot_where(top, lambda text: "first_site" in text)
        {"exit": live.stdin.close, "kill": live.kill,
         "capture removed": Path("live.capture").unlink}[ending]()
        result = finish(top)
    assert result.status == 0
    assert re.search(r"The host.* waits? for allocator locks took", result.stdout, re.S)


def test_snapshots_have_the_system_calls_of_the_interval(trimming):
    with started(TOP) as top:
        snapshot_where(top, lambda text: "fill_heap" in text)
        # The heap's first growth is over, and only its trimming goes on.
        text = snapshot_where(top, lambda text: "empty_heap" in text and "fill_heap" not in text
                              and " 0 faults/s" not in text)
        assert "No waits in this time" in text
        calls = re.search(r"^System calls: (\S+)/s taking .*s/s, .*iB/s given back, \S+ faults/s$",
                          text, re.MULTILINE)[1]
        assert re.search(rf"^ +{calls} +\S+ +madvise .*iB +free < empty_heap ", text, re.MULTILINE)
        trimming.send_signal(signal.SIGSTOP)
        assert "CALLS/S" not in snapshot_where(top, lambda text: "System calls: none" in text)


def test_screen_has_system_calls_below_the_waits_and_alone(trimming):
    with pane() as terminal:
        terminal.screen_with(r"WAITER(.|\n)*CALLS/S.*\n .* madvise .* empty_heap")
        terminal.tmux("send-keys", "c")
        screen = terminal.screen_with(r"^> .* madvise (.|\n)*^  work +trimming_loop.c:\d+")
        assert "WAITER" not in screen


def test_unseen_allocator_does_not_read_as_idle():
    with live_host(allocator="mimalloc"):
        text = heapjam("top", "--updates", "1", "live.capture")
    assert "Not everything can be seen" in text and "No waits in" not in text


def test_capture_that_run_keeps_can_be_watched():
    with started([HEAPJAM, "run", "--capture", "live.capture", "--", host("steered")]) as traced:
        steer(traced, "a")
        wait_until(Path("live.capture").exists)
        with started(TOP) as top:
            snapshot_where(top, lambda text: "first_site" in text)
            traced.stdin.close()
            result = finish(top)
    assert result.status == 0 and "for allocator locks took" in result.stdout


def test_missing_capture_gets_advice():
    result = run(TOP)
    assert result.status == 1 and "HEAPJAM_CAPTURE" in result.stderr


@pytest.mark.parametrize("how, status", [("q", 0), ("C-c", 130), (signal.SIGTERM, 143)])
def test_terminal_is_restored(live, how, status):
    with pane() as terminal:
        terminal.screen_with("first_site(.|\n)*q quit")
        if isinstance(how, str):
            terminal.tmux("send-keys", how)
        else:
            os.kill(int(Path("pid").read_text()), how)
        terminal.assert_restored(status)


def test_screen_follows_the_host_and_ends_with_it(live):
    with pane() as terminal:
        terminal.screen_with(r"^> .* first_site(.|\n)*^  main +steered.c:\d+")
        steer(live, "b")
        terminal.screen_with(r"^> .* free .* second_site")
        live.stdin.close()
        terminal.screen_with("STATUS 0")
        assert "The host has ended" in terminal.screen_with("STATUS", "-S", "-")
        assert Path("before").read_text() == Path("after").read_text()


def test_keys_switch_the_view_and_pause_it(live):
    with pane() as terminal:
        terminal.screen_with("sort by time")
        terminal.tmux("send-keys", "s", "h")
        terminal.screen_with("HOLDER(.|\n)*hold_lock(.|\n)*sort by count")
        terminal.tmux("send-keys", "Space")
        paused = terminal.screen_with("PAUSED")
        heapjam("top", "--interval", "0.5", "--updates", "2", "live.capture")
        assert terminal.screen_with("PAUSED") == paused


def test_screen_is_laid_out_again_when_resized(live):
    with pane() as terminal:
        terminal.screen_with("q quit")
        for columns, lines in (60, 12), (3, 2), (140, 45):
            terminal.tmux("resize-window", "-x", columns, "-y", lines)
            terminal.screen_with(rf"\A(.*\n){{{lines - 1}}}q.*\n\Z")
        terminal.screen_with("first_site")


@pytest.mark.parametrize("prefix, coloured", [("", True), ("NO_COLOR=1", False)])
def test_colour_obeys_no_color(live, prefix, coloured):
    with pane(prefix) as terminal:
        assert ("\x1b[33m" in terminal.screen_with("first_site", "-e")) == coloured


def test_hostile_command_name_does_not_reach_the_terminal():
    with live_host("x\x1b]2;owned\x07\n\udcff"), pane() as terminal:
        terminal.screen_with(r"\Aheapjam: x\\x1b\]2;owned\\x07\\x0a\ufffd ")
        assert "owned" not in terminal.tmux("display", "-p", "#{pane_title}")
        assert not UNSAFE.search(heapjam("top", "--updates", "1", "live.capture"))


def test_a_key_shows_only_the_stacks_that_used_cpu_time():
    with started([host("working"), "share", 60, 60000], preload=[LIBRARY],
                 env={"HEAPJAM_CAPTURE": "live.capture", "HEAPJAM_LOG": "off"}):
        wait_until(Path("live.capture").exists)
        with pane() as terminal:
            terminal.screen_with("sort by time")
            terminal.tmux("send-keys", "u")
            terminal.screen_with(r"^> .* calloc .* clear_blocks")


def test_a_capture_that_has_no_header_yet_is_waited_for(live):
    Path("new.capture").write_bytes(bytes(4096))
    with started([HEAPJAM, "top", "--updates", 1, "new.capture"]) as top:
        wait_until(lambda: top.poll() is not None
                   or "nanosleep" in Path(f"/proc/{top.pid}/wchan").read_text())
        os.link("live.capture", "next")
        os.rename("next", "new.capture")
        assert "first_site" in top.stdout.read(), top.stderr.read()
