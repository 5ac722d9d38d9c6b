"""An input that can be read many times, as UTF-8, however it was saved: gzipped, piped or by Windows."""

import codecs
import contextlib
import gzip
import io
import json
import os
import re
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Iterator

import msgspec

from vmtrace.errors import TraceFormatError, VmtraceError
from vmtrace.model import watching

BLOCK_BYTES = 1 << 18
_BATCH_BYTES = 1 << 16
"""Of lines. The objects that are made from so much still fit in the processor's cache."""
MAX_LINE_BYTES = 64 << 20
# Traces shrink 5 to 50 times. Deflate tops out near 1,000 times, on one byte repeated.
MAX_GZIP_RATIO = 500
SMALL_BYTES = 64 << 20
CUT_SHORT = "file cut short"
GARBLED = "garbled lines"


class Source:
    """`head` is the start of the content, for telling formats apart.

    Reading notes damage in `lost`. A reader passes that very dict to its `Info`.
    """

    def __init__(self, path: str, name: str | None = None) -> None:
        self.path = path
        self.name = name or ("standard input" if path == "-" else path)
        self.lost: dict[str, int] = {}
        with self._explaining_errors():
            if path == "-":
                with open(self.scratch_file(), "wb") as copy:
                    shutil.copyfileobj(sys.stdin.buffer, copy)
            elif not os.path.isfile(path):  # A pipe can be read only once.
                with open(path, "rb") as pipe, open(self.scratch_file(), "wb") as copy:
                    shutil.copyfileobj(pipe, copy)
        self.head = next(self.blocks(), b"")

    def scratch_file(self) -> str:
        """Point this source at a new private file, which goes when the source does."""
        descriptor, self.path = tempfile.mkstemp(prefix="vmtrace-")
        os.close(descriptor)
        weakref.finalize(self, os.unlink, self.path)
        return self.path

    def blocks(self) -> Iterator[bytes]:
        """Yield the content in pieces that end anywhere. Binary content comes through unchanged."""
        blocks = self._unpacked_blocks()
        first = next(blocks, b"")
        encoding = json.detect_encoding(first)
        if encoding == "utf-8":
            yield first
            yield from blocks
        else:
            decoder = codecs.getincrementaldecoder(encoding)("replace")
            yield decoder.decode(first).encode()
            yield from (decoder.decode(block).encode() for block in blocks)

    def line_batches(self) -> Iterator[list[bytes]]:
        """Yield the lines, many at a time, without their LF or CRLF."""
        pieces: list[bytes] = []
        for block in (
            whole[start : start + _BATCH_BYTES]
            for whole in self.blocks()
            for start in range(0, len(whole), _BATCH_BYTES)
        ):
            pieces.append(block)
            if b"\n" in block:
                text = b"".join(pieces)
                lines = (text.replace(b"\r\n", b"\n") if b"\r" in text else text).split(b"\n")
                pieces = [lines.pop()]
                yield lines
            elif sum(map(len, pieces)) > MAX_LINE_BYTES:
                raise TraceFormatError(f"{self.name} has a line of over {MAX_LINE_BYTES >> 20} MB.")
        if last := b"".join(pieces):
            yield [last]

    def lines(self) -> Iterator[str]:
        """Yield each line as text, without its ending."""
        for batch in self.line_batches():
            yield from b"\n".join(batch).replace(b"\r", b"\n").decode(errors="replace").split("\n")

    def _unpacked_blocks(self) -> Iterator[bytes]:
        with (
            self._explaining_errors(),
            open(self.path, "rb") as file,
            watching.progress(f"Reading {self.name}") as advance_to,
        ):
            size = os.fstat(file.fileno()).st_size
            for block in self._unpack(file):
                advance_to(file.tell(), size)
                yield block

    def _unpack(self, file: io.BufferedReader) -> Iterator[bytes]:
        if not file.peek(2).startswith(b"\x1f\x8b"):
            yield from iter(lambda: file.read(BLOCK_BYTES), b"")
            return
        block = bytearray()
        with gzip.GzipFile(fileobj=file) as unpacked:
            try:
                while piece := unpacked.read1(BLOCK_BYTES):  # read() would drop what precedes a cut.
                    block += piece
                    if len(block) >= BLOCK_BYTES:
                        self._refuse_bomb(file.tell(), unpacked.tell())
                        yield bytes(block)
                        block.clear()
            except EOFError:
                self.lost[CUT_SHORT] = 1
            except (gzip.BadGzipFile, zlib.error):
                self.lost["damaged gzip data"] = 1
        yield bytes(block)

    def _refuse_bomb(self, packed_bytes: int, unpacked_bytes: int) -> None:
        if unpacked_bytes > max(SMALL_BYTES, packed_bytes * MAX_GZIP_RATIO):
            raise TraceFormatError(
                f"{self.name} unpacks to over {MAX_GZIP_RATIO} times its size, which no trace does. "
                "If you trust it, unpack it with gunzip first."
            )

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise VmtraceError(f"Cannot read {self.name}: {error.strerror or error}.") from error


class _DockerLine(msgspec.Struct):
    log: str


def printed_text(line: str) -> str:
    """A line without its colours, and without the object of JSON that Docker stores it in."""
    if line.startswith('{"log":'):
        with contextlib.suppress(msgspec.DecodeError, RecursionError):
            line = msgspec.json.decode(line, type=_DockerLine).log
    return re.sub(r"\x1b\[[\d;]*[mK]", "", line) if "\x1b" in line else line
