"""Every cause, planted on one route of a real server, is named by `vmtrace slow`."""

import re
import sysconfig
import time

import pytest
from running import wait_until
from serving import APPS, gunicorn, serving, uvicorn

HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
ON_LOOP = {
    "starlette-asyncio": uvicorn("starlette_app:app"),
    "fastapi-uvloop": uvicorn("fastapi_app:app", loop="uvloop"),
    "django-asgi": uvicorn("django_app:asgi", "--lifespan", "off"),
}
IN_THREADS = {
    "fastapi-sync": uvicorn("fastapi_app:threaded"),
    "flask": gunicorn("flask_app:app", "--threads", "16"),
    "django-wsgi": gunicorn("django_app:wsgi", "--threads", "16"),
    "django-asgi-sync": uvicorn("django_app:asgi", "--lifespan", "off", loop="uvloop"),
}
OWN_WORK = ["gc", "import", "compile", "regex", "blocking", "python"]
functions_on_and_off = pytest.mark.parametrize("functions", [True, False], ids=["functions", "no-functions"])


def line_of(mark):
    lines = (APPS / "planted.py").read_text().splitlines()
    return f"planted.py:{next(n for n, line in enumerate(lines, 1) if line.endswith(f'# {mark}'))}"


def play(cli, server, functions, *, waiting, one_by_one, env=None):
    """The `waiting` requests stay open while all the others come and go. Then a burst comes at once."""
    with serving(cli, server, *([] if functions else ["--disable", "functions"]), env=env) as service:

        def start(kind):
            receive = service.send(f"/job/{kind}", kind)
            wait_until(lambda: kind.encode() in service.get("/job/arrived").body.split())
            return receive

        service.get("/job/nothing")
        open_throughout = [start(kind) for kind in waiting if not kind.startswith("behind-")]
        for kind in one_by_one:
            behind = start(f"behind-{kind}") if f"behind-{kind}" in waiting else None
            assert service.get(f"/job/{kind}", kind).body == kind.encode()
            assert not behind or behind().status == 200
        service.get("/job/release")
        assert [receive().status for receive in open_throughout] == [200] * len(open_throughout)
        burst = [service.send(f"/job/{kind}", f"burst-{kind}") for kind in OWN_WORK]
        assert [receive().status for receive in burst] == [200] * len(burst)
        service.get("/job/gil", "gil")
    events = service.events()
    for name, event in events.items():
        print(name, event["breakdown_us"], event["explanation"], sep="\n    ")
        assert sum(event["breakdown_us"].values()) == pytest.approx(event["wall_us"], abs=1)
    assert len({event["name"] for event in events.values()}) == 1
    return events


def assert_named(event, cause, *words):
    assert event["cause"] == cause, event
    assert [word for word in words if word not in event["explanation"]] == [], event


def assert_own_work_is_named(events, functions):
    assert_named(events["gc"], "gc", line_of("gc"), "generation 2")
    assert_named(events["import"], "import", line_of("import"), "slow_module")
    assert_named(events["compile"], "compile", line_of("compile"))
    assert_named(events["regex"], "regex", line_of("regex"))
    assert_named(events["blocking"], "blocking", line_of("blocking"), "sleep")
    assert_named(events["python"], "python", *([line_of("python")] if functions else ["Its handler is work"]))
    assert_named(events["timer"], "timer:db")
    if HAS_GIL:
        assert_named(events["gil"], "stalled", "GIL", "churn")
        assert "stalled" in events["gil"]["bounds"]
    else:
        assert_named(events["gil"], "python")
    # In a burst a request may be stalled most of all, but it never takes the work of another.
    for kind in OWN_WORK:
        breakdown = events[f"burst-{kind}"]["breakdown_us"]
        # An upper bound can cover a sleep. Without a GIL, a collection waits out a compile.
        covers = {"blocking": events["burst-blocking"]["bounds"], "compile": [] if HAS_GIL else ["gc"]}
        assert breakdown.keys() & {kind, *covers.get(kind, ())}, (kind, breakdown)
        of_others = sum(breakdown.get(cause, 0) for cause in {"import", "compile", "regex"} - {kind})
        assert of_others < 0.1 * sum(breakdown.values()), (kind, breakdown)


