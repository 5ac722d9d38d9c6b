"""Run programs under the real `vmtrace` command and read their traces. Tests get this as the fixture `cli`.

run = cli.record("print(len([1]))", "--enable", "native")
assert run.stdout == "1\\n" and run.calls("<module>") >= 1
assert cli("report", run.path).returncode == 0
"""

import dataclasses
import gzip
import itertools
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
SHARED = REPOSITORY.parent / "shared"
VMTRACE = [sys.executable, "-m", "vmtrace"]
TIMEOUT_SECONDS = 120
SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")  # Its allocator holds on to freed memory.


@dataclasses.dataclass
class Run:
    status: int
    stdout: str
    stderr: str
    path: Path

    @property
    def trace(self):
        from vmtrace.readers import open_trace

        return open_trace(str(self.path))

    @property
    def document(self):
        """The file as plain JSON, read without vmtrace's own reader."""
        return read_document(self.path)

    def events(self, **wanted):
        return [event for event in self.document["traceEvents"] if wanted.items() <= event.items()]

    def calls_by_process(self, function):
        totals = {}
        for event in self.events(name="function_stats"):
            if event["args"]["name"] == function and event["args"]["calls"]:
                totals[event["pid"]] = totals.get(event["pid"], 0) + event["args"]["calls"]
        return totals

    def calls(self, function):
        return sum(self.calls_by_process(function).values())


def read_document(path):
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
        return json.load(file)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)


class Vmtrace:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count(1)

    def __call__(self, *arguments, env=None, **options):
        """Run `vmtrace ARGUMENTS`. `env` is added to the environment."""
        return self.execute(*VMTRACE, *arguments, env=env, **options)

    def execute(self, *command, env=None, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        return subprocess.run(
            [str(word) for word in command],
            env=os.environ | {name: str(value) for name, value in (env or {}).items()},
            check=False,
            **{
                "cwd": self.folder,
                "capture_output": True,
                "encoding": "utf-8",
                "errors": "backslashreplace",
                "timeout": TIMEOUT_SECONDS,
                **options,
            },
        )

    def write(self, source, name="program.py"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source), encoding="utf-8")
        return path

    def run(self, *arguments, status=0, **options):
        """`vmtrace run -q ARGUMENTS` into a new trace. Checks the exit status, unless `status` is None."""
        path = self.folder / f"trace-{next(self._numbers)}.json.gz"
        done = self("run", "-q", "-o", path, *arguments, **options)
        assert status in (None, done.returncode), f"status {done.returncode}\n{done.stdout}\n{done.stderr}"
        return Run(done.returncode, done.stdout, done.stderr, path)

    def record(self, source, *run_options, **options):
        """Write `source` to program.py and record it."""
        return self.run(*run_options, self.write(source), **options)
