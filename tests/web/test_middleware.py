"""The plain middleware, around applications that use the corners of each protocol."""

import asyncio
import inspect
import io
import json
import time
from wsgiref.handlers import SimpleHandler
from wsgiref.util import FileWrapper, setup_testing_defaults

import pytest

import vmtrace
from vmtrace.integrations import asgi, wsgi
from vmtrace.integrations.django import template_of
from vmtrace.integrations.requests import open_requests, trace_id


@pytest.fixture
def recorded(cli):
    """Call a function under a recording, and return its requests in order."""

    def record(function):
        with vmtrace.record(cli.folder / "trace.json"):
            function()
            assert not open_requests
        events = json.loads(cli("slow", "--json", "trace.json").stdout)["events"]
        return sorted((event for event in events if event["kind"] == "request"), key=lambda e: e["start_us"])

    return record


def serve_wsgi(app):
    environ, output = {}, io.BytesIO()
    setup_testing_defaults(environ)
    SimpleHandler(io.BytesIO(), output, io.StringIO(), environ).run(app)
    return [line for line in output.getvalue().split(b"\r\n") if not line.startswith(b"Date")]


def test_wsgi_bodies_reach_the_server_as_they_are(recorded):
    closed = []

    class Body:
        def __iter__(self):
            yield b"first"
            raise OSError

        def close(self):
            closed.append(self)

    def application(make_body):
        def app(environ, start_response):
            start_response("201 Created", [])
            return make_body()

        return app

    bodies = [lambda: [b"short"], lambda: [b"x" * 100_000], lambda: FileWrapper(io.BytesIO(b"file")), Body]
    apps = [*map(application, bodies), application(lambda: 1 / 0)]
    expected = [serve_wsgi(app) for app in apps]
    answers = []
    wrapped = [wsgi.VmtraceMiddleware(wsgi.VmtraceMiddleware(app, lambda environ: "/own")) for app in apps]
    events = recorded(lambda: answers.extend(map(serve_wsgi, wrapped)))
    assert answers == expected
    assert len(closed) == 2
    assert [(event["name"], event["status"]) for event in events] == [
        *[("GET /own", 201)] * 4,
        ("GET /own", 500),
    ]


def test_a_file_wrapper_stays_itself_and_an_abandoned_body_ends(recorded):
    def scenario():
        environ = {"REQUEST_METHOD": "GET", "wsgi.file_wrapper": FileWrapper}
        file = FileWrapper(io.BytesIO())
        assert wsgi.VmtraceMiddleware(lambda *_: file)(environ, None) is file
        time.sleep(0.05)
        file.close()
        assert file.filelike.closed
        wsgi.VmtraceMiddleware(lambda *_: iter([b""]))(environ, None)

    sent_file, _ = recorded(scenario)
    assert sent_file["wall_us"] >= 49_000


def test_an_asgi_event_ends_with_the_last_byte_and_other_scopes_pass(recorded):
    still_open = []

    async def app(scope, receive, send):
        if scope["type"] != "http":
            assert send is discard
            return
        for message in (
            {"type": "http.response.start", "status": 202, "trailers": True},
            {"type": "http.response.body", "more_body": True},
            {"type": "http.response.body"},
            {"type": "http.response.trailers"},
        ):
            await send(message)
            still_open.append(bool(open_requests))

    async def discard(message):
        pass

    async def scenario():
        middleware = asgi.VmtraceMiddleware(app)
        assert inspect.iscoroutinefunction(middleware.__call__)
        for kind in ("lifespan", "websocket", "http"):
            await middleware(
                {"type": kind, "method": "BREW", "headers": [(b"x-request-id", b"7")]}, None, discard
            )

    [event] = recorded(lambda: asyncio.run(scenario()))
    assert (event["name"], event["status"], event["request_id"]) == ("OTHER (no route)", 202, "7")
    assert still_open == [True, True, True, False]


@pytest.mark.parametrize(
    ("route", "template"),
    [
        ("", "/"),
        ("items/<int:id>/", "/items/<int:id>/"),
        (r"^a/(?P<id>[0-9)]+)/(\d+(x|y))\.json/?\Z", "/a/<id>/<arg>.json/"),
    ],
)
def test_django_templates(route, template):
    assert template_of(route) == template


@pytest.mark.parametrize("header", ["", "00", f"00-{'0' * 32}-1-01", f"00-{'a' * 15}z{'a' * 16}-1-01"])
def test_an_invalid_traceparent_gives_no_id(header):
    assert trace_id(header) is None
