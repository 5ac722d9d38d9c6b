"""Slow work of every cause. A line that a test expects to be named ends in a comment with that name."""

import asyncio
import gc
import importlib
import os
import re
import sys
import threading
import time
from pathlib import Path

import vmtrace

SECONDS = 0.15
SOURCE = "".join(f"def f{n}(x):\n    return [x + {n} for _ in range(x)]\n" for n in range(2500))
PATTERN = "|".join(f"(?:w{n}[a-f]+x{{2,3}})" for n in range(2500))
BACKTRACKING = re.compile("(a+)+$")
gc.disable()  # Only the planted collections run.
HEAP = [[] for _ in range(300_000)]
arrived = set()


def spin(seconds=SECONDS):  # python
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def collect():
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        gc.collect()  # gc


def load():
    sys.modules.pop("slow_module", None)
    importlib.import_module("slow_module")  # import


def build():
    compile(SOURCE, "generated", "exec")  # compile


def match():
    re.compile(f"{PATTERN}|{time.time_ns()}")  # regex


def block():
    time.sleep(SECONDS)  # blocking


def churn(stop):  # churn
    while not stop:
        pass


def spin_beside_threads():
    stop = []
    threads = [threading.Thread(target=churn, args=(stop,), name="churner") for _ in range(4)]
    for thread in threads:
        thread.start()
    spin(SECONDS / 3)
    stop.append(True)


def hog():
    """One C call, which never lets go of the GIL."""
    time.sleep(0.01)  # The loop starts its nap meanwhile.
    BACKTRACKING.match("a" * 24 + "b")


def hold():
    """Keep the server's only thread until the test removes the file."""
    Path("holding").touch()
    while os.path.exists("holding"):
        time.sleep(SECONDS / 10)


WORK = {
    "hog": hog,
    "hold": hold,
    "python": spin,
    "gc": collect,
    "import": load,
    "compile": build,
    "regex": match,
    "blocking": block,
    "gil": spin_beside_threads,
    "nothing": int,
}
released = threading.Event()
began = {"gc": threading.Event(), "python": threading.Event()}


def work(kind):
    """`behind-X` has a little to do as soon as X has begun. `timer` lasts until `release`."""
    arrived.add(kind)
    if kind == "arrived":
        return " ".join(arrived)
    if kind == "timer":
        with vmtrace.timer("db"):
            released.wait()
    elif kind == "release":
        released.set()
    elif kind.startswith("behind-"):
        began[kind.removeprefix("behind-")].wait()
        spin(SECONDS / 10)
    else:
        if kind in began:
            began[kind].set()
        WORK[kind]()
    return kind


released_on_loop = asyncio.Event()
began_on_loop = {kind: asyncio.Event() for kind in ("gc", "python", "blocking", "hog")}


async def child(kind):
    WORK[kind]()


async def work_on_loop(kind):
    arrived.add(kind)
    how, _, what = kind.partition("-")
    if kind == "arrived":
        return " ".join(arrived)
    if kind == "await":
        await released_on_loop.wait()  # await
    elif kind == "timer":
        with vmtrace.timer("db"):
            await released_on_loop.wait()
    elif kind == "release":
        released_on_loop.set()
    elif kind == "nap":
        await began_on_loop["hog"].wait()
        await asyncio.sleep(SECONDS / 3)
    elif how == "behind":
        await began_on_loop[what].wait()
    elif how == "thread":
        if what == "hog":
            began_on_loop[what].set()
        await asyncio.to_thread(WORK[what])
    elif how == "task":
        async with asyncio.TaskGroup() as group:
            group.create_task(child(what))
    else:
        if kind in began_on_loop:
            began_on_loop[kind].set()
        WORK[kind]()
    return kind


def chunks():
    for _ in range(3):
        yield b"chunk "
        time.sleep(SECONDS / 3)


async def chunks_on_loop():
    for _ in range(3):
        yield b"chunk "
        await asyncio.sleep(SECONDS / 3)
