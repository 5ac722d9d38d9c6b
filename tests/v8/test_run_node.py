"""`vmtrace run -- node ...`, with the installed Node."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from trace_builder import vmtrace
from trace_processor import assert_loads_cleanly

from vmtrace.model.records import Collection, Dump, IcRecord, Optimization
from vmtrace.readers import open_trace

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")

SHAPES = """\
function price(o) { return o.price; }
function add(a, b) { return a + b; }
for (let i = 0; i < 2000; i++) price({ ['k' + (i % 8)]: 1, price: i });
%PrepareFunctionForOptimization(add);
add(1, 2);
%OptimizeFunctionOnNextCall(add);
add(3, 4);
add('a', 'b');
gc();
console.log('done');
process.exitCode = 3;
"""
SERVER = """\
const http = require('http');
const server = http.createServer((request, response) => { gc(); response.end(); });
server.listen(0, '127.0.0.1', () => {
  const options = { host: '127.0.0.1', port: server.address().port, path: '/a?key=hunter2', agent: false };
  http.get(options, (response) => response.resume().on('end', () => server.close()));
});
"""


def record(folder, source, *options, node=("node", "--expose-gc", "--allow-natives-syntax"), **expected):
    (folder / "app.js").write_text(source)
    result = vmtrace("run", "-o", "t.json.gz", *options, "--", *node, "app.js", cwd=folder, **expected)
    assert sorted(os.listdir(folder)) == ["app.js", "t.json.gz"]
    return result, open_trace(folder / "t.json.gz")


def test_caches_and_deoptimizations_arrive_and_stdout_is_untouched(tmp_path):
    result, trace = record(tmp_path, SHAPES, "--enable", "ic_stats", status=3)
    assert result.stdout == "done\n"
    loads = [record for record in trace.scan(IcRecord) if record.function_name == "price"]
    assert {(load.key, load.line_num) for load in loads} == {("price", 1)}
    assert loads[-1].new_state == "N"
    (deopt,) = (
        record for record in trace.scan(Optimization) if record.site and record.site.function == "add"
    )
    assert (deopt.site.line, deopt.reason) == (2, "not a Smi")
    assert trace.info.lost == {}
    assert_loads_cleanly(tmp_path / "t.json.gz")


def test_requests_show_the_collection_that_held_them_up_and_no_secret(tmp_path):
    _, trace = record(tmp_path, SERVER, "--enable", "timers", node=("node", "--expose-gc", "--title=app"))
    (request,) = (dump for dump in trace.scan(Dump) if dump.kind == "request")
    (forced,) = (pause for pause in trace.scan(Collection) if pause.reason == "testing")
    assert request.status == 200
    assert request.breakdown["gc"] >= forced.pause_us
    assert sum(request.breakdown.values()) == pytest.approx(request.wall_us)
    text = gzip.decompress((tmp_path / "t.json.gz").read_bytes())
    assert b"hunter2" not in text
    assert b"--expose-gc" not in text


def test_categories_can_be_turned_off(tmp_path):
    _, trace = record(tmp_path, SHAPES, "--disable", "compile,gc", status=3)
    assert trace.info.categories == ["runtime_stats"]
    assert b"disabled-by-default-v8.gc" not in gzip.decompress((tmp_path / "t.json.gz").read_bytes())
    assert any(pause.major for pause in trace.scan(Collection))


def test_a_script_for_node_and_its_children_go_into_one_trace(tmp_path):
    script = tmp_path / "tool"
    script.write_text("#!/usr/bin/env node\nrequire('child_process').execFileSync('node', ['-e', '1']);\n")
    script.chmod(0o755)
    scratch = tmp_path / "with space"
    scratch.mkdir()
    vmtrace("run", "-o", tmp_path / "t.json", "--", script, env=os.environ | {"TMPDIR": str(scratch)})
    assert len(open_trace(tmp_path / "t.json").info.processes) == 2
    refusal = vmtrace("run", "--enable", "ic_stats", "--", script, cwd=tmp_path, status=2)
    assert "vmtrace run -- node app.js" in refusal.stderr


def test_a_server_that_a_signal_stops_leaves_a_trace_that_says_so(tmp_path):
    (tmp_path / "app.js").write_text("gc(); setInterval(() => {}, 1000);")
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    command = [
        sys.executable,
        "-m",
        "vmtrace",
        "run",
        "-q",
        "-o",
        "t.json",
        "--",
        "node",
        "--expose-gc",
        "app.js",
    ]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"TMPDIR": str(scratch)}) as process:
        deadline = time.monotonic() + 120
        while not any(b"V8.GCCompactor" in path.read_bytes()[:-500] for path in scratch.glob("*/*.trace")):
            if time.monotonic() > deadline or process.poll() is not None:
                break
            time.sleep(0.1)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == -signal.SIGTERM
    trace = open_trace(tmp_path / "t.json")
    assert any(pause.major for pause in trace.scan(Collection))
    assert list(trace.info.lost) == ["Node processes that ended before writing their last events"]


def test_options_that_cannot_work_are_named(tmp_path):
    result, _ = record(tmp_path, SHAPES, "--trace-gc", status=3)
    assert result.stdout == "done\n"
    assert "Ignored for Node: --trace-gc" in result.stderr
    refusal = vmtrace("run", "--", "node", "--trace-event-categories", "v8", "app.js", cwd=tmp_path, status=2)
    assert "--trace-event" in refusal.stderr
