"""Imports run one way between the layers, and the recorder needs only the standard library."""

import ast
import sys
from pathlib import Path

import pytest

import vmtrace

PACKAGE = Path(vmtrace.__file__).parent
SHARED_BY_ALL = {"errors", "outputs", "__version__"}
# Only names of modules, which tell the recorder what to load when a framework is imported.
TABLE = "vmtrace.integrations.AUTOMATIC"
MAY_IMPORT = {
    "model": set(),
    "recorder": set(),
    "integrations": {"recorder"},
    "analysis": {"model"},
    "readers": {"model", "recorder"},  # The recorder's writer is what turns a spool into a trace.
    "report": {"model", "analysis"},
    "launch": {"model", "readers", "recorder", "report"},
}


def imports(layer):
    """Yield (file, dotted name) for each import in the layer, inside functions too."""
    for path in sorted((PACKAGE / layer).rglob("*.py")):
        package = path.relative_to(PACKAGE.parent).parts[:-1]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                base = [*(package[: len(package) + 1 - node.level] if node.level else ()), node.module]
                names = [".".join(filter(None, [*base, alias.name])) for alias in node.names]
            else:
                continue
            yield from ((str(path.relative_to(PACKAGE)), name) for name in names)


def test_every_package_has_a_place():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == {"cli", *MAY_IMPORT}


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    allowed = {layer, *MAY_IMPORT[layer], *SHARED_BY_ALL}
    ours = [(file, name) for file, name in imports(layer) if name.startswith("vmtrace.") and name != TABLE]
    assert [(file, name) for file, name in ours if name.split(".")[1] not in allowed] == []


def test_the_recorder_imports_no_third_party_package_but_to_save():
    allowed = {"vmtrace", "cython", *sys.stdlib_module_names}
    others = [(file, name) for file, name in imports("recorder") if name.split(".")[0] not in allowed]
    assert others == [("recorder/saving.py", "isal.isal_zlib")]
