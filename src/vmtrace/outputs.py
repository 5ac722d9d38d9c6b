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


def check_writable(path: str) -> None:
    """Refuse now what `whole_file` would refuse later."""
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise VmtraceError(f"Cannot write {path}: it is read-only.")
    if os.path.isfile(path) or not os.path.exists(path):
        try_writing(path, os.path.dirname(os.path.realpath(path)))


def try_writing(path: str, folder: str, *, create: bool = False) -> None:
    try:
        if create:
            os.makedirs(folder, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.stat(path)  # Fails if the name is too long, or a loop of links.
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise VmtraceError(f"Cannot write {path}: {error.strerror}.") from error
