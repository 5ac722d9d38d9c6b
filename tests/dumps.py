"""Look at the dumps of a trace as plain JSON, without vmtrace's own reader."""

import sys
import textwrap
from collections import Counter

import pytest
from running import Run, read_document

TOP_LEVEL = ("span", "request", "test", "script")

# Programs that start with this have `tick(us)`, the only thing that moves their clock.
FAKE_CLOCK = """
import gc, vmtrace
from vmtrace.recorder._core import set_fake_clock, unrecorded
gc.disable()
now = [10**9]
set_fake_clock(now[0])
def tick(us):
    now[0] += us * 1000
    set_fake_clock(now[0])
# As vmtrace's own code, its time goes to whoever calls it.
tick.__code__ = tick.__code__.replace(co_filename=vmtrace.__file__)
"""


def run_alone(cli, source, prelude="", status=0, **options):
    """Run a program that records itself into out.json."""
    done = cli.execute(sys.executable, cli.write(prelude + textwrap.dedent(source)), **options)
    assert done.returncode == status, done.stdout + done.stderr
    return Run(done.returncode, done.stdout, done.stderr, cli.folder / "out.json")


def dumps(run):
    return [event for event in run.document["traceEvents"] if "runtime-call-stats" in event.get("args", {})]


def top_level(run):
    return [event for event in dumps(run) if event["args"]["kind"] in TOP_LEVEL]


def named(run, name):
    (event,) = (event for event in top_level(run) if event["name"] == name)
    return event


def wall_us(event):
    return event.get("dur", event["args"].get("wall_us"))


def table(event):
    return event["args"]["runtime-call-stats"]


def cause(event):
    return max(event["args"]["breakdown"], key=event["args"]["breakdown"].get)


def counts(run):
    totals = Counter()
    for dump in dumps(run):
        totals.update({name: count for name, (count, _) in table(dump).items()})
    return totals


def function(run, name):
    (row,) = (event["args"] for event in run.events(name="function_stats") if event["args"]["name"] == name)
    return row


def lost(run):
    return read_document(run.path)["metadata"]["vmtrace"]["lost"]


def assert_events_add_up(run):
    events = top_level(run)
    assert events
    for event in events:
        rounding = 0.001 * (len(table(event)) + 8)
        assert sum(time for _, time in table(event).values()) == pytest.approx(wall_us(event), abs=rounding)
        assert sum(event["args"]["breakdown"].values()) == pytest.approx(wall_us(event), abs=rounding)
