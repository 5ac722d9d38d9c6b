"""`%%vmtrace`, for IPython and Jupyter: record a cell, and show its report under it."""

import ast
import contextlib
import html
import io
import os
import tempfile
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring
from IPython.display import display

import vmtrace
from vmtrace.errors import VmtraceError

_TEXT_ROWS = 12


@magics_class
class VmtraceMagics(Magics):
    @magic_arguments()
    @argument("--enable", default="", metavar="A,B", help="Categories to turn on, such as native,ic_stats.")
    @argument("--disable", default="", metavar="A,B", help="Categories to turn off, such as functions.")
    @argument("-o", "--output", metavar="FILE", help="Keep the trace in this file.")
    @cell_magic
    def vmtrace(self, line: str, cell: str) -> object:
        """Record the cell, and show where its time went."""
        options = parse_argstring(self.vmtrace, line)
        shell: Any = self.shell
        statements, last_expression = _compile(shell, cell)
        enable, disable = (
            list(filter(None, names.split(","))) for names in (options.enable, options.disable)
        )
        with tempfile.TemporaryDirectory(prefix="vmtrace-") as folder:
            path = (
                os.path.abspath(options.output.strip("'\""))
                if options.output
                else os.path.join(folder, "cell")
            )
            with contextlib.ExitStack() as recording:
                try:
                    recording.enter_context(vmtrace.record(path, enable=enable, disable=disable))
                except VmtraceError as error:
                    raise UsageError(str(error)) from None
                try:
                    exec(statements, shell.user_global_ns, shell.user_ns)
                    return eval(last_expression, shell.user_global_ns, shell.user_ns)
                finally:  # A cell that fails or is interrupted has a report too.
                    recording.close()
                    _show(path)


def _compile(shell: Any, cell: str) -> tuple[CodeType, CodeType]:  # noqa: ANN401
    """Compile ahead of the recording, so that IPython's own work is not in it."""
    source = shell.transform_cell(cell)
    name = shell.compile.cache(source, shell.execution_count)
    tree = shell.transform_ast(shell.compile.ast_parse(source, name))
    has_value = tree.body and isinstance(tree.body[-1], ast.Expr)
    value = tree.body.pop().value if has_value else ast.Constant(None)
    expression = ast.fix_missing_locations(ast.Expression(value))
    return shell.compile(tree, name, "exec"), shell.compile(expression, name, "eval")


def _show(path: str) -> None:
    """A notebook takes the page, and a terminal the text."""
    from vmtrace.analysis.totals import total_up
    from vmtrace.readers import open_trace
    from vmtrace.report.page.content import content_of
    from vmtrace.report.page.html import render
    from vmtrace.report.terminal import Terminal
    from vmtrace.report.totals import print_totals

    trace = open_trace(path)
    trace.info.source = "This cell"
    with contextlib.redirect_stdout(io.StringIO()) as text:
        terminal = Terminal()
        print_totals(terminal, total_up([trace]), [trace.info], "self", _TEXT_ROWS)
        terminal.footer(trace.info)
    frame = (
        '<iframe sandbox="allow-scripts" title="vmtrace" style="width: 100%; height: 640px; border: 0"'
        f' srcdoc="{html.escape(render(content_of([trace])))}"></iframe>'
    )
    display({"text/html": frame, "text/plain": text.getvalue()}, raw=True)
