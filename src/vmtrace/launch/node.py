"""The flags that make Node record, chosen by what the installed Node says that it has."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vmtrace.errors import VmtraceError

_D = "disabled-by-default-v8."
_DEFAULT_CATEGORIES = ("runtime_stats", "gc", "compile")
_TRACE_CATEGORIES = {
    "runtime_stats": (f"{_D}runtime_stats",),
    "gc": (f"{_D}gc",),
    "gc_phases": (f"{_D}gc",),
    "compile": (f"{_D}compile",),
    "timers": ("v8.execute", f"{_D}runtime", "node.environment", "node.fs.sync"),
    # The category of that name drops its last 4,095 records, and can crash Node 20. v8.log has them all.
    "ic_stats": (),
    "functions": (),
    "native": (),
}
_ALWAYS = ("v8", "node.http", "node.console")
# Each of these that V8 knows is passed. --log-deopt also prints to stdout, unless that is redirected.
_CACHE_FLAGS = ("log-ic", "trace-ic", "log-deopt", "log-code", "redirect-code-traces")
_PYTHON_ONLY = (
    "KEEP_SLOWER_THAN",
    "MAX_SIZE",
    "MIN_DURATION",
    "MAX_DEPTH",
    "INCLUDE",
    "EXCLUDE",
    "TRACE_GC",
    "TRACE_GC_NVP",
    "TRACE_GC_IGNORE_SCAVENGER",
)
_NODE = re.compile(r"node(js|\d+)?")
_FLUSH = Path(__file__).absolute().with_name("flush.cjs")


class NodeLaunch(NamedTuple):
    command: list[str]
    environment: dict[str, str]
    categories: list[str]
    messages: list[str]
    writes_here: bool
    """Node 8 writes its trace into the working folder, under a fixed name."""


def find_node(command: Sequence[str], environment: Mapping[str, str]) -> str | None:
    """The Node that `command` starts, if it is Node itself or a script for it, as npm is."""
    search_path = environment.get("PATH")
    program = shutil.which(command[0], path=search_path)
    if program is None or _NODE.fullmatch(os.path.basename(program)):
        return program
    try:
        with open(program, "rb") as script:
            first_line = os.fsdecode(script.readline(256))
    except OSError:
        return None
    words = first_line[2:].split() if first_line.startswith("#!") else []
    nodes = (
        shutil.which(word, path=search_path) for word in words if _NODE.fullmatch(os.path.basename(word))
    )
    return next(nodes, None)


def prepare_node(
    node: str, command: Sequence[str], environment: Mapping[str, str], folder: str
) -> NodeLaunch:
    """Make `command` record into `folder`."""
    if "--trace-event" in " ".join([*command, environment.get("NODE_OPTIONS", "")]):
        raise VmtraceError(
            "The command sets Node's --trace-event options itself. Drop them, and add categories with "
            "--enable; or run it alone, and give its file to `vmtrace report`."
        )
    version = re.match(r"v(\d+)\.", _ask(node, "--version"))
    if version is None or int(version[1]) < 6:
        raise VmtraceError(f"Cannot record {node}: it is not Node 6 or later.")
    major = int(version[1])
    enabled, disabled = (_names(environment.get(f"VMTRACE_{key}", "")) for key in ("ENABLE", "DISABLE"))
    categories = [name for name in dict.fromkeys([*_DEFAULT_CATEGORIES, *enabled]) if name not in disabled]
    if major > 22 and re.search(r"--trace[-_]gc( |$)", " ".join(command)):
        disabled.append(f"{_D}gc")  # With this category on, newer V8 stops printing the lines asked for.
    wanted = [*_ALWAYS, *(each for name in categories for each in _TRACE_CATEGORIES.get(name, (name,)))]
    tracing = [
        "--trace-event-categories",
        ",".join(name for name in dict.fromkeys(wanted) if name not in disabled),
    ]

    environment = dict(environment)
    flags = []
    if major >= 10:  # Through the environment, which reaches child processes too.
        tracing += ["--trace-event-file-pattern", os.path.join(folder, "${pid}.${rotation}.trace")]
        if major >= 12 and "permission" not in " ".join(word for word in command if word.startswith("--")):
            tracing += ["--require", str(_FLUSH)]
        quoted = (
            json.dumps(word, ensure_ascii=False) if re.search(r'[ "]', word) else word for word in tracing
        )
        environment["NODE_OPTIONS"] = " ".join([*quoted, environment.get("NODE_OPTIONS", "")]).strip()
    elif major >= 8:
        if taken := next(Path().glob("node_trace.*.log"), None):
            raise VmtraceError(f"Node {major} would overwrite {taken}. Move it first.")
        flags += ["--trace-events-enabled", *tracing]
    else:
        flags += ["--log-timer-events", "--log-internal-timer-events", "--log-code"]
    if "ic_stats" in categories and major >= 8:
        flags += _cache_flags(node, folder)
    if major < 8 or "ic_stats" in categories:
        flags.append(f"--logfile={os.path.join(folder, 'v8.log')}")
        flags += ["--no-logfile-per-isolate"] if major < 8 else []
    if flags and not _NODE.fullmatch(os.path.basename(command[0])):
        raise VmtraceError(
            f"This recording needs flags that Node takes only on its command line, which {command[0]} hides. "
            "Run the script itself: vmtrace run -- node app.js"
        )
    messages = _unsupported(environment, enabled, major)
    return NodeLaunch([command[0], *flags, *command[1:]], environment, categories, messages, 8 <= major < 10)


def _names(text: str) -> list[str]:
    return re.findall(r"[^\s,]+", text)


def _ask(node: str, option: str) -> str:
    try:
        reply = subprocess.run(
            [node, option], stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise VmtraceError(f"Cannot run {node} {option}: {error}.") from error
    return reply.stdout.decode(errors="replace")


def _cache_flags(node: str, folder: str) -> list[str]:
    known = set(re.findall(r"^ +--([\w-]+)", _ask(node, "--v8-options").replace("_", "-"), re.MULTILINE))
    flags = [f"--{name}" for name in _CACHE_FLAGS if name in known]
    if "redirect-code-traces-to" in known:
        flags.append(f"--redirect-code-traces-to={os.path.join(folder, 'printed.txt')}")
    if "log-source-code" in known:
        flags.append("--no-log-source-code")
    return flags


def _unsupported(environment: Mapping[str, str], enabled: list[str], major: int) -> list[str]:
    options = [
        f"--{key.lower().replace('_', '-')}" for key in _PYTHON_ONLY if environment.get(f"VMTRACE_{key}")
    ]
    options += [f"--enable {name}" for name in ("functions", "native") if name in enabled]
    messages = [f"Ignored for Node: {', '.join(options)}."] if options else []
    if any("trace-gc" in option for option in options):
        messages[0] += " V8 would print to the program's stdout; `vmtrace gc` shows the same collections."
    if major < 8 and "ic_stats" in enabled:
        messages.append(f"Node {major} has no log of inline caches.")
    return messages
