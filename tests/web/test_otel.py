"""The span processor, with the real SDK and instrumentation."""

import json

import pytest
from running import wait_until
from serving import gunicorn, serving, uvicorn

SERVERS = {
    "fastapi": uvicorn("otel_apps:fastapi", "--factory"),
    "outside-the-app": uvicorn("otel_apps:outside", "--factory"),
    "flask": gunicorn("otel_apps:flask()"),
    "django-asgi": uvicorn("otel_apps:django", "--factory", "--lifespan", "off"),
}
TRACE_IDS = {"blocking": "a" * 32, "import": "b" * 32}


def server_spans(cli, service):
    service.get("/job/nothing")
    for kind, trace_id in TRACE_IDS.items():
        service.get(f"/job/{kind}", headers={"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"})
    path = cli.folder / "spans.jsonl"
    wait_until(lambda: path.read_text().count("\n") == 3)
    spans = map(json.loads, path.read_text().splitlines())
    return {span["context"]["trace_id"].removeprefix("0x"): span["attributes"] for span in spans}


@pytest.mark.parametrize("server", SERVERS)
def test_the_breakdown_is_on_the_server_span(cli, server):
    with serving(cli, SERVERS[server], "--disable", "functions") as service:
        spans = server_spans(cli, service)
    assert "ended span" not in service.log
    events = service.events()
    for cause, trace_id in TRACE_IDS.items():
        attributes, event = spans[trace_id], events[trace_id]
        assert attributes["vmtrace.cause"] == event["cause"] == cause
        assert attributes[f"vmtrace.{cause}_us"] == pytest.approx(event["breakdown_us"][cause], rel=0.2)
        assert 140_000 < attributes["vmtrace.wall_us"] <= event["wall_us"] * 1.01


def test_spans_are_left_alone_while_nothing_records(cli):
    with serving(cli, SERVERS["flask"], under_run=False) as service:
        spans = server_spans(cli, service)
    assert [key for attributes in spans.values() for key in attributes if key.startswith("vmtrace")] == []
