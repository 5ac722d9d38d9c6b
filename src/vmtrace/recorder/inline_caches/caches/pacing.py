"""Keeping costly steps to a share of the time."""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native


@cython.final
@cython.cclass
class Pace:
    """After a step, rest for `factor` times as long as it took."""

    factor: cython.int
    began_ns: cython.longlong
    next_ns: cython.longlong

    def __init__(self, factor: int) -> None:
        self.factor = factor

    @cython.cfunc
    def begin(self) -> cython.bint:
        """False if it is too soon."""
        if native.wall_ns() < self.next_ns:
            return False
        self.began_ns = native.thread_cpu_ns()
        return True

    @cython.cfunc
    def end(self) -> cython.void:
        self.next_ns = native.wall_ns() + (native.thread_cpu_ns() - self.began_ns) * self.factor
