"""Keeping costly steps to a share of the time."""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native


@cython.final
@cython.cclass
class Pace:
    """After a step, rest until the program has run `factor` times as long as it took."""

    factor: cython.int
    began_ns: cython.longlong
    next_ns: cython.longlong
    rest_ns: cython.longlong
    ended_cpu_ns: cython.longlong

    def __init__(self, factor: int) -> None:
        self.factor = factor

    @cython.cfunc
    def begin(self) -> cython.bint:
        """False if it is too soon."""
        # The wall clock is the cheaper to ask.
        if native.wall_ns() < self.next_ns:
            return False
        if 0 <= native.process_cpu_ns() - self.ended_cpu_ns < self.rest_ns:  # A fork restarts this one.
            return False
        self.began_ns = native.thread_cpu_ns()
        return True

    @cython.cfunc
    def end(self) -> cython.void:
        self.rest_ns = (native.thread_cpu_ns() - self.began_ns) * self.factor
        self.next_ns = native.wall_ns() + self.rest_ns
        self.ended_cpu_ns = native.process_cpu_ns()
