"""This interpreter's instruction set, as tables by opcode, and the ways in which versions differ."""

import sys
from _frozen_importlib import BuiltinImporter, module_from_spec
from _frozen_importlib_external import PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

HAS_MONITORING = sys.version_info >= (3, 12)
# A cache that keeps missing spends some time in an *_ADAPTIVE form before it is specialized again.
HAS_ADAPTIVE_FORMS = sys.version_info < (3, 12)
# A cached load still hits when the instance has been given a __dict__.
LOADS_IGNORE_DICT = sys.version_info[:2] == (3, 13)
# A generator's first instruction pops a value that no instruction is said to push.
GENERATORS_START_DEEP = sys.version_info < (3, 13)
BACKOFF_MASK = 7 if sys.version_info >= (3, 15) else 15
# The counter of a site that has not missed since it was specialized.
FRESH_COUNTER = 53 if sys.version_info < (3, 12) else 52 * (BACKOFF_MASK + 1)
# LOAD_ATTR's low bit says whether a method is wanted.
ATTRIBUTE_SHIFT = int(sys.version_info >= (3, 12))


def _private_import(name: str, *_: object) -> "Any":
    """Load a standard module unseen: the program may have its own of that name, or look in sys.modules."""
    if name == "builtins":
        return sys.modules[name]
    folders = [sys._stdlib_dir, *(path for path in sys.path if str(path).endswith("lib-dynload"))]  # type: ignore[attr-defined]
    spec: Any = BuiltinImporter.find_spec(name) or PathFinder.find_spec(name, folders)
    if spec is None:
        raise ImportError(f"the standard library has no module {name}")
    module = module_from_spec(spec)
    vars(module)["__builtins__"] = {**vars(sys.modules["builtins"]), "__import__": _private_import}
    spec.loader.exec_module(module)
    return module


_opcode = _private_import("opcode")
OPCODES: dict[str, int] = {name: code for name, code in _opcode.opmap.items() if code < 256}
OPERATORS: list[str] = [symbol for _, symbol in _opcode._nb_ops]


def _specialized_opcodes() -> dict[str, int]:
    if hasattr(_opcode, "_specialized_opmap"):
        return dict(_opcode._specialized_opmap)
    free = (code for code in range(256) if code not in OPCODES.values())
    return dict(zip(_opcode._specialized_instructions, free, strict=False))


_BY_CODE = {code: name for name, code in (OPCODES | _specialized_opcodes()).items()}
NAMES = [_BY_CODE.get(code, "") for code in range(256)]
_FAMILIES = {form: family for family, forms in _opcode._specializations.items() for form in forms}
_PLAIN_NAMES = [_FAMILIES.get(name, name.removeprefix("INSTRUMENTED_")) for name in NAMES]

# The plain form of each opcode. It is 0 where the real one is kept elsewhere, as under ENTER_EXECUTOR.
PLAIN = bytes(0 if name == "ENTER_EXECUTOR" else OPCODES.get(name, 0) for name in _PLAIN_NAMES)
CACHE_UNITS = bytes(sum(_opcode._cache_format.get(name, {}).values()) for name in NAMES)
IS_SPECIALIZED = bytes(name in _FAMILIES and not name.endswith("_ADAPTIVE") for name in NAMES)
JUMPS = frozenset(_opcode.hasjrel) - {OPCODES.get("END_ASYNC_FOR")}  # Its argument is only for monitoring.


def frame_holding(value: object) -> object:
    """A frame whose first slot is known, to check the layout of frames against."""
    return sys._getframe()
