"""With `ic_stats` on, a program behaves as it does without."""

import sys

import pytest
from running import SANITIZED, SHARED

from vmtrace.analysis.inline_caches import analyze_caches

RESTLESS = """
import time
classes = [type(f"C{number}", (), {"__init__": lambda self: setattr(self, "size", 1)}) for number in range(6)]
def measure(items):
    for item in items:
        item.size
def keep_busy(items, function=measure):
    end = time.thread_time() + 0.15
    while time.thread_time() < end:
        function(items)
"""


def record(cli, source):
    run = cli.record(RESTLESS + source, "--enable", "ic_stats")
    assert run.stderr == ""
    return run


def was_sampled(run):
    return any(site.shares for site in analyze_caches(run.trace, everything=True).sites if site.key == "size")


def test_the_poller_is_unseen_and_a_lone_thread_forks_without_a_warning(cli):
    run = record(
        cli,
        """
import _thread, os, sys, threading, warnings
warnings.simplefilter("always")
os.register_at_fork(after_in_parent=lambda: [number for number in range(9)])
for _ in range(20):
    os.waitpid(os.fork() or os._exit(0), 0)
keep_busy([cls() for cls in classes] * 100)
print(len(threading.enumerate()), len(sys._current_frames()), _thread._count(), sys.gettrace())
print({"opcode", "_opcode", "dis", "json"} & set(sys.modules))
""",
    )
    assert run.stdout == "1 1 0 None\nset()\n"
    assert was_sampled(run)


def test_a_child_forked_from_a_worker_thread_ends_with_that_thread(cli):
    source = """
import os, signal, threading, warnings
warnings.simplefilter("ignore")
def worker():
    if child := os.fork():
        watchdog = threading.Timer(60, os.kill, [child, signal.SIGKILL])
        watchdog.start()
        print(os.waitpid(child, 0)[1], flush=True)
        watchdog.cancel()
for _ in range(5):
    thread = threading.Thread(target=worker)
    thread.start()
    thread.join()
"""
    assert record(cli, source).stdout == "0\n" * 5


def test_a_programs_own_opcode_module_is_left_alone(cli):
    cli.write("print('mine')", "opcode.py")
    program = cli.write(
        "import vmtrace\nvmtrace.start('out.json', enable=['ic_stats'])\nimport opcode\nvmtrace.stop()"
    )
    assert cli.execute(sys.executable, program).stdout == "mine\n"
    assert "did not start" not in (cli.folder / "out.json").read_text()


def test_sampling_keeps_nothing_alive_and_calls_nothing(cli):
    run = record(
        cli,
        """
import gc, weakref
class Nosy(type):
    def __getattribute__(cls, name):
        calls.append(name)
        return super().__getattribute__(name)
    __hash__ = __eq__ = __repr__ = None
calls = []
classes.append(Nosy("Watched", (classes[0],), {}))
items = [cls() for cls in classes] * 100
classes[0].written = 1
function = eval("lambda items: [item.size for item in items]")
calls.clear()
keep_busy(items, function)
references = [weakref.ref(each) for each in (*classes, *items, function.__code__)]
has_dict = any(type(each) is dict for each in gc.get_referents(items[0]))
del classes, items, function
gc.collect()
print(calls, has_dict, sum(reference() is not None for reference in references))
""",
    )
    assert run.stdout == "[] False 0\n"
    assert was_sampled(run)


def test_a_trace_function_sees_the_same_lines(cli):
    run = record(
        cli,
        """
import sys
events = set()
def tracer(frame, event, argument):
    if frame.f_code is measure.__code__:
        events.add((event, frame.f_lineno))
        return tracer
items = [cls() for cls in classes] * 100
keep_busy(items)
time.sleep(0.05)
sys.settrace(tracer)
keep_busy(items)
print(sys.gettrace() is tracer, sorted(events))
""",
    )
    assert run.stdout == "True [('call', 4), ('line', 5), ('line', 6), ('return', 5)]\n"


def test_odd_names_and_wide_arguments_are_recorded(cli):
    run = record(
        cli,
        r"""
padding = "".join(f"item.name{number} + " for number in range(300))
namespace = {}
source = f"def function(items):\n for item in items:\n  if not item: {padding}1\n  item.size"
exec(compile(source, 'a"b\\c\n\udc80', "exec"), namespace)
classes[0].__name__ = 'quote"\x01\U0001f600'
keep_busy([cls() for cls in classes] * 100, namespace["function"])
""",
    )
    (site,) = analyze_caches(run.trace).sites
    assert (site.script_name, site.key, site.line_num) == ('a"b\\c\n\\udc80', "size", 4)
    assert 'quote"\x01\U0001f600' in site.receivers


def test_code_that_is_freed_while_an_exception_is_raised_leaves_it_alone(cli):
    source = """
try:
    compile("f = lambda: 1; yield", "text", "exec")
except SyntaxError as error:
    print(error.msg)
"""
    assert record(cli, source).stdout == "'yield' outside function\n"


def test_a_program_that_drops_the_exit_hooks_still_ends_cleanly(cli):
    assert was_sampled(record(cli, "import atexit; atexit._clear(); keep_busy([c() for c in classes] * 99)"))


@pytest.mark.skipif(sys.platform != "linux" or SANITIZED, reason="reads its true size from /proc")
def test_memory_stays_small_with_50_000_functions_that_all_ran(cli):
    source = """
        import time, types
        template = "def f{0}(item, n):\\n item.a = item.b + len(item.c) * n\\n return item.c[0] < item.a\\n"
        item, namespace = types.SimpleNamespace(a=1, b=2, c=[1]), {}
        for start in range(0, 50_000, 500):
            exec("".join(map(template.format, range(start, start + 500))), namespace)
        for number in range(50_000):
            for n in range(9):
                namespace[f"f{number}"](item, n)
        import vmtrace.recorder.inline_caches as caches; caches.flush()
        print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1])
    """
    untraced_kb = int(cli.execute(sys.executable, cli.write(source)).stdout)
    run = cli.record(source, "--enable", "ic_stats", "--disable", "functions")
    assert int(run.stdout) - untraced_kb < 32 * 1024
    assert run.trace.info.lost["inline-cache records past the limit"] > 100_000


@pytest.mark.parametrize("hazard", sorted(SHARED.glob("hazards/*.py")), ids=lambda path: path.stem)
def test_a_hazard_program_runs_unchanged(cli, hazard):
    if hazard.stem.startswith("needs_"):
        pytest.importorskip(hazard.stem.split("_")[1])
    plain = cli.execute(sys.executable, hazard)
    run = cli.run("--enable", "ic_stats", hazard, status=plain.returncode)
    assert (run.stdout, run.stderr) == (plain.stdout, plain.stderr)
    assert not [reason for reason in run.trace.info.lost if "fault" in reason or "did not start" in reason]
