"""Sites whose caches keep moving, and how long each has been at it."""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches.caches.codes import Watched
from vmtrace.recorder.inline_caches.caches.output import output
from vmtrace.recorder.inline_caches.caches.records import Describer

# Code that changes at nearly every tick is polled only at one in so many.
STRIDE = cython.declare(cython.int, 4)
MAX_SUSPECTS = cython.declare(cython.int, 10_000)


@cython.final
@cython.no_gc
@cython.cclass
class Suspect:
    watched: Watched
    index: cython.int
    site: str
    active_ns: cython.longlong
    """The process's CPU time in the ticks during which the site moved, since it was last written out."""
    active_ticks: cython.long
    counted_ns: cython.longlong
    due_at: cython.long
    """The number of active ticks at which it is to be sampled again."""
    attempts: cython.int
    """Bursts so far. One that caught it running counts as enough."""


@cython.final
@cython.cclass
class Suspects:
    tick: cython.long
    tick_ns: cython.longlong
    total_ns: cython.longlong
    everything: list[Suspect]
    due: list[Suspect]

    def __init__(self) -> None:
        self.everything = []
        self.due = []

    @cython.cfunc
    def stir(self, watched: Watched, index: cython.int) -> cython.void:
        """A site has moved. Any cache misses now and then, so once is enough only in running code."""
        cache = cython.address(watched.caches[index])
        if cache.moves < 2:
            cache.moves = 2 if watched.on_top_at == self.tick else cache.moves + 1
            if cache.moves == 2:
                self.add(watched, index)
        suspect: Suspect | None = None if watched.suspects is None else watched.suspects.get(index)
        if suspect is None:
            return
        if watched.polled_at >= self.tick - STRIDE:  # Otherwise nobody knows when it moved.
            self.count_active(suspect, min(watched.polled_ns, self.total_ns - self.tick_ns))
        if suspect.active_ticks >= suspect.due_at:
            self.due.append(suspect)

    @cython.cfunc
    def count_active(self, suspect: Suspect, since_ns: cython.longlong) -> cython.void:
        if suspect.counted_ns != self.total_ns:
            suspect.active_ticks += 1
            suspect.active_ns += self.total_ns - max(since_ns, suspect.counted_ns)
            suspect.counted_ns = self.total_ns

    @cython.cfunc
    def add(self, watched: Watched, index: cython.int) -> cython.void:
        if len(self.everything) == MAX_SUSPECTS and not self.tick % 64:
            self.write_activity()
        if len(self.everything) == MAX_SUSPECTS:
            output.count_lost("restless inline-cache sites past the limit", 1)
            return
        suspect: Suspect = Suspect.__new__(Suspect)
        suspect.watched = watched
        suspect.index = index
        describer: Describer = Describer(native.object_at(watched.code))
        suspect.site = describer.site(cython.address(watched.caches[index]))
        if watched.suspects is None:
            watched.suspects = {}
        watched.suspects[index] = suspect
        self.everything.append(suspect)

    @cython.cfunc
    def write(self, suspect: Suspect, more: str) -> cython.void:
        output.add_sample(f'{{{suspect.site},"activeNs":{suspect.active_ns}{more}}}')
        suspect.active_ns = 0

    @cython.cfunc
    def write_activity(self) -> cython.void:
        """Write the time that no sample has carried yet, and let go of the sites of freed code."""
        alive = []
        suspect: Suspect
        for suspect in self.everything:
            if suspect.active_ns:
                self.write(suspect, "")
            if suspect.watched.code:
                alive.append(suspect)
        self.everything = alive


suspects = cython.declare(Suspects, Suspects())
