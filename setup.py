"""Builds the compiled modules. Each is the Python files of one folder, joined and given to Cython."""

import ast
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

RECORDER = Path("src/vmtrace/recorder")
CORE = RECORDER / "core"
DIRECTIVES = {
    "language_level": 3,
    "auto_pickle": False,
    "binding": False,
    "boundscheck": False,
    "cdivision": True,
    "freethreading_compatible": True,
}


def is_for_type_checkers(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        return ast.unparse(statement.test) == "TYPE_CHECKING"
    return isinstance(statement, ast.ImportFrom) and statement.module in ("typing", "__future__")


def join(module: str, files: list[Path]) -> str:
    """Write one source file, in which the files' imports of each other are no longer needed."""
    joined = {".".join(file.with_suffix("").parts[1:]) for file in files}
    declarations: dict[str, None] = {}
    body = []
    for file in files:
        source = file.read_text()
        lines = source.splitlines()
        for statement in ast.parse(source).body:
            origin = statement.module or "" if isinstance(statement, ast.ImportFrom) else ""
            if isinstance(statement, ast.ImportFrom) and origin.startswith("cython.cimports."):
                names = map(ast.unparse, statement.names)
                declarations |= dict.fromkeys(f"from {origin} import {name}" for name in names)
            elif origin not in joined and not is_for_type_checkers(statement):
                continue
            for number in range(statement.lineno - 1, statement.end_lineno or 0):
                lines[number] = ""
        body += [f"# {file}", *lines]
    text = "\n".join(["import cython", *declarations, *body, ""])
    target = Path("build/joined", f"{module.rpartition('.')[2]}.py")
    target.parent.mkdir(parents=True, exist_ok=True)
    if not target.exists() or target.read_text() != text:
        target.write_text(text)
    return str(target)


def compiled(module: str, files: list[Path], flags: list[str], **directives: bool) -> list[Extension]:
    folders = sorted({file.parent for file in files})
    extension = Extension(
        module,
        [join(module, files)],
        include_dirs=[str(folder) for folder in folders],
        depends=[str(header) for folder in folders for header in folder.glob("*.h")],
        extra_compile_args=["-g0", "-Wno-unused", "-Wno-sign-compare", *flags],
    )
    return cythonize([extension], include_path=["src"], compiler_directives=DIRECTIVES | directives)


def files_in(folder: Path, first: str) -> list[Path]:
    """A class must come after its base, and a constant before the top-level code that uses it."""
    leading = [folder / f"{name}.py" for name in first.split()]
    return leading + sorted(set(folder.glob("[!_]*.py")) - set(leading))


class BuildWithStartUpFile(build_py):
    """Put vmtrace.pth beside the package, which is the only place where Python reads one."""

    def run(self) -> None:
        super().run()
        # An editable wheel ignores build_lib, and is put together in install_lib.
        folder = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.mkpath(folder)
        self.copy_file("src/vmtrace.pth", folder)


# A C function of the core cannot raise unless it returns an object or says so.
extensions = compiled(
    "vmtrace.recorder._core",
    files_in(CORE, "state text dumps scopes proxies api"),
    ["-O2", "--param=max-inline-insns-single=300"],
    legacy_implicit_noexcept=True,
    always_allow_keywords=False,
)
extensions += compiled(
    "vmtrace.recorder._writer",
    [CORE / "text.py", CORE / "dumps.py", *files_in(RECORDER / "writer", "spools unfinished lines")],
    ["-O2"],
    legacy_implicit_noexcept=True,
)
if not sysconfig.get_config_var("Py_GIL_DISABLED"):
    extensions += compiled(
        "vmtrace.recorder.inline_caches._caches",
        files_in(
            RECORDER / "inline_caches/caches",
            "bytecode output pacing classes codes records suspects polling writes receivers bursts poller",
        ),
        ["-O1", "-DPy_BUILD_CORE_MODULE"],
    )

dependencies = [
    "click>=8.1",
    "isal>=1.8",
    "jinja2>=3.1",
    "msgspec>=0.19",
    "numpy>=2",
    "perfetto>=0.13",
    "rich>=13",
]
# It has no release for free-threaded Python, and compiling it takes very long. No marker can say so.
if not sysconfig.get_config_var("Py_GIL_DISABLED"):
    dependencies.append("duckdb>=1.4.1")

setup(install_requires=dependencies, ext_modules=extensions, cmdclass={"build_py": BuildWithStartUpFile})
