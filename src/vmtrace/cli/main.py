"""The `vmtrace` command. Only the module of the chosen command is imported."""

import importlib
import sys
import warnings

import click

from vmtrace import __version__
from vmtrace.cli.parameters import make_command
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


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"vmtrace.cli.{cmd_name}")
        return make_command(cmd_name, module.command, getattr(module, "COMMAND_CLASS", click.Command))


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    epilog="Start with `vmtrace run app.py`. Any option --foo-bar can also be set as VMTRACE_FOO_BAR.",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def _command_line() -> None:
    """Show where the Python runtime spends its time, request by request."""


def main() -> None:
    watching.progress = progress
    # DuckDB turns the GIL on in this process, which is nothing to the traced one.
    warnings.filterwarnings("ignore", "The global interpreter lock", RuntimeWarning)
    try:
        _command_line(prog_name="vmtrace")
    except (VmtraceError, OSError) as error:  # Such as a full disk behind standard output.
        _fail(str(error))
    except OverflowError as error:  # JSON sets no limit to a number, and any figure can be the damaged one.
        _fail(f"The input has a figure that is too large to be real ({error}).")


def _fail(message: str) -> None:
    from vmtrace.report.terminal import plain

    erase_bar()
    print(f"vmtrace: {plain(message)}", file=sys.stderr)
    sys.exit(2)
