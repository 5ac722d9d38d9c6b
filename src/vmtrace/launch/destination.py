"""Where the traces of a run will go. A bad place is refused before the program starts, not after an hour."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vmtrace.errors import VmtraceError


def single_output(path: str, command: Sequence[str]) -> str:
    if path in ("", "-"):
        raise VmtraceError("Give -o the name of a file. Standard output belongs to the program.")
    if os.path.isdir(path) or path.endswith(os.sep):
        raise VmtraceError(f"Cannot write {path}: it is a folder. Name a file, or add --repeat N.")
    if path.endswith((".py", ".js", ".mjs", ".cjs")):
        raise VmtraceError(f"Will not write a trace to {path}, which is the name of a program.")
    if os.path.isfile(path) and any(
        os.path.exists(word) and os.path.samefile(word, path) for word in command
    ):
        raise VmtraceError(f"Will not write the trace over {path}, which the command uses. Change -o.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise VmtraceError(f"Cannot write {path}: it is read-only.")
    if os.path.isfile(path) or not os.path.exists(path):
        _try_writing(path, os.path.dirname(os.path.realpath(path)))
    return path


def repeated_outputs(folder: str, count: int) -> list[str]:
    if any(Path(folder).glob("*.json*")):
        raise VmtraceError(
            f"{folder} already holds traces, which `vmtrace diff` would mix with the new ones. "
            "Remove them or choose another folder."
        )
    _try_writing(folder, folder, create=True)
    return [
        os.path.join(folder, f"run-{number:0{len(str(count))}}.json.gz") for number in range(1, count + 1)
    ]


def _try_writing(path: str, folder: str, *, create: bool = False) -> None:
    try:
        if create:
            os.makedirs(folder, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.stat(path)  # Fails if the name is too long, or a loop of links.
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise VmtraceError(f"Cannot write {path}: {error.strerror}.") from error
