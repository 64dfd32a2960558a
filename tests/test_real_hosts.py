"""Real programs contend under heapjam, and give the output and status that they give without it."""
import signal

from harness import (LIBRARY, NO_GLIBC_CACHES, ONE_ARENA, SOURCE, finish, functions, host, program,
                     read_json, run, started, trace, trace_unchanged, wait_until)

SCRIPTS = SOURCE / "tests/hosts/real"
RUBY = '''p 4.times.map { Ractor.new {
    100_000.times.sum { |i| ("x" * (1100 + i % 3000)).size }
} }.map(&:take)'''


def assert_contends_unchanged(command, allocator):
    result = trace_unchanged(command, allocator, env=ONE_ARENA | NO_GLIBC_CACHES, timeout=200)
    assert result.stdout
    assert "for allocator locks took" in result.stderr
    assert result.report["allocator"]["coverage"] == "full"
    assert result.report["totals"]["count"] > 0
    return result.report


def build(*command):
    result = run(command, timeout=200)
    assert result.status == 0, result.stderr


def test_python(allocator):
    assert_contends_unchanged(["/usr/bin/python3", SCRIPTS / "patterns.py"], allocator)


def test_ruby(allocator):
    assert_contends_unchanged([program("ruby"), "-W0", "-e", RUBY], allocator)


def test_with_one_arena_rubys_top_stack_passes_through_rb_str_times():
    report = trace([program("ruby"), "-W0", "-e", RUBY], env=ONE_ARENA).report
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
    assert serve_redis([LIBRARY]) == serve_redis([]) == ("200000\n", 0)
    report = read_json("r.json")
    assert report["allocator"]["name"] == "jemalloc"
    assert report["totals"]["count"] > 0
