"""`vmtrace diff`, on simulated runs whose truth is known."""

import random

import pytest
from markdown_it import MarkdownIt
from trace_builder import TraceBuilder, vmtrace, vmtrace_json

from vmtrace.analysis.diff import compare
from vmtrace.analysis.statistics import Estimate, t_tails
from vmtrace.errors import VmtraceError
from vmtrace.model.records import Dump, Function
from vmtrace.model.trace import Info, ListTrace, Process

COUNTERS = {"GC_Minor": 80_000, "GC_Major": 70_000, "Import:a": 90_000, "Import:b": 60_000}
FUNCTIONS = {f"f{rank}": 200_000 / rank**1.2 for rank in range(1, 80)}


def trace_of(records, root="/app", **settings):
    return ListTrace(Info("run", "cpython", processes=[Process(1, root=root)], **settings), records)


def dump(counters, kind="script", name="app.py"):
    return Dump(kind, name, 1, 1, 0, sum(counters.values()), {key: (1, us) for key, us in counters.items()})


def function(name, us, file="/app/app.py", line=1):
    return Function(1, 0, name, file, line, 1, 1, us, us)


def noisy_runs(chance, noise, slower=(), count=5):
    """A run has its own pace, and each row its own noise on top of that."""
    runs = []
    for _ in range(count):
        pace = chance.lognormvariate(0, noise)
        times = {
            name: us * pace * chance.lognormvariate(0, noise) * (1.2 if name in slower else 1)
            for name, us in (COUNTERS | FUNCTIONS).items()
        }
        counters = {name: times[name] for name in COUNTERS} | {
            "Python_Execution": sum(map(times.get, FUNCTIONS))
        }
        runs.append(trace_of([dump(counters), *(function(name, times[name]) for name in FUNCTIONS)]))
    return runs


def row(comparison, name, **fields):
    [found] = [
        r for r in comparison.changes if r.name == name and all(getattr(r, k) == v for k, v in fields.items())
    ]
    return found


@pytest.mark.parametrize(
    ("t", "freedom", "p"), [(12.706, 1, 0.05), (2.776, 4, 0.05), (5.041, 8, 0.001), (0.683, 30, 0.5)]
)
def test_student_t_matches_the_printed_tables(t, freedom, p):
    assert t_tails(t, freedom) == pytest.approx(p, rel=2e-3)


def test_welchs_interval():
    difference = Estimate.sum_of(
        [Estimate.mean_of([6, 7, 8, 9, 10]), Estimate.mean_of([1, 2, 3, 4, 5]).times(-1)]
    )
    assert difference == (5, 1, 8)
    assert difference.margin() == pytest.approx(2.306, abs=1e-3)


def test_a_pooled_difference():
    assert Estimate.pooled_difference([1, 3], [4, 6, 8, 10]) == pytest.approx((5, 22 / 4 * 0.75, 4))


def test_noise_alone_rarely_fails_the_gate_and_intervals_cover_the_truth():
    chance = random.Random(1)
    comparisons = [compare(noisy_runs(chance, 0.1), noisy_runs(chance, 0.1), 10) for _ in range(100)]
    assert sum(comparison.failed for comparison in comparisons) <= 5
    covered = [r.interval_us[0] <= 0 <= r.interval_us[1] for c in comparisons for r in c.changes]
    assert 0.93 < sum(covered) / len(covered) < 0.98


@pytest.mark.parametrize(
    ("slower", "kind", "name"),
    [
        (["GC_Minor", "GC_Major"], "group", "GC"),
        (["Import:a", "Import:b"], "group", "Import"),
        (["f2"], "function", "f2"),
    ],
)
def test_a_planted_regression_ranks_first_and_fails(slower, kind, name):
    chance = random.Random(2)
    caught = 0
    for _ in range(20):
        changes = compare(noisy_runs(chance, 0.02), noisy_runs(chance, 0.02, slower), 10).changes
        first = next(change for change in changes if change.kind == kind)
        caught += first.name == name and first.fails
    assert caught >= 19


def runs_at(paces, counters=(), functions=()):
    """On a machine whose speed swings from run to run. `counters` has a count and a time for each name."""
    traces = []
    for pace in paces:
        stats = {name: (count, us * pace) for name, (count, us) in dict(counters).items()}
        stats["Python_Execution"] = (1, 300_000 * pace)
        whole = Dump("script", "app.py", 1, 1, 0, sum(us for _, us in stats.values()), stats)
        traces.append(trace_of([whole, *(function(name, us * pace) for name, us in dict(functions).items())]))
    return traces


