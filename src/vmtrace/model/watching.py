"""How a reader tells of its progress without knowing who shows it."""

import contextlib
from collections.abc import Callable

AdvanceTo = Callable[[float, float | None], None]
"""Takes the work done so far and the total, in any one unit. It is cheap, but still a Python call."""


def _unwatched(description: str) -> contextlib.AbstractContextManager[AdvanceTo]:
    return contextlib.nullcontext(lambda done, total: None)


progress: Callable[[str], contextlib.AbstractContextManager[AdvanceTo]] = _unwatched
"""The command line puts its progress bar here."""
