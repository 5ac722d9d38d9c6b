"""Turns the GC tracer on and off, and owns up to what it cannot see on this interpreter."""

import gc
import os

from vmtrace.recorder import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from vmtrace.recorder.settings import Settings

# By process, while the tracer depends on `gc.callbacks`: the collections that are accounted for without it.
_unseen: dict[int, int] = {}


def start() -> None:
    if not _core.follow_collections(gc):
        import atexit

        _core.count_lost("gc_details_on_this_interpreter", 1)
        _unseen[os.getpid()] = _count_unseen()
        atexit.unregister(_report_unseen)
        atexit.register(_report_unseen)
    if setting := os.environ.get("VMTRACE_GC_SETTING"):
        from vmtrace.recorder.tuning import apply_setting

        apply_setting(setting)


def choose_output(wanted: "Sequence[Settings]") -> None:
    """`wanted` holds the settings of the recording, and then of those nested in it."""
    phases = any("gc_phases" in settings.categories for settings in wanted)
    first = wanted[0]
    possible = _core.choose_collection_output(
        phases, first.trace_gc, first.trace_gc_nvp, first.trace_gc_ignore_scavenger
    )
    if phases and not possible:
        _core.count_lost("gc_phases_on_this_interpreter", 1)


def stop() -> None:
    _report_unseen()
    _core.stop_following_collections()


def _count_unseen() -> int:
    enabled = gc.isenabled()
    gc.disable()  # A collection between the two readings would look like one that was missed.
    total: int = sum(generation["collections"] for generation in gc.get_stats())
    seen = _core.gc_stats().get("collections", 0)
    if enabled:
        gc.enable()
    return total - int(seen)


def _report_unseen() -> None:
    before = _unseen.pop(os.getpid(), None)
    if before is not None and (missed := _count_unseen() - before) > 0:
        _core.count_lost("collections_after_callbacks_were_cleared", missed)
