"""Threads that allocate in zlib, where Python lets them run at once."""
import zlib
from concurrent.futures import ThreadPoolExecutor


def compress(seed):
    data = bytes(range(seed, 200)) * 10
    return sum(len(zlib.compress(data, 1)) for _ in range(5000))


with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(compress, range(4))))
