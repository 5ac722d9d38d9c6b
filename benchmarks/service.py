"""What recording costs a service that does about 1 ms of work per request, beside per-request profilers.

    python benchmarks/service.py [--seconds 45] [--framework fastapi|flask]

Each setting has real servers on loopback, forked from this process. They take turns at short batches of
requests. A server's throughput is requests per second of its own CPU time, which other load hardly moves.
"""

import argparse
import contextlib
import http.client
import json
import multiprocessing
import os
import random
import socket
import statistics
import tempfile
import time

import jinja2
import pyinstrument
import uvicorn
import yappi
from fastapi import FastAPI
from fastapi.responses import HTMLResponse
from flask import Flask
from gunicorn.config import Config
from gunicorn.glogging import Logger
from gunicorn.workers.sync import SyncWorker
from measuring import print_machine, print_table, print_targets, stay_on_one_core

import vmtrace
from vmtrace.analysis.slow import slowest
from vmtrace.readers import open_trace

UNTRACED, CONTROL = "untraced", "untraced again (the noise)"
LEAN, DEFAULTS = "vmtrace --disable functions", "vmtrace"
SETTINGS = [UNTRACED, CONTROL, LEAN, DEFAULTS, "pyinstrument per request", "yappi per request"]
BATCH = 20
GENERATIONS = 5  # Each has new servers, since one process can be lucky in its memory layout.
PAGE = jinja2.Template(
    "{% for row in rows|sort(attribute='price') %}"
    "<tr><td>{{ row.name|title }}<td>{{ '%.2f'|format(row.price) }}<td>{{ row.tags|join(', ') }}"
    "{% endfor %}",
    autoescape=True,
)


def catalogue(size):
    return json.dumps([{"name": f"item {n}", "price": n * 37 % 101, "tags": ["a", "b"]} for n in range(size)])


def render(stored):
    return PAGE.render(rows=json.loads(stored))


def catalogue_of_a_millisecond():
    stored = catalogue(100)
    times = []
    for _ in range(200):
        start = time.process_time()
        render(stored)
        times.append(time.process_time() - start)
    return catalogue(round(100 * 0.001 / statistics.median(times)))


@contextlib.contextmanager
def under_yappi():
    yappi.start()
    yield
    yappi.stop()
    yappi.get_func_stats()
    yappi.clear_stats()


def serve_fastapi(listener, stored, profiler):
    api = FastAPI()

    @api.get("/items/{number}")
    async def items(number: int):
        return HTMLResponse(render(stored))

    async def profiled(scope, receive, send):
        with profiler():
            await api(scope, receive, send)

    app = profiled if profiler else api
    config = uvicorn.Config(app, log_level="warning", lifespan="off", timeout_keep_alive=600)
    uvicorn.Server(config).run([listener])


def serve_flask(listener, stored, profiler):
    app = Flask(__name__)
    app.add_url_rule("/items/<int:number>", "items", lambda number: render(stored))

    def profiled(environ, start_response):
        with profiler():
            return app(environ, start_response)

    # One worker with no master, so that this process's CPU time is the whole server's.
    config = Config()
    worker = SyncWorker(0, os.getppid(), [listener], None, 30, config, Logger(config))
    worker.wsgi = profiled if profiler else app
    while True:
        worker.handle(listener, *listener.accept())


def serve(framework, setting, listener, stored, folder):
    profiler = None
    if setting in (LEAN, DEFAULTS):
        vmtrace.start(folder, disable=["functions"] if setting == LEAN else [])
    elif setting.startswith("pyinstrument"):
        profiler = pyinstrument.Profiler
    elif setting.startswith("yappi"):
        profiler = under_yappi
    (serve_fastapi if framework == "fastapi" else serve_flask)(listener, stored, profiler)


@contextlib.contextmanager
def server(framework, setting, stored):
    """Yields a function that sends a batch and returns the server's CPU seconds per request."""
    with socket.create_server(("127.0.0.1", 0)) as listener, tempfile.TemporaryDirectory() as folder:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        arguments = (framework, setting, listener, stored, folder)
        process = multiprocessing.get_context("fork").Process(target=serve, args=arguments, daemon=True)
        process.start()
        cpu_clock = (~process.pid << 3) | 2  # What clock_getcpuclockid gives on Linux.
        connection = http.client.HTTPConnection(*listener.getsockname(), timeout=60)
        sent = 0

        def batch(count=BATCH):
            nonlocal sent
            start = time.clock_gettime(cpu_clock)
            for sent in range(sent + 1, sent + count + 1):  # noqa: B020
                connection.request("GET", f"/items/{sent}", headers={"X-Request-ID": f"{sent:032x}"})
                response = connection.getresponse()
                assert response.read() and response.status == 200
            return (time.clock_gettime(cpu_clock) - start) / count

        try:
            yield batch
        finally:
            process.kill()
            process.join()
        if setting in (LEAN, DEFAULTS):
            routes = slowest(open_trace(folder), 1).routes
            assert sum(route.count for route in routes if "/items/" in route.name) == sent


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=45)
    parser.add_argument("--framework", choices=["fastapi", "flask"], default="fastapi")
    options = parser.parse_args()
    print_machine()
    stay_on_one_core()
    stored = catalogue_of_a_millisecond()
    costs = {setting: [] for setting in SETTINGS}
    for _ in range(GENERATIONS):
        with contextlib.ExitStack() as stack:
            batches = {
                name: stack.enter_context(server(options.framework, name, stored)) for name in SETTINGS
            }
            for batch in batches.values():
                batch(2 * BATCH)
            end = time.monotonic() + options.seconds / GENERATIONS
            while time.monotonic() < end:
                for setting in random.sample(SETTINGS, len(SETTINGS)):
                    batches[setting](2)  # Brings the server back into the processor's caches.
                    costs[setting].append(batches[setting]())
    lost = {
        setting: statistics.median(1 - base / cost for base, cost in zip(costs[UNTRACED], own, strict=True))
        for setting, own in costs.items()
    }
    print(f"{options.framework}, {len(costs[UNTRACED])} rounds of {BATCH} requests")
    print_table(
        ["setting", "CPU per request", "throughput lost"],
        [[name, f"{statistics.median(costs[name]) * 1e6:,.0f} us", f"{lost[name]:.1%}"] for name in SETTINGS],
    )
    print_targets([(f"throughput lost, {LEAN}", lost[LEAN], 0.025, "{:.1%}")])


if __name__ == "__main__":
    main()
