"""Tell a row's real change from noise: by its times, or by a steadier figure that moved with them."""

import math
import statistics
from collections.abc import Iterator

from vmtrace.analysis.runs import Key, Run
from vmtrace.analysis.statistics import Estimate

FALSE_ALARM_CHANCE = 0.05
"""That any row at all is called significant when nothing changed."""
PACEMAKERS = range(2, 16)
"""How many other functions can set a run's pace."""
PACEMAKER_SHARE = 0.02
"""Of all functions' time. Smaller ones run too seldom to feel the whole run."""


class Judge:
    def __init__(self, keys: set[Key], old: list[Run], new: list[Run]) -> None:
        self._runs, self._old_runs = old + new, len(old)
        sizes = {key: sum(run.size(key) for run in self._runs) for key in keys}
        by_kind: dict[str, float] = {}
        for key, size in sizes.items():
            by_kind[key.kind] = by_kind.get(key.kind, 0.0) + size
        # Bonferroni's way, each row by its size: a thousand tiny functions take no power from the large.
        self._bars = {
            key: FALSE_ALARM_CHANCE / len(by_kind) * size / (by_kind[key.kind] or 1)
            for key, size in sizes.items()
        }
        large = [k for k in keys if k.kind == "function" and sizes[k] > PACEMAKER_SHARE * by_kind[k.kind]]
        self._paces: dict[Key, list[float]] = {}
        for key in sorted(large, key=lambda key: (-sizes[key], key))[: PACEMAKERS.stop]:
            if logs := self._logs(key, 1):
                usual = statistics.fmean(logs)
                self._paces[key] = [log - usual for log in logs]

    def is_real(self, key: Key, difference: Estimate) -> bool:
        """`difference` is that of the mean times, with known noise."""
        beyond_interval = abs(difference.value) > (difference.margin() or 0)
        logs = self._logs(key, 1)
        if not logs:
            return beyond_interval and difference.chance_if_zero() < self._bars[key]
        time, witnesses = self._shift(logs), list(self._witnesses(key, logs))
        bar = self._bars[key] / (1 + len(witnesses))
        return (beyond_interval and time.chance_if_zero() < bar) or any(
            witness.value and 0.5 <= time.value / witness.value <= 2 and witness.chance_if_zero() < bar
            for witness in witnesses
        )

    def _witnesses(self, key: Key, logs: list[float]) -> Iterator[Estimate]:
        """Figures that a machine's changing speed leaves alone."""
        counts = self._logs(key, 0)
        if key.kind != "route" and len(set(counts)) > 1:
            yield self._shift(counts)
        others = [pace for other, pace in self._paces.items() if other != key]
        if key.kind == "function" and len(others) >= PACEMAKERS.start:
            paces = map(statistics.median, zip(*others, strict=True))
            yield self._shift([log - pace for log, pace in zip(logs, paces, strict=True)])

    def _logs(self, key: Key, column: int) -> list[float]:
        """Noise multiplies, so logarithms spread alike on both sides. Empty if they cannot be compared."""
        samples = [run.figure(key, column) for run in self._runs]
        if min(self._old_runs, len(samples) - self._old_runs) < 2 or min(samples) <= 0:
            return []
        return list(map(math.log, samples))

    def _shift(self, logs: list[float]) -> Estimate:
        return Estimate.pooled_difference(logs[: self._old_runs], logs[self._old_runs :])
