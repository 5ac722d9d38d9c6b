"""The writer reads spools that died at any moment, so it trusts nothing in them."""

import os
import random
import sys

from vmtrace.errors import VmtraceError
from vmtrace.readers import open_trace
from vmtrace.recorder.saving import save_trace, spool_files

PROGRAM = """
import asyncio, gc, os, vmtrace
async def job(number):
    with vmtrace.span("job", number=number), vmtrace.timer("db"):
        eval("1"), gc.collect(0), vmtrace.instant("mark")
        await asyncio.sleep(0.001)
async def main():
    await asyncio.gather(*map(job, range(20)))
    with vmtrace.span("open"):
        os.kill(os.getpid(), 9)
vmtrace.start("spools/", enable=["timers"])
asyncio.run(main())
"""
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "200"))


def damage(content, places, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 3, 30, 300])):
        place = rng.choice(places)
        content[place : place + 4] = rng.choice(
            [b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f", rng.randbytes(4)]
        )
    return content[: rng.randrange(len(content))] if rng.random() < 0.2 else content


def test_a_damaged_spool_gives_a_trace_or_a_clear_error(cli):
    cli.execute(sys.executable, cli.write(PROGRAM))
    (spool,) = spool_files(cli.folder / "spools")
    with open(spool, "rb") as file:
        content = file.read()
    places = [place for place in range(0, len(content), 4) if any(content[max(0, place - 4) : place + 4])]
    opened = 0
    for seed in range(ROUNDS):
        with open(spool, "wb") as file:
            file.write(damage(content, places, random.Random(seed)))
        try:
            save_trace([spool], cli.folder / "out.json")
            opened += open_trace(str(cli.folder / "out.json")).info.runtime == "cpython"
        except VmtraceError:
            pass
    assert opened > ROUNDS // 3
