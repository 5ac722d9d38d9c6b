"""`vmtrace tune`: rerun a program under a few GC settings, and recommend one only if it wins."""

from typing import Annotated

from vmtrace.cli.common import Json, print_json
from vmtrace.cli.parameters import Option
from vmtrace.cli.program import Program, ProgramCommand

COMMAND_CLASS = ProgramCommand


def command(
    program: Program = None,
    repeat: Annotated[int, Option(metavar="N", min=2, help="Runs for each setting.")] = 5,
    as_json: Json = False,
) -> None:
    """Rerun a program under a few GC settings, and recommend one if it measurably wins.

    The program runs many times, unedited, with no input and its output hidden.
    It must end by itself, and be safe to repeat.

    \b
    vmtrace tune -- python load.py data.csv
    vmtrace tune --repeat 10 -m pytest -q
    """
    from vmtrace.cli.trials import run_trials
    from vmtrace.launch.command_line import program_command
    from vmtrace.report.tune_text import print_tuning

    tuning = run_trials(program_command(program or []), repeat)
    if as_json:
        print_json(tuning)
    else:
        print_tuning(tuning)
