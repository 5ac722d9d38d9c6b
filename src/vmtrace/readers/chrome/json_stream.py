"""The elements of a trace's JSON, one at a time, in memory that does not grow with the file.

The file may be an object with `traceEvents`, a bare array, one event a line, or several of those joined.
It may stop anywhere, and a damaged stretch costs only the events in it.
"""

import codecs
import json
import re
from collections.abc import Iterator
from typing import Any

from vmtrace.errors import TraceFormatError
from vmtrace.readers.chrome.events import GARBLED_EVENTS
from vmtrace.readers.sources import CUT_SHORT, Source

MAX_VALUE_CHARS = 256 << 20
MAX_DEPTH = 100
MAX_GARBLED_IN_A_ROW = 10_000
_LOOKAHEAD_CHARS = 32
"""An error this close to the end of the text read so far may only mean that more is needed."""

_SPACE = re.compile(r"[ \t\r\n,:]*")
_OPENING = re.compile(r'\{\s*"\w+"')
_EVENT_KEYS = re.compile(r'\{\s*"(?:ph|pid|tid|ts|dur|cat|name|args|id)"')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_decode = json.JSONDecoder(strict=False, parse_constant=lambda _: None).raw_decode


class _DamagedError(Exception):
    pass


class JsonStream:
    """One pass. `others` gathers the keys beside `traceEvents`, as far as the pass has come."""

    def __init__(self, source: Source, lost: dict[str, int]) -> None:
        self.others: dict[str, Any] = {}
        self.has_events = False
        self._name = source.name
        self._lost = lost
        self._texts = codecs.iterdecode(source.blocks(), "utf-8", "replace")
        self._text = ""
        self._at = 0
        self._has_surrogates = False
        self._opening = _EVENT_KEYS

    def elements(self) -> Iterator[Any]:
        try:
            while first := self._peek():
                if first == "[":
                    yield from self._array()
                elif first != "{":
                    raise _DamagedError
                elif _EVENT_KEYS.match(self._text, self._at) and self._is_event():
                    yield from self._events()
                else:
                    yield from self._object()
        except EOFError:
            self._lost[CUT_SHORT] = 1
        except _DamagedError:
            self._lost["damaged JSON, unread from there on"] = 1
        except RecursionError:
            raise self._too_deep() from None

    def _is_event(self) -> bool:
        ahead = self._text[self._at : self._at + 4096]
        return '"ph"' in ahead and '"traceEvents"' not in ahead

    def _object(self) -> Iterator[Any]:
        self._at += 1
        while self._peek() != "}":
            key = self._value()
            if key == "traceEvents" and self._peek() == "[":
                self.has_events = True
                yield from self._array()
            else:
                value = self._value()
                if key == "metadata":
                    self.others[key] = value
        self._at += 1

    def _array(self) -> Iterator[Any]:
        self._at += 1
        yield from self._events()
        if not self._peek():
            raise EOFError
        self._at += 1

    def _events(self) -> Iterator[Any]:
        garbled = 0
        while self._peek() not in ("]", ""):
            start = _OPENING.match(self._text, self._at) if self._opening is _EVENT_KEYS else None
            try:
                element = self._value()
            except _DamagedError:
                self._lost[GARBLED_EVENTS] = self._lost.get(GARBLED_EVENTS, 0) + 1
                garbled += 1
                if garbled > MAX_GARBLED_IN_A_ROW:
                    raise
                self._skip_to_next_event()
                continue
            garbled = 0
            if start:  # A tool starts all its events alike, which tells them from objects inside them.
                self._opening = re.compile(re.escape(start[0]))
            if type(element) is dict and type(element.get("traceEvents")) is list:
                self._lost[CUT_SHORT] = 1  # A whole file was joined to an unterminated one.
                yield from element["traceEvents"]
            else:
                yield element

    def _skip_to_next_event(self) -> None:
        self._at += 1
        while not (found := self._opening.search(self._text, self._at)):
            self._at = max(self._at, len(self._text) - _LOOKAHEAD_CHARS)
            if not self._read_more():
                raise EOFError
        self._at = found.start()

    def _peek(self) -> str:
        """Skip separators. Returns the next character, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at + _LOOKAHEAD_CHARS < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:  # noqa: ANN401
        self._peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if error.pos < len(self._text) - _LOOKAHEAD_CHARS and "Unterminated" not in error.msg:
                    raise _DamagedError from None
                if not self._read_more():
                    raise EOFError from None
            except ValueError:  # An integer of thousands of digits.
                raise _DamagedError from None
            else:
                break
        start, self._at = self._at, end
        if (
            end - start > 2 * MAX_DEPTH
            and self._text.count("[", start, end) + self._text.count("{", start, end) > MAX_DEPTH
        ):
            self._check_depth(value)
        if self._has_surrogates and _SURROGATE.search(self._text, start, end):
            # Half a pair cannot be printed or written as UTF-8.
            return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        return value

    def _check_depth(self, value: object) -> None:
        """What is too deep would overflow the stack of whatever writes it out again."""
        level = [value]
        for _ in range(MAX_DEPTH):
            level = [
                inner
                for outer in level
                if isinstance(outer, dict | list)
                for inner in (outer.values() if isinstance(outer, dict) else outer)
                if type(inner) is dict or type(inner) is list
            ]
            if not level:
                return
        raise self._too_deep()

    def _too_deep(self) -> TraceFormatError:
        return TraceFormatError(f"{self._name} nests JSON over {MAX_DEPTH} deep, which no trace does.")

    def _read_more(self) -> bool:
        """At least double what is unread, so that a long value is parsed only a few times."""
        pieces = [self._text[self._at :]]
        wanted = len(pieces[0])
        if wanted > MAX_VALUE_CHARS:
            raise TraceFormatError(f"{self._name} holds a JSON value of over {MAX_VALUE_CHARS >> 20} MB.")
        for text in self._texts:
            pieces.append(text)
            wanted -= len(text)
            if wanted < 0:
                break
        if len(pieces) == 1:
            return False
        self._text, self._at = "".join(pieces), 0
        self._has_surrogates = bool(_SURROGATE.search(self._text))
        return True
