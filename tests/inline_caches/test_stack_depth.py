"""A burst reads operands at a computed depth of the stack. A wrong depth would read a stale pointer."""

import dis
import importlib.machinery
import opcode
import sys
import sysconfig
import types
import warnings
from pathlib import Path

from vmtrace.recorder.inline_caches import _caches

LIBRARY = Path(sysconfig.get_path("stdlib"))
RETURN_VALUE = opcode.opmap["RETURN_VALUE"]


def library_code():
    for path in sorted(LIBRARY.rglob("*.py")):
        if {"site-packages", "test", "tests", "idle_test"}.isdisjoint(path.relative_to(LIBRARY).parts):
            with warnings.catch_warnings(action="ignore"):
                pending = [importlib.machinery.SourceFileLoader("module", str(path)).get_code("module")]
            while pending:
                code = pending.pop()
                pending += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
                yield code


def test_depths_agree_with_the_compiler_across_the_standard_library(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    codes = reaching_the_limit = returns = 0
    for code in library_code():
        depths = _caches.stack_depths(code)
        assert depths, code
        bytecode = code.co_code
        at_returns = [depth for index, depth in depths.items() if bytecode[2 * index] == RETURN_VALUE]
        assert set(at_returns) <= {1}, code  # A function leaves nothing behind but its result.
        returns += len(at_returns)
        reaching_the_limit += max(depths.values()) >= code.co_stacksize - 1
        codes += 1
    assert codes > 10_000
    assert returns > 10_000
    assert reaching_the_limit > 0.99 * codes


def test_bytecode_that_makes_no_sense_gives_no_depths():
    code = (lambda item: item.name).__code__
    assert _caches.stack_depths(code)
    underflow = bytes([opcode.opmap["POP_TOP"], 0]) + code.co_code
    assert _caches.stack_depths(code.replace(co_code=underflow)) == {}


def exercise_the_library():
    import argparse
    import ast
    import asyncio
    import configparser
    import difflib
    import email
    import fractions
    import inspect
    import io
    import pickle
    import pprint
    import pydoc
    import tarfile
    import tomllib
    import unittest
    import zipfile

    async def work():
        async with asyncio.TaskGroup() as group, asyncio.timeout(60):
            group.create_task(asyncio.wait_for(asyncio.sleep(0), 60))

    yield
    source = inspect.getsource(fractions)[:6000].rpartition("\n\n\n")[0]
    list(difflib.ndiff(source.splitlines()[:12], ast.unparse(ast.parse(source)).splitlines()[:12]))
    pydoc.render_doc(argparse.FileType)
    argparse.ArgumentParser(prog="p").format_help()
    email.message_from_string("Subject: a\nContent-Type: text/plain\n\nbody").as_bytes()
    configparser.ConfigParser().read_string("[a]\nb = c")
    pprint.pformat(pickle._loads(pickle._dumps(tomllib.loads("[a]\nb = [1, 2.5, 'c']"))), width=5)
    with zipfile.ZipFile(io.BytesIO(), "w") as archive, tarfile.open(fileobj=io.BytesIO(), mode="w") as tar:
        archive.writestr("a", "b")
        tar.addfile(tarfile.TarInfo("a"))
    unittest.TextTestRunner(io.StringIO()).run(unittest.FunctionTestCase(lambda: 1 / 0))
    asyncio.run(work())
    yield


def test_the_slot_holds_the_variable_that_was_just_loaded():
    """Run the library, and at each `variable.name` compare the slot with the variable."""
    plans, checked, wrong = {}, set(), []

    def plan(code):
        found, previous = {}, None
        for each in dis.get_instructions(code):
            is_access = each.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR") and not each.is_jump_target
            if is_access and previous.opname in ("LOAD_FAST", "LOAD_FAST_BORROW"):
                found[each.offset] = previous.argval
            previous = each
        return found, _caches.stack_depths(code)

    def check(frame):
        code, offset = frame.f_code, frame.f_lasti
        variables, depths = plans.get(code) or plans.setdefault(code, plan(code))
        if offset in variables and (code, offset) not in checked and variables[offset] in frame.f_locals:
            checked.add((code, offset))
            if _caches.stack_value(frame, depths[offset // 2]) is not frame.f_locals[variables[offset]]:
                wrong.append((code, offset))

    def on_instruction(_code, _offset):
        check(sys._getframe(1))
        return sys.monitoring.DISABLE

    def on_trace(frame, event, _argument):
        frame.f_trace_opcodes = True
        if event == "opcode":
            check(frame)
        return on_trace

    steps = exercise_the_library()
    next(steps)
    if sys.version_info < (3, 12):
        before = sys.gettrace()
        sys.settrace(on_trace)
        try:
            next(steps)
        finally:
            sys.settrace(before)
    else:
        monitoring = sys.monitoring
        monitoring.use_tool_id(5, "test")
        monitoring.register_callback(5, monitoring.events.INSTRUCTION, on_instruction)
        monitoring.set_events(5, monitoring.events.INSTRUCTION)
        try:
            next(steps)
        finally:
            monitoring.set_events(5, 0)
            monitoring.free_tool_id(5)
    assert wrong == []
    assert len(checked) > 1000
