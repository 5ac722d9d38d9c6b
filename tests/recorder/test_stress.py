"""Threads use every instrument while recording starts and stops. STRESS_CYCLES=500 makes it longer."""

import json
import os
import sys

import pytest
from running import TIMEOUT_SECONDS

CYCLES = int(os.environ.get("STRESS_CYCLES", "12"))

PROGRAM = """
import asyncio, concurrent.futures, gc, importlib, json, random, re, sys, threading, time, vmtrace

def tick(number):
    return number + 1

def spans(round):
    with vmtrace.span("job", round=round), vmtrace.timer(f"timer {round % 50}"):
        with vmtrace.span("inner", top_level=round % 2):
            vmtrace.instant("mark")
            vmtrace.counter("round", round)
            assert sum(map(tick, range(20))) == 210

def tasks(round):
    async def handle(number):
        with vmtrace.span("request", top_level=True), vmtrace.timer("db"):
            await asyncio.sleep(0)
            return await asyncio.to_thread(tick, number)
    async def main():
        return await asyncio.gather(*map(handle, range(3)))
    assert asyncio.run(main()) == [1, 2, 3]

def imports(round):
    assert importlib.import_module("guest").VALUE == 7
    del sys.modules["guest"]

def compiles(round):
    assert eval(f"(lambda: {round})()") == round
    assert re.fullmatch(f"a{round}+", f"a{round}")

def collections(round):
    class Knot:
        def __del__(self):
            with vmtrace.timer("finalizer"):
                tick(0)
    knot = Knot()
    knot.self = knot
    del knot
    gc.collect(0)
    vmtrace.gc_stats()
    time.sleep(0.005)

def short_threads(round):
    def leave_a_span_open():
        vmtrace.span("left open").__enter__()
    threads = [threading.Thread(target=spans, args=[round]), threading.Thread(target=leave_a_span_open)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

def spans_that_change_threads(round):
    def steps():
        with vmtrace.span("passed on"), vmtrace.timer("passed on"):
            yield
    generator = steps()
    next(generator)
    thread = threading.Thread(target=list, args=[generator])
    thread.start()
    thread.join()

JOBS = [spans, spans, tasks, imports, compiles, collections, short_threads, spans_that_change_threads]
OPTIONS = [
    {},
    {"enable": ["native", "timers", "gc_phases", "ic_stats"], "max_size": "1MB"},
    {"disable": ["functions"]},
    {"keep_slower_than": "1ms"},
]
rounds = [0] * len(JOBS)
finished = False

def repeat(index):
    while not finished:
        JOBS[index](rounds[index])
        rounds[index] += 1
        time.sleep(0.0005)

def let_each_job_run():
    before = list(rounds)
    while any(now < then + 2 for now, then in zip(rounds, before)):
        for worker in workers:
            if worker.done():
                worker.result()
        time.sleep(0.001)

sys.setswitchinterval(1e-4)
choices = random.Random(1)
with concurrent.futures.ThreadPoolExecutor(len(JOBS)) as pool:
    workers = [pool.submit(repeat, index) for index in range(len(JOBS))]
    try:
        for cycle in range(int(sys.argv[1])):
            with vmtrace.record("outer.json", **OPTIONS[cycle % len(OPTIONS)]):
                let_each_job_run()
                if cycle % 3 == 0:
                    with vmtrace.record("inner.json", **choices.choice(OPTIONS)):
                        let_each_job_run()
        with vmtrace.record("last.json"):
            let_each_job_run()
    finally:
        finished = True
print(json.dumps([repr(worker.exception()) for worker in workers if worker.exception()]))
"""


@pytest.mark.parametrize("allocator", ["default", "debug"])
def test_threads_work_on_while_recording_starts_and_stops(cli, allocator):
    cli.write("VALUE = 7", "guest.py")
    done = cli.execute(
        sys.executable,
        "-Xfaulthandler",
        cli.write(PROGRAM),
        CYCLES,
        env={"PYTHONMALLOC": os.environ.get("PYTHONMALLOC", allocator)},
        timeout=TIMEOUT_SECONDS + 2 * CYCLES,
    )
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "[]\n")
    for name in ("outer.json", "inner.json"):
        assert json.loads((cli.folder / name).read_text())["traceEvents"]
    report = json.loads(cli("report", "--json", "last.json").stdout)
    counted = {row["name"] for row in report["counters"] + report["functions"] if row["count"]}
    assert counted >= {"tick", "db", "finalizer", "Import:guest", "Compile_Eval", "Regex_Compile"}
