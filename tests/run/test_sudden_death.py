"""However a process dies, and whenever, the trace has what happened up to that moment."""

import json
import os
import random
import signal
import struct
import subprocess
import time

import pytest
from running import TIMEOUT_SECONDS, VMTRACE, Run, wait_until

DEATHS = {
    "os.kill(os.getpid(), signal.SIGKILL)": -signal.SIGKILL,
    "os._exit(17)": 17,
    "ctypes.string_at(0)": -signal.SIGSEGV,
    "os.abort()": -signal.SIGABRT,
}
# It counts its finished jobs in a mapped file, which outlives it as the spool does.
ENDLESS = """
    import itertools, mmap, struct, vmtrace

    def tick(): pass

    with open("progress", "r+b") as file:
        progress = mmap.mmap(file.fileno(), 8)
    for number in itertools.count(1):
        with vmtrace.span("job", number=number):
            for _ in range(200):
                tick()
            eval(f"(lambda: {number})()")
        struct.pack_into("q", progress, 0, number)
"""


@pytest.mark.parametrize("death", DEATHS)
def test_every_finished_event_and_exact_counts(cli, death):
    source = f"""
        import ctypes, os, resource, signal, threading, vmtrace

        def tick(): pass
        def job(times):
            with vmtrace.span("job"), vmtrace.timer("step"):
                for _ in range(times): tick()

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        thread = threading.Thread(target=job, args=(500,))
        thread.start()
        thread.join()
        for _ in range(2000): job(3)
        with vmtrace.span("last"), vmtrace.timer("step"):
            tick()
            {death}
    """
    run = cli.record(source, status=DEATHS[death])
    assert (run.calls("tick"), run.calls("job")) == (6501, 2001)
    jobs = dumps(run, "job")
    assert [(job["runtime-call-stats"]["step"][0], job.get("unfinished")) for job in jobs] == [
        (1, None)
    ] * 2001
    (last,) = dumps(run, "last")
    assert last["unfinished"]
    counters = last["runtime-call-stats"]
    assert counters["step"][0] == 1
    assert sum(time_us for _, time_us in counters.values()) == pytest.approx(last["wall_us"], abs=0.1)


def dumps(run, name):
    events = run.events(name=name, cat="runtime_stats")
    return [{"wall_us": event.get("dur"), **event["args"]} for event in events if event["ph"] != "e"]


def finished_jobs(cli):
    return struct.unpack("q", (cli.folder / "progress").read_bytes())[0]


def start(cli, source, *options):
    (cli.folder / "progress").write_bytes(bytes(8))
    return subprocess.Popen(
        [*VMTRACE, "run", "-q", *options, cli.write(source)],
        cwd=cli.folder,
        env=os.environ | {"TMPDIR": str(cli.folder)},
        start_new_session=True,
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_program_is_killed_at_a_random_moment(cli, seed):
    with start(cli, ENDLESS, *(["--enable", "timers"] if seed % 2 else [])) as process:
        wait_until(lambda: finished_jobs(cli))
        time.sleep(random.Random(seed).uniform(0, 0.02))
        process.terminate()
    run = Run(process.returncode, "", "", cli.folder / "vmtrace.json.gz")
    done = finished_jobs(cli)
    jobs = [job for job in dumps(run, "job") if not job.get("unfinished")]
    numbers = sorted(job["args"]["number"] for job in jobs)
    assert numbers in (list(range(1, done + 1)), list(range(1, done + 2)))
    assert done * 200 <= run.calls("tick") <= (done + 1) * 200


@pytest.mark.parametrize("seed", range(4))
def test_vmtrace_is_killed_at_a_random_moment(cli, seed):
    """While the program runs or while its trace is saved: either the trace or the spool is whole."""
    source = ENDLESS.replace("itertools.count(1)", "range(1, 2001)")
    with start(cli, source) as process:
        wait_until(lambda: finished_jobs(cli))
        time.sleep(random.Random(seed).uniform(0, 0.1))
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(TIMEOUT_SECONDS)
    done = finished_jobs(cli)
    survivor, *_ = *cli.folder.glob("vmtrace.json.gz"), *cli.folder.glob("vmtrace-*")
    report = cli("report", "--json", survivor)
    assert report.returncode == 0, report.stderr
    (ticks,) = [row["count"] for row in json.loads(report.stdout)["functions"] if row["name"] == "tick"]
    assert done * 200 <= ticks <= (finished_jobs(cli) + 1) * 200
