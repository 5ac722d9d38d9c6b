"""Argument parsing for commands that end in a program, whose own options must reach it untouched."""

from typing import Annotated, Any

from typer import Argument
from typer.core import TyperCommand

Program = Annotated[list[str] | None, Argument(hidden=True)]


class ProgramCommand(TyperCommand):
    """Everything from the script, `-m`, `-c` or `--` onward becomes the command's one list argument."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:  # noqa: ANN401
        return ["[OPTIONS] (SCRIPT | -m MODULE | -c CODE | -- COMMAND) [ARGS]..."]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:  # noqa: ANN401
        takes_value = {
            name for option in self.params if not getattr(option, "is_flag", True) for name in option.opts
        }
        start = 0
        while start < len(args) and _is_own_option(args[start]):
            start += 2 if _wants_next_word(args[start], takes_value) else 1
        if start > len(args):
            return super().parse_args(ctx, args)  # Which reports the missing value.
        return super().parse_args(ctx, [*args[:start], "--", *args[start:]])


def _is_own_option(word: str) -> bool:
    return word.startswith("-") and word not in ("-", "--") and not word.startswith(("-m", "-c"))


def _wants_next_word(word: str, takes_value: set[str]) -> bool:
    if word.startswith("--"):
        return word in takes_value
    # In a cluster such as -qo, the first letter that takes a value takes the rest of the word.
    letters = [f"-{letter}" in takes_value for letter in word[1:]]
    return letters[-1] and not any(letters[:-1])
