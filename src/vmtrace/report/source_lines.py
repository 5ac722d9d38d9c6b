"""A site's line of source, with a caret under its expression. It comes from disk, not from the trace."""

import functools
import os
import tokenize
from collections.abc import Sequence
from urllib.parse import unquote

from rich.cells import cell_len

from vmtrace.analysis.inline_caches import IcSite
from vmtrace.report.terminal import plain

MAX_FILE_BYTES = 20_000_000
CONTEXT = 60
"""Characters shown before the first caret, as a minified script is one line."""


@functools.lru_cache(maxsize=32)
def _lines_of(script: str) -> list[str]:
    path = unquote(script.removeprefix("file://")) if script.startswith("file://") else script
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_FILE_BYTES:
            return []
        with tokenize.open(path) as file:
            return list(file)
    except (OSError, SyntaxError, ValueError):
        return []


def marked_source(sites: Sequence[IcSite]) -> list[str]:
    """The line that some sites share, then their carets. Nothing if the file is gone or has changed."""
    lines, number = _lines_of(sites[0].script_name), sites[0].line_num or 0
    if not 0 < number <= len(lines):
        return []
    line = lines[number - 1].rstrip()
    spans = [_span(line, site) for site in sites if site.column_num]
    if not all(spans):
        return []
    first = min((span.start for span in spans), default=0)
    start = max(first - CONTEXT, len(line) - len(line.lstrip()))
    text = carets = ""
    for index, letter in enumerate(line[start : first + 2 * CONTEXT], start):
        shown = " " if letter == "\t" else plain(letter)
        text += shown
        carets += ("^" if any(index in span for span in spans) else " ") * cell_len(shown)
    return [text, carets.rstrip()] if spans else [text]


def _span(line: str, site: IcSite) -> range:
    """The characters of a site's expression. Empty if the line does not hold it."""
    start = (site.column_num or 1) - 1
    if site.pid is not None:  # V8 gives only where it starts.
        length = len(site.key) if site.key and line.startswith(site.key, start) else 1
        return range(start, min(start + length, len(line)))
    data = line.encode()  # CPython counts bytes of UTF-8.
    end = site.end_column_num - 1 if site.end_column_num else len(data)
    start, end = (len(data[:column].decode(errors="replace")) for column in (start, end))
    name = (site.key or "").rstrip("_").rpartition("__")[2]  # The compiler mangles private names.
    return range(start, end) if name in line[start:end] or not site.end_column_num else range(0)
