"""Where `export` and `view` write."""

import contextlib
import gzip
import io
import os
import sys
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

from vmtrace.errors import VmtraceError
from vmtrace.outputs import whole_file
from vmtrace.report.progress import erase_bar


def refuse_to_replace_input(output: str, inputs: Iterable[str]) -> None:
    """An input may be a link, a file in a folder that was named, or the file behind standard input."""
    if not os.path.isfile(output):
        return
    for name in inputs:
        with contextlib.suppress(OSError):
            paths = [entry.path for entry in os.scandir(name)] if os.path.isdir(name) else [name]
            if any(os.path.samestat(os.stat(0 if path == "-" else path), os.stat(output)) for path in paths):
                raise VmtraceError(f"Will not write over {output}, which is an input. Change -o.")


@contextlib.contextmanager
def output_file(path: str) -> Iterator[BinaryIO]:
    """A file that appears whole or not at all, gzipped if its name says so. "-" is standard output."""
    if path == "-":
        if sys.stdout.isatty():
            erase_bar()
        yield sys.stdout.buffer
        return
    with whole_file(path) as scratch, open(scratch, "wb", buffering=1 << 20) as file:
        if not path.lower().endswith(".gz"):
            yield file
            return
        with io.BufferedWriter(gzip.GzipFile("", "wb", 3, file), 1 << 20) as packed:
            yield cast("BinaryIO", packed)
