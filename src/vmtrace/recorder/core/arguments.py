"""Users' names and values as JSON. Nothing here calls or keeps the program's objects."""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    Py_False,
    Py_None,
    Py_True,
    Py_TYPE,
    PyDict_Next,
    PyFloat_AS_DOUBLE,
    PyFloat_CheckExact,
    PyLong_AsLongLongAndOverflow,
    PyLong_CheckExact,
    PyMem_Free,
    PyOS_double_to_string,
    PyUnicode_Check,
    Raw,
)
from cython.cimports.vmtrace.recorder.core.layout import Text, TextRef
from cython.cimports.vmtrace.recorder.core.system import Chars, Literal, i64, isfinite, memset

from vmtrace.recorder.core.names import MAX_NAME_CHARACTERS
from vmtrace.recorder.core.text import clear_text, free_text, put, put_c_string, put_escaped, put_integer

MAX_VALUE_CHARACTERS = cython.declare(cython.Py_ssize_t, 4096)
MAX_ARGUMENTS = cython.declare(cython.int, 256)


@cython.cfunc
def put_string(text: TextRef, value: Raw, limit: cython.Py_ssize_t) -> cython.void:
    """Append a `str`, or for anything else the name of its type."""
    put(text, b'"')
    if PyUnicode_Check(value):
        put_escaped(text, value, limit)
    else:
        put_c_string(text, Py_TYPE(value).tp_name)
    put(text, b'"')


@cython.cfunc
def put_float(text: TextRef, number: cython.double) -> cython.void:
    digits: Chars = PyOS_double_to_string(number, 114, 0, 2, cython.NULL)  # As repr() does.
    if not digits:
        text.failed = True
    elif isfinite(number):
        put(text, digits)
    else:
        put(text, b'"')
        put(text, digits)
        put(text, b'"')
    PyMem_Free(digits)


@cython.cfunc
def put_value(text: TextRef, value: Raw) -> cython.void:
    overflow: cython.int = 0
    if value in (Py_None, Py_True, Py_False):
        put(text, b"null" if value == Py_None else b"true" if value == Py_True else b"false")
    elif PyFloat_CheckExact(value):
        put_float(text, PyFloat_AS_DOUBLE(value))
    elif PyLong_CheckExact(value):
        number: i64 = PyLong_AsLongLongAndOverflow(value, cython.address(overflow))
        if overflow:
            put(text, b'"int"')
        else:
            put_integer(text, number)
    else:
        put_string(text, value, MAX_VALUE_CHARACTERS)


@cython.cfunc
def plain_arguments(arguments: dict) -> dict:  # type: ignore[type-arg]
    """Replace, in place, each value that is not plain by the name of its type."""
    for key, value in arguments.items():
        kind = type(value)
        if kind is int and not -(2**63) <= value < 2**63:
            arguments[key] = str(value) if value.bit_length() <= 512 else "int"
        elif not (kind is str or kind is int or kind is float or kind is bool or value is None):
            arguments[key] = type_name(cython.cast(Raw, value))
    return arguments


@cython.cfunc
@cython.inline
def plain_name(name: object) -> object:
    return name if PyUnicode_Check(cython.cast(Raw, name)) else type_name(cython.cast(Raw, name))


@cython.cfunc
def type_name(value: Raw) -> str:
    return Py_TYPE(value).tp_name.decode(errors="replace")


@cython.cfunc
def put_arguments(text: TextRef, arguments: Raw) -> cython.void:
    """Append `,"args":{...}` if there are any."""
    position: cython.Py_ssize_t = 0
    key: Raw = cython.NULL
    value: Raw = cython.NULL
    count: cython.int = 0
    while (
        arguments != Py_None
        and count < MAX_ARGUMENTS
        and PyDict_Next(arguments, cython.address(position), cython.address(key), cython.address(value))
    ):
        put(text, b"," if count else b',"args":{')
        put_string(text, key, MAX_NAME_CHARACTERS)
        put(text, b":")
        put_value(text, value)
        count += 1
    if count:
        put(text, b"}")


@cython.cfunc
@cython.inline
def put_label(text: TextRef, category: Raw, default: Literal, name: Raw) -> cython.void:
    put(clear_text(text), b'"cat":')
    if category == Py_None:
        put(text, default)
    else:
        put_string(text, category, MAX_NAME_CHARACTERS)
    put(text, b',"name":')
    put_string(text, name, MAX_NAME_CHARACTERS)


def json_value(value: object) -> bytes:
    """A `str`, `int`, `float`, `bool` or None as JSON, without importing a module that could be shadowed."""
    text = cython.declare(Text)
    memset(cython.address(text), 0, cython.sizeof(Text))
    put_value(cython.address(text), cython.cast(Raw, value))
    result: bytes = text.data[: text.length]
    free_text(cython.address(text))
    return result
