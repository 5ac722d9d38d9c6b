"""Run a command with the recorder on in every Python that it starts, and save one trace."""

import contextlib
import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from vmtrace.errors import VmtraceError
from vmtrace.launch.node import NodeLaunch, find_node, prepare_node
from vmtrace.launch.process import FATAL_SIGNALS, Exit, handling, run_to_exit
from vmtrace.outputs import whole_file

HOOK_FOLDER = Path(__file__).absolute().with_name("hook")


class Recording(NamedTuple):
    exit: Exit
    saved: bool
    messages: list[str]
    """What the user must be told: why there is no trace, or which interpreters are missing from it."""


def record_command(
    command: Sequence[str],
    output: str,
    environment: Mapping[str, str],
    redirect: Mapping[int, int] | None = None,
    *,
    keep_earlier_on_failure: bool = False,
) -> Recording:
    """Record `command` into `output`. `environment` is the program's, with any VMTRACE_* settings in it."""
    try:
        folder = os.path.abspath(tempfile.mkdtemp(prefix="vmtrace-"))
    except OSError as error:
        raise VmtraceError(f"Cannot make a folder to record into: {error.strerror}. Set TMPDIR.") from error
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        node = None
        if executable := find_node(command, environment):
            node = prepare_node(executable, command, environment, folder)
            command, environment = node.command, node.environment
        else:
            environment = _with_recorder(environment, folder)
        with _finishing_first():
            ended = run_to_exit(command, environment, redirect)
            messages = node.messages if node else _unrecorded_interpreters(folder)
            keep_earlier = keep_earlier_on_failure and ended.status > 0
            try:
                if node:
                    saved = _save_node(folder, output, ended, node, keep_earlier)
                else:
                    saved = _save(folder, output, ended, messages, keep_earlier)
            except (Exception, KeyboardInterrupt) as error:
                cleanup.pop_all()
                saved = False
                messages.append(f"The trace was not saved. {str(error) or type(error).__name__}")
                messages.append(f"What was recorded is kept. Read it with: vmtrace report {folder}")
    return Recording(ended, saved, messages)


def _with_recorder(environment: Mapping[str, str], folder: str) -> dict[str, str]:
    from vmtrace.recorder.settings import Settings

    search_path = os.pathsep.join(filter(None, [str(HOOK_FOLDER), environment.get("PYTHONPATH")]))
    environment = {**environment, "PYTHONPATH": search_path, "VMTRACE_DIR": folder}
    Settings.from_environment(environment)
    return environment


def _save(folder: str, output: str, ended: Exit, messages: list[str], keep_earlier: bool) -> bool:
    from vmtrace.recorder.saving import save_trace, spool_files
    from vmtrace.report.progress import progress

    spools = spool_files(folder) if os.path.isdir(folder) else []
    if not spools:
        messages.append(
            "No Python was recorded, so no trace was written."
            + ("" if messages else " The command started none, or with -S, -E, -I or a new environment.")
        )
        return False
    with _keeping_earlier(Path(output), messages, keep_earlier), progress("Saving the trace") as advance_to:
        save_trace(spools, output, exit_times_ns={ended.pid: ended.ended_ns}, progress=advance_to)
    return True


def _save_node(folder: str, output: str, ended: Exit, node: NodeLaunch, keep_earlier: bool) -> bool:
    from vmtrace.launch.node_saving import node_files, save_node_trace

    files = node_files(folder, node)
    if not files:
        node.messages.append("Node ended before it wrote any events, so no trace was written.")
        return False
    with _keeping_earlier(Path(output), node.messages, keep_earlier):
        save_node_trace(files, output, node, ended.pid)
    return True


@contextlib.contextmanager
def _keeping_earlier(output: Path, messages: list[str], failed: bool) -> Iterator[None]:
    """A typing mistake must not cost a trace, and nor must the next one."""
    if not failed or not output.is_file():
        yield
        return
    earlier = output.with_name(f"previous-{output.name}")
    # Equal times mark `output` as itself the trace of a failed run.
    if not earlier.exists() or earlier.stat().st_mtime_ns != output.stat().st_mtime_ns:
        with whole_file(earlier) as scratch:
            shutil.copyfile(output, scratch)
    yield
    shutil.copystat(output, earlier)
    messages.append(f"The program failed, so the earlier trace is kept as {earlier}.")


@contextlib.contextmanager
def _finishing_first() -> Iterator[None]:
    """A signal that comes just too late for the program must not cost the trace. Ctrl-C twice gives up."""
    interrupted = False

    def hold(number: int, _frame: object) -> None:
        nonlocal interrupted
        if number == signal.SIGINT:
            if interrupted:
                raise KeyboardInterrupt
            interrupted = True
            with contextlib.suppress(OSError):
                os.write(2, b"vmtrace: Saving the trace. Press Ctrl-C again to give up.\n")

    with handling([number for number in FATAL_SIGNALS if signal.getsignal(number) != signal.SIG_IGN], hold):
        yield


def _unrecorded_interpreters(folder: str) -> list[str]:
    """Explain each note that the start-up hook left."""
    messages = []
    for text in sorted({note.read_text(errors="replace") for note in Path(folder).glob("*.unrecorded")}):
        if text.count("\n") < 2:
            continue  # Cut short by a full disk.
        version, reason, python = text.split("\n", 2)
        if version.split(".")[:2] in (["2", "7"], *(["3", str(minor)] for minor in range(11))):
            advice = "vmtrace needs Python 3.11 or later."
        elif reason == "subinterpreter":
            python, advice = f"A subinterpreter of {python}", "Only the main interpreter is recorded."
        else:
            advice = reason or f"Install vmtrace there: {_install_command(python)}"
        messages.append(f"{python} (Python {version}) ran unrecorded. {advice}")
    return messages


def _install_command(python: str) -> str:
    """Install from wherever this vmtrace came from."""
    import json
    import shlex
    from importlib import metadata
    from urllib.parse import unquote

    source = "vmtrace"
    with contextlib.suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("vmtrace").read_text("direct_url.json") or "{}")
        if "vcs_info" in origin:
            source = f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
        elif origin and not origin["url"].endswith(".whl"):  # A wheel fits one version of Python only.
            source = unquote(origin["url"].removeprefix("file://"))
    return shlex.join([python, "-m", "pip", "install", source])
