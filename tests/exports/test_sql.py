import gc
import re
import subprocess
import sys
from pathlib import Path

import pytest
from trace_builder import TraceBuilder, vmtrace, vmtrace_json

from vmtrace import load
from vmtrace.model.records import Dump
from vmtrace.model.trace import Info, ListTrace
from vmtrace.report.sql import database
from vmtrace.report.sql.tables import Tables


def test_events_join_their_counters_causes_and_collections(trace):
    tables = load(trace)
    joined = "SELECT {} FROM events e JOIN {} t USING (trace, pid, event) WHERE status = ? ORDER BY 1"
    for table, columns, expected in [
        ("counters", "group_name, self_us", [("GC", 70), ("Python", 30)]),
        ("causes", "t.cause, culprit, site_line", [("gc", "generation 2", 7), ("python", None, None)]),
        ("collections", "pause_us, values['collected'], e.cause, args.cart::INT", [(70, 9, "gc", 3)]),
        ("event_functions", "t.name, handler_function", [("work (/app/app.py:5)", "main")]),
    ]:
        assert tables.sql(joined.format(columns, table), [500]).fetchall() == expected


def test_events_without_ids_still_join_across_batches(monkeypatch):
    monkeypatch.setattr(database, "_BATCH_ROWS", 2)
    dumps = [Dump("span", "V8.Execute", 1, 1, n, n, {"JS_Execution": (1, n)}) for n in range(5)]
    tables = Tables([ListTrace(Info("node", "v8"), dumps)])
    rows = tables.sql("SELECT wall_us, self_us FROM events JOIN counters USING (event) ORDER BY 1").fetchall()
    assert rows == [(n, n) for n in range(5)]


@pytest.mark.parametrize(("package", "method"), [("pandas", "df"), ("polars", "pl")])
def test_data_frames_outlive_the_loaded_trace(trace, package, method):
    pytest.importorskip(package)
    pytest.importorskip("pyarrow")
    tables = load(trace)
    relations = {name: getattr(tables, name) for name in tables.names}
    del tables
    gc.collect()
    frames = {name: getattr(relation, method)() for name, relation in relations.items()}
    assert frames["functions"]["self_us"].sum() == 125


def test_many_traces_are_told_apart(timeline, tmp_path):
    odd = timeline.save(tmp_path / "it's [a]*=$1.json")
    other = TraceBuilder(lost={"slices": 3}).dump("x", {"db": 7}).save(tmp_path / "other.json")
    result = vmtrace_json(
        "query", odd, other, "SELECT trace, sum(self_us) AS us FROM Counters GROUP BY 1 ORDER BY 1"
    )
    assert result["rows"] == [{"trace": odd, "us": 205}, {"trace": other, "us": 7}]
    assert result["lost"] == {"slices": 3}


def test_json_keeps_nested_values_and_columns_of_one_name(trace):
    result = vmtrace_json("query", trace, "SELECT args, name, 1.5 AS name FROM events ORDER BY start_us")
    assert result["rows"] == [
        {"args": {"cart": 3}, "name": "GET /a", "name_1": 1.5},
        {"args": None, "name": "GET /b", "name_1": 1.5},
    ]


def test_the_table_is_text_and_admits_what_it_leaves_out(tmp_path):
    builder = TraceBuilder(lost={"slices": 3}).function("[red]\x1b[2J", 2).function("second", 1)
    shown = vmtrace(
        "query", builder.save(tmp_path / "t.json"), "FROM functions", "-n", "1", env={"COLUMNS": "60"}
    ).stdout
    assert r"[red]\x1b[2J" in shown
    assert "second" not in shown
    assert "first 1 rows" in shown
    assert "slices (3)" in shown


def test_csv_goes_alone_to_standard_output(trace):
    result = vmtrace("query", trace, "SELECT count(*) AS n, '=1' AS f FROM ic_records", "--csv")
    assert result.stdout == "n,f\n0,'=1\n"
    assert "--enable ic_stats" in result.stderr


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT wall FROM events", "wall_us"),
        ("FROM evnts", "events"),
        ("/* nothing */", "SHOW TABLES"),
        ("SELECT name::INT FROM events", "GET"),
    ],
)
def test_bad_sql_is_one_line_with_a_hint(trace, sql, message):
    (line,) = vmtrace("query", trace, sql, status=2).stderr.splitlines()
    assert message in line


def test_the_docs_name_every_column(trace):
    page = (Path(__file__).parents[2] / "docs" / "sql.md").read_text()
    tables = load(trace)
    for name in tables.names:
        (section,) = re.findall(rf"^### {name}\n(.*?)(?=^##|\Z)", page, re.DOTALL | re.MULTILINE)
        assert {column for column in tables[name].columns[1:] if f"`{column}`" not in section} == set(), name


def test_importing_vmtrace_loads_none_of_this():
    code = "import sys, vmtrace; vmtrace.load; print({'duckdb', 'msgspec'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
