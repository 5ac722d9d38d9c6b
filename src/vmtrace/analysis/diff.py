"""Compare two sets of runs, row by row, and tell real changes from noise."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from vmtrace.analysis.identity import KnownFiles
from vmtrace.analysis.runs import MANY_EVENTS, PAUSES, SLICES, Key, RowKind, Run
from vmtrace.analysis.significance import Judge
from vmtrace.analysis.statistics import Estimate
from vmtrace.errors import VmtraceError
from vmtrace.model.trace import Info, Trace, merged_caveats
from vmtrace.model.units import duration

GATE_SHARE = 0.01
NOTICEABLE_SHARE = 0.001
"""Of the total. Smaller changes are never significant: rounding alone can make them look steady."""
RUN_TO_RUN_NOISE = Estimate(0.0, 0.02**2, 30)
"""An allowance, as a share of a row, for what differs between runs and shows in none of one run's events."""


class Change(Struct, frozen=True):
    """Times and counts are means over a side's runs. A route's time is that of one event."""

    kind: RowKind
    name: str
    group: str
    file: str | None
    line: int | None
    startup: bool
    before_us: float
    after_us: float
    change_us: float
    change_percent: float | None
    """None for a row that is new."""
    impact_us: float
    """The change over a whole run: `change_us`, times the number of events for a route."""
    before_count: float
    after_count: float
    interval_us: tuple[float, float] | None
    """The 95% interval of `change_us`."""
    significant: bool | None
    """None, like the interval, if the noise is unknown."""
    fails: bool


class Comparison(Struct, frozen=True):
    before: list[str]
    after: list[str]
    noise_from: Literal["runs", "events"] | None
    totals: list[Change]
    """Running time and, if it is apart, start-up."""
    changes: list[Change]
    """Significant rows first, then by the size of their impact."""
    fail_over_percent: float | None
    failed: bool
    lost: dict[str, int]
    notes: list[str]


def compare(
    before: Sequence[Trace], after: Sequence[Trace], fail_over_percent: float | None = None
) -> Comparison:
    files = KnownFiles()
    with_noise = len(before) == len(after) == 1
    old, new = ([Run(trace, files, with_noise=with_noise) for trace in side] for side in (before, after))
    notes = [*_choose_basis(old + new), *_setting_notes(old, new)]
    keys = _align(old, new, notes)
    differences = {key: _difference(key, old, new) for key in keys}
    judge = Judge(keys, old, new)
    total_us = sum(_mean(key, old, 1) for key in keys if key.kind == "total")
    lines = {key: line for run in old + new for key, line in run.lines.items()}
    rows = []
    for key, difference in differences.items():
        before_us, before_count, after_count = _mean(key, old, 1), _mean(key, old, 0), _mean(key, new, 0)
        change_us, margin_us = difference.value, difference.margin()
        impact_us = change_us * ((before_count or after_count) if key.kind == "route" else 1)
        noticeable = abs(impact_us) >= NOTICEABLE_SHARE * total_us
        significant = None if margin_us is None else noticeable and judge.is_real(key, difference)
        grew = fail_over_percent is not None and change_us > before_us * fail_over_percent / 100
        rows.append(
            Change(
                key.kind,
                key.name,
                key.group,
                key.file or None,
                lines.get(key._replace(startup=False)) if key.file else None,
                key.startup,
                round(before_us, 3),
                round(_mean(key, new, 1), 3),
                round(change_us, 3),
                round(100 * change_us / before_us, 3) if before_us else None,
                round(impact_us, 3),
                round(before_count, 3),
                round(after_count, 3),
                None
                if margin_us is None
                else (round(change_us - margin_us, 3), round(change_us + margin_us, 3)),
                significant,
                grew
                and impact_us >= GATE_SHARE * total_us
                and significant is not False
                and key.kind != "total",
            )
        )
    rows.sort(key=lambda row: (not row.significant, -abs(row.impact_us), row.kind != "group", row.name))
    known = any(row.significant is not None for row in rows)
    noise_from: Literal["runs", "events"] | None = None if not known else "events" if with_noise else "runs"
    notes += _noise_notes(noise_from, len(old), len(new))
    lost, trace_notes = merged_caveats(run.info for run in old + new)
    return Comparison(
        before=[run.info.source for run in old],
        after=[run.info.source for run in new],
        noise_from=noise_from,
        totals=sorted((row for row in rows if row.kind == "total"), key=lambda row: row.startup),
        changes=[row for row in rows if row.kind != "total"],
        fail_over_percent=fail_over_percent,
        failed=any(row.fails for row in rows),
        lost=lost,
        notes=[*notes, *trace_notes],
    )


