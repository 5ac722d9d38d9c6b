"""Options and output that several commands share."""

import sys
from typing import Annotated

import typer

_INPUT_HELP = "A trace, a spool folder, or a file from Node or Chrome. - is standard input."

Input = Annotated[str, typer.Argument(metavar="INPUT", help=_INPUT_HELP, show_default=False)]
Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help=_INPUT_HELP, show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of tables.")]
Event = Annotated[
    str | None,
    typer.Option("--event", metavar="TEXT", help="Only top-level events whose name contains this."),
]
Limit = Annotated[
    int | None,
    typer.Option(
        "--limit", "-n", min=0, metavar="N", help="Rows per table; 0 for all. JSON has all unless you ask."
    ),
]


def row_limit(limit: int | None, *, as_json: bool, default: int) -> int | None:
    """The end of a slice: tables are cut short by default, and JSON only on request."""
    if limit is None:
        return None if as_json else default
    return limit or None


def print_json(result: object) -> None:
    """Print Structs, dicts and lists as one JSON document."""
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(result))
    sys.stdout.buffer.write(b"\n")
    sys.stdout.buffer.flush()