@functions_on_and_off
@pytest.mark.parametrize("server", ON_LOOP)
def test_causes_on_an_event_loop(cli, server, functions):
    events = play(
        cli,
        ON_LOOP[server],
        functions,
        waiting=["await", "timer", "behind-gc", "behind-python", "behind-blocking"],
        one_by_one=[*OWN_WORK, "thread-blocking", "thread-import", "task-regex"],
        env={"ASYNC_VIEW": 1},
    )
    assert_own_work_is_named(events, functions)
    assert_named(events["await"], "await", line_of("await"))
    assert_named(events["behind-gc"], "gc", line_of("gc"), "[gc]")
    assert_named(events["behind-python"], "stalled", "event loop", "[python]")
    assert_named(events["behind-blocking"], "stalled", "event loop", "[blocking]", line_of("blocking"))
    assert_named(events["thread-blocking"], "blocking", line_of("blocking"))
    assert_named(events["thread-import"], "import", line_of("import"))
    assert_named(events["task-regex"], "regex", line_of("regex"))


@functions_on_and_off
@pytest.mark.parametrize("server", IN_THREADS)
def test_causes_in_threads(cli, server, functions):
    events = play(cli, IN_THREADS[server], functions, waiting=["timer", "behind-gc"], one_by_one=OWN_WORK)
    assert_own_work_is_named(events, functions)
    assert_named(events["behind-gc"], "gc", line_of("gc"), "[gc]")


@functions_on_and_off
@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
@pytest.mark.skipif(not HAS_GIL, reason="nothing waits for a GIL")
def test_a_loop_that_waits_for_the_gil_names_the_thread_that_held_it(cli, loop, functions):
    options = [] if functions else ["--disable", "functions"]
    with serving(cli, uvicorn("fastapi_app:app", loop=loop), *options) as service:
        service.get("/job/thread-nothing")
        napping = service.send("/job/nap", "nap")
        wait_until(lambda: b"nap" in service.get("/job/arrived").body.split())
        service.get("/job/thread-hog", "hog")
        napping()
    event = service.events()["nap"]
    assert event["breakdown_us"]["stalled"] > 100_000
    assert [word for word in ("GIL", "[hog]") if word not in event["explanation"]] == [], event


@pytest.mark.parametrize(
    "server",
    [uvicorn("fastapi_app:app"), ON_LOOP["fastapi-uvloop"], gunicorn("flask_app:app")],
    ids=["asyncio", "uvloop", "gunicorn"],
)
def test_the_wait_for_a_busy_server_is_told_apart_and_keeps_the_request(cli, server):
    with serving(cli, server, "--keep-slower-than", "200ms") as service:
        service.get("/job/nothing")
        holding = service.send("/job/hold", "hold")
        wait_until((cli.folder / "holding").exists)
        sent = time.monotonic()
        late = service.send("/job/nothing", "late")
        time.sleep(0.3)
        (cli.folder / "holding").unlink()
        holding()
        late()
        waited_us = (time.monotonic() - sent) * 1e6
    event = service.events()["late"]
    assert 290_000 <= event["queued_us"] <= waited_us - event["wall_us"] + 10_000
    assert re.search(r"for the server, behind hold .* \[hold\]", event["explanation"]), event
    assert "waited for the server before beginning" in " ".join(service.json("slow")["notes"])


def test_a_stream_behind_a_blocked_loop_does_not_blame_the_thread_pool(cli):
    with serving(cli, uvicorn("fastapi_app:app")) as service:
        service.get("/items/1")
        stream = service.send("/stream", "stream")
        for _ in range(5):
            service.get("/job/blocking")
        stream()
    event = service.events()["stream"]
    assert_named(event, "stalled", "event loop", line_of("blocking"))
