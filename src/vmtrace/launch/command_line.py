"""From what the user typed after the options to the command that is run."""

import os
import shutil
import sys
from collections.abc import Sequence

from vmtrace.errors import VmtraceError


def program_command(words: Sequence[str]) -> list[str]:
    """Turn `script.py`, `-m module`, `-c code` or `-- command`, with its arguments, into a command."""
    is_command = bool(words) and words[0] == "--"
    words = words[is_command:]
    if not words or list(words) in (["-m"], ["-c"]):
        raise VmtraceError("Nothing to run. Give a script, -m MODULE, -c CODE or -- COMMAND.")
    first = words[0]
    if first.startswith("-"):
        return [_python(), *words]
    executable = shutil.which(first)
    if is_command and (executable or not first.endswith(".py")):
        return list(words)
    if executable and not first.endswith(".py") and (os.sep in first or not os.path.exists(first)):
        return list(words)
    if not os.path.exists(first):
        raise VmtraceError(f"Cannot run {first}: there is no such file or command.")
    return [_python(), *words]


def _python() -> str:
    """The interpreter that has the program's dependencies."""
    # pipx and `uv tool` give vmtrace an environment of its own, which has none of them.
    if any(
        os.path.exists(os.path.join(sys.prefix, mark)) for mark in ("pipx_metadata.json", "uv-receipt.toml")
    ):
        return shutil.which("python") or shutil.which("python3") or sys.executable
    return sys.executable
