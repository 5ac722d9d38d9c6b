"""Distributions, histograms and minimum mutator utilization."""

from typing import cast

import numpy as np

from vmtrace.analysis.gc.pauses import Column
from vmtrace.analysis.gc.results import Bucket, Distribution
from vmtrace.analysis.statistics import percentile

WINDOWS_US = (1e3, 1e4, 1e5, 1e6, 1e7)


def distribution(values: Column) -> Distribution:
    ordered = np.sort(values)
    low, p50, p90, p99, high = (
        float(percentile(cast("list[float]", ordered), percent)) for percent in (0, 50, 90, 99, 100)
    )
    total = float(ordered.sum())
    return Distribution(len(ordered), round(total, 6), low, total / len(ordered), p50, p90, p99, high)


def histogram(values: Column) -> list[Bucket]:
    """Buckets end at 1, 2, 5, 10, 20 and so on. The first also holds whatever is below it."""
    if not len(values):
        return []
    edges = np.array([digit * 10.0**power for power in range(-3, 20) for digit in (1, 2, 5)])
    places = np.searchsorted(edges, values, side="right")
    counts, totals = np.bincount(places), np.bincount(places, values)
    lows = [min(0.0, float(values.min())), *edges.tolist()]
    used = range(places[places > 0].min(initial=len(counts)), len(counts))
    highs = [lows[used.start], *lows[2:]]
    return [
        Bucket(lows[place], highs[place], int(counts[place]), round(float(totals[place]), 6))
        for place in ([0, *used] if counts[0] else used)
    ]


def minimum_utilization(starts: Column, lengths: Column, span: tuple[float, float]) -> dict[float, float]:
    """For each window that fits in `span`, the least share of it that is free of pauses, given in order."""
    ends = np.maximum.accumulate(starts + lengths)
    starts = np.maximum(starts, np.concatenate([starts[:1], ends[:-1]]))  # Rounding can make them overlap.
    paused = np.cumsum(ends - starts)
    times = np.column_stack([starts, ends]).ravel()
    paused_so_far = np.column_stack([paused - (ends - starts), paused]).ravel()
    least = {}
    for window_us in WINDOWS_US:
        if window_us <= span[1] - span[0]:
            # Some worst window starts with a pause. One past the end holds no more than the last that fits.
            within = np.interp(starts + window_us, times, paused_so_far) - paused_so_far[::2]
            least[window_us] = round(max(0.0, 1 - float(within.max()) / window_us), 6)
    return least
