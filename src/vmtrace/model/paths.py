"""File names as people want to read them, and as they stay from one checkout to the next."""

import posixpath
from collections.abc import Iterable

from vmtrace.model.records import Site
from vmtrace.model.trace import Info


def _direct(file: str) -> str:
    """`python ../app.py` leaves the dots in the script's file name."""
    return posixpath.normpath(file) if file.startswith("/") and "/." in file else file


class Paths:
    def __init__(self, infos: Iterable[Info]) -> None:
        processes = [process for info in infos for process in info.processes]
        self._libraries = tuple({root.rstrip("/") + "/" for p in processes for root in p.library_roots})
        programs = {p.root.rstrip("/") + "/" for p in processes if p.root}
        self._roots = sorted({*self._libraries, *programs}, key=len, reverse=True)

    def short(self, file: str) -> str:
        """The file's path from the program's folder, or from the library folder that holds it."""
        file = _direct(file)
        return next((file[len(root) :] for root in self._roots if file.startswith(root)), file)

    def is_library(self, file: str) -> bool:
        return not file or _direct(file).startswith((*self._libraries, "<frozen "))

    def describe(self, site: Site) -> str:
        """As in `checkout (shop/cart.py:12)`."""
        return str(Site(site.function, self.short(site.file), site.line))
