"""The line or the work that an event's time is blamed on."""

import importlib.util
import json
import socket
import struct
import sysconfig
import threading
import time

import pytest

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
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


def test_a_long_library_call_names_the_line_that_made_it(cli):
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
    assert "match, called by slow (program.py:5)" in explained(cli, source)["job"]["explanation"]


@functions_on_and_off
@pytest.mark.skipif(FREE_THREADED, reason="nothing waits for a GIL")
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


@functions_on_and_off
@pytest.mark.parametrize(
    ("cause", "statement"),
    [
        ("blocking", "time.sleep(0.002)"),
        ("blocking", "[time.sleep(0.00005) for _ in range(20)]"),
        ("await", "await asyncio.sleep(0.002)"),
        ("regex", "re.compile('|'.join(f'{number} {word}' for word in range(50)))"),
    ],
)
def test_many_short_waits_in_one_place_outweigh_a_longer_one(cli, cause, statement, options):
    source = f"""\
        import asyncio, re, time, vmtrace
        async def main():
            with vmtrace.span("job"):
                time.sleep(0.01), await asyncio.sleep(0.01), re.compile("|".join(map(str, range(300))))
                for number in range(150):
                    {statement}
        asyncio.run(main())
        """
    event = explained(cli, source, *options)["job"]
    culprit = event["culprits"][cause]
    assert culprit["site"][2] == 6
    assert culprit["us"] > event["breakdown_us"][cause] / 2


@pytest.mark.parametrize(
    "statement",
    [
        "subprocess.run(['sleep', '0.2'], capture_output=True)",
        "subprocess.Popen(['sleep', '0.2'], stdout=subprocess.PIPE, text=True).stdout.readline()",
        "thread = threading.Timer(0.2, int); thread.start(); thread.join()",
        "threading.Timer(0.2, near.send, [b'.']).start(); far.recvfrom(1)",
    ],
)
def test_common_waits_have_a_line_without_function_stats(cli, statement):
    source = f"""\
        import socket, subprocess, threading, vmtrace
        near, far = socket.socketpair()
        with vmtrace.span("job"):
            {statement}
        """
    event = explained(cli, source, "--disable", "functions")["job"]
    assert (event["cause"], event["culprits"]["blocking"]["site"][2]) == ("blocking", 4)


def slow_postgres(listener):
    """Speaks just enough of PostgreSQL's protocol to answer every query, late."""

    def message(kind, body):
        return kind + struct.pack("!i", len(body) + 4) + body

    ready = message(b"Z", b"I")
    column = message(b"T", struct.pack("!h6sihihih", 1, b"count", 0, 0, 23, 4, -1, 0))
    settings = [b"client_encoding\0UTF8\0", b"DateStyle\0ISO\0", b"server_version\00016.0\0"]
    with listener.accept()[0] as client:
        client.recv(4096)
        client.sendall(message(b"R", bytes(4)) + b"".join(message(b"S", it) for it in settings) + ready)
        while client.recv(4096).startswith(b"Q"):
            time.sleep(0.2)
            client.sendall(column + message(b"C", b"SELECT 0\0") + ready)


@functions_on_and_off
@pytest.mark.parametrize("driver", ["psycopg2", "psycopg"])
def test_a_slow_query_names_the_line_that_made_it(cli, driver, options):
    if not importlib.util.find_spec(driver):
        pytest.skip(f"{driver} is not installed")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=slow_postgres, args=[listener], daemon=True).start()
        source = f"""\
            import {driver} as driver, vmtrace
            database = driver.connect(
                "host=127.0.0.1 port={listener.getsockname()[1]} user=shop sslmode=disable gssencmode=disable"
            )
            database.autocommit = True
            def restock():
                database.cursor().execute("SELECT count FROM stock")
            with vmtrace.span("job"):
                restock()
            """
        event = explained(cli, source, *options)["job"]
    assert event["cause"] == "blocking"
    assert "called by restock (program.py:7)" in event["explanation"]


def test_a_library_that_blocks_in_an_unknown_call_has_the_line_that_called_it(cli):
    cli.write(
        "import ctypes\ndef fetch():\n    ctypes.CDLL(None).usleep(200_000)\n", "site-packages/driver.py"
    )
    source = """\
        import os, sys, vmtrace
        sys.path.insert(0, os.path.abspath("site-packages"))
        import driver
        with vmtrace.span("job"):
            driver.fetch()
        """
    assert "fetch, called by <module> (program.py:5)" in explained(cli, source)["job"]["explanation"]


