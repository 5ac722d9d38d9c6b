"""Write the stubs through which mypy sees the core's .pxd files. `make lint` runs this.

A pointer to a struct is typed as the struct, so a misspelt field is an error. Other pointers are Any.
"""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
DECLARATIONS = ROOT / "src/vmtrace/recorder/core"
STUBS = ROOT / "typings/cython/cimports"
SCALARS = {"double": "float", "shared_double": "float", "void": "None", "object": "object"}
INTEGERS = re.compile(r"(unsigned )?(bint|char|short|int|long|long long|\w+_t|\w*[iu]\d\d)")
HEADER = """\
# Generated from {source} by tools/make_stubs.py.
from typing import Any, TypeAlias

from cython import Pointee
"""


def python_type(c_type: str) -> str:
    name = c_type.replace("const ", "").rstrip("* ")
    if name in SCALARS or INTEGERS.fullmatch(name):
        return "Any" if "*" in c_type else SCALARS.get(name, "int")
    return "Any" if "**" in c_type or name == "PyObject" else name


def variable(declaration: str) -> tuple[str, str]:
    c_type, name, length = re.findall(r"(.*[ *])(\w+)(\[\w+\])?$", declaration.strip())[0]
    return name, python_type(c_type.strip() + ("*" if length else ""))


def translate(line: str, indent: str) -> str:
    if found := re.match(r"ctypedef struct (\w+)", line):
        return f"class {found[1]}(Pointee):"
    if found := re.search(r"\(\*(\w+)\)", line):
        return f"{found[1]}: TypeAlias = Any"
    if line.startswith("ctypedef "):
        return "{}: TypeAlias = {}".format(*variable(line.removeprefix("ctypedef ")))
    if found := re.match(r"(.*?)\((.*)\)", line):
        name, result = variable(found[1])
        kinds = [variable(parameter)[1] for parameter in found[2].split(",") if parameter.strip()]
        parameters = ", ".join(f"_{position}: {kind}" for position, kind in enumerate(kinds))
        return f"def {name}({parameters}) -> {result}: ..."
    if found := re.fullmatch(r"(\w+)( = .*)?", line):
        return f"{indent}..." if line == "pass" else f"{found[1]}: int"
    return "{}{}: {}".format(indent, *variable(line))


def stub_of(source: Path) -> str:
    text = re.sub(r'#.*|"[^"]*"', "", source.read_text())
    text = re.sub(r"cimport \(([^)]*)\)", lambda found: "cimport " + " ".join(found[1].split()), text)
    lines = [HEADER.format(source=source.name)]
    struct_depth = None
    for line in filter(str.strip, text.splitlines()):
        depth = len(line) - len(line.lstrip())
        in_struct = struct_depth is not None and depth > struct_depth
        struct_depth = struct_depth if in_struct else depth if "ctypedef struct" in line else None
        if line.startswith("from vmtrace"):
            lines.append(line.replace("from ", "from cython.cimports.").replace("cimport ", "import "))
        elif not line.startswith(("from ", "cdef ")):
            lines.append(translate(line.strip(), "    " if in_struct else ""))
    return "\n".join(lines) + "\n"


def main() -> None:
    for source in DECLARATIONS.glob("*.pxd"):
        target = (STUBS / source.relative_to(ROOT / "src")).with_suffix(".pyi")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_text(stub_of(source))


if __name__ == "__main__":
    main()
