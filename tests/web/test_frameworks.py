"""Each framework's requests become events by themselves, and are answered as they are untraced."""

import gzip
import re
import time
from pathlib import Path

import pytest
from running import wait_until
from serving import gunicorn, serving, uvicorn

SERVERS = {
    "starlette": uvicorn("starlette_app:wrapped", "--lifespan", "on", loop="uvloop"),
    "fastapi": uvicorn("fastapi_app:app", "--lifespan", "on"),
    "flask": gunicorn("flask_app:wrapped", "--workers", "2"),
    "django-wsgi": gunicorn("django_app:wsgi", "--workers", "2", "--preload"),
    "django-asgi": uvicorn("django_app:asgi", "--lifespan", "off"),
}
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"
SECRET = "hunter2"
# Request id: method, path, then the name, status and handler expected.
REQUESTS = {
    "work": ("GET", "/job/nothing", "GET /job/{kind}", 200, "work"),
    "item": ("GET", f"/items/{SECRET}?key={SECRET}", "GET /items/{id}", 200, "get"),
    "mounted": ("GET", f"/shops/{SECRET}/items/7", "GET /shops/{shop}/items/{id}", 200, "get"),
    "stream": ("GET", "/stream", "GET /stream", 200, "stream"),
    "file": ("GET", "/file", "GET /file", 200, "file"),
    "fail": ("GET", "/fail", "GET /fail", 500, "fail"),
    "lost": ("GET", f"/{SECRET}", "GET (no route)", 404, None),
}


def answers(service):
    seen = {}
    for request_id, (method, path, *_) in REQUESTS.items():
        response = service.get(path, request_id, method)
        headers = [
            (name, value) for name, value in response.getheaders() if name.lower() not in ("date", "expires")
        ]
        seen[request_id] = (response.status, headers, response.body)
    return seen


@pytest.mark.parametrize("server", SERVERS)
def test_requests_are_named_and_answered_as_usual(cli, server):
    with serving(cli, SERVERS[server], under_run=False) as plain:
        expected = answers(plain)
    plain_log = plain.log
    with serving(cli, SERVERS[server]) as service:
        assert answers(service) == expected
        service.get("/items/1", headers={"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"})
    for text in ("started", "stopped", "planted failure", "Traceback"):
        assert (text in service.log) == (text in plain_log)
    events = service.events()
    assert set(events) == {*REQUESTS, TRACE_ID}
    assert sum(event["kind"] == "request" for event in service.json("slow")["events"]) == len(events)
    for request_id, (_, _, name, status, handler) in REQUESTS.items():
        event = events[request_id]
        function = event["handler"] and event["handler"][0].rpartition(".")[2]
        assert (re.sub("<(.*?)>", r"{\1}", event["name"]), event["status"], function) == (
            name,
            status,
            handler,
        )
    assert events["stream"]["wall_us"] >= 145_000


SECRETIVE = """
    import os, re, sys
    from flask import Flask, request

    app = Flask(__name__)

    def check(password):
        return bool(re.compile(f"^{password}$").match(password)) and eval(f"{password!r} != ''")

    @app.route("/users/<name>", methods=["GET", "POST"])
    def user(name):
        secrets = [name, request.args["key"], request.headers["Authorization"], os.environ["API_KEY"]]
        assert all(map(check, secrets))
        if request.method == "POST":
            raise ValueError(request.data)
        return name
"""


