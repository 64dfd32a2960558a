"""What all subcommands have in common: help, errors, terminals, debuginfod, and their manuals."""
import contextlib
import fcntl
import http.server
import os
import pty
import re
import select
import struct
import termios
import threading
from pathlib import Path

import pytest

from harness import HEAPJAM, LIBRARY, SOURCE, TIME_LIMIT, host, program, run, started
from reports import UNSAFE, frame, heapjam, stack, write_hostile_report, write_report

SUBCOMMANDS = ["run", "attach", "report", "top", "diff", "tune"]
FLAG = r"(?<![\w-])--?[a-z][a-z-]*"
COLOUR = re.compile("\x1b\\[[0-9;]*m")


def flags_in_help(subcommand):
    lines = re.findall(r"^  (?:-\w, |    )--[a-z-]+", heapjam(subcommand, "--help"), re.MULTILINE)
    return set(re.findall(FLAG, " ".join(lines)))


def complete(*words):
    script = ('source "$1"; shift; COMP_WORDS=(heapjam "$@"); COMP_CWORD=$#; '
              'compopt() { echo FILES; }; _heapjam; echo "${COMPREPLY[@]}"')
    result = run(["bash", "-c", script, "bash", SOURCE / "report/heapjam.bash", *words])
    assert (result.status, result.stderr) == (0, "")
    return result.stdout.split()


def on_terminal(arguments, env=None, on_text=lambda text: None):
    """The status and the output of a heapjam command whose terminal is 80 columns wide."""
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    with started([HEAPJAM, *arguments], env={"TERM": "xterm", **(env or {})}, stdout=theirs,
                 stderr=theirs) as process, open(ours, "rb", buffering=0) as terminal:
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while select.select([terminal], [], [], TIME_LIMIT)[0]:
                output += terminal.read(65536)
                on_text(output)
        return process.wait(TIME_LIMIT), output.decode().replace("\r\n", "\n")


def test_version_is_the_projects():
    version = re.search(r"heapjam VERSION (\S+)", (SOURCE / "CMakeLists.txt").read_text())[1]
    assert heapjam("--version") == f"heapjam {version}\n"


def test_help_and_completion_list_the_same_subcommands():
    assert re.findall(r"^  ([a-z-]+)  +[a-z]", heapjam("--help"), re.MULTILINE)[:6] == SUBCOMMANDS
    assert "exit-report" not in heapjam("--help")
    assert complete("") == [*SUBCOMMANDS, "--help", "--version"]


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_help_has_examples_and_fits_the_screen(subcommand):
    text = heapjam(subcommand, "--help")
    assert f"heapjam {subcommand} " in text.split("Examples:")[1]
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_manual_page_and_completion_have_exactly_the_real_flags(subcommand):
    real = flags_in_help(subcommand)
    page = (SOURCE / "docs/heapjam.1").read_text().replace("\\-", "-")
    section = re.search(rf"^\.SS {subcommand}\n(.*?)^\.S[SH] ", page, re.MULTILINE | re.DOTALL)[1]
    listed = re.findall(FLAG, " ".join(re.findall(r"^\.TP\n(.*)", section, re.MULTILINE)))
    assert {*listed, "-h", "--help"} == real
    assert set(complete(subcommand, "--")) == {flag for flag in real if flag.startswith("--")}


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_completion_knows_which_flags_take_a_value(subcommand):
    for flag, value in re.findall(r"^  (?:-\w, |    )(--[a-z-]+)( [A-Za-z])?",
                                  heapjam(subcommand, "--help"), re.MULTILINE):
        assert ("--help" in complete(subcommand, flag, "--")) == (not value), flag


def test_manual_page_is_well_formed_and_has_every_setting():
    page = SOURCE / "docs/heapjam.1"
    assert run([program("groff"), "-man", "-ww", "-z", page]).stderr == ""
    settings = set(re.findall(rb"HEAPJAM_[A-Z]+", LIBRARY.read_bytes()))
    assert settings and settings <= set(re.findall(rb"^\.B (\w+)$", page.read_bytes(), re.M))


@pytest.mark.parametrize("words, offered", [
    (["report", "--format", "f"], ["folded"]), (["diff", "-f", ""], ["text", "json"]),
    (["top", "--sort", "="], ["count", "wait"]), (["top", "--sort", "=", "w"], ["wait"]),
    (["report", "-o", ""], ["FILES"]), (["diff", "--top", "3", "a"], ["FILES"]),
    (["run", "--top", "3", "--", "mapfil"], ["mapfile"]), (["tune", "ls", "--"], ["FILES"])])
