"""The `vmtrace` command. Only the module of the chosen command is imported."""

import importlib
import sys
from collections.abc import Callable, Iterable
from typing import Annotated, cast

import typer
from typer.core import TyperGroup, TyperOption

from vmtrace import __version__
from vmtrace.errors import VmtraceError
from vmtrace.model import watching
from vmtrace.report.progress import erase_bar, progress

# Each is a module of this package with a function `command`, and optionally a COMMAND_CLASS.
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


def _command_line(names: Iterable[str]) -> Callable[..., object]:
    app = typer.Typer(
        callback=overview,
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        epilog="Start with `vmtrace run app.py`. Any option --foo-bar can also be set as VMTRACE_FOO_BAR.",
    )
    for name in names:
        module = importlib.import_module(f"vmtrace.cli.{name}")
        app.command(name, cls=getattr(module, "COMMAND_CLASS", None))(module.command)
    group = cast("TyperGroup", typer.main.get_command(app))
    for command in group.commands.values():
        command.short_help = (command.help or "").partition("\n")[0]  # Wrapped, where it would be cut short.
        for option in command.params:
            if isinstance(option, TyperOption):
                # Typer's own prefix would name the variable after the parameter, not after the option.
                option.envvar = "VMTRACE" + max(option.opts, key=len)[1:].upper().replace("-", "_")
                option.show_envvar = False
    return group


def main() -> None:
    chosen = [name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS
    watching.progress = progress
    try:
        _command_line(() if sys.argv[1:] == ["--version"] else chosen)(prog_name="vmtrace")
    except (VmtraceError, OSError) as error:  # Such as a full disk behind standard output.
        from vmtrace.report.terminal import plain

        erase_bar()
        print(f"vmtrace: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
