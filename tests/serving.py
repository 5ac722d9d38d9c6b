"""Real servers on loopback for the applications in tests/web/apps, and a client for them."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from running import TIMEOUT_SECONDS, VMTRACE

APPS = Path(__file__).parent / "web" / "apps"


def uvicorn(app, *options, loop="asyncio"):
    return ["uvicorn", app, "--fd", "{fd}", "--loop", loop, "--log-level", "warning", *options]


def gunicorn(app, *options):
    return ["gunicorn", app, "--bind", "fd://{fd}", "--log-level", "warning", *options]


class Service:
    def __init__(self, cli, port, path):
        self.cli = cli
        self.port = port
        self.path = path

    def send(self, path, request_id=None, method="GET", headers=None, body=None):
        """Returns a function that waits for the response."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)
        identity = {"X-Request-ID": request_id} if request_id else {}
        connection.request(method, path, body, identity | (headers or {}))

        def receive():
            with contextlib.closing(connection):
                response = connection.getresponse()
                response.body = response.read()
                return response

        return receive

    def get(self, *arguments, **options):
        return self.send(*arguments, **options)()

    def json(self, command, *options):
        done = self.cli(command, "--json", self.path, *options)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def events(self):
        """By request id. No two events may share one."""
        events = [event for event in self.json("slow")["events"] if event["request_id"]]
        by_id = {event["request_id"]: event for event in events}
        assert len(by_id) == len(events)
        return by_id

    @property
    def log(self):
        return (self.cli.folder / "server.log").read_text()


@contextlib.contextmanager
def serving(cli, server, *run_options, env=None, under_run=True):
    """Unless `under_run`, `env` decides whether the server records. It has stopped when the block ends."""
    env = {name: str(value) for name, value in (env or {}).items()}
    path = cli.folder / "trace.json.gz" if under_run else env.get("VMTRACE_DIR")
    launcher = [*VMTRACE, "run", "-q", "-o", path, *run_options, "--"] if under_run else []
    # gunicorn keeps a control socket in the home folder.
    folders = {"PYTHONPATH": f"{APPS}{os.pathsep}{cli.folder}"}
    folders |= dict.fromkeys(["HOME", "XDG_RUNTIME_DIR"], str(cli.folder))
    with socket.create_server(("127.0.0.1", 0)) as listener, open(cli.folder / "server.log", "w") as log:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        service = Service(cli, listener.getsockname()[1], path)
        process = subprocess.Popen(
            [*launcher, sys.executable, "-m", *(word.format(fd=listener.fileno()) for word in server)],
            cwd=cli.folder,
            env=os.environ | folders | env,
            pass_fds=[listener.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield service
        process.terminate()
        process.wait(TIMEOUT_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(service.log)
