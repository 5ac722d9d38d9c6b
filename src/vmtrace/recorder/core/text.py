"""JSON in a growing buffer. After a failed allocation the buffer is marked, and appends do nothing."""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    PyUnicode_DATA,
    PyUnicode_GET_LENGTH,
    PyUnicode_KIND,
    PyUnicode_READ,
    Raw,
)
from cython.cimports.vmtrace.recorder.core.layout import Name, NameRef, Site, TextRef
from cython.cimports.vmtrace.recorder.core.system import (
    Address,
    Chars,
    Literal,
    free,
    i64,
    memcpy,
    rarely,
    realloc,
    strlen,
    u32,
    u64,
)

HEX_DIGITS = cython.declare(Literal, b"0123456789abcdef")


@cython.cfunc
def grow_text(text: TextRef, size: cython.size_t) -> cython.bint:
    capacity: cython.size_t = 2 * (text.length + size) + 256
    data: Address = realloc(text.data, capacity)
    if not data:
        text.failed = True
        return False
    text.data = cython.cast(Chars, data)
    text.capacity = capacity
    return True


@cython.cfunc
@cython.inline
def has_room(text: TextRef, size: cython.size_t) -> cython.bint:
    return not rarely(text.length + size >= text.capacity) or grow_text(text, size)


@cython.cfunc
@cython.inline
def clear_text(text: TextRef) -> TextRef:
    text.length = 0
    text.failed = False
    return text


@cython.cfunc
def free_text(text: TextRef) -> cython.void:
    free(text.data)
    text.data = cython.NULL
    text.length = text.capacity = 0


@cython.cfunc
@cython.inline
def put_bytes(text: TextRef, data: Literal, size: cython.size_t) -> cython.void:
    if size and has_room(text, size):
        memcpy(text.data + text.length, data, size)
        text.length += size


@cython.cfunc
@cython.inline
def put(text: TextRef, literal: Literal) -> cython.void:
    put_bytes(text, literal, strlen(literal))


@cython.cfunc
@cython.inline
def put_byte(text: TextRef, byte: u32) -> cython.void:
    if has_room(text, 1):
        text.data[text.length] = cython.cast(cython.char, byte)
        text.length += 1


@cython.cfunc
def put_integer(text: TextRef, number: i64) -> cython.void:
    rest: u64 = cython.cast(u64, number)
    if number < 0:
        put(text, b"-")
        rest = 0 - rest
    digits: cython.size_t = 1
    limit: u64 = 10
    while digits < 19 and rest >= limit:
        digits += 1
        limit *= 10
    if has_room(text, digits):
        start: Chars = text.data + text.length
        text.length += digits
        while digits:
            digits -= 1
            start[digits] = 48 + rest % 10
            rest //= 10


@cython.cfunc
def put_microseconds(text: TextRef, ns: i64) -> cython.void:
    rest: u64 = cython.cast(u64, ns)
    if ns < 0:
        put(text, b"-")
        rest = 0 - rest
    put_integer(text, rest // 1000)
    fraction: u32 = rest % 1000
    if fraction and has_room(text, 4):
        start: Chars = text.data + text.length
        start[0] = 46
        start[1] = 48 + fraction // 100
        start[2] = 48 + fraction // 10 % 10
        start[3] = 48 + fraction % 10
        text.length += 4


@cython.cfunc
def put_character(text: TextRef, code: u32) -> cython.void:
    shift: cython.int
    if code in (34, 92):
        put_byte(text, 92)
        put_byte(text, code)
    elif code < 32 or 0xD800 <= code <= 0xDFFF or code in (0x85, 0x2028, 0x2029):
        # Strict parsers refuse a lone surrogate even when it is escaped, so it is spelt out.
        put(text, b"\\\\u" if code >= 0xD800 else b"\\u")
        for shift in range(12, -4, -4):
            put_byte(text, HEX_DIGITS[code >> shift & 15])
    elif code < 0x80:
        put_byte(text, code)
    else:
        continuations: cython.int = 1 if code < 0x800 else 2 if code < 0x10000 else 3
        put_byte(text, (0xFF80 >> continuations & 0xFF) | code >> 6 * continuations)
        for shift in range(6 * continuations - 6, -6, -6):
            put_byte(text, 0x80 | code >> shift & 0x3F)


@cython.cfunc
def put_escaped(text: TextRef, string: Raw, limit: cython.Py_ssize_t) -> cython.void:
    """Append a `str` without its quotes, cut after `limit` characters. It calls no Python."""
    length: cython.Py_ssize_t = PyUnicode_GET_LENGTH(string)
    kind: cython.int = PyUnicode_KIND(string)
    data: Address = PyUnicode_DATA(string)
    index: cython.Py_ssize_t
    for index in range(min(length, limit)):
        code: u32 = PyUnicode_READ(kind, data, index)
        if 32 <= code < 128 and code not in (34, 92):
            put_byte(text, code)
        else:
            put_character(text, code)
    if length > limit:
        put(text, b"...")


@cython.cfunc
def put_c_string(text: TextRef, string: Literal) -> cython.void:
    """Append UTF-8, such as the name of a type, without quotes."""
    index: cython.size_t
    for index in range(strlen(string)):
        byte: u32 = string[index] & 0xFF
        if byte < 0x80:
            put_character(text, byte)
        else:
            put_byte(text, byte)


@cython.cfunc
@cython.inline
def name_text(name: NameRef) -> Chars:
    return cython.cast(Chars, name) + cython.sizeof(Name)


@cython.cfunc
@cython.inline
def name_file(name: NameRef) -> Chars:
    return name_text(name) + name.length + 1


@cython.cfunc
@cython.inline
def name_size(name: NameRef) -> u64:
    return (cython.sizeof(Name) + cython.cast(u64, name.length) + name.file_length + 2 + 7) & ~7


@cython.cfunc
def put_name(text: TextRef, name: NameRef) -> cython.void:
    put(text, b'"')
    put_bytes(text, name_text(name), name.length)
    put(text, b'"')


@cython.cfunc
def put_site(text: TextRef, key: Literal, site: Site) -> cython.void:
    """Append `key`, with its punctuation, and the site; or nothing, if there is no site."""
    if site.function:
        put(text, key)
        put(text, b"[")
        put_name(text, site.function)
        put(text, b',"')
        put_bytes(text, name_file(site.function), site.function.file_length)
        put(text, b'",')
        put_integer(text, site.line)
        put(text, b"]")


@cython.cfunc
@cython.inline
def put_field(text: TextRef, key: Literal, number: i64) -> cython.void:
    put(text, key)
    put_integer(text, number)
