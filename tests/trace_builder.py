"""Hand-written traces in vmtrace's format, and a way to run the command line on them."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[2] / "shared" / "v8-samples"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="V8's sample files are not here")


def compact(value):
    return json.dumps(value, separators=(",", ":"))


class TraceBuilder:
    """Keyword arguments go into `metadata.vmtrace`. The program's folder is /app."""

    def __init__(self, **metadata):
        process = {"pid": 1, "name": "app.py", "version": "3.13.0", "root": "/app", "library_roots": ["/lib"]}
        categories = ["runtime_stats", "gc", "compile", "functions"]
        self.metadata = {"format": 1, "categories": categories, "processes": [process], **metadata}
        self.events = []
        self.now = 0.0

    def event(self, ph, cat, name, args=None, **fields):
        """`fields` are keys of the event itself, such as `dur` or `pid`."""
        event = {"ph": ph, "cat": cat, "name": name, "pid": 1, "tid": 1, "ts": self.now, **fields}
        self.events.append(event if args is None else {**event, "args": args})
        return self

    def dump(self, name, counters, *, kind="request", pid=1, tid=1, **args):
        """Add a dump after the last one. A counter is a time, or (count, time)."""
        table = {key: row if isinstance(row, tuple) else (1, row) for key, row in counters.items()}
        wall_us = sum(us for _, us in table.values()) + args.get("idle_us", 0)
        args = {"kind": kind, "runtime-call-stats": table, **args}
        if kind in ("request", "test"):
            self.metadata["serving"] = True
        if kind in ("request", "test", "span", "script"):
            self.event(
                "X", "runtime_stats", name, {"id": len(self.events), **args}, pid=pid, tid=tid, dur=wall_us
            )
        else:
            self.event("i", "runtime_stats", name, {"wall_us": wall_us, **args}, pid=pid, tid=tid)
        self.now += wall_us
        return self

    def function(self, name, self_us, *, file="/app/app.py", line=1, count=1, pid=1, **args):
        row = {"id": len(self.events), "name": name, "file": file, "line": line, "count": count}
        times = {"calls": count, "self_us": self_us, "total_us": self_us}
        return self.event("M", "functions", "function_stats", {**row, **times, **args}, pid=pid)

    def compile(self, name, dur, *, pid=1, **args):
        return self.event("X", "compile", name, args, dur=dur, pid=pid)

    def text(self):
        header = '{"metadata":' + compact({"vmtrace": self.metadata}) + ',"traceEvents":[\n'
        return header + ",\n".join(map(compact, self.events)) + "\n]}\n"

    def save(self, path):
        data = self.text().encode()
        Path(path).write_bytes(gzip.compress(data) if str(path).endswith(".gz") else data)
        return str(path)


def vmtrace(*arguments, status=0, **options):
    """Run the command line, check its exit status and that it showed no traceback, and return the result."""
    command = [sys.executable, "-m", "vmtrace", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def vmtrace_json(*arguments, **options):
    return json.loads(vmtrace(*arguments, "--json", **options).stdout)
