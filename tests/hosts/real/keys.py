"""Threads that allocate in OpenSSL, where Python lets them run at once."""
import hashlib
from concurrent.futures import ThreadPoolExecutor


def derive(number):
    return hashlib.pbkdf2_hmac("sha256", b"password", bytes([number]), 50000).hex()


with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(derive, range(4))))
