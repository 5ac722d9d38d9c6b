"""The category `ic_stats`: what CPython's specializing interpreter does with its inline caches.

A hidden thread polls the bytecode for caches that change, and samples the operands of the restless ones
in short bursts. docs/inline-caches.md explains the method.
"""

import atexit
import sys

from vmtrace.recorder import _core, hooks

_FREE_THREADED = "t" in sys.abiflags


def start() -> None:
    if _FREE_THREADED:
        # Each thread specializes a copy of its own, and with no GIL nothing holds it still to be read.
        _core.count_lost("inline-cache records, which a free-threaded build cannot give", 1)
        return
    with _core.unrecorded():
        try:
            from vmtrace.recorder.inline_caches import _caches

            methods = {path.partition(".")[2] for paths in hooks.FUNCTIONS.values() for path in paths}
            _caches.start(_core.emit, _core.count_lost, _core.unrecorded, methods)
            atexit.register(stop)  # The thread must end before the interpreter does.
        except Exception as error:
            _core.count_lost(f"inline-cache records, as the instrument did not start: {error}", 1)


def flush() -> None:
    """Write all that has happened so far."""
    if caches := sys.modules.get(f"{__name__}._caches"):
        with _core.unrecorded():
            caches.flush()


def stop() -> None:
    if caches := sys.modules.get(f"{__name__}._caches"):
        with _core.unrecorded():
            caches.stop()
        atexit.unregister(stop)
