"""The process's one recording: turning it on, widening it for a nested one, and turning it off.

This runs at the start of every traced process. It imports only modules that Python has already loaded.
"""

import os
import sys

import vmtrace
from vmtrace.errors import VmtraceError
from vmtrace.recorder import _core, collecting, hooks
from vmtrace.recorder.settings import CATEGORIES, Settings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_COMMANDS = os.path.dirname(sys.executable or "") + os.sep
_PACKAGE = os.path.dirname(vmtrace.__file__) + os.sep

# The settings of the recording, followed by those of each one nested in it.
_wanted: list[Settings] = []
_in_force: set[str] = set()


def _program() -> tuple[str, str]:
    """The name of the script or module, and the folder of the program's code. No argument's value."""
    first = sys.argv[0] if sys.argv else ""
    if first == "-m":
        name = sys.orig_argv[-len(sys.argv)]
        return (name.partition("m")[2] if name.startswith("-") else name), os.getcwd()
    if first in ("", "-", "-c"):
        return f"python {first}".strip(), os.getcwd()
    folder, name = os.path.split(os.path.abspath(first))
    is_installed = os.path.basename(folder) == "bin" or folder.startswith(_STANDARD_LIBRARY)
    return (
        os.path.basename(folder) if name == "__main__.py" else name,
        os.getcwd() if is_installed or "site-packages" in folder else folder,
    )


def _json(value: object) -> bytes:
    if isinstance(value, dict):
        return b"{%s}" % b",".join(_json(key) + b":" + _json(item) for key, item in value.items())
    if isinstance(value, list | tuple):
        return b"[%s]" % b",".join(map(_json, value))
    return _core.json_value(value)


def _description(settings: Settings) -> bytes:
    try:
        name, root = _program()
    except (OSError, IndexError):
        name, root = "python", ""
    packages = [path for path in sys.path if isinstance(path, str) and path.endswith("-packages")]
    process = {
        "name": name,
        "version": sys.version.split()[0],
        "free_threaded": "t" in sys.abiflags,
        "root": root or None,
        "library_roots": [*packages, _STANDARD_LIBRARY.rstrip(os.sep)],
    }
    keep_us = settings.keep_slower_than_ns / 1000 or None
    return _json({"process": process, "categories": settings.categories, "keep_slower_than_us": keep_us})


def _apply_categories() -> None:
    categories = {name for settings in _wanted for name in settings.categories}
    if _wanted:
        slices = next((settings for settings in _wanted if "timers" in settings.categories), _wanted[0])
        _core.choose_categories(categories, slices)
        collecting.choose_output(_wanted)
        _core.choose_user_categories(
            [name for settings in _wanted for name in settings.enable if name not in CATEGORIES],
            [name for name in _wanted[0].disable if name not in CATEGORIES],
        )
    changed = categories ^ _in_force
    _in_force.symmetric_difference_update(changed)
    if changed & {"functions", "native"}:
        hooks.follow_calls("functions" in categories)
    if "ic_stats" in changed:
        from vmtrace.recorder import inline_caches

        (inline_caches.start if "ic_stats" in categories else inline_caches.stop)()


def is_open() -> bool:
    return bool(_wanted)


def open_recording(folder: str, settings: Settings) -> None:
    from vmtrace.integrations import AUTOMATIC

    def integrate(name: str, module: "ModuleType") -> None:
        __import__(AUTOMATIC[name], fromlist=["install"]).install(module)

    try:
        os.makedirs(folder, mode=0o700, exist_ok=True)
        _core.open_recording(
            os.fsencode(os.path.abspath(folder)),
            _description(settings),
            settings,
            (_PACKAGE, _STANDARD_LIBRARY, _COMMANDS),
            sys.getswitchinterval(),
        )
    except OSError as error:
        raise VmtraceError(f"Cannot record into {folder}: {error.strerror}.") from error
    _wanted.append(settings)
    with _core.unrecorded():
        hooks.install(dict.fromkeys(AUTOMATIC, integrate))
        _apply_categories()
    _core.follow_frames()
    hooks.join_running_loop()


def keep_folder_pruned() -> None:
    """For a folder that outlives the run. A server that replaces its workers prunes as it forks."""
    with _core.unrecorded():
        from vmtrace.recorder.pruning import prune
    settings = _wanted[0]
    folder = os.path.dirname(os.fsdecode(_core.spool_path()))

    def prune_quietly() -> None:
        if settings in _wanted:
            with _core.unrecorded():
                prune(folder, settings.max_bytes)

    prune_quietly()
    os.register_at_fork(after_in_parent=prune_quietly)


def widen(settings: Settings) -> None:
    """Also record what a nested recording wants."""
    _wanted.append(settings)
    _apply_categories()


def narrow(settings: Settings) -> None:
    _wanted.remove(settings)
    _apply_categories()


def flush() -> None:
    """Bring instruments that write in batches up to date."""
    if "ic_stats" in _in_force:
        from vmtrace.recorder import inline_caches

        inline_caches.flush()


def close_recording() -> None:
    with _core.unrecorded():
        _wanted.clear()
        _apply_categories()
        hooks.uninstall()
    _core.close_recording()
    _core.follow_frames()


def start_from_environment() -> None:
    """Record into VMTRACE_DIR until the process ends."""
    folder = os.environ.get("VMTRACE_DIR")
    if folder and not _wanted:
        settings = Settings.from_environment(os.environ)
        open_recording(folder, settings)
        if "ic_stats" in settings.categories:
            import atexit

            atexit.register(flush)
