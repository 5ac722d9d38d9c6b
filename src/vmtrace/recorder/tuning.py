"""Applies the setting that `vmtrace tune` is trying to a program that knows nothing of it.

VMTRACE_GC_SETTING holds words: `default`, `disable`, `freeze`, or thresholds such as `50000,20,100`.
"""

import atexit
import gc

from vmtrace.recorder._core import emit, startup_is_over


def apply_setting(words: str) -> None:
    atexit.register(_note_peak_memory)
    for word in words.split():
        if word == "disable":
            gc.disable()
        elif word == "freeze":
            gc.callbacks.append(_FreezeAfterStartup())
        elif word != "default":
            gc.set_threshold(*map(int, word.split(",")))


class _FreezeAfterStartup:
    """Until a collection starts, it makes no difference whether the heap has been frozen yet."""

    frozen = False

    def __call__(self, phase: str, _info: dict[str, int]) -> None:
        if not self.frozen and phase == "start" and startup_is_over():
            self.frozen = True
            gc.freeze()


def _note_peak_memory() -> None:
    """The peak that the parent learns from wait4() is never less than the parent's own."""
    try:
        with open("/proc/self/status", "rb") as status:
            kilobytes = int(status.read().partition(b"VmHWM:")[2].split()[0])
    except (OSError, IndexError):
        return
    emit("i", "gc", "PeakMemory", b'{"bytes":%d}' % (kilobytes << 10))
