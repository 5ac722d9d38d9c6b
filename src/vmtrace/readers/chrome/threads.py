"""The slices of one thread, packed small, and what their nesting says: self times and breakdowns."""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from vmtrace.model.records import Slice, SliceTotal
from vmtrace.readers.chrome import slice_groups
from vmtrace.readers.chrome.slice_groups import COMPILE, COMPILE_CODE, LAZY_COMPILE, WHOLE_SCRIPT

OTHER = "other"
"""The cause of time that no slice accounts for."""
MAX_CAUSES = 8
_ROUNDING_US = 0.0015


class ThreadSlices:
    """Add the slices in any order, call `nest`, then ask."""

    def __init__(self, pid: int, tid: int) -> None:
        self.pid, self.tid = pid, tid
        self.roots: list[int] = []
        """The outermost slices, in order of time."""
        self.overlapping: set[tuple[float, float]] = set()
        """Start and duration of the slices that stick out of the one that they began in."""
        self._labels: dict[tuple[str, str], int] = {}
        self._names: list[str] = []
        self._label = array("i")
        self._start = array("d")
        self._wall = array("d")
        self._groups: list[str] = []
        self._order: Sequence[int] = ()
        # Each moment belongs to the slice that began last among those open. A piece is a stretch of those.
        self._piece_slice = array("i")
        self._piece_start = array("d")
        self._piece_end = array("d")

    def add(self, piece: Slice) -> None:
        self._label.append(self._labels.setdefault((piece.name, piece.category), len(self._labels)))
        self._start.append(piece.start_us)
        self._wall.append(piece.wall_us)

    def describe(self, index: int) -> tuple[str, float, float]:
        return self._names[self._label[index]], self._start[index], self._wall[index]

    def nest(self) -> None:
        self._names = [name for name, _ in self._labels]
        start, wall = self._start, self._wall
        order = sorted(range(len(start)), key=wall.__getitem__, reverse=True)
        order.sort(key=start.__getitem__)
        self._order = array("i", order)
        parents = array("i", [-1]) * len(start)
        stack: list[tuple[int, float]] = []
        now = -float("inf")
        for index in order:
            begin = start[index]
            self._run_until(stack, now, begin)
            now, end = begin, begin + wall[index]
            if not stack:
                self.roots.append(index)
            else:
                parents[index] = stack[-1][0]
                if end > stack[-1][1] + _ROUNDING_US:
                    self.overlapping.add((begin, wall[index]))
            stack.append((index, end))
        self._run_until(stack, now, float("inf"))
        self._assign_groups(parents)

    def _run_until(self, stack: list[tuple[int, float]], now: float, until: float) -> None:
        while stack:
            index, end = stack[-1]
            stop = end if end < until else until
            if stop > now:
                self._piece_slice.append(index)
                self._piece_start.append(now)
                self._piece_end.append(stop)
                now = stop
            if end > until + _ROUNDING_US:
                return
            stack.pop()

    def _assign_groups(self, parents: Sequence[int]) -> None:
        by_label = [slice_groups.slice_group(name, category) for name, category in self._labels]
        scripts = {label for label, name in enumerate(self._names) if WHOLE_SCRIPT.fullmatch(name)}
        holds_script = {parents[index] for index, label in enumerate(self._label) if label in scripts}
        groups = self._groups = [""] * len(parents)
        for index in self._order:
            label = self._label[index]
            outer = groups[parents[index]] if parents[index] >= 0 else None
            group = by_label[label] or outer or COMPILE
            if group == COMPILE and label not in scripts and index not in holds_script:
                if outer in (LAZY_COMPILE, "Optimize"):
                    group = outer
                elif outer != COMPILE and self._names[label] == COMPILE_CODE:
                    group = LAZY_COMPILE
            groups[index] = group

    def totals(self, background: bool) -> Iterator[SliceTotal]:
        self_us = array("d", [0.0]) * len(self._start)
        for index, start, end in zip(self._piece_slice, self._piece_start, self._piece_end, strict=True):
            self_us[index] += end - start
        sums: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0, 0.0, 0.0, -float("inf")])
        for index in self._order:
            name, start, wall = self.describe(index)
            row = sums[name, self._groups[index]]
            row[0] += 1
            row[1] += self_us[index]
            if start + wall > row[3]:  # Recursion is not counted twice.
                row[2] += wall if start >= row[3] else start + wall - row[3]
                row[3] = start + wall
        for (name, group), (count, own, total, _) in sums.items():
            yield SliceTotal(
                name, group, self.pid, self.tid, int(count), round(own, 3), round(total, 3), background
            )

    def breakdown(self, start_us: float, wall_us: float) -> dict[str, float]:
        """What the thread did in a stretch of time, by cause."""
        causes: dict[str, float] = defaultdict(float)
        end_us = start_us + wall_us
        for at in range(bisect_right(self._piece_end, start_us), len(self._piece_end)):
            if self._piece_start[at] >= end_us:
                break
            index = self._piece_slice[at]
            cause = slice_groups.cause_of(self._groups[index]) or f"timer:{self._names[self._label[index]]}"
            causes[cause] += min(self._piece_end[at], end_us) - max(self._piece_start[at], start_us)
        return adding_up(causes, wall_us)


def adding_up(causes: dict[str, float], wall_us: float) -> dict[str, float]:
    """Keep the largest causes, and call the rest of the time `other`."""
    largest = sorted(causes.items(), key=lambda item: -item[1])[:MAX_CAUSES]
    kept = {cause: rounded for cause, us in largest if (rounded := round(us, 3)) > 0}
    rest = round(wall_us - sum(kept.values()), 3)
    if rest > 0 or not kept:
        kept[OTHER] = kept.get(OTHER, 0.0) + max(rest, 0.0)
    return kept
