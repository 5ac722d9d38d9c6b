"""cProfile is the oracle for what counts as a call."""

import json
import sys
from collections import Counter

import pytest
from dumps import assert_events_add_up, function, run_alone

WORK = """
import asyncio, gc, json, jinja2, sys, tomllib, vmtrace
gc.disable()

async def rows():
    for number in range(3):
        await asyncio.sleep(0)
        yield number

async def job():
    return [row async for row in rows()]

async def jobs():
    await asyncio.gather(job(), job())

def work():
    source = "{% for row in rows if row.n is odd %}{{ row.n|string|upper }}{% else %}-{% endfor %}"
    page = jinja2.Environment().from_string(source * 20).render(rows=[{"n": n} for n in range(50)])
    settings = tomllib.loads("[a]\\nb = [1, 2.5, 'c']\\n" + "".join(f"k{n} = {n}\\n" for n in range(99)))
    sorted(settings, key=lambda key: key)
    return page

work()
gc.collect()
"""
PROFILED = """
import cProfile
profiler = cProfile.Profile()
profiler.runcall(work)
label = lambda code: code if isinstance(code, str) else [code.co_qualname, code.co_firstlineno]
print(json.dumps([[label(entry.code), entry.callcount] for entry in profiler.getstats()]))
"""


def profiled(cli):
    return json.loads(run_alone(cli, PROFILED, WORK, env={"PYTHONHASHSEED": 0}).stdout)


def recorded(cli, *categories):
    source = f"with vmtrace.record('out.json', enable={categories}):\n    work()\n"
    run = run_alone(cli, source, WORK, env={"PYTHONHASHSEED": 0})
    assert_events_add_up(run)
    return [event["args"] for event in run.events(name="function_stats")]


def test_counts_equal_cprofiles_on_real_libraries(cli):
    expected, found = Counter(), Counter()
    for code, count in profiled(cli):
        if not isinstance(code, str):
            expected[tuple(code)] += count
    for row in recorded(cli):
        found[row["name"], row["line"]] += row["count"]
    assert len(expected) > 150
    assert +found == expected


def test_native_counts_equal_cprofiles(cli):
    expected, found = Counter(), Counter()
    for code, count in profiled(cli):
        if isinstance(code, str) and "_lsprof" not in code:
            last_word = code.split("'")[1] if code.startswith("<method") else code.split()[2].strip(">")
            expected[last_word.rpartition(".")[2]] += count
    rows = recorded(cli, "native")
    for row in rows:
        if "file" not in row:
            found[row["name"].rpartition(".")[2]] += row["count"]
    assert len(expected) > 30
    assert +found == expected
    assert {"builtins.sorted", "list.append", "str.join", "re.Pattern.match"} <= {row["name"] for row in rows}


def test_a_sort_key_is_not_billed_to_the_native_call(cli):
    run = cli.record("import time\nsorted([1], key=lambda _: time.sleep(0.2))", "--enable", "native")
    assert function(run, "time.sleep")["self_us"] >= 199_000
    assert (
        function(run, "builtins.sorted")["self_us"] < 100_000 < function(run, "builtins.sorted")["total_us"]
    )


def test_threads_that_were_already_running_are_counted(cli):
    run = run_alone(
        cli,
        """
        import threading, vmtrace
        go, ready = threading.Event(), threading.Barrier(4)
        def leaf(): pass
        def waits():
            ready.wait()
            go.wait()
        def main():
            waits()
            for _ in range(1000):
                leaf()
        threads = [threading.Thread(target=main) for _ in range(3)]
        for thread in threads:
            thread.start()
        ready.wait()
        with vmtrace.record("out.json"):
            go.set()
            for thread in threads:
                thread.join()
        """,
    )
    assert function(run, "leaf")["calls"] == 3000
    assert [caller[:2] for caller in function(run, "leaf")["callers"]] == [
        [function(run, "main")["id"], 3000]
    ]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="sys.monitoring is new in 3.12")
def test_stopping_gives_the_monitoring_id_back(cli):
    source = """
        import sys, vmtrace
        with vmtrace.record("out.json"):
            print([sys.monitoring.get_tool(tool) for tool in range(6)].count("vmtrace"))
        print([sys.monitoring.get_tool(tool) for tool in range(6)].count(None))
    """
    assert run_alone(cli, source).stdout.split() == ["1", "6"]
