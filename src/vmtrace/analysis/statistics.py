"""Percentiles, and Student's t for means of a few samples."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple


def percentile(ordered: Sequence[float], percent: float) -> float:
    """A value that was really seen, chosen as V8's tools choose it."""
    return ordered[math.ceil((len(ordered) - 1) * percent / 100)]


class Estimate(NamedTuple):
    """A value, the variance of its error, and the degrees of freedom behind that. 0 means unknown noise."""

    value: float
    variance: float = 0.0
    freedom: float = 0.0

    @classmethod
    def mean_of(cls, samples: Sequence[float]) -> "Estimate":
        count = len(samples)
        mean = math.fsum(samples) / count
        if count < 2:
            return cls(mean)
        return cls(mean, math.fsum((x - mean) * (x - mean) for x in samples) / (count - 1) / count, count - 1)

    @classmethod
    def sum_of(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """Of independent parts, with Welch and Satterthwaite's degrees of freedom."""
        value = math.fsum(part.value for part in parts)
        if not all(part.freedom for part in parts):
            return cls(value)
        variance = math.fsum(part.variance for part in parts)
        if not variance:
            return cls(value, 0.0, sum(part.freedom for part in parts))
        return cls(value, variance, 1 / sum((part.variance / variance) ** 2 / part.freedom for part in parts))

    @classmethod
    def pooled_difference(cls, before: Sequence[float], after: Sequence[float]) -> "Estimate":
        """Of the means of two samples that have the same spread."""
        means = cls.mean_of(before), cls.mean_of(after)
        freedom = sum(mean.freedom for mean in means)
        spread = sum(mean.variance * (mean.freedom + 1) * mean.freedom for mean in means) / freedom
        return cls(means[1].value - means[0].value, spread * (1 / len(before) + 1 / len(after)), freedom)

    def times(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.variance * factor * factor, self.freedom)

    def margin(self) -> float | None:
        """Half the width of the 95% interval."""
        return _t_for_95(round(self.freedom, 1)) * math.sqrt(self.variance) if self.freedom else None

    def chance_if_zero(self) -> float:
        """The two-sided p-value: how often noise alone would give a value this far from zero."""
        if not self.variance:
            return 0.0 if self.value else 1.0
        return t_tails(self.value / math.sqrt(self.variance), self.freedom)


def t_tails(t: float, freedom: float) -> float:
    """The chance that Student's t lies further from zero than `t`."""
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + t * t))


@functools.cache
def _t_for_95(freedom: float) -> float:
    low, high = 1.9, 13.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        low, high = (middle, high) if t_tails(middle, freedom) > 0.05 else (low, middle)
    return high


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularized function, from its hypergeometric series on the side where that converges fast."""
    if not 0 < x < 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, 1 - x)
    log_front = (
        a * math.log(x) + b * math.log1p(-x) + math.lgamma(a + b) - math.lgamma(a + 1) - math.lgamma(b)
    )
    total = term = 1.0
    n = 0
    while term > total * 1e-12:
        term *= x * (a + b + n) / (a + 1 + n)
        total += term
        n += 1
    return math.exp(log_front) * total
