"""Every route into the importer and the compilers is timed."""

import sys

import pytest
from dumps import assert_events_add_up, named, run_alone, table

PRELUDE = """
import ast, collections, dataclasses, importlib, marshal, py_compile, re, symtable, sys, vmtrace
from builtins import eval as early_eval
sys.dont_write_bytecode = True
py_compile.compile("cached.py")
dumped = marshal.dumps([1])
def attempt(action, *arguments):
    try:
        action(*arguments)
    except Exception:
        pass
with vmtrace.span("route"):
"""
ROUTES = {
    "statement": ("import plain", {"Import:plain": 1, "Compile_Source": 1}),
    "import_module": (
        "importlib.import_module('plain'); importlib.import_module('plain')",
        {"Import:plain": 1},
    ),
    "cached": ("import cached", {"Import:cached": 1, "Compile_Unmarshal": 1, "Compile_Source": 0}),
    "submodule": ("from package import part", {"Import:package": 1, "Import:package.part": 1}),
    "extension": ("import _lsprof", {"Import:_lsprof": 1}),
    "frozen": ("import __hello__", {"Import:__hello__": 1, "Compile_Unmarshal": 1}),
    "failed import": ("attempt(__import__, 'absent')", {"Import:absent": 1}),
    "compile": ("for _ in range(200): compile('1', 'f', 'eval')", {"Compile_Source": 200}),
    "exec": ("for _ in range(200): exec('x = 1')", {"Compile_Eval": 200}),
    "eval": ("early_eval(' 1'); eval(b'2')", {"Compile_Eval": 2}),
    "exec of code": ("exec((lambda: 1).__code__)", {"Compile_Eval": 0}),
    "nested eval": ("eval('eval(\"1\")')", {"Compile_Eval": 2}),
    "ast.parse": ("ast.parse('x')", {"Compile_Source": 1}),
    "symtable": ("symtable.symtable('x', 'f', 'exec')", {"Compile_Source": 1}),
    "namedtuple": ("collections.namedtuple('P', 'x y')", {"Compile_Eval": 1}),
    "syntax error": (
        "attempt(exec, '(', {}); attempt(ast.parse, '(')",
        {"Compile_Eval": 1, "Compile_Source": 1},
    ),
    "marshal": ("marshal.loads(dumped)", {"Compile_Unmarshal": 1}),
    "regex": ("re.match('a+b', ''); re.compile('a+b'); attempt(re.compile, '(')", {"Regex_Compile": 2}),
}


def record_route(cli, statement, *options):
    for name in ("plain.py", "cached.py", "package/__init__.py", "package/part.py"):
        cli.write("value = 1\n", name)
    run = cli.record(f"{PRELUDE}    {statement}\n", *options)
    assert_events_add_up(run)
    return run, table(named(run, "route"))


@pytest.mark.parametrize("route", ROUTES)
def test_route(cli, route):
    statement, expected = ROUTES[route]
    _, counters = record_route(cli, statement, "--disable", "functions")
    assert {name: counters.get(name, [0])[0] for name in expected} == expected
    assert all(counters[name][1] > 0 for name, count in expected.items() if count)


def test_a_dataclass_compiles_at_the_users_line(cli):
    run, counters = record_route(cli, "dataclasses.make_dataclass('P', ['x'])")
    assert counters["Compile_Eval"][0] >= 1
    event = named(run, "route")["args"]["id"]
    sites = [
        each["args"]["site"] for each in run.events(name="Compile_Eval") if each["args"].get("event") == event
    ]
    assert {(function, line) for function, _, line in sites} == {("<module>", PRELUDE.count("\n") + 1)}


@pytest.mark.parametrize("options", [(), ("--disable", "functions")])
def test_running_evaluated_text_is_not_compiling(cli, options):
    _, counters = record_route(cli, "exec('import time\\ndef f(): time.sleep(0.3)\\nf()')", *options)
    assert counters["Compile_Eval"][1] < 150_000
    assert counters["Python_Execution"][1] >= 299_000


@pytest.mark.skipif(sys.version_info < (3, 15), reason="lazy imports are new in 3.15")
def test_a_lazy_import_is_timed_at_first_use(cli):
    cli.write("value = 1\n", "plain.py")
    run = cli.record("import vmtrace\nlazy import plain\nwith vmtrace.span('use'):\n    plain.value\n")
    assert table(named(run, "use"))["Import:plain"][0] == 1


def test_patched_builtins_keep_their_identity_and_hash(cli):
    run_alone(
        cli,
        """
        import _frozen_importlib as importer, pickle, re, time, vmtrace
        watched = lambda: [eval, exec, compile, time.sleep, re._compiler.compile, importer._find_and_load]
        before = watched()
        forbidden = set(before)
        with vmtrace.record("out.json"):
            assert all(each in forbidden for each in watched())
            assert pickle.loads(pickle.dumps(eval)) is before[0]
        assert all(now is then for now, then in zip(watched(), before))
        """,
    )
