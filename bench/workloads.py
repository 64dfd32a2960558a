"""The real programs. Each runs under a tool's command prefix, and returns its wall time."""

import os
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
DUCKDB = """
import duckdb
db = duckdb.connect()
db.sql("create table orders as select range id, range % 11 shop, 'item' || range what "
       "from range(200)")
for i in range(1200):
    db.execute("select a.shop, count(*), min(b.what) from orders a join orders b using (id) "
               f"where a.id > {i % 150} and a.shop in (2, 3, 5) group by 1 order by 2").fetchall()
"""
PANDAS = """
import numpy, pandas
keys = numpy.random.default_rng(1).integers(0, 5000, 500_000)
frame = pandas.DataFrame({"key": keys, "price": keys / 7, "name": keys.astype(str)})
for _ in range(8):
    sums = frame.groupby("key").price.sum().reset_index()
    frame.merge(sums, on="key").sort_values("price_y").name.nunique()
"""
# The server refuses to run as root, and listens only on a socket in its own folder.
POSTGRES = """
set -e
PATH=$1:$PATH PGHOST=$2 PGDATA=$2/data
export PGHOST PGDATA
cd "$2"
[ -d data ] || { initdb --no-sync; printf '%s\\n' "listen_addresses = ''" "fsync = off" \\
    "unix_socket_directories = '$2'" >>data/postgresql.conf; }
pg_ctl --log=log start
trap 'pg_ctl --mode=fast stop' EXIT
pgbench --initialize --scale=2 postgres
pgbench --client=4 --jobs=2 --transactions=2500 postgres
"""
JQ = '[range(250000) | {id: ., tags: [., . + 1] | map(tostring)}] | group_by(.id % 97) | length'
PERL = 'for (1 .. 4) { my %seen; push @{$seen{$_ % 50021}}, "line $_" for 1 .. 600000 }'
SQLITE = ("create table t as with recursive n(i) as (select 1 union all select i + 1 from n "
          "where i < 1500000) select i, hex(i * 7919 % 1000003) h from n; create index by_h on "
          "t(h); select count(distinct substr(h, 1, 8)) from t")
SOURCE = Path(__file__).resolve().parents[1]
# Where scripts/bench puts the programs that Debian lacks.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "heapjam")
DUCKDB_PYTHON = CACHE / "duckdb/bin/python"
THREADED = ["ruby", "fdfind", "python3", "redis-server"]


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


def postgres(programs: Path) -> Workload:
    def workload(prefix: Sequence[str], added: Environment) -> float:
        folder = Path("postgres").resolve()
        folder.mkdir(exist_ok=True)
        user = []
        if os.geteuid() == 0:
            Path().chmod(0o711)
            shutil.chown(folder, "nobody")
            user = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        script = ["sh", "-c", POSTGRES, "sh", str(programs), str(folder)]
        return wall_seconds([*prefix, *user, *script], added)
    return workload


def installed(names: Sequence[str] = ()) -> dict[str, Workload]:
    """Those with these names, or all."""
    server = max(Path("/usr/lib/postgresql").glob("*/bin"), default=Path())
    sources = [str(path) for path in sorted(SOURCE.glob("report/*/*.c"))]
    rocksdb = ["--benchmarks=fillrandom,readrandom", "--num=250000", "--threads=2", "--db=rocksdb"]
    # Each has the file that shows whether it is installed.
    known: dict[str, tuple[str | Path, Workload]] = {
        "ruby": ("ruby", command("ruby", "-W0", "-e", RUBY)),
        "fdfind": ("fdfind", command("fdfind", "-j4", "-u", ".", *["/usr"] * 3)),
        "python3": ("python3", command("/usr/bin/python3", "-c", PYTHON)),
        "redis-server": ("redis-server", redis),
        "DuckDB": (DUCKDB_PYTHON, command(str(DUCKDB_PYTHON), "-c", DUCKDB)),
        "cppcheck": ("cppcheck", command("cppcheck", "-q", "-j2", "--enable=warning", *sources)),
        "pandas": ("/usr/lib/python3/dist-packages/pandas",
                   command("/usr/bin/python3", "-c", PANDAS)),
        "PostgreSQL": (server / "pgbench", postgres(server)),
        "RocksDB": ("db_bench", command("db_bench", *rocksdb)),
        "git": (SOURCE / ".git", command("git", "-C", str(SOURCE), "log", "-p", "--stat", "-n600")),
        "zstd": ("zstd", command("zstd", "-q", "-T2", "-19", "-c",
                                 str(Path("/usr/bin/python3").resolve()))),
        "jq": ("jq", command("jq", "-n", JQ)),
        "perl": ("perl", command("perl", "-e", PERL)),
        "sqlite3": ("sqlite3", command("sqlite3", ":memory:", SQLITE)),
    }
    found = {}
    for name in names or known:
        proof, workload = known[name]
        if shutil.which(proof) or Path(proof).is_absolute() and Path(proof).exists():
            found[name] = workload
        else:
            print(f"\n{name} is not installed, and is left out.")
    return found
