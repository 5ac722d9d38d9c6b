"""Applies the setting that `vmtrace tune` is trying to a program that knows nothing of it.

VMTRACE_GC_SETTING holds words: `default`, `disable`, `freeze`, or thresholds such as `50000,20,100`.
"""

import atexit
import gc

VARIABLE = "VMTRACE_GC_SETTING"
PEAK_MEMORY = "PeakMemory"


def apply_setting(words: str) -> None:
    atexit.register(_note_peak_memory)
    for word in words.split():
        if word == "disable":
            gc.disable()
        elif word == "freeze":
            gc.callbacks.append(_freeze_after_startup)
        elif word != "default":
            gc.set_threshold(*map(int, word.split(",")))


def _freeze_after_startup(phase: str, _info: dict[str, int]) -> None:
    """Until a collection starts, it makes no difference whether the heap has been frozen yet."""
    from vmtrace.recorder._core import current_event

    if phase == "start" and current_event() is not None:
        gc.callbacks.remove(_freeze_after_startup)
        gc.freeze()


def _note_peak_memory() -> None:
    """The peak that the parent learns from wait4() is never less than the parent's own."""
    from vmtrace.recorder._core import emit

    try:
        with open("/proc/self/status", "rb") as status:
            kilobytes = int(status.read().partition(b"VmHWM:")[2].split()[0])
    except (OSError, IndexError):
        return
    emit("i", "gc", PEAK_MEMORY, b'{"bytes":%d}' % (kilobytes << 10))
