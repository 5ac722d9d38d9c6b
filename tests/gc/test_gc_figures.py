"""Scripted pauses, and the figures that V8's formulas give for them when worked by hand."""

import pytest

from vmtrace.readers.gc_pairs import parse_pairs
from vmtrace.recorder._core import replay_pauses

MARK, INCREMENT, FINALIZE = range(3)


def replay(*script):
    """Each step is (milliseconds since the last pause, milliseconds of pause, generation, figures)."""
    now_ms, pauses = 0, []
    for gap_ms, pause_ms, generation, figures in script:
        start_ms, now_ms = now_ms + gap_ms, now_ms + gap_ms + pause_ms
        times = {"start_ns": start_ms * 10**6, "end_ns": now_ms * 10**6}
        pauses.append({"generation": generation, "collected": 0, "uncollectable": 0, **times, **figures})
    return [parse_pairs(line) for line in replay_pauses(pauses)]


def young(examined, survived, promoted=0):
    return {"allocated": examined, "examined": examined, "survived": survived, "promoted": promoted}


def scopes(line):
    names = [name for name in ("mark", "increment", "finalize") if f"incremental.{name}" in line]
    return {name: [line[f"incremental.{name}{end}"] for end in ("", "_steps", "_longest")] for name in names}


def test_minors_report_since_the_last_collection_and_a_cycles_end_since_the_last_end():
    steps = [(9, MARK), (2, INCREMENT), (3, INCREMENT), (5, FINALIZE), (7, MARK), (4, MARK), (1, FINALIZE)]
    lines = replay(*((10, ms, 1, {"scope": scope}) for ms, scope in steps))
    assert [line["gc"] for line in lines] == ["step", "s", "s", "ms", "step", "step", "ms"]
    assert [scopes(line) for line in lines] == [
        {},
        {"mark": [9, 1, 9], "increment": [2, 1, 2]},
        {"increment": [3, 1, 3]},
        {"mark": [9, 1, 9], "increment": [5, 2, 3], "finalize": [5, 1, 5]},
        {},
        {},
        {"mark": [11, 2, 7], "finalize": [1, 1, 1]},
    ]
    assert lines[3]["current_mu"] == pytest.approx(40 / 59, abs=1e-6)


def test_a_full_collection_also_ends_a_cycle():
    *_, full, after = replay((0, 9, 1, {"scope": MARK}), (80, 11, 2, {}), (5, 1, 1, {"scope": INCREMENT}))
    assert (scopes(full), full["current_mu"]) == ({"mark": [9, 1, 9]}, 0.8)
    assert scopes(after) == {"increment": [1, 1, 1]}


def test_speeds_are_totals_over_the_last_ten_samples():
    lines = replay((10, 1, 0, young(9000, 0)), *[(30, 4, 0, young(1000, 0))] * 10, (1, 8, 2, {"examined": 4}))
    assert [lines[n]["scavenge_throughput"] for n in (0, 1, 10)] == [9000, 10_000 / 5, 250]
    assert [lines[n]["allocation_throughput"] for n in (0, 1)] == [900, 250]
    assert "mark_sweep_throughput" not in lines[10]
    assert lines[11]["mark_sweep_throughput"] == 1  # V8's floor.


def test_survival_and_promotion():
    first, second, third = replay(
        (1, 1, 0, young(1000, 500)), (1, 1, 0, young(1000, 300)), (1, 1, 1, young(2000, 400, 400))
    )
    assert (first["new_space_survive_rate"], first["promotion_ratio"]) == (50, 0)
    assert second["average_survival_ratio"] == 40
    assert (third["promotion_ratio"], third["promotion_rate"], third["new_space_survive_rate"]) == (20, 50, 0)
    assert third["average_survival_ratio"] == pytest.approx(100 / 3)


def test_utilization_counts_minor_collections_as_the_programs_time():
    minor, first, second = replay((40, 10, 0, {}), (40, 10, 2, {}), (30, 30, 2, {}))
    assert ("current_mu" in minor, first["mutator"]) == (False, 40)
    assert (first["current_mu"], first["average_mu"]) == (0.9, 0.9)
    assert (second["current_mu"], second["average_mu"]) == (0.5, 60 / 80)
