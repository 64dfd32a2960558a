"""The real programs. Each runs under a tool's command prefix, and returns its wall time."""

import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import Environment, environment, wall_seconds

Workload = Callable[[Sequence[str], Environment], float]

RUBY = ("4.times.map { Ractor.new { 250_000.times { |i| 'x' * (1100 + i % 3000) } } }"
        ".each(&:take)")
PYTHON = """
import concurrent.futures, json, zlib
def work(seed):
    for i in range(400):
        rows = [{"id": seed * i + k, "text": "x" * (k * 7 % 900)} for k in range(300)]
        json.loads(zlib.decompress(zlib.compress(json.dumps(rows).encode(), 1)))
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    list(pool.map(work, range(4)))
"""
# UNLINK hands the set to a background thread, which frees it while the next one is filled.
REDIS = ('EVAL "for r = 1, 4 do for i = 1, 200000 do redis.call(\'sadd\', \'s\', \'member\' .. i) '
         'end redis.call(\'unlink\', \'s\') end" 0\r\nSHUTDOWN NOSAVE\r\n')


def command(*words: str) -> Workload:
    return lambda prefix, added: wall_seconds([*prefix, *words], added)


def redis(prefix: Sequence[str], added: Environment) -> float:
    Path("redis.sock").unlink(missing_ok=True)
    start = time.monotonic()
    with subprocess.Popen(
            [*prefix, "redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", ""],
            env=environment(added), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            with socket.socket(socket.AF_UNIX) as client:
                while client.connect_ex("redis.sock"):
                    if server.poll() is not None or time.monotonic() > start + 60:
                        raise RuntimeError("redis-server did not start")
                    time.sleep(0.001)
                client.sendall(REDIS.encode())
                while reply := client.recv(4096):
                    if reply.startswith(b"-"):
                        raise RuntimeError(f"redis-server said {reply!r}")
        except BaseException:
            server.kill()
            raise
    return time.monotonic() - start


def installed() -> dict[str, Workload]:
    known = {
        "ruby": command("ruby", "-W0", "-e", RUBY),
        "fdfind": command("fdfind", "-j4", "-u", ".", *["/usr"] * 3),
        "python3": command("/usr/bin/python3", "-c", PYTHON),
        "redis-server": redis,
    }
    for name in known:
        if not shutil.which(name):
            print(f"\n{name} is not installed, and is left out.")
    return {name: workload for name, workload in known.items() if shutil.which(name)}