def test_the_wait_for_flasks_own_server_is_told_apart(cli):
    source = """\
        import flask, socket, time, werkzeug.serving
        app = flask.Flask("shop")
        app.add_url_rule("/<int:naps>", "nap", lambda naps: time.sleep(0.3 * naps) or "")
        server = werkzeug.serving.make_server("127.0.0.1", 0, app)
        clients = [socket.create_connection(server.server_address) for _ in range(2)]
        for client, request in zip(clients, [b"GET /1", b"HEAD /0"]):
            client.sendall(request + b" HTTP/1.0\\r\\n\\r\\n")
        server.handle_request(), server.handle_request()
        """
    assert explained(cli, source)["HEAD /<int:naps>"]["queued_us"] > 290_000


@functions_on_and_off
def test_a_greenlet_behind_a_long_turn_is_stalled_and_a_later_one_is_not(cli, options):
    pytest.importorskip("gevent")
    source = """\
        import gevent, time, vmtrace
        def nap(name, seconds):
            with vmtrace.span(name):
                gevent.sleep(seconds)
        def hog():
            with vmtrace.span("hog"):
                gevent.sleep(0)
                time.sleep(0.3)
                gevent.sleep(0.6)
        gevent.joinall([gevent.spawn(nap, "early", 0.1), gevent.spawn(nap, "late", 0.7), gevent.spawn(hog)])
        """
    events = explained(cli, source, *options)
    assert (events["early"]["cause"], events["early"]["bounds"]) == ("stalled", ["stalled"])
    assert "hog (program.py:8) in hog" in events["early"]["explanation"]
    assert list(events["late"]["breakdown_us"]) == ["await", "python"]


def test_a_short_wait_is_not_blamed_for_the_computation_that_held_the_loop(cli):
    source = """\
        import asyncio, time, vmtrace
        def log():
            time.sleep(0.001)
        async def victim(go):
            with vmtrace.span("victim"):
                await go.wait()
        async def main():
            go = asyncio.Event()
            task = asyncio.create_task(victim(go))
            await asyncio.sleep(0.01)
            go.set(), log(), sum(range(40_000_000))
            await task
        asyncio.run(main())
        """
    assert "held by main (" in explained(cli, source, "--disable", "functions")["victim"]["explanation"]


def test_an_installed_command_is_not_taken_for_the_users_code(cli):
    cli.write("def serve():\n    import colorsys\n", "site-packages/server.py")
    run = cli.record(
        """
        import os, sys
        sys.path.insert(0, os.path.abspath("site-packages"))
        command = os.path.join(os.path.dirname(sys.executable), "server")
        code = compile("import server; server.serve()", command, "exec")
        import threading
        threading.Thread(target=exec, args=[code, {}]).start()
        """
    )
    assert run.events(name="Import:colorsys")[0]["args"]["site"][0] == "serve"


def test_a_script_that_both_waits_and_computes_gets_the_right_function_for_each(cli):
    source = """\
        import threading, time
        def rest():
            threading.Event().wait(0.4)
        def nap():
            time.sleep(0.3)
        def compute():
            end = time.thread_time() + 0.05
            while time.thread_time() < end:
                sum(range(10_000))
        rest(), nap(), compute()
        """
    culprits = explained(cli, source)["program.py"]["culprits"]
    assert (culprits["blocking"]["site"][0], culprits["python"]["site"][0]) == ("rest", "compute")


@pytest.mark.parametrize("name", ["job", "program.py"])
def test_code_under_a_timer_or_a_regex_compile_is_not_the_culprit_of_the_rest(cli, name):
    source = f"""\
        import contextlib, re, vmtrace
        def timed():
            sum(range(5000))
        def plain():
            sum(range(2500))
        with {'vmtrace.span("job")' if name == "job" else "contextlib.nullcontext()"}:
            for number in range(2000):
                with vmtrace.timer("db"):
                    timed()
                re.compile("|".join([str(number)] * 50))
                plain()
        """
    assert explained(cli, source)[name]["culprits"]["python"]["site"][0] == "plain"


def test_an_event_that_ends_during_a_collection_names_it(cli):
    source = """\
        import gc, threading, time, vmtrace
        gc.disable()
        began, ended = threading.Event(), threading.Event()
        class Garbage:
            def __del__(self):
                began.set()
                while not ended.is_set():
                    pass
        def collect():
            cycle = [Garbage()]
            cycle.append(cycle)
            del cycle
            gc.collect()
        with vmtrace.span("job"):
            threading.Thread(target=collect, name="collector").start()
            began.wait()
            for _ in range(40):
                time.sleep(0.001)
        ended.set()
        """
    event = explained(cli, source)["job"]
    if FREE_THREADED:  # A finalizer holds no other thread up.
        assert event["breakdown_us"]["blocking"] > 30_000
    else:
        assert "2 collection, set off by collect (program.py:13) in thread collector" in event["explanation"]


