"""Recognise a source file in another run, though its checkout or environment is in another folder."""

from collections import defaultdict
from collections.abc import Iterator

_MAX_RENAMED = 100


class KnownFiles:
    """Gives each file the name that it had in the first run that used it."""

    def __init__(self) -> None:
        self._functions: dict[str, set[str]] = defaultdict(set)

    def learn(self, functions: dict[str, set[str]]) -> dict[str, str]:
        """Take a run's function names by file, and return the known name of each file."""
        names = {file: file for file in functions}
        new = functions.keys() - self._functions.keys()
        absent = self._functions.keys() - functions.keys()
        for _, file, known in sorted(self._candidates(functions, new, absent), reverse=True):
            if file in new and known in absent:
                names[file] = known
                new.remove(file)
                absent.remove(known)
        for file, known in names.items():
            self._functions[known] |= functions[file]
        return names

    def _candidates(
        self, functions: dict[str, set[str]], new: set[str], absent: set[str]
    ) -> Iterator[tuple[tuple[int, float], str, str]]:
        by_ending: dict[str, list[str]] = defaultdict(list)
        for known in absent:
            by_ending[_ending(known)].append(known)
        for file in new:
            moved = by_ending.get(_ending(file))
            for known in moved or (absent if len(new) <= _MAX_RENAMED else ()):
                ours, theirs = functions[file], self._functions[known]
                shared = ours & theirs
                likeness = len(shared) / len(ours | theirs)
                renamed = likeness >= 0.5 and any(not name.startswith("<") for name in shared)
                if file and known and (renamed or (moved and shared)):
                    yield (_shared_folders(file, known), likeness), file, known


def _ending(file: str) -> str:
    return "/".join(file.split("/")[-2 if file.endswith("/__init__.py") else -1 :])


def _shared_folders(one: str, other: str) -> int:
    pairs = list(zip(reversed(one.split("/")), reversed(other.split("/")), strict=False))
    return next((depth for depth, (a, b) in enumerate(pairs) if a != b), len(pairs))
