"""What to record. This runs at the start of every traced process, so it imports nothing."""

from vmtrace.errors import VmtraceError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

DEFAULT_CATEGORIES = ("runtime_stats", "gc", "compile", "functions")
OPTIONAL_CATEGORIES = ("native", "timers", "ic_stats", "gc_phases")
CATEGORIES = DEFAULT_CATEGORIES + OPTIONAL_CATEGORIES
DEFAULT_MAX_BYTES = 512 << 20
SMALLEST_MAX_BYTES = 1 << 20

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9}
_BYTES = {
    "kb": 1 << 10,
    "mb": 1 << 20,
    "gb": 1 << 30,
    "k": 1 << 10,
    "m": 1 << 20,
    "g": 1 << 30,
    "b": 1,
    "": 1,
}


def _quantity(text: str, units: dict[str, int], example: str) -> int:
    spelt = text.strip().lower()
    for unit, scale in units.items():
        digits = spelt.removesuffix(unit).strip()
        if spelt.endswith(unit) and digits.isascii() and digits.replace(".", "", 1).isdigit():
            return int(min(float(digits) * scale, 2.0**56))
    raise VmtraceError(f"{text!r} is not {example}.")


def parse_duration_ns(duration: str | float | None) -> int:
    """Text with a unit, or a number of seconds."""
    if duration in (None, "", "0"):
        return 0
    text = duration if isinstance(duration, str) else f"{duration:f}s"
    return _quantity(text, _NANOSECONDS, "a duration such as 100ms or 1.5s")


def parse_size(size: str | int | None) -> int:
    if size in (None, ""):
        return DEFAULT_MAX_BYTES
    count = _quantity(str(size), _BYTES, "a size such as 256MB")
    if count < SMALLEST_MAX_BYTES:
        raise VmtraceError(f"A size cap of {size} is too small. The least is 1MB.")
    return count


def _names(names: "str | Iterable[str]") -> tuple[str, ...]:
    parts = names.split(",") if isinstance(names, str) else names
    return tuple(name.strip() for name in parts if name.strip())


def _is_set(text: str) -> bool:
    return text.strip().lower() not in ("", "0", "false", "no", "off")


class Settings:
    def __init__(
        self,
        *,
        enable: "str | Iterable[str]" = (),
        disable: "str | Iterable[str]" = (),
        keep_slower_than: str | float | None = None,
        max_size: str | int | None = None,
        min_duration: str | float | None = None,
        max_depth: int | None = None,
        include: "str | Iterable[str]" = (),
        exclude: "str | Iterable[str]" = (),
        trace_gc: bool = False,
        trace_gc_nvp: bool = False,
        trace_gc_ignore_scavenger: bool = False,
    ) -> None:
        self.enable = _names(enable)
        self.disable = _names(disable)
        if both := set(self.enable) & set(self.disable):
            raise VmtraceError(f"The category {min(both)} is both enabled and disabled.")
        if "native" in self.enable and "functions" in self.disable:
            raise VmtraceError("Native calls are rows of the function stats, so `native` needs `functions`.")
        self.categories = tuple(
            name
            for name in CATEGORIES
            if name in self.enable or (name in DEFAULT_CATEGORIES and name not in self.disable)
        )
        self.keep_slower_than_ns = parse_duration_ns(keep_slower_than)
        self.max_bytes = parse_size(max_size)
        self.min_duration_ns = parse_duration_ns(min_duration)
        self.max_depth = min(max(max_depth or 0, 0), 1 << 40)
        self.include = _names(include)
        self.exclude = _names(exclude)
        self.trace_gc = trace_gc
        self.trace_gc_nvp = trace_gc_nvp
        self.trace_gc_ignore_scavenger = trace_gc_ignore_scavenger

    @classmethod
    def from_environment(cls, environment: "Mapping[str, str]") -> "Settings":
        def option(name: str) -> str:
            return environment.get(f"VMTRACE_{name}", "")

        depth = option("MAX_DEPTH").strip() or "0"
        if not depth.isdecimal():
            raise VmtraceError(f"{depth!r} is not a depth such as 10.")
        return cls(
            enable=option("ENABLE"),
            disable=option("DISABLE"),
            keep_slower_than=option("KEEP_SLOWER_THAN"),
            max_size=option("MAX_SIZE"),
            min_duration=option("MIN_DURATION"),
            max_depth=int(depth),
            include=option("INCLUDE"),
            exclude=option("EXCLUDE"),
            trace_gc=_is_set(option("TRACE_GC")),
            trace_gc_nvp=_is_set(option("TRACE_GC_NVP")),
            trace_gc_ignore_scavenger=_is_set(option("TRACE_GC_IGNORE_SCAVENGER")),
        )
