"""A recursion a million deep, on the main thread and on one with a small stack."""

import sys
import threading


def tick():
    pass


def descend(depth):
    return depth and descend(depth - 1) + 1


def dive(depth):
    print(descend(depth))
    tick()


sys.setrecursionlimit(1_100_000)
dive(1_000_000)
threading.stack_size(256 * 1024)
thread = threading.Thread(target=dive, args=(50_000,))
thread.start()
thread.join()