@pytest.mark.parametrize(
    "server", [gunicorn("secretive:app", "--name", SECRET), SERVERS["fastapi"]], ids=["wsgi", "asgi"]
)
def test_no_secret_reaches_a_spool_or_a_trace(cli, server):
    cli.write(SECRETIVE, "secretive.py")
    env = {
        "VMTRACE_DIR": cli.folder / "spools",
        "VMTRACE_ENABLE": "native,timers,ic_stats",
        "API_KEY": SECRET,
    }
    headers = {"Authorization": SECRET, "Cookie": f"a={SECRET}", "traceparent": f"00-{SECRET:0<32}-1-01"}
    with serving(cli, server, env=env, under_run=False) as service:
        path = f"/{'users' if 'secretive:app' in server else 'items'}/{SECRET}?key={SECRET}"
        assert service.get(path, "visible-id", headers=headers).status == 200
        service.get(path, method="POST", headers=headers, body=SECRET)
        service.get(f"/{SECRET}", headers=headers)
        service.get(path, "odd-method", method=SECRET.upper(), headers=headers)
    assert cli("export", "spools", "-o", "trace.json.gz").returncode == 0
    spools = b"".join(path.read_bytes() for path in Path(service.path).iterdir())
    for content in (spools, gzip.decompress((cli.folder / "trace.json.gz").read_bytes())):
        assert b"visible-id" in content
        assert SECRET.encode() not in content.lower()


@pytest.mark.parametrize("server", ["fastapi", "django-wsgi"])
def test_the_trace_grows_by_under_a_kilobyte_a_request(cli, server):
    sizes = []
    for count in (20, 320):
        with serving(cli, SERVERS[server]) as service:
            for number in range(count):
                service.get(f"/items/{number}", f"{hash(str(number)) % 2**64:032x}")
        assert len(service.events()) == count
        sizes.append(service.path.stat().st_size)
    print(f"{(sizes[1] - sizes[0]) / 300:.0f} bytes a request")
    assert 0 < sizes[1] - sizes[0] <= 300 * 1000


@pytest.mark.parametrize(
    "server",
    [uvicorn("fastapi_app:threaded"), gunicorn("flask_app:app", "--threads", "4", "--preload")],
    ids=["uvicorn", "gunicorn"],
)
def test_a_running_service_can_be_read(cli, server):
    with serving(cli, server, env={"VMTRACE_DIR": cli.folder / "spools"}, under_run=False) as service:
        service.get("/job/import", "done")
        held = service.send("/job/timer", "held")
        wait_until(lambda: b"timer" in service.get("/job/arrived").body)
        events = service.events()
        assert (events["done"]["cause"], events["done"]["unfinished"]) == ("import", False)
        assert events["held"]["unfinished"]
        assert events["held"]["name"] == events["done"]["name"]
        report = service.json("report")
        assert [row["count"] for row in report["counters"] if row["name"] == "Import:slow_module"] == [1]
        assert any("slow_module" in finding["message"] for finding in report["findings"])
        service.get("/job/release")
        assert held().status == 200
        wait_until(lambda: not service.events()["held"]["unfinished"])


@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["plain", "preload"])
def test_every_worker_records(cli, preload):
    with serving(
        cli, gunicorn("flask_app:app", "--workers", "2", "--max-requests", "2", *preload)
    ) as service:
        for number in range(5):
            service.get("/items/1", str(number))
    events = service.events()
    assert sorted(events) == list("01234")
    assert len({event["pid"] for event in events.values()}) >= 3


@pytest.mark.parametrize("options", [[], ["--keep-slower-than", "60s"]], ids=["all kept", "none kept"])
def test_an_idle_master_is_neither_slow_nor_busy(cli, options):
    with serving(cli, gunicorn("flask_app:app"), *options) as service:
        service.get("/items/1")
        time.sleep(1)
    assert {event["kind"] for event in service.json("slow")["events"]} == (set() if options else {"request"})
    report = service.json("report")
    [master] = [row for row in report["processes"] if row["background_self_us"] == row["self_us"]]
    [whole_life] = service.json("slow", "--event", master["name"])["events"]
    assert master["self_us"] < whole_life["wall_us"] - 900_000


@pytest.mark.parametrize("server", ["fastapi", "flask", "django-asgi"])
def test_a_framework_alone_gets_no_finding_about_work_per_request(cli, server):
    with serving(cli, SERVERS[server]) as service:
        for number in range(100):
            service.get(f"/items/{number}")
    findings = service.json("report")["findings"]
    # Whether there are .pyc files, and how long the loop's callbacks take, is up to the machine.
    assert [finding for finding in findings if finding["kind"].endswith("per_request")] == []
