"""Puts the page together. Its content is gzipped JSON in base64, so no text from a trace is ever markup."""

import base64
import gzip
import hashlib
from importlib import resources

import jinja2
import msgspec

from vmtrace.report.page.content import Content
from vmtrace.report.page.events import without_fast_request_ids

_SCRIPTS = ("widgets", "charts", "totals", "events", "gc", "ic", "diff", "main")
_CONTENT_BUDGET_BYTES = 4_700_000


def render(content: Content) -> str:
    packed = _pack(content)
    if len(packed) > _CONTENT_BUDGET_BYTES and content.events:
        packed = _pack(msgspec.structs.replace(content, events=without_fast_request_ids(content.events)))
    library = f"/*! uPlot\n{_asset('uplot/LICENSE')}*/\n{_asset('uplot/uPlot.iife.min.js')}"
    script = "\n".join(['"use strict";', library, *(_asset(f"{name}.js") for name in _SCRIPTS)])
    style = _asset("uplot/uPlot.min.css") + _asset("page.css")
    template = jinja2.Environment(autoescape=True).from_string(_asset("page.html.j2"))
    return template.render(
        title=content.title,
        content=packed,
        script=script,
        script_hash=_hash(script),
        style=style,
        style_hash=_hash(style),
    )


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text(encoding="utf-8")


def _pack(content: Content) -> str:
    return base64.b64encode(gzip.compress(msgspec.json.encode(content), 6, mtime=0)).decode()


def _hash(source: str) -> str:
    """The page's security policy lets only our own script and style run, and allows no request."""
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