def test_completion_offers_values_files_and_commands(words, offered):
    assert complete(*words) == offered


@pytest.mark.parametrize("arguments, message", [
    (["./server"], "heapjam run -- COMMAND"), ([], "Subcommands:"), (["report"], "needs FILE"),
    (["report", "--frob", "x"], "no option --frob"), (["report", "-x", "x"], "no option -x"),
    (["report", "x", "--top"], "--top needs a value"), (["report", "-n0", "x"], "from 1 to"),
    (["report", "-f", "xml", "x"], "html or prometheus, not 'xml'"),
    (["report", "--sort", "size", "x"], "count, wait, not 'size'"),
    (["diff", "a", "b", "c"], "'c' is one too many"), (["diff", "--totals=1"], "takes no value"),
    (["top", "-i", "nan", "x"], "not 'nan'"), (["top", "-i", "0", "x"], "0.1 to"),
    (["é\x1b[2J\n\udcff"], "'é\\x1b[2J\\x0a\ufffd' is not")])
def test_bad_usage_is_explained(arguments, message):
    result = run([HEAPJAM, *arguments])
    assert (result.status, result.stdout) == (2, "") and message in result.stderr


@pytest.mark.parametrize("arguments", [["report", "b.json"], ["diff", "a.json", "b.json"]])
def test_only_a_terminal_gets_colour(arguments):
    name = "shop::Cart<" + "std::vector<int>, " * 20 + "int>::add(int)"
    write_report("a.json", [])
    write_report("b.json", [stack([frame(name)], 5)])
    piped, (_, shown) = heapjam(*arguments), on_terminal(arguments)
    assert "shop::Cart::add" in piped and not COLOUR.search(piped)
    assert name not in shown and "::add" in shown and COLOUR.search(shown)
    for env in {"NO_COLOR": "1"}, {"TERM": "dumb"}:
        assert on_terminal(arguments, env)[1].split() == COLOUR.sub("", shown).split()


@pytest.mark.parametrize("arguments", [
    ["report"], ["report", "-f", "folded"], ["report", "-f", "html"], ["top"], ["diff", "a.json"]])
def test_hostile_names_do_not_act_on_a_terminal(arguments):
    write_report("a.json", [])
    status, shown = on_terminal([*arguments, write_hostile_report("b.json")], {"NO_COLOR": "1"})
    assert status == 0 and "owned" in shown and not UNSAFE.search(shown)


@pytest.mark.parametrize("output", [[], ["-o", "/dev/stderr"]])
def test_terminal_gets_no_binary_profile(output):
    status, shown = on_terminal(["report", "-f", "pprof", *output, write_report("a.json", [])])
    assert status == 1 and "is a terminal" in shown and shown.count("\n") == 1


@pytest.fixture
def debuginfod():
    """A stripped host's capture, and a server that has its debug file once `ready` is set."""
    assert run([program("strip"), "-o", "stripped", host("forced")]).status == 0
    run(["./stripped"], preload=[LIBRARY], env={"HEAPJAM_CAPTURE": "in.capture"})
    build_id = re.search(r"Build ID: (\w+)", run([program("readelf"), "-n", "stripped"]).stdout)[1]

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            server.ready.wait(TIME_LIMIT)
            if self.path != f"/buildid/{build_id}/debuginfo":
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(host("forced").read_bytes())

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.ready = [], threading.Event()
        server.env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*",
                      "DEBUGINFOD_CACHE_PATH": Path("cache").resolve()}
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.ready.set()
        server.shutdown()


def test_debuginfod_serves_report_but_never_an_exit(debuginfod):
    debuginfod.ready.set()
    at_exit = run(["sh", "-c", '"$0" exit-report --top 1 <in.capture', HEAPJAM],
                  env=debuginfod.env)
    assert "stripped+0x" in at_exit.stderr and debuginfod.requests == []
    result = run([HEAPJAM, "report", "in.capture"], env=debuginfod.env)
    assert "wait_in_malloc" in result.stdout and result.stderr == ""


def test_slow_symbols_show_progress_on_a_terminal_and_wipe_it(debuginfod):
    def answer_once_shown(output):
        if b"reading symbols of stripped" in output:
            debuginfod.ready.set()

    status, shown = on_terminal(["report", "-o", "out", "in.capture"], debuginfod.env,
                                answer_once_shown)
    assert status == 0 and debuginfod.ready.is_set() and shown.endswith(" " * 79 + "\r")
    assert "wait_in_malloc" in Path("out").read_text()
