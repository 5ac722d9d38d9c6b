"""Decoding bytecode: which instructions have inline caches, and how deep the stack is at each."""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches import opcodes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLAIN = cython.declare(bytes, opcodes.PLAIN)
CACHE_UNITS = cython.declare(bytes, opcodes.CACHE_UNITS)
EXTENDED_ARG = cython.declare(cython.int, opcodes.OPCODES["EXTENDED_ARG"])

# The kinds of site. They index KIND_NAMES, and 0 is any other instruction.
LOAD = cython.declare(cython.int, 1)
STORE = cython.declare(cython.int, 2)
GLOBAL = cython.declare(cython.int, 3)
KEYED_LOAD = cython.declare(cython.int, 4)
KEYED_STORE = cython.declare(cython.int, 5)
CALL = cython.declare(cython.int, 6)
ARITHMETIC = cython.declare(cython.int, 7)
COMPARE = cython.declare(cython.int, 8)
KIND_NAMES = (
    "",
    "LoadIC",
    "StoreIC",
    "LoadGlobalIC",
    "KeyedLoadIC",
    "KeyedStoreIC",
    "CallIC",
    "BinaryOpIC",
    "CompareIC",
)
_KIND_BY_NAME = {
    "LOAD_ATTR": LOAD,
    "LOAD_METHOD": LOAD,
    "STORE_ATTR": STORE,
    "LOAD_GLOBAL": GLOBAL,
    "BINARY_SUBSCR": KEYED_LOAD,
    "STORE_SUBSCR": KEYED_STORE,
    "PRECALL": CALL,
    "CALL": CALL,
    "CALL_KW": CALL,
    "BINARY_OP": ARITHMETIC,
    "COMPARE_OP": COMPARE,
}
KINDS = cython.declare(
    bytes, bytes([_KIND_BY_NAME.get(opcodes.NAMES[i], 0) if CACHE_UNITS[i] else 0 for i in range(256)])
)
SUBSCRIPT_OPERATOR = cython.declare(
    cython.int, opcodes.OPERATORS.index("[]") if "[]" in opcodes.OPERATORS else -1
)
_NEVER_FALL_THROUGH = {
    "JUMP_FORWARD",
    "JUMP_BACKWARD",
    "JUMP_BACKWARD_NO_INTERRUPT",
    "RETURN_VALUE",
    "RETURN_CONST",
    "RAISE_VARARGS",
    "RERAISE",
}


@cython.cfunc
def find_caches(units: cython.p_ushort, length: cython.Py_ssize_t, found: native.CacheRef) -> cython.int:
    """Count the sites, and describe them in `found` unless it is null. Gives -1 at a hidden opcode."""
    count: cython.int = 0
    index: cython.Py_ssize_t = 0
    argument: cython.uint = 0
    while index < length:
        plain: cython.int = PLAIN[native.opcode_at(units, index)]
        if not plain:
            return -1
        argument = argument << 8 | native.argument_at(units, index)
        kind: cython.int = KINDS[plain]
        if kind and index + CACHE_UNITS[plain] < length:
            if found:
                if kind == ARITHMETIC and cython.cast(cython.int, argument) == SUBSCRIPT_OPERATOR:
                    kind = KEYED_LOAD
                found[count].offset = index
                found[count].argument = argument
                found[count].plain = found[count].opcode = plain
                found[count].kind = kind
                found[count].state = ord("0")
                found[count].version = found[count].counter = 0
                found[count].transitions = found[count].moves = 0
            count += 1
        if plain != EXTENDED_ARG:
            argument = 0
        index += 1 + CACHE_UNITS[plain]
    return count


@cython.cfunc
def key_of(code: Any, cache: native.CacheRef) -> str:
    """The attribute, global or operator that a site is about."""
    index: cython.uint = cache.argument
    if cache.kind == ARITHMETIC:
        return opcodes.OPERATORS[index]
    if cache.kind > GLOBAL:
        return ""
    if cache.kind != STORE:
        index >>= 1 if cache.kind == GLOBAL else opcodes.ATTRIBUTE_SHIFT
    return native.PyUnicode_FromObject(code.co_names[index])


@cython.cfunc
def handlers_of(table: bytes) -> list[tuple[int, int]]:
    """Where each exception handler starts, and the depth of the stack there."""
    numbers: list[int] = []
    value: cython.long = 0
    byte: cython.int
    for byte in table:
        value = value << 6 | byte & 63
        if not byte & 64:
            numbers.append(value)
            value = 0
    # An entry is start, length, target and 2 * depth + whether the raising offset is pushed as well.
    return [(numbers[i + 2], (numbers[i + 3] + 1) // 2 + 1) for i in range(0, len(numbers) - 3, 4)]


@cython.cfunc
def stack_effect(opcode: cython.int, argument: cython.int, jumps: cython.bint) -> cython.int:
    if opcodes.HAS_ADAPTIVE_FORMS and KINDS[opcode] == CALL:
        # The compiler books the arguments to PRECALL, but it is CALL that pops them.
        return 0 if opcodes.NAMES[opcode] == "PRECALL" else -argument - 1
    if opcodes.GENERATORS_START_DEEP and opcodes.NAMES[opcode] == "RETURN_GENERATOR":
        return 1
    return native.PyCompile_OpcodeStackEffectWithJump(opcode, argument, jumps)


@cython.ccall
def stack_depths(code: Any) -> dict[int, int]:
    """The depth of the stack before each instruction, by its index in code units.

    Empty if two paths disagree or one leaves the stack's bounds, as bytecode made by hand may.
    """
    bytecode: bytes = native.plain_bytecode(code)
    units = cython.cast(cython.p_ushort, cython.cast(cython.p_char, bytecode))
    limit: cython.int = code.co_stacksize
    depths: dict[int, int] = {}
    starts = [*handlers_of(code.co_exceptiontable), (0, 0)]
    index: cython.Py_ssize_t
    depth: cython.long
    while starts:
        index, depth = starts.pop()
        argument: cython.int = 0
        while index not in depths:
            if not 0 <= index < len(bytecode) // 2 or not 0 <= depth <= limit:
                return {}
            depths[index] = depth
            opcode: cython.int = native.opcode_at(units, index)
            name = opcodes.NAMES[opcode]
            argument = argument << 8 | native.argument_at(units, index)
            index += 1 + CACHE_UNITS[opcode]
            if opcode in opcodes.JUMPS:
                target = index - argument if "BACKWARD" in name else index + argument
                starts.append((target, depth + stack_effect(opcode, argument, True)))
            if name in _NEVER_FALL_THROUGH:
                break
            depth += stack_effect(opcode, argument, False)
            if opcode != EXTENDED_ARG:
                argument = 0
        else:
            if depths[index] != depth:
                return {}
    return depths


def stack_value(frame: Any, depth: int) -> object:
    """The value on top of a stack that deep. Tests compare it with what the instruction really got."""
    height: cython.Py_ssize_t = native.local_count(frame.f_code) + depth
    if native.saved_height(frame) != -1 and native.saved_height(frame) != height:
        raise AssertionError("the interpreter has another stack depth")
    return native.object_at(native.slot_address(frame, height - 1))
