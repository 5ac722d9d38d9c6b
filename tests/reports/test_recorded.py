"""The reports on what the real recorder writes."""

import json
import sys
from collections import Counter

import pytest

from vmtrace.analysis.slow import slowest
from vmtrace.analysis.totals import total_up
from vmtrace.model.records import Compile

WASTEFUL = """
    import asyncio, collections, re, sys, time, vmtrace

    def job(number):
        import slow_to_load
        class Row: pass
        collections.namedtuple("Point", "x y")
        if number < 2:
            for word in range(600):
                re.match(f"w{word}", "")

    async def blocks():
        with vmtrace.span("handler"):
            await asyncio.sleep(0)
            time.sleep(0.08)

    sys.dont_write_bytecode = True
    for number in range(6):
        __import__(f"large_{number}")
    for number in range(20):
        with vmtrace.span("job"):
            job(number)
    asyncio.run(blocks())
"""

HEALTHY = """
    import json, re, vmtrace
    WORD = re.compile("[a-z]+")
    for number in range(200):
        with vmtrace.span("job"):
            import json
            re.findall("[0-9]+", json.dumps(WORD.findall("some words")))
"""


def test_each_planted_waste_is_found_with_its_line(cli):
    cli.write("import time\ntime.sleep(0.02)\n", "slow_to_load.py")
    for number in range(6):
        cli.write("".join(f"def f{n}(x): return [x + {n}]\n" for n in range(1000)), f"large_{number}.py")
    trace = cli.record(WASTEFUL).trace
    found = {finding.kind: finding.message for finding in total_up([trace]).findings}
    assert "slow_to_load in job (program.py:5)" in found["import_during_request"]
    assert "job (program.py:6)" in found["class_per_request"]
    assert "job (program.py:7)" in found["code_per_request"]
    assert "job (program.py:10)" in found["regex_cache_thrash"]
    assert "blocks (program.py:15)" in found["blocked_event_loop"]
    assert "missing_pyc" in found
    [handler] = [event for event in slowest(trace).events if event.name == "handler"]
    assert "time.sleep, called by blocks (program.py:15)" in handler.explanation


def test_a_healthy_program_has_no_findings_and_its_totals_are_the_files(cli, tmp_path):
    environment = {"PYTHONPYCACHEPREFIX": tmp_path / "cache", "PYTHONDONTWRITEBYTECODE": ""}
    cli.record(HEALTHY, env=environment)  # The first run writes the .pyc files.
    run = cli.record(HEALTHY, env=environment)
    report = json.loads(cli("report", run.path, "--json").stdout)
    assert (report["findings"], report["lost"]) == ([], {})
    expected = Counter()
    for event in run.events():
        for name, (_, us) in event.get("args", {}).get("runtime-call-stats", {}).items():
            expected[name] += us
    assert {r["name"]: r["self_us"] for r in report["counters"] if r["name"] != "Idle"} == pytest.approx(
        expected
    )


def test_a_packages_own_lazy_import_is_told_from_ours(cli):
    run = cli.record("from rich.console import Console\nConsole().rule()")
    imports = {record.name: record for record in run.trace.scan(Compile)}
    assert (imports["Import:rich.rule"].site.line, imports["Import:rich.rule"].indirect) == (2, True)
    assert not imports["Import:rich.console"].indirect


def test_a_spool_folder_is_an_input(cli, tmp_path):
    cli.execute(sys.executable, cli.write(HEALTHY), env={"VMTRACE_DIR": tmp_path / "spools"})
    assert "of 200 events" in cli("slow", tmp_path / "spools").stdout


def test_run_ends_with_the_table_and_the_summary(cli):
    done = cli("run", "--runtime-call-stats", cli.write(HEALTHY))
    assert done.stdout == ""
    assert done.stderr.index("Runtime Function/C++ Builtin") < done.stderr.index("200 top-level events")
    assert "vmtrace slow   vmtrace.json.gz" in done.stderr


def test_the_summary_ranks_work_above_a_pools_idle_threads_and_the_importer(cli):
    source = """\
        import logging.handlers, multiprocessing.pool, queue, threading
        def work():
            return sum(range(3_000_000))
        listener = logging.handlers.QueueListener(queue.SimpleQueue())
        listener.start()
        with multiprocessing.pool.ThreadPool(2) as pool:
            pool.apply(work)
            threading.Event().wait(0.5)
        listener.stop()
        """
    functions = cli("run", cli.write(source)).stderr.partition("Function\n")[2]
    assert "work (program.py:2)" in functions.splitlines()[0]
    assert "importlib" not in functions
