"""What every text report shares."""

_ESCAPES = {
    code: ascii(chr(code))[1:-1]
    for codes in (range(32), range(0x7F, 0xA0), range(0x2028, 0x202F), range(0x2066, 0x206A))
    for code in codes
}


def plain(text: str) -> str:
    """Spell out control characters, so that text from a trace cannot drive the terminal."""
    return text.translate(_ESCAPES)
