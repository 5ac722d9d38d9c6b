"""Figures as people read them."""


def duration(us: float | None, *, signed: bool = False) -> str:
    """Three significant digits and a unit. What was not measured is a dash."""
    if us is None:
        return "-"
    if us <= 0:
        return "-" + duration(-us) if us else "0 us"
    value, unit = (us, "us") if us < 999.5 else (us / 1e3, "ms") if us < 999_500 else (us / 1e6, "s")
    digits = f"{value:.2f}" if value < 9.995 else f"{value:.1f}" if value < 99.95 else f"{value:,.0f}"
    return f"+{digits} {unit}" if signed else f"{digits} {unit}"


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
