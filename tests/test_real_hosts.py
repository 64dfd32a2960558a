"""Real programs contend under heapjam, and give the output and status that they give without it."""
import signal

from harness import (LIBRARY, NO_GLIBC_CACHES, ONE_ARENA, SOURCE, finish, functions, host, program,
                     read_json, run, started, trace, trace_unchanged, wait_until)

SCRIPTS = SOURCE / "tests/hosts/real"
RUBY = '''p 4.times.map { Ractor.new {
    100_000.times.sum { |i| ("x" * (1100 + i % 3000)).size }
} }.map(&:take)'''


def report_with_waits(run_once):
    """No wait can be forced in these programs, and on a busy machine their threads may run one
    after another. So they are run until they have waited, and each run must pass its own checks."""
    def attempt():
        report = run_once()
        return report if report["totals"]["count"] else None
    return wait_until(attempt, timeout=300)


def assert_contends_unchanged(command, allocator):
    def run_once():
        result = trace_unchanged(command, allocator, env=ONE_ARENA | NO_GLIBC_CACHES, timeout=200)
        assert result.stdout
        assert result.report["allocator"]["coverage"] == "full"
        has_waits = result.report["totals"]["count"] > 0
        assert ("for allocator locks took" in result.stderr) == has_waits
        return result.report
    return report_with_waits(run_once)


def build(*command):
    result = run(command, timeout=200)
    assert result.status == 0, result.stderr


def test_python(allocator):
    assert_contends_unchanged(["/usr/bin/python3", SCRIPTS / "patterns.py"], allocator)


def test_ruby(allocator):
    assert_contends_unchanged([program("ruby"), "-W0", "-e", RUBY], allocator)


def test_with_one_arena_rubys_top_stack_passes_through_rb_str_times():
    command = [program("ruby"), "-W0", "-e", RUBY]
    report = report_with_waits(lambda: trace(command, env=ONE_ARENA).report)
    assert "rb_str_times" in functions(report["stacks"][0])


def test_node(allocator):
    assert_contends_unchanged([program("node"), SCRIPTS / "buffers.js"], allocator)


def test_java(allocator):
    build(program("javac"), "-d", ".", SCRIPTS / "Compress.java")
    assert_contends_unchanged([program("java"), "-XX:-UsePerfData", "Compress"], allocator)


def test_rust(allocator):
    build(program("rustc"), "-g", SCRIPTS / "vectors.rs")
    report = assert_contends_unchanged(["./vectors"], allocator)
    assert any(name and name.startswith("vectors::fill") for name in functions(report["stacks"][0]))


def test_cpp(allocator):
    report = assert_contends_unchanged([host("strings")], allocator)
    assert any(name and name.startswith("fill(") for name in functions(report["stacks"][0]))


def test_fdfind(allocator):
    fdfind = program("fdfind")
    command = ["sh", "-c", '"$@" | sort | cksum', "sh", fdfind, "-j4", "-u", "."]
    assert_contends_unchanged(command + ["/usr/include"] * 10, allocator)


def serve_redis(preload):
    """Has a background thread free large sets while the next are filled, then stops the server."""
    server = [program("redis-server"), "--port", 0, "--unixsocket", "socket", "--save", ""]
    client = [program("redis-cli"), "-s", "socket"]
    script = """for round = 1, 10 do
                    for i = 1, 20000 do redis.call('SADD', 'set', 'member' .. i) end
                    redis.call('INCRBY', 'total', redis.call('SCARD', 'set'))
                    redis.call('UNLINK', 'set')
                end
                return redis.call('GET', 'total')"""
    with started(server, preload=preload, env={"HEAPJAM_LOG": "r.json", **ONE_ARENA}) as process:
        wait_until(lambda: run([*client, "PING"]).stdout == "PONG\n")
        answer = run([*client, "EVAL", script, 0]).stdout
        process.send_signal(signal.SIGTERM)
        return answer, finish(process).status


def test_redis_server():
    def run_once():
        assert serve_redis([LIBRARY]) == serve_redis([]) == ("200000\n", 0)
        return read_json("r.json")
    assert report_with_waits(run_once)["allocator"]["name"] == "jemalloc"
