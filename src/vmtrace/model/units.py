"""Figures as people read them."""


def duration(us: float | None, *, signed: bool = False) -> str:
    """Three significant digits and a unit. What was not measured is a dash."""
    if us is None:
        return "-"
    size = abs(us)
    value, unit = (us / 1e6, "s") if size >= 999_500 else (us / 1e3, "ms") if size >= 999.5 else (us, "us")
    decimals = 0 if abs(value) >= 99.95 or not value else 1 if abs(value) >= 9.995 else 2
    return f"{value:{'+' if signed and value else ''},.{decimals}f} {unit}"


def percent(part: float, whole: float = 1.0) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def size(count_bytes: float | None) -> str:
    """In the units of V8's logs, where a MB is 2^20 bytes."""
    if count_bytes is None:
        return "-"
    for unit, scale in (("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10)):
        if abs(count_bytes) >= scale:
            return f"{count_bytes / scale:,.1f} {unit}"
    return f"{count_bytes:.0f} B"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"
