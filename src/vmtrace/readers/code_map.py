"""Which function owns a machine address, as code is created, moved and freed in a v8.log."""

import re
from collections import defaultdict

from msgspec import Struct

from vmtrace.model.records import Site

_PAGE_BITS = 12
_MAX_CODE_BYTES = 4 << 20
_POSITION = re.compile(r"(.*):(\d{1,9}):(\d{1,9})")
_ACCESSOR = re.compile(r"(?:get|set|bound) (?=[^ ]+ )")


class Code(Struct):
    start: int
    size: int
    site: Site
    tier: str = ""

    @property
    def optimized(self) -> bool:
        return "*" in self.tier or "+" in self.tier


def position_of(text: str) -> tuple[str, int]:
    """The script and line in `script:line:column`."""
    found = _POSITION.fullmatch(text)
    return (found[1], int(found[2])) if found else (text, 0)


def site_of(name: str) -> Site:
    """Read `function script:line:column`. Either name may be empty, and a script's may hold spaces."""
    accessor = _ACCESSOR.match(name)
    space = name.find(" ", accessor.end() if accessor else 0)
    if space < 0:
        return Site(name, "", 0)
    return Site(name[:space], *position_of(name[space + 1 :]))


class CodeMap:
    def __init__(self) -> None:
        self._pages: dict[int, list[Code]] = defaultdict(list)

    def add(self, code: Code) -> None:
        """The log does not say when code is freed, only that other code takes its place."""
        start, end = code.start, code.start + code.size
        for page in _pages_of(code):
            kept = [old for old in self._pages[page] if old.start >= end or old.start + old.size <= start]
            self._pages[page] = [*kept, code]

    def find(self, address: int) -> Code | None:
        for code in self._pages.get(address >> _PAGE_BITS, ()):
            if code.start <= address < code.start + code.size:
                return code
        return None

    def move(self, source: int, target: int) -> None:
        code = self.find(source)
        if code is not None and code.start == source:
            for page in _pages_of(code):
                self._pages[page] = [other for other in self._pages[page] if other is not code]
            self.add(Code(target, code.size, code.site, code.tier))


def _pages_of(code: Code) -> range:
    last = code.start + min(code.size, _MAX_CODE_BYTES) - 1
    return range(code.start >> _PAGE_BITS, (last >> _PAGE_BITS) + 1)