SWINGS = [0.8, 1.0, 1.2, 0.9, 1.1]


@pytest.mark.parametrize(("count", "us", "real"), [(60, 1.2, True), (51, 1.2, False), (60, 1.02, False)])
def test_a_steady_count_proves_a_change_of_about_its_size(count, us, real):
    before = runs_at(SWINGS, {"GC_Major": (50, 100_000)})
    after = runs_at(SWINGS[::-1], {"GC_Major": (count, 100_000 * us)})
    assert row(compare(before, after, 10), "GC").significant is real


@pytest.mark.parametrize(("factor", "drift", "real"), [(1.2, 1, ["a"]), (0.5, 1.12, ["a"]), (1, 1.12, [])])
def test_the_other_functions_show_a_runs_pace(factor, drift, real):
    functions = {"a": 120_000, "b": 80_000, "c": 60_000, "d": 40_000}
    before = runs_at(SWINGS, functions=functions)
    after = runs_at([pace * drift for pace in SWINGS], functions=functions | {"a": 120_000 * factor})
    assert [change.name for change in compare(before, after, 10).changes if change.significant] == real


def test_a_regression_of_every_function_is_not_taken_for_the_machines_pace():
    chance = random.Random(3)
    comparison = compare(noisy_runs(chance, 0.01), noisy_runs(chance, 0.01, COUNTERS | FUNCTIONS), 10)
    assert row(comparison, "f1").fails


def test_the_gate_needs_a_share_of_the_row_and_of_the_total():
    before = {"Python_Execution": 9000, "tiny": 10, "db": 990, "gone": 0.5}
    after = {"Python_Execution": 9800, "tiny": 50, "db": 1100, "GC_Major": 200}
    comparison = compare([trace_of([dump(before)])], [trace_of([dump(after)])], 10)
    assert {r.name for r in comparison.changes if r.fails and r.kind == "counter"} == {"db", "GC_Major"}
    assert (row(comparison, "gone").after_us, row(comparison, "GC_Major").change_percent) == (0, None)
    assert {r.significant for r in comparison.changes} == {None}
    assert "noise in these changes is unknown" in comparison.notes[0]


@pytest.mark.parametrize(
    ("root", "file"),
    [
        ("/ci/7", "/ci/7/shop/cart.py"),
        ("/ci/7/scripts", "/ci/7/shop/cart.py"),
        ("/app", "/app/shop/basket.py"),
    ],
    ids=["another checkout", "outside the root", "renamed"],
)
def test_a_function_keeps_its_identity(root, file):
    unrelated = function("total", 5, "/lib/other.py")
    before = trace_of([dump({"db": 1}), function("total", 100, "/app/shop/cart.py", 3), unrelated])
    after = trace_of([dump({"db": 1}), function("total", 150, file, 40), unrelated], root)
    rows = [r for r in compare([before], [after]).changes if r.kind == "function"]
    assert [(r.before_us, r.after_us, r.line) for r in rows] == [(100, 150, 40), (5, 5, 1)]


def test_start_up_is_apart():
    def run(import_us):
        return [trace_of([dump({"Import:a": import_us}, "startup"), dump({"Import:a": 5}, "request")])]

    comparison = compare(run(100), run(300))
    assert [row(comparison, "Import:a", startup=apart).change_us for apart in (True, False)] == [200, 0]


def service(chance, db_us, requests=200):
    times = (
        {"db": chance.gauss(db_us, 100), "Python_Execution": chance.gauss(900, 100)} for _ in range(requests)
    )
    return [trace_of([dump(counters, "request", "GET /") for counters in times])]


def test_many_like_requests_give_intervals_from_one_run():
    chance = random.Random(3)
    assert not any(r.significant for r in compare(service(chance, 1000), service(chance, 1000)).changes)
    comparison = compare(service(chance, 1000), service(chance, 1400), 10)
    assert {r.name for r in comparison.changes if r.significant and r.fails} == {"GET /", "User", "db"}
    low, high = row(comparison, "GET /").interval_us
    assert 200 < low < 400 < high < 600


