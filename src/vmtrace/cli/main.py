"""The `vmtrace` command. Only the module of the chosen command is imported."""

import importlib
import sys
from typing import Annotated

import typer

from vmtrace import __version__
from vmtrace.errors import VmtraceError
from vmtrace.model import watching
from vmtrace.report.progress import erase_bar, progress

# Each is a module of this package with a function `command`, and optionally Click's CONTEXT_SETTINGS
# and a COMMAND_CLASS.
COMMANDS = (
    "run",
    "report",
    "slow",
    "gc",
    "tune",
    "ic",
    "diff",
    "query",
    "export",
    "view",
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"vmtrace {__version__}")
        raise typer.Exit


def overview(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Show where the Python runtime spends its time, request by request."""


def main() -> None:
    app = typer.Typer(
        callback=overview,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    chosen = [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS
    for name in () if sys.argv[1:] == ["--version"] else chosen:
        module = importlib.import_module(f"vmtrace.cli.{name}")
        settings = {"auto_envvar_prefix": "VMTRACE", **getattr(module, "CONTEXT_SETTINGS", {})}
        command_class = getattr(module, "COMMAND_CLASS", None)
        app.command(name, cls=command_class, context_settings=settings)(module.command)
    watching.progress = progress
    try:
        app(prog_name="vmtrace")
    except VmtraceError as error:
        from vmtrace.report.terminal import plain

        erase_bar()
        print(f"vmtrace: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