@functions_on_and_off
def test_a_collection_counts_for_a_sleep_that_ends_in_it_and_not_for_one_that_outlasts_it(cli, options):
    source = """\
        import gc, threading, time, vmtrace
        gc.disable()
        heap = [[] for _ in range(3_000_000)]
        asleep, over = threading.Semaphore(0), threading.Event()
        def sleep(name, wait):
            with vmtrace.span(name):
                asleep.release()
                wait()
        threading.Thread(target=sleep, args=["untouched", over.wait]).start()
        asleep.acquire()
        for attempt in range(20):  # Until the sleep has ended in the collection, and not before it.
            sleeper = threading.Thread(target=sleep, args=[f"held up {attempt}", lambda: time.sleep(0.2)])
            sleeper.start(), asleep.acquire()
            due = time.monotonic() + 0.2
            time.sleep(0.18)
            in_time = time.monotonic() < due - 0.015
            with vmtrace.span(f"collecting {attempt}"):
                gc.collect()
            sleeper.join()
            if in_time:
                break
        time.sleep(0.2)
        over.set()
        """
    events = explained(cli, source, *options)
    attempt = len(events) // 2 - 1
    held_up, pause_us = events[f"held up {attempt}"], events[f"collecting {attempt}"]["breakdown_us"]["gc"]
    assert 0.5 * (pause_us - 20_000) < held_up["breakdown_us"]["gc"] < pause_us + 1000, held_up
    assert ("gc" in held_up["bounds"]) == FREE_THREADED
    assert "gc" not in events["untouched"]["breakdown_us"]


@functions_on_and_off
@pytest.mark.parametrize(
    "work", ["compute()", "await asyncio.to_thread(compute)"], ids=["own thread", "helper"]
)
def test_the_wait_for_a_cpu_is_told_apart_from_running(cli, work, options):
    source = f"""\
        import asyncio, os, subprocess, time, vmtrace
        def compute():
            wall, cpu = time.perf_counter(), time.thread_time()
            while time.thread_time() < cpu + 0.15:
                sum(range(10_000))
            print((time.perf_counter() - wall - time.thread_time() + cpu) * 1e6)
        async def main():
            await asyncio.to_thread(int)  # Starting a thread waits for a CPU too, which `compute` would miss.
            with vmtrace.span("job"):
                {work}
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        rival = subprocess.Popen(["sh", "-c", "while :; do :; done"])
        try:
            asyncio.run(main())
        finally:
            rival.kill()
        """
    run = cli.record(source, *options)
    [event] = json.loads(cli("slow", "--json", run.path).stdout)["events"]
    assert float(run.stdout) > 50_000
    assert event["no_cpu_us"] == pytest.approx(float(run.stdout), rel=0.25)
    assert event["cause"] == "python"
    assert "for a CPU" in event["explanation"]


@functions_on_and_off
@pytest.mark.parametrize("wait", ["lock.acquire()", "with lock: pass"])
def test_the_wait_for_a_lock_on_a_busy_machine_is_blocking(cli, wait, options):
    source = f"""\
        import os, subprocess, threading, vmtrace
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        rival = subprocess.Popen(["sh", "-c", "while :; do :; done"])
        lock = threading.Lock()
        lock.acquire()
        try:
            threading.Timer(0.4, lock.release).start()
            with vmtrace.span("job"):
                {wait}
        finally:
            rival.kill()
        """
    event = explained(cli, source, *options)["job"]
    assert event["breakdown_us"]["blocking"] > event["wall_us"] - 30_000, event


POOL = """\
import concurrent.futures, time, vmtrace
pool = concurrent.futures.ThreadPoolExecutor(2)
def fetch(seconds):
    time.sleep(seconds)
list(pool.map(fetch, [0.01] * 2))
"""


@functions_on_and_off
def test_jobs_that_queue_behind_their_own_events_jobs_are_not_stalled(cli, options):
    source = f"""{POOL}with vmtrace.span("job"): list(pool.map(fetch, [0.05] * 8))"""
    event = explained(cli, source, *options)["job"]
    assert event["breakdown_us"]["blocking"] > 0.8 * event["wall_us"]
    assert event["culprits"]["blocking"]["us"] > 0.75 * event["wall_us"]
    assert "time.sleep, called by fetch (program.py:4)" in event["explanation"]


@functions_on_and_off
def test_a_job_behind_a_full_pool_names_the_work_that_filled_it(cli, options):
    source = f"""{POOL}with vmtrace.span("hog"): jobs = [pool.submit(fetch, 0.05) for _ in range(12)]
with vmtrace.span("job"): pool.submit(fetch, 0.01).result()"""
    event = explained(cli, source, *options)["job"]
    assert event["cause"] == "stalled"
    assert "the thread pool was busy with fetch (program.py:4) in hog" in event["explanation"]
