"""Output files appear whole or not at all, and only their owner can read them."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from vmtrace.errors import VmtraceError


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise VmtraceError(f"Cannot write {target}: it is a folder.")
    try:
        if target.exists() and not target.is_file():
            yield target  # A pipe or a device must not be replaced by a file.
            return
        target = target.resolve()
        descriptor, scratch = tempfile.mkstemp(dir=target.parent, prefix=".vmtrace-")
        os.close(descriptor)
        try:
            yield Path(scratch)
            os.chmod(scratch, 0o600)
            os.replace(scratch, target)
        finally:
            Path(scratch).unlink(missing_ok=True)
    except OSError as error:
        raise VmtraceError(f"Cannot write {path}: {error.strerror or error}.") from error