def _choose_basis(runs: list[Run]) -> list[str]:
    """Compare counters or, failing that, the best that every run has. Returns the notes that say so."""
    if len({run.info.runtime == "cpython" for run in runs}) > 1:
        raise VmtraceError("Python's counters and V8's have nothing in common. Compare runs of one runtime.")
    lacking = [run for run in runs if not run.has_counters]
    if not lacking:
        return []
    basis = next((basis for basis in (SLICES, PAUSES) if all(run.stand_ins[basis] for run in runs)), None)
    if basis is None:
        info = min(lacking, key=lambda run: any(run.stand_ins.values())).info
        reason = "" if info.runtime == "cpython" else ", and no slices or collections that every run has"
        raise VmtraceError(
            f"{info.source} holds no counters to compare{reason}. {' '.join(info.notes)}".strip()
        )
    for run in runs:
        run.use_stand_in(basis)
    return [f"Without call stats in every run, the rows and the running time are {basis}."]


def _align(old: list[Run], new: list[Run], notes: list[str]) -> set[Key]:
    """Make the runs' rows mean the same, and return those that can be compared."""
    runs = old + new
    if len({run.has_startup for run in runs}) > 1:
        notes.append("Only some runs have top-level events, so start-up is not shown apart.")
        for run in runs:
            run.merge_startup()
    keys = {key for run in runs for key in run.rows}
    if len({bool(run.lines) for run in runs}) > 1:
        notes.append("Only some runs have function stats, so functions are not compared.")
        keys = {key for key in keys if key.kind != "function"}
    if not all(run.has_all_events for run in runs):
        notes.append("Some top-level events were left out of the traces, so routes are not compared.")
        return {key for key in keys if key.kind != "route"}
    requests = [run.requests for run in runs]
    if min(requests) >= MANY_EVENTS and len(set(requests)) > 1:
        usual = round(sum(run.requests for run in old) / len(old))
        notes.append(
            f"The runs served from {min(requests):,} to {max(requests):,} requests. "
            f"Their figures after start-up are scaled to {usual:,}."
        )
        # What ran equally often, however many requests came, is not their work: a lazy import, say.
        one_off = {key for key in keys if len(counts := set(_samples(key, runs, 0))) == 1 and any(counts)}
        for run in runs:
            run.scale(usual / run.requests, one_off)
    return keys


def _samples(key: Key, runs: list[Run], column: int) -> list[float]:
    return [run.figure(key, column) for run in runs]


def _mean(key: Key, runs: list[Run], column: int) -> float:
    return sum(_samples(key, runs, column)) / len(runs)


def _difference(key: Key, old: list[Run], new: list[Run]) -> Estimate:
    before, after = (Estimate.mean_of(_samples(key, side, 1)) for side in (old, new))
    change_us = after.value - before.value
    if before.freedom and after.freedom:
        return Estimate.sum_of([after, before.times(-1)])
    if before.freedom or after.freedom:  # The lone run is taken to be as noisy as the repeated ones.
        known = before if before.freedom else after
        return Estimate(change_us, known.variance * (known.freedom + 2), known.freedom)
    parts = []
    for run, us in ((old[0], -before.value), (new[0], after.value)):
        if us:
            parts += [run.noise.get(key, Estimate(1.0)).times(us), RUN_TO_RUN_NOISE.times(us)]
    return Estimate.sum_of(parts) if parts else Estimate(0.0)


def _settings(info: Info) -> dict[str, str]:
    versions = {f"{p.version}{'t' * p.free_threaded}" for p in info.processes if p.version}
    return {
        "categories": ",".join(sorted(info.categories or ())),
        "--keep-slower-than": duration(info.keep_slower_than_us) if info.keep_slower_than_us else "off",
        "Python" if info.runtime == "cpython" else "V8": ", ".join(sorted(versions)),
    }


def _setting_notes(old: list[Run], new: list[Run]) -> Iterator[str]:
    for name in _settings(old[0].info):
        before, after = ({_settings(run.info)[name] for run in side} - {""} for side in (old, new))
        if before and after and len(before | after) > 1:
            yield (
                f"The runs were recorded with different settings: {name} "
                f"{' or '.join(sorted(before))} before, {' or '.join(sorted(after))} after. "
                "That alone changes the times."
            )


def _noise_notes(noise_from: str | None, before_runs: int, after_runs: int) -> list[str]:
    repeat = "Record each side with `vmtrace run --repeat 5 -o FOLDER`"
    if noise_from is None:
        return [f"With one run a side, the noise in these changes is unknown. {repeat} to measure it."]
    if noise_from == "events":
        return [
            "With one run a side, intervals come from the spread of like events, plus 2% a run. "
            f"For rows without one, the noise is unknown. {repeat} to measure all of it."
        ]
    if min(before_runs, after_runs) == 1:
        return ["One side has a single run. It is taken to be as noisy as the other side's runs."]
    if min(before_runs, after_runs) < 4:
        return ["With so few runs, only very large changes can be significant. Five a side is a good start."]
    return []
