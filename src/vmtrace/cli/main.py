"""The `vmtrace` command. Only the module of the chosen command is imported."""

import importlib
import sys

import typer

from vmtrace.errors import VmtraceError

# Each is a module of this package with a function `command`, and optionally Click's CONTEXT_SETTINGS.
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


def overview() -> None:
    """Show where the Python runtime spends its time, request by request."""


def main() -> None:
    app = typer.Typer(
        callback=overview,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for name in [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS:
        module = importlib.import_module(f"vmtrace.cli.{name}")
        settings = {"auto_envvar_prefix": "VMTRACE", **getattr(module, "CONTEXT_SETTINGS", {})}
        app.command(name, context_settings=settings)(module.command)
    try:
        app(prog_name="vmtrace")
    except VmtraceError as error:
        from vmtrace.report.terminal import plain

        print(f"vmtrace: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
