"""Waits once in libscripted, whose path is the argument, and then reads its input to the end."""
import ctypes
import sys


class Shop:
    def restock(self):
        ctypes.CDLL(sys.argv[1]).wait_once(1)


def order():
    Shop().restock()


order()
print("ready", flush=True)
sys.stdin.read()
