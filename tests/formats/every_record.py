"""Leaves every kind of record. Each format's fixture is a trace of this, with its folders renamed:

vmtrace run --enable timers,native,ic_stats,gc_phases --min-duration 2ms every_record.py
"""

import asyncio
import gc
import os
import re
import subprocess
import sys
import time

import vmtrace
from vmtrace.recorder._core import TopLevel

SHAPES = [type(f"Shape{number}", (), {"sides": number})() for number in range(6)]
FAST_JOBS = "import vmtrace\nfor _ in range(9):\n    with vmtrace.span('fast'): pass"


def count_sides():
    return sum(shape.sides for shape in SHAPES * 100)


async def request(number):
    event = TopLevel("GET /shapes/{id}", "request")
    event.begin()
    event.describe(request_id=f"r{number}", status=200, handler=request.__code__)
    with vmtrace.span("load", number=number), vmtrace.timer("db"):
        await asyncio.sleep(0.005)
    await asyncio.to_thread(time.sleep, 0.003)
    time.sleep(0.012)
    event.end()


async def serve():
    await asyncio.gather(request(1), request(2))


asyncio.run(serve())
test = TopLevel("test_shapes", "test")
test.begin()
with vmtrace.span("nested", top_level=True, category="mine"), vmtrace.span("part"):
    import colorsys  # noqa: F401

    class Made:
        pass

    eval("re.compile('a+')", {"re": re})
    gc.collect(0)
    gc.collect()
    vmtrace.instant("cache miss", key=1)
    vmtrace.counter("queue", 12)
    deadline = time.monotonic() + 0.5
    while time.monotonic() < deadline:
        count_sides()
test.end()
plain = os.environ | {"VMTRACE_ENABLE": "", "VMTRACE_DISABLE": "functions"}
subprocess.run([sys.executable, "-c", "pass"], env=plain, check=True)
subprocess.run([sys.executable, "-c", FAST_JOBS], env=plain | {"VMTRACE_KEEP_SLOWER_THAN": "1s"}, check=True)
with vmtrace.span("unfinished"):
    os._exit(0)
