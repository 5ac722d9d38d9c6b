"""Make a Click command from a function whose parameters are `Annotated[type, Option(...)]`.

Typer does the same, but importing it takes several times as long as a short command runs.
"""

import enum
import inspect
import sys
from collections.abc import Callable
from types import UnionType
from typing import Any, get_args, get_origin

import click


class Option:
    """Without `flags`, the parameter foo_bar is --foo-bar. Either way VMTRACE_FOO_BAR sets it too."""

    def __init__(self, *flags: str, help: str, metavar: str | None = None, min: int | None = None) -> None:
        self.flags, self.help, self.metavar, self.min = flags, help, metavar, min


class Argument:
    def __init__(self, *, metavar: str, help: str = "") -> None:
        self.metavar, self.help = metavar, help


def make_command(name: str, function: Callable[..., None], kind: type[click.Command]) -> click.Command:
    parameters = inspect.signature(function).parameters.values()
    marks = [get_args(parameter.annotation)[1] for parameter in parameters]
    explained = [f"{mark.metavar}: {mark.help}" for mark in marks if isinstance(mark, Argument) and mark.help]
    description = inspect.getdoc(function) or ""

    def call(**values: object) -> None:
        try:
            function(**values)
        except KeyboardInterrupt:
            sys.exit(130)  # Click would exit with 1, which means a failed gate.

    return kind(
        name,
        callback=call,
        params=list(map(_click_parameter, parameters)),
        help="\n\n".join([description, *explained]),
        short_help=description.partition("\n")[0],
    )


def _click_parameter(parameter: inspect.Parameter) -> click.Parameter:
    kind, mark = get_args(parameter.annotation)
    if isinstance(kind, UnionType):
        kind = get_args(kind)[0]  # The other is None.
    is_list = get_origin(kind) is list
    required = parameter.default is parameter.empty

    def convert(_context: object, _parameter: object, value: Any) -> object:  # noqa: ANN401
        if value in (None, ()):
            return parameter.default
        return list(value) if is_list else kind(value)

    common: dict[str, Any] = {"metavar": mark.metavar, "required": required, "callback": convert}
    if isinstance(mark, Argument):
        return click.Argument([parameter.name], nargs=-1 if is_list else 1, **common)
    if kind is bool:
        common |= {"is_flag": True, "default": parameter.default}
    elif kind is int:
        common["type"] = int if mark.min is None else click.IntRange(mark.min)
    elif isinstance(kind, enum.EnumType):
        common["type"] = click.Choice([member.value for member in kind])  # type: ignore[var-annotated]
    if parameter.default and not required:
        common |= {"default": str(parameter.default), "show_default": True}
    flags = mark.flags or ("--" + parameter.name.replace("_", "-"),)
    variable = "VMTRACE" + flags[0].partition("/")[0][1:].upper().replace("-", "_")
    return click.Option([*flags, parameter.name], help=mark.help, multiple=is_list, envvar=variable, **common)
