"""The program replaces what a tracer might use, as mocks, fake clocks and gevent do, and for good."""

import builtins
import gc
import io
import json
import mmap
import os
import sys
import threading
import time

import vmtrace

write = os.write


def tick():
    pass


def forbid(module, names):
    for name in names.split():

        def forbidden(*arguments, name=name, **options):
            write(1, b"WRONG: %s was called\n" % name.encode())
            raise RuntimeError(name)

        setattr(module, name, forbidden)


thread = threading.Thread(target=tick)
thread.start()
thread.join()
collect, fork, wait, leave = gc.collect, os.fork, os.wait, os._exit
forbid(time, "time time_ns monotonic monotonic_ns perf_counter perf_counter_ns thread_time clock_gettime")
forbid(os, "open close write getpid getcwd stat makedirs mkdir ftruncate listdir")
forbid(os.path, "join abspath realpath dirname basename exists")
forbid(json, "dumps dump")
forbid(mmap, "mmap")
forbid(io, "open")
forbid(gc, "get_count get_threshold get_stats get_objects isenabled")
forbid(sys, "_getframe _current_frames")
forbid(builtins, "open repr sorted print id")
os.environ.clear()

for number in range(3000):
    with vmtrace.span("job", number=number, other=forbid), vmtrace.timer("step"):
        tick()
        eval("number + 1")
collect()
if not fork():
    with vmtrace.span("child"):
        tick()
    leave(0)
write(1, b"child %d\n" % wait()[1])
