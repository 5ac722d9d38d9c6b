"""Argument parsing for commands that end in a program, whose own options must reach it untouched."""

from typing import Annotated

import click

from vmtrace.cli.parameters import Argument

Program = Annotated[list[str] | None, Argument(metavar="PROGRAM")]


class ProgramCommand(click.Command):
    """Everything from the script, `-m`, `-c` or `--` onward becomes the command's one list argument."""

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["[OPTIONS] (SCRIPT | -m MODULE | -c CODE | -- COMMAND) [ARGS]..."]

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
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
