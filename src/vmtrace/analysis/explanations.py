"""Put a cause of delay, and its culprit, into a sentence."""

import functools

from vmtrace.model.records import Culprit
from vmtrace.model.units import duration

_OPENINGS = {
    "gc": "Paused {} for garbage collection",
    "stalled": "Stalled {} behind other work",
    "import": "Spent {} importing",
    "compile": "Spent {} compiling code",
    "regex": "Spent {} compiling regular expressions",
    "await": "Awaited for {}",
    "blocking": "Blocked for {}",
    "python": "Ran Python code for {}",
    "javascript": "Ran JavaScript for {}",
    "parse": "Spent {} parsing code",
    "optimize": "Spent {} optimizing code",
    "deoptimize": "Spent {} deoptimizing code",
    "ic": "Spent {} on inline-cache misses",
    "callback": "Spent {} in calls from JavaScript to Node or the browser",
    "runtime": "Spent {} in V8's runtime and builtins",
    "untraced": "Spent {} under no trace event, running JavaScript or waiting",
    "api": "Spent {} in V8's API",
    "nested": "Spent {} in the top-level events nested in it",
    "other": "Spent {} under no counter",
}
_STALLS = {
    "loop": "the event loop was held by",
    "gil": "the GIL was held by",
    "pool": "the thread pool was busy with",
}


def is_bound(cause: str, culprit: Culprit | None) -> bool:
    """A stall is worked out from what else ran, so it is a bound unless the recorder says that it is not."""
    return culprit.bound if culprit else cause == "stalled"


def opening(cause: str, us: float, bound: bool) -> str:
    time = f"up to {duration(us)}" if bound else duration(us)
    if cause in _OPENINGS:
        return _OPENINGS[cause].format(time)
    if cause.startswith("timer:"):
        return f'Spent {time} in the timer "{cause.removeprefix("timer:")}"'
    return f"Spent {time} on {cause}"


def ending(cause: str, us: float, culprit: Culprit, site: str, owner: str) -> str:
    """`site` is the culprit's line, and `owner` the other event or thread that it belongs to, or empty."""
    detail = _detail(cause, culprit.what, site, owner)
    if not detail:
        return "."
    if 0 < culprit.us < 0.9 * us:
        return f"; for {duration(culprit.us)} of that, {detail}."
    return f": {detail}."


def lacking_cpu(us: float) -> str:
    return (
        f"Waited {duration(us)} for a CPU, which also counts as python: "
        "the machine was busy, or the container was throttled."
    )


def queueing(us: float, site: str, owner: str) -> str:
    ahead = " in ".join(filter(None, (site, owner)))
    behind = f", behind {ahead}" if ahead else ""
    return f"Before it began, it waited about {duration(us)} for the server{behind}."


@functools.lru_cache(maxsize=1024)
def _detail(cause: str, what: str | None, site: str, owner: str) -> str:
    def clause(*parts: tuple[str, str | None]) -> str:
        return "".join(template.format(text) for template, text in parts if text)

    if cause == "gc":
        origin = clause((" by {}", site), (" in {}", owner))
        return clause(("a {} collection", what or "single"), (", set off{}", origin))
    if cause == "stalled":
        holder = " in ".join(filter(None, (site, owner)))
        holder = holder or ("no one callback for long" if what == "loop" else "work that was not recorded")
        return f"{_STALLS.get(what or '', 'it waited for')} {holder}"
    if cause == "import":
        module = what and what.removeprefix("Import:")
        return clause(("{} was imported", module or "a module"), (" by {}", site))
    if cause in ("blocking", "python") and what:
        return clause(("it was in {}", what), (", called by {}", site))
    template = {"compile": "it did so in {}", "regex": "it did so in {}", "await": "it waited in {}"}
    return clause((template.get(cause, "it was in {}"), site))