def test_serving_more_requests_is_no_regression():
    chance = random.Random(4)
    comparison = compare(service(chance, 1000), service(chance, 1000, requests=500), 10)
    assert not comparison.failed
    assert "scaled to 200" in comparison.notes[0]


@pytest.mark.parametrize(("import_us", "fails"), [(50_000, False), (70_000, True)])
def test_work_that_is_done_once_is_not_scaled_with_the_requests(import_us, fails):
    def run(requests, import_us):
        first = dump({"Import:lazy": import_us, "db": 1000}, "request", "GET /first")
        return trace_of([first, *[dump({"db": 1000}, "request", "GET /")] * (requests - 1)])

    comparison = compare([run(100, 50_000)], [run(40, import_us)], 10)
    assert row(comparison, "Import:lazy").fails == row(comparison, "Import").fails == fails
    assert row(comparison, "Import").after_us == import_us
    assert row(comparison, "db").after_us == 100_000
    assert comparison.totals[0].after_us == 100_000 + import_us


def test_different_settings_are_named_and_their_rows_are_not_regressions():
    before = trace_of([dump({"db": 9})], categories=["gc"])
    after = trace_of([dump({"db": 9}), function("f", 9)], categories=["functions", "gc"])
    comparison = compare([before], [after], 10)
    assert "categories gc before, functions,gc after" in comparison.notes[0]
    assert not comparison.failed


def test_an_empty_side_cannot_pass_the_gate():
    with pytest.raises(VmtraceError, match="no counters"):
        compare([trace_of([dump({"db": 9})])], [trace_of([])], 10)


def test_the_command_on_folders(tmp_path):
    for side, us in (("before", 1000), ("after", 1500)):
        (tmp_path / side).mkdir()
        for number in range(5):
            TraceBuilder().dump("app.py", {"GC_Major": us + number}, kind="script").save(
                tmp_path / side / f"{number}.gz"
            )
    sides = (tmp_path / "before", tmp_path / "after")
    assert "GC (group): 1.00 ms to 1.50 ms" in vmtrace("diff", *sides, "--fail-over", "10%", status=1).stdout
    assert "Passed" in vmtrace("diff", *sides, "--fail-over", "60%").stdout
    assert "percentage" in vmtrace("diff", *sides, "--fail-over", "0.1", status=2).stderr
    first = vmtrace_json("diff", *sides)["changes"][0]
    assert (first["name"], first["before_us"], first["after_us"], first["significant"]) == (
        "GC",
        1002,
        1502,
        True,
    )


HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "a | b \\| c",
    "`` ` [link](x) @someone",
    "\x1b[2J\x1b]0;title\x07\u202e\n# heading",
    "=cmd|' /C calc'!A0",
    "'; DROP TABLE events; --",
    "[bold red]x[/] :smile:",
]


def hostile_trace(path, us):
    trace = TraceBuilder(lost={HOSTILE[0]: 1}, notes=HOSTILE)
    for name in HOSTILE:
        culprits = {f"timer:{name}": {"us": us, "site": [name, name, 1]}}
        trace.dump(
            name, {name: us}, request_id=name, status=name, breakdown={f"timer:{name}": us}, culprits=culprits
        )
        trace.function(name, us, file=name)
    return trace.save(path)


def test_names_stay_text_in_the_terminal(tmp_path):
    before, after = hostile_trace(tmp_path / "a", 10), hostile_trace(tmp_path / "b", 99)
    for arguments in (["report", after], ["slow", after], ["diff", before, after]):
        text = vmtrace(*arguments).stdout
        assert text.replace("\n", "").isprintable()
        assert "\\x1b[2J" in text
        assert HOSTILE[-1] in text


def test_names_stay_text_in_markdown(tmp_path):
    sides = hostile_trace(tmp_path / "a", 10), hostile_trace(tmp_path / "b", 99)
    text = vmtrace("diff", *sides, "--markdown", "--fail-over", "10%", "-n", "0", status=1).stdout
    tokens = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text", "code_inline"}
    assert {HOSTILE[0], HOSTILE[2], HOSTILE[4]} <= {c.content for c in inline if c.type == "code_inline"}
    assert not any(
        word in c.content for c in inline if c.type == "text" for word in ("img", "@", "calc", "smile")
    )
    assert sum(token.type == "heading_open" for token in tokens) == 1
    assert all("details" in token.content for token in tokens if token.type == "html_block")
