"""Real programs wait under heapjam, and give the output and status that they give without it."""
import signal

from building import tool
from harness import (LIBRARY, SOURCE, finish, functions, held_up, host, program, read_json, run,
                     started, trace, wait_until, waits_in)

SCRIPTS = SOURCE / "tests/hosts/real"
RUBY = '''p 4.times.map { Ractor.new {
    50_000.times.sum { |i| ("x" * (1100 + i % 3000)).size }
} }.map(&:take)'''


def assert_has_waits_of_its_own(report):
    assert report["allocator"]["coverage"] == "full"
    assert report["totals"]["count"] > waits_in(report, "find_lock") > 0


def assert_waits_unchanged(command, allocator, block_bytes, arrange=list):
    """Returns the functions of the top stack. `arrange` is applied to the lines of output."""
    plain = run(command, allocator)
    assert plain.status == 0 and plain.stdout, plain.stderr
    traced = trace(command, allocator, **held_up(block_bytes, [LIBRARY]))
    assert arrange(traced.stdout.splitlines()) == arrange(plain.stdout.splitlines())
    assert "for allocator locks took" in traced.stderr
    assert_has_waits_of_its_own(traced.report)
    return [name or "" for name in functions(traced.report["stacks"][0])]


def test_python(allocator):
    assert_waits_unchanged(["/usr/bin/python3", SCRIPTS / "patterns.py"], allocator, 8)


def test_ruby(allocator):
    top = assert_waits_unchanged([program("ruby"), "-W0", "-e", RUBY], allocator, 4000)
    assert "rb_str_times" in top


def test_node(allocator):
    assert_waits_unchanged([program("node"), SCRIPTS / "buffers.js"], allocator, 4000)


def test_java(allocator):
    tool("javac", "-J-XX:TieredStopAtLevel=1", "-d", ".", SCRIPTS / "Compress.java")
    assert_waits_unchanged([program("java"), "-XX:-UsePerfData", "Compress"], allocator, 7160)


def test_rust(allocator):
    tool("rustc", "-g", SCRIPTS / "vectors.rs")
    top = assert_waits_unchanged(["./vectors"], allocator, 4000)
    assert any(name.startswith("vectors::fill") for name in top)


def test_cpp(allocator):
    top = assert_waits_unchanged([host("strings")], allocator, 4000)
    assert any(name.startswith("fill(") for name in top)


def test_fdfind(allocator):
    command = [program("fdfind"), "-j4", "-u", ".", *["/usr/include"] * 3]
    assert_waits_unchanged(command, allocator, 48, arrange=sorted)


def serve_redis(**options):
    """Has a background thread free large sets while the next are filled, then stops the server."""
    server = [program("redis-server"), "--port", 0, "--unixsocket", "socket", "--save", ""]
    client = [program("redis-cli"), "-s", "socket"]
    script = """for round = 1, 10 do
                    for i = 1, 20000 do redis.call('SADD', 'set', 'member' .. i) end
                    redis.call('INCRBY', 'total', redis.call('SCARD', 'set'))
                    redis.call('UNLINK', 'set')
                end
                return redis.call('GET', 'total')"""
    with started(server, **options) as process:
        wait_until(lambda: run([*client, "PING"]).stdout == "PONG\n")
        answer = run([*client, "EVAL", script, 0]).stdout
        process.send_signal(signal.SIGTERM)
        return answer, finish(process).status


def test_redis_server():
    options = held_up(16, [LIBRARY], {"HEAPJAM_LOG": "report.json"})
    assert serve_redis(**options) == serve_redis() == ("200000\n", 0)
    assert_has_waits_of_its_own(read_json("report.json"))
    assert read_json("report.json")["allocator"]["name"] == "jemalloc"
