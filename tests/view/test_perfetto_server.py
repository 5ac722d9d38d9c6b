"""`view --perfetto`, with the test in the role of the UI. Nothing here contacts the real one."""

import contextlib
import http.client
import subprocess
import urllib.parse
from pathlib import Path

from running import VMTRACE
from trace_processor import PROBLEMS, query
from view_traces import service

from vmtrace.report.perfetto_server import TraceServer


@contextlib.contextmanager
def serving(trace):
    command = [*VMTRACE, "view", "--perfetto", "--no-open", trace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            ui, _, address = server.stdout.readline().strip().partition("/#!/?url=")
            url = urllib.parse.urlsplit(address)
            assert (ui, url.hostname) == ("https://ui.perfetto.dev", "127.0.0.1")
            yield url
            assert server.wait(60) == 0
        finally:
            server.kill()


def fetch(url, path=None, method="GET"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", url.port, timeout=60)) as connection:
        connection.request(method, path or url.path)
        response = connection.getresponse()
        return response.status, response.getheader("Access-Control-Allow-Origin"), response.read()


def test_it_serves_that_one_file_once(tmp_path):
    trace = service(3).save(tmp_path / "my trace#1.json.gz")
    (tmp_path / "neighbour").write_text("private")
    with serving(trace) as url:
        folder, _, name = url.path.rpartition("/")
        for path in ("/", f"/{name}", f"{folder}/", f"{folder}/neighbour"):
            assert fetch(url, path)[:2] == (404, None)
        assert fetch(url, method="OPTIONS") == (200, "https://ui.perfetto.dev", b"")
        assert fetch(url) == (200, "https://ui.perfetto.dev", Path(trace).read_bytes())


def test_what_perfetto_would_refuse_is_converted(tmp_path):
    (tmp_path / "cut.json").write_text(service(3).text()[:-40])
    with serving(tmp_path / "cut.json") as url:
        (tmp_path / "served").write_bytes(fetch(url)[2])
    assert query(tmp_path / "served", PROBLEMS, "select count(*) as n from slice where dur > 0") == [
        [],
        [(3,)],
    ]


def test_two_servers_run_at_once_on_loopback():
    with TraceServer("unused", "a") as first, TraceServer("unused", "a") as second:
        addresses = {first.socket.getsockname(), second.socket.getsockname()}
    assert [host for host, _ in addresses] == ["127.0.0.1"] * 2
