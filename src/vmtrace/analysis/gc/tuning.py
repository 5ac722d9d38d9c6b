"""Which GC settings are worth trying, and whether one of them measurably wins."""

from collections.abc import Mapping, Sequence
from math import log
from typing import NamedTuple

from msgspec import Struct

from vmtrace.analysis.gc.results import GcReport
from vmtrace.analysis.statistics import Estimate

LEAST_SAVING_US = 5000
_MB = 1 << 20


class Setting(NamedTuple):
    name: str
    words: str
    """As vmtrace.recorder.tuning takes it."""
    lines: str


def _threshold(objects: int) -> Setting:
    return Setting(f"threshold {objects:,}", f"{objects},20,100", f"gc.set_threshold({objects:_}, 20, 100)")


def _frozen(setting: Setting) -> Setting:
    lines = f"{setting.lines}\n{FREEZE.lines}"
    return Setting(f"freeze, {setting.name}", f"{setting.words} freeze", lines)


AS_IT_IS = Setting("as it is", "default", "")
FREEZE = Setting(
    "freeze", "freeze", "gc.freeze()  # After imports and loading, before the first request or job."
)
DISABLE = Setting(
    "disable", "disable", "gc.disable()  # Only for a program that ends: cycles are never freed."
)


class Measurement(NamedTuple):
    gc_us: float
    longest_pause_us: float
    """Shutdown aside."""
    wall_us: float
    peak_bytes: float | None


class Figure(Struct, frozen=True):
    mean: float
    margin: float | None
    """Half the width of the 95% interval."""


class Trial(Struct, frozen=True):
    setting: str
    fix: str
    runs: int
    gc_us: Figure | None
    longest_pause_us: Figure | None
    wall_us: Figure | None
    peak_bytes: Figure | None
    wins: bool
    verdict: str


class Tuning(Struct, frozen=True):
    trials: list[Trial]
    recommended: Trial | None
    lost: dict[str, int]
    notes: list[str]


def settings_to_try(first_run: GcReport) -> list[Setting]:
    """The mildest comes first. A program that hardly collects gets none."""
    periods = {row.period for row in first_run.generations}
    if sum(row.pause_us.total for row in first_run.generations if row.period != "shutdown") < LEAST_SAVING_US:
        return []
    settings = [_threshold(10_000), _threshold(50_000), _threshold(500_000)]
    if {"startup", "running"} <= periods:
        settings = [FREEZE, *settings[:2], _frozen(settings[1]), settings[2]]
    if sum(row.collected or 0 for row in first_run.generations if row.period == "running") < 5000:
        settings.append(DISABLE)
    return settings


def judge(runs: Mapping[Setting, Sequence[Measurement]], lost: dict[str, int], notes: list[str]) -> Tuning:
    """A setting with no runs is one under which the program failed."""
    trials = {setting: _trial(setting, runs[setting], runs[AS_IT_IS], len(runs) - 1) for setting in runs}
    usual_us = _mean(runs[AS_IT_IS], "gc_us")
    savings = {setting: usual_us - _mean(runs[setting], "gc_us") for setting in runs if trials[setting].wins}
    if any(saving > 0.6 * usual_us for setting, saving in savings.items() if setting != DISABLE):
        savings.pop(DISABLE, None)  # A last resort.
    best = max(savings.values(), default=0.0)
    mildest = next((trials[setting] for setting, saving in savings.items() if saving >= 0.95 * best), None)
    ranked = sorted(trials.values(), key=lambda trial: -trial.gc_us.mean if trial.gc_us else -float("inf"))
    return Tuning(ranked, mildest, lost, notes)


def _samples(runs: Sequence[Measurement], field: str) -> list[float]:
    return [value for run in runs if (value := getattr(run, field)) is not None]


def _mean(runs: Sequence[Measurement], field: str) -> float:
    samples = _samples(runs, field)
    return sum(samples) / max(len(samples), 1)


def _trial(setting: Setting, runs: Sequence[Measurement], usual: Sequence[Measurement], rivals: int) -> Trial:
    def figure(field: str) -> Figure | None:
        samples = _samples(runs, field)
        return Figure(_mean(runs, field), Estimate.mean_of(samples).margin()) if samples else None

    objection = "" if setting == AS_IT_IS else _objection(runs, usual, rivals)
    return Trial(
        setting.name,
        setting.lines and f"import gc\n{setting.lines}",
        len(runs),
        figure("gc_us"),
        figure("longest_pause_us"),
        figure("wall_us"),
        figure("peak_bytes"),
        wins=objection is None,
        verdict="wins" if objection is None else objection,
    )


def _objection(runs: Sequence[Measurement], usual: Sequence[Measurement], rivals: int) -> str | None:
    if not runs:
        return "the program failed"

    def change(field: str) -> float:
        return _mean(runs, field) - _mean(usual, field)

    def chance(field: str) -> float:
        """Noise in a time grows with the time, so the test is on logarithms."""
        ours, theirs = (
            Estimate.mean_of([log(x + 1) for x in _samples(side, field)]) for side in (runs, usual)
        )
        difference = Estimate.sum_of([ours, theirs.times(-1)])
        return difference.chance_if_zero() if difference.freedom else 1.0

    worthwhile_us = max(LEAST_SAVING_US, 0.2 * _mean(usual, "gc_us"), 0.005 * _mean(usual, "wall_us"))
    usual_bytes, usual_pause_us = _mean(usual, "peak_bytes"), _mean(usual, "longest_pause_us")
    objections = {
        "saves too little": -change("gc_us") < worthwhile_us,
        "within the noise": chance("gc_us") > 0.05 / rivals,  # Each rival is another chance of a fluke.
        "needs more memory": usual_bytes and change("peak_bytes") > max(16 * _MB, 0.2 * usual_bytes),
        "pauses longer": change("longest_pause_us") > max(10_000, usual_pause_us / 2),
        "runs slower": change("wall_us") > 0 and chance("wall_us") < 0.05,
    }
    return next((objection for objection, holds in objections.items() if holds), None)
