"""Options and output that several commands share."""

import sys
from typing import Annotated

from vmtrace.cli.parameters import Argument, Option

_INPUT_HELP = "A trace, a spool folder, or a file from Node or Chrome. - is standard input."

Input = Annotated[str, Argument(metavar="INPUT", help=_INPUT_HELP)]
Inputs = Annotated[list[str], Argument(metavar="INPUT...", help=_INPUT_HELP)]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of tables.")]
Event = Annotated[
    str | None,
    Option("--event", metavar="TEXT", help="Only top-level events whose name contains this."),
]
Limit = Annotated[
    int | None,
    Option(
        "--limit", "-n", min=0, metavar="N", help="Rows per table; 0 for all. JSON has all unless you ask."
    ),
]


def row_limit(limit: int | None, *, as_json: bool, default: int) -> int | None:
    """The end of a slice: tables are cut short by default, and JSON only on request."""
    if limit is None:
        return None if as_json else default
    return limit or None


def print_json(result: object, *, long_list: str | None = None) -> None:
    """Print Structs, dicts and lists as one JSON document.

    `long_list` names a field of a Struct whose text is too large to hold all at once.
    """
    from msgspec import Struct, json, structs

    sys.stdout.flush()
    write = sys.stdout.buffer.write
    if long_list and isinstance(result, Struct):
        fields = structs.asdict(result)
        rows = fields.pop(long_list)
        write(json.encode({**fields, long_list: []}).removesuffix(b"]}"))
        for start in range(0, len(rows), 10_000):
            write(b"," * bool(start) + json.encode(rows[start : start + 10_000])[1:-1])
        write(b"]}")
    else:
        write(json.encode(result))
    write(b"\n")
    sys.stdout.buffer.flush()
