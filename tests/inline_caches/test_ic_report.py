"""`vmtrace ic` on hand-written traces, and on V8's own files."""

import json

import pytest
from trace_builder import SAMPLES, TraceBuilder, needs_samples, vmtrace, vmtrace_json

from vmtrace.analysis.inline_caches import analyze_caches
from vmtrace.readers import open_trace

SITE = {
    "type": "LoadIC",
    "functionName": "f",
    "scriptName": "/app/a.py",
    "offset": 4,
    "lineNum": 1,
    "key": "x",
}


def receiver(name, count, **fields):
    return {
        "name": name,
        "id": hash(name) % 9973,
        "count": count,
        "lookup": "instance",
        "inline": True,
    } | fields


def sample(*receivers, **fields):
    """By default, 1,000 runs in a thousandth of the time that the site was active."""
    burst = {"activeNs": 100_000_000, "windowNs": 100_000, "executions": 1000, "misses": 500}
    return SITE | burst | {"receivers": receivers or [receiver("A", 750), receiver("B", 250)]} | fields


def trace_of(folder, *samples, version="3.14.1", **process):
    process = {"pid": 1, "version": version, "root": "/app", "library_roots": ["/lib"], **process}
    builder = TraceBuilder(categories=["ic_stats"], processes=[process])
    return builder.event("i", "ic_stats", "ICSamples", {"data": samples}).save(folder / "trace.json")


def report_on(folder, *samples, everything=False, **process):
    return analyze_caches(open_trace(trace_of(folder, *samples, **process)), everything=everything)


def test_cost_is_the_pace_of_the_bursts_kept_up_while_the_site_was_active(tmp_path):
    later = SITE | {"activeNs": 100_000_000}
    (site,) = report_on(tmp_path, sample(), later).sites
    assert (site.estimated_executions, site.slow_share, site.estimated_cost_us) == (2_000_000, 0.5, 12_000)
    assert (site.state, site.shares, site.receivers) == ("polymorphic", {"A": 0.75, "B": 0.25}, ["A", "B"])


@pytest.mark.parametrize("runs", [0, 10])
def test_a_long_burst_after_a_site_has_gone_quiet_speaks_only_for_its_own_stretch(tmp_path, runs):
    quiet = SITE | {"activeNs": 20_000_000, "windowNs": 20_000_000, "executions": runs}
    (site,) = report_on(tmp_path, sample(), quiet).sites
    assert site.estimated_executions == 1_000_000 + runs


def test_sites_are_ranked_and_those_not_worth_a_look_are_counted(tmp_path):
    samples = [
        sample(offset=1),
        sample(offset=2, misses=900, lineNum=2),
        sample(offset=3, misses=10),
        sample(offset=4, activeNs=1000),
        sample(offset=5, scriptName="/lib/b.py"),
        sample(receiver("A", 1000, lookup="descriptor"), offset=6, misses=0, generic=True),
    ]
    report = report_on(tmp_path, *samples)
    assert [site.line_num for site in report.sites] == [2, 1]
    assert report.hidden == {"healthy": 1, "cold": 1, "library": 1, "no known fix": 1}
    assert len(report_on(tmp_path, *samples, everything=True).sites) == 6


@pytest.mark.parametrize(
    ("script", "home", "shown"), [("/lib/b.py", "/app/a.py", 1), ("/app/a.py", "/lib/b.py", 0)]
)
def test_what_counts_is_whether_the_user_can_make_the_fix(tmp_path, script, home, shown):
    served = receiver("A", 1000, hasGetattr=True, fromGetattr=1000, file=home)
    assert len(report_on(tmp_path, sample(served, scriptName=script, generic=True)).sites) == shown


@pytest.mark.parametrize(("version", "kinds"), [("3.12.1", ["dict_touched"]), ("3.13.1", [])])
def test_advice_depends_on_the_version(tmp_path, version, kinds):
    touched = sample(receiver("A", 1000, dict=True, split=True), misses=0)
    assert [site.kind for site in report_on(tmp_path, touched, version=version).sites] == kinds


def test_the_same_classes_in_many_processes_are_not_many_classes(tmp_path):
    builder = TraceBuilder(categories=["ic_stats"])
    for pid in range(1, 6):
        seen = [receiver("A", 500, id=pid), receiver("B", 500, id=100 + pid)]
        builder.event("i", "ic_stats", "ICSamples", {"data": [sample(*seen)]}, pid=pid)
    (site,) = vmtrace_json("ic", builder.save(tmp_path / "trace.json"))["sites"]
    assert (site["state"], site["estimated_executions"]) == ("polymorphic", 5_000_000)


def test_carets_lie_under_the_expressions_whatever_comes_before(tmp_path):
    script = tmp_path / "a.py"
    script.write_bytes(b"\xef\xbb\xbf# first\r\n" + "\t名 = 'é' + a.x + bb.x  # \x1b[2J\r\n".encode())
    place = {"scriptName": str(script), "lineNum": 2}
    first = sample(**place, columnNum=15, endColumnNum=18)
    path = trace_of(tmp_path, first, sample(**place, columnNum=21, endColumnNum=25, offset=8))
    assert (
        "     名 = 'é' + a.x + bb.x  # \\x1b[2J\n                ^^^   ^^^^\n" in vmtrace("ic", path).stdout
    )
    script.write_text("# first\nsomething else altogether, since the recording\n")
    assert "altogether" not in vmtrace("ic", path).stdout


def test_an_empty_report_explains_itself(tmp_path):
    assert "--enable ic_stats" in vmtrace("ic", TraceBuilder().save(tmp_path / "plain.json")).stdout
    assert "free-threaded" in vmtrace("ic", trace_of(tmp_path, free_threaded=True)).stdout


def test_a_garbled_sample_is_reported(tmp_path):
    result = vmtrace_json("ic", trace_of(tmp_path, sample(executions="many")))
    assert result["sites"] == []
    assert sum(result["lost"].values()) == 1


@needs_samples
def test_totals_match_the_independent_count_on_v8s_files():
    expected = json.loads((SAMPLES / "expected.json").read_text())
    with_records = {name: totals for name, totals in expected.items() if totals.get("ic_records")}
    assert len(with_records) >= 9
    for name, totals in with_records.items():
        report = analyze_caches(open_trace(str(SAMPLES / name)))
        assert report.records == totals["ic_records"], name
        assert report.by_type == totals["ic_by_type"], name
        assert report.by_new_state == totals["ic_by_new_state"], name


@needs_samples
@pytest.mark.parametrize("name", ["node8-v8.log", "node12-v8.log", "node20-v8.log", "node26-v8.log.gz"])
def test_v8s_ranking_leads_with_the_planted_site_and_leaves_node_out(name):
    sites = analyze_caches(open_trace(str(SAMPLES / name))).sites
    assert (sites[0].function_name, sites[0].line_num, sites[0].state) == ("lineTotal", 15, "megamorphic")
    assert {site.script_name for site in sites} == {"/srv/app/orders.js"}


@needs_samples
def test_v8s_states_follow_the_number_of_shapes_that_each_function_got():
    sites = analyze_caches(open_trace(str(SAMPLES / "node12-ic-trace.json.gz")), everything=True).sites
    states = {site.function_name: site.state for site in sites if site.type == "LoadIC"}
    by_extra_shapes = ["monomorphic", *["polymorphic"] * 3, *["megamorphic"] * 2]
    assert [states[f"get{number}"] for number in range(600)] == by_extra_shapes * 100
