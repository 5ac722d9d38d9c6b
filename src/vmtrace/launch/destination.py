"""Where the traces of a run will go. A bad place is refused before the program starts, not after an hour."""

import os
from collections.abc import Sequence
from pathlib import Path

from vmtrace.errors import VmtraceError
from vmtrace.outputs import check_writable, try_writing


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
    check_writable(path)
    return path


def repeated_outputs(folder: str, count: int) -> list[str]:
    if any(Path(folder).glob("*.json*")):
        raise VmtraceError(
            f"{folder} already holds traces, which `vmtrace diff` would mix with the new ones. "
            "Remove them or choose another folder."
        )
    try_writing(folder, folder, create=True)
    return [
        os.path.join(folder, f"run-{number:0{len(str(count))}}.json.gz") for number in range(1, count + 1)
    ]
