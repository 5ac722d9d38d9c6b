"""Counters belong to groups, by name."""

import functools
import re

WAIT = "Wait"
"""Time in this group is not the program's own work, and stays out of every share."""

_CPYTHON = {
    "GC_Minor": "GC",
    "GC_Major": "GC",
    "Compile_Source": "Compile",
    "Compile_Eval": "Compile",
    "Compile_Unmarshal": "Compile",
    "Regex_Compile": "Regex",
    "Python_Execution": "Python",
    "Await": WAIT,
    "Nested": WAIT,
    "Idle": WAIT,
}

# The rules of V8's own tools. The first that matches wins.
_V8 = (
    ("IC", r"IC_"),
    ("OptimizeMaglevBackground", r"Optimize(Background|Concurrent).*Maglev"),
    ("OptimizeMaglev", r"Maglev"),
    ("OptimizeBackground", r"OptimizeBackground"),
    ("Optimize", r"^StackGuard|^Recompile|Optimize|Deoptimize"),
    ("CompileBackground", r"CompileBackground"),
    ("Compile", r"^Compile|_Compile"),
    ("ParseBackground", r"ParseBackground"),
    ("Parse", r"Parse"),
    ("Network-Data", r"GetMoreDataCallback"),
    ("Callback", r"Callback"),
    ("API", r"API"),
    ("GC-Custom", r"^GC_Custom_"),
    ("GC-Background", r"^GC_.*BACKGROUND"),
    ("GC", r"^GC_|^GC$|^AllocateInTargetSpace$"),
    ("JavaScript", r"^JS_Execution$"),
    ("Blink", r"^Blink_"),
)

# Library functions in which idle threads and loops sit. Ranked with the rest, they would bury the real work.
_WAITING = re.compile(
    r"/(threading\.py:(Condition\.wait|Thread\.(join|_wait_for_tstate_lock)|_shutdown)"
    r"|selectors\.py:\w+\.select|futures/thread\.py:_worker|socket\.py:socket\.accept"
    r"|subprocess\.py:Popen\._try_wait|asyncio/\w+\.py:(Runner\.run|\w+\._do_waitpid)"
    r"|logging/handlers\.py:QueueListener\.dequeue|multiprocessing/resource_tracker\.py:main"
    r"|multiprocessing/\w+\.py:(Connection\._recv|SemLock\.__enter__|Popen\.poll|read_signed)"
    r"|multiprocessing/pool\.py:(worker|Pool\._handle_(tasks|results))"
    r"|django/utils/autoreload\.py:StatReloader\.tick|werkzeug/_reloader\.py:ReloaderLoop\.run"
    r"|gunicorn/[\w/]+\.py:(Arbiter\.(sleep|wait_for_signals|stop|spawn_workers)|SyncWorker\.wait))$"
)


def mostly_waits(function: str, file: str) -> bool:
    return _WAITING.search(f"{file}:{function}") is not None


@functools.lru_cache(maxsize=1 << 14)
def group_of(counter: str, runtime: str) -> str:
    if runtime == "cpython":
        return _CPYTHON.get(counter) or ("Import" if counter.startswith("Import:") else "User")
    return next((group for group, pattern in _V8 if re.search(pattern, counter)), "Runtime")


COMPILER_PHASES = ("Parse", "Compile", "LazyCompile", "Optimize", "Deoptimize")


@functools.lru_cache(maxsize=1 << 14)
def phase_of(counter: str) -> str:
    """A V8 counter's group, with lazy compiling and deoptimizing apart, and whichever thread it ran on."""
    if "Deoptimize" in counter:
        return "Deoptimize"
    if counter in ("CompileLazy", "CompileFunction"):
        return "LazyCompile"
    if counter.startswith("JsonParse"):  # V8's rules match by substring, but this is no work of the compiler.
        return "Runtime"
    group = group_of(counter, "v8")
    return next((phase for phase in ("GC", *COMPILER_PHASES) if group.startswith(phase)), group)
