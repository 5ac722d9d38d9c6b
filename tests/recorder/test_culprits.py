"""The line or the work that an event's time is blamed on."""

import json
import sysconfig

import pytest

functions_on_and_off = pytest.mark.parametrize("options", [[], ["--disable", "functions"]], ids=["on", "off"])


def explained(cli, source, *options):
    run = cli.record(source, *options)
    return {event["name"]: event for event in json.loads(cli("slow", "--json", run.path).stdout)["events"]}


@functions_on_and_off
@pytest.mark.parametrize("kind", ["Lock", "RLock", "Condition"])
def test_the_wait_for_a_lock_names_its_with_line(cli, kind, options):
    source = f"""\
        import threading, time, vmtrace
        lock, held = threading.{kind}(), threading.Event()
        def hold():
            with lock:
                held.set()
                time.sleep(0.3)
        threading.Thread(target=hold).start()
        held.wait()
        with vmtrace.span("job"):
            with lock as entered:
                assert entered is True
        """
    event = explained(cli, source, *options)["job"]
    assert event["cause"] == "blocking"
    assert "__enter__, called by <module> (program.py:10)" in event["explanation"]


def test_a_long_library_call_names_the_function_that_made_it(cli):
    source = """\
        import re, vmtrace
        def quick():
            re.match("(a+)+$", "a")
        def slow():
            re.match("(a+)+$", "a" * 22 + "b")
        quick()
        with vmtrace.span("job"):
            quick(), slow(), quick()
        """
    assert "match, called by slow (program.py:4)" in explained(cli, source)["job"]["explanation"]


@functions_on_and_off
@pytest.mark.skipif(sysconfig.get_config_var("Py_GIL_DISABLED"), reason="nothing waits for a GIL")
def test_a_thread_that_was_busy_earlier_is_not_blamed_for_the_gil(cli, options):
    source = """\
        import re, threading, time, vmtrace
        go = threading.Event()
        def hog():
            go.wait()
            with vmtrace.span("hog"):
                time.sleep(0.02)
                re.match("(a+)+$", "a" * 23 + "b")
        def nap(name):
            go.wait()
            with vmtrace.span(name):
                time.sleep(0.1)
        threads = [threading.Thread(target=nap, args=[f"nap {n}"]) for n in range(3)]
        threads.append(threading.Thread(target=hog))
        for thread in threads:
            thread.start()
        time.sleep(0.5)
        re.match("(a+)+$", "a" * 23 + "b")
        go.set()
        while any(thread.is_alive() for thread in threads):
            time.sleep(0.001)
        """
    events = explained(cli, source, *options)
    for name in ("nap 0", "nap 1", "nap 2"):
        assert events[name]["culprits"]["stalled"]["event"] == events["hog"]["id"], events[name]


@functions_on_and_off
def test_the_last_of_many_tasks_still_knows_what_blocked_the_loop(cli, options):
    source = """\
        import asyncio, time, vmtrace
        async def victim(number, go):
            with vmtrace.span(f"victim {number}"):
                await go.wait()
                time.sleep(0.0005)
        async def main():
            go = asyncio.Event()
            victims = [asyncio.create_task(victim(number, go)) for number in range(50)]
            await asyncio.sleep(0.01)
            go.set()
            time.sleep(0.5)
            await asyncio.wait(victims)
        asyncio.run(main())
        """
    events = explained(cli, source, *options)
    assert len(events) == 50
    for event in events.values():
        assert "the event loop was held by main (program.py:11)" in event["explanation"], event


def test_every_pattern_that_is_compiled_again_is_marked(cli):
    run = cli.record("""
        import re
        for flags in (0, 0, re.IGNORECASE):
            for number in range(3000):
                re.compile(f"pattern {number}", flags)
        """)
    own = [event["args"] for event in run.events(name="Regex_Compile") if "within" not in event["args"]]
    assert ["repeat" in args for args in own] == [False] * 3000 + [True] * 3000 + [False] * 3000
