"""Threads that allocate in libc's regcomp(), where Python lets them run at once."""
import ctypes
from concurrent.futures import ThreadPoolExecutor

libc = ctypes.CDLL(None)


def count_matches(number):
    regex = ctypes.create_string_buffer(256)
    matches = 0
    for length in range(800):
        assert libc.regcomp(regex, b"^x\\{%d\\}$" % (100 + number), 0) == 0
        matches += libc.regexec(regex, b"x" * length, 0, None, 0) == 0
        libc.regfree(regex)
    return matches


with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(count_matches, range(4))))
