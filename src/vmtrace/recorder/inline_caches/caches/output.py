"""Events as JSON text, in batches. The json module is Python code, which may not run here."""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

BATCH_SIZE = cython.declare(cython.int, 4096)
# Every site that runs twice is specialized, so a huge program would fill its trace with healthy ones.
MAX_FIRST_RECORDS = cython.declare(cython.long, 200_000)
MAX_RECORDS = cython.declare(cython.long, 400_000)
_ESCAPES = {code: f"\\u{code:04x}" for code in range(32)} | {ord('"'): '\\"', ord("\\"): "\\\\"}
_ESCAPES |= {code: f"\\\\u{code:04x}" for code in range(0xD800, 0xE000)}  # Not valid in UTF-8.


@cython.cfunc
def quoted(name: object) -> str:
    text: str = native.PyUnicode_FromObject(name)
    letter: cython.Py_UCS4
    for letter in text:
        if letter < " " or letter in '"\\' or ord(letter) >= 0xD800:
            return f'"{text.translate(_ESCAPES)}"'
    return f'"{text}"'


@cython.cfunc
def to_json(value: Any) -> str:
    """Keys whose value is None or False are left out."""
    if value is True:
        return "true"
    if native.PyUnicode_Check(value):
        return quoted(value)
    if isinstance(value, dict):
        pairs = [f'"{k}":{to_json(v)}' for k, v in value.items() if v is not None and v is not False]
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ",".join([to_json(item) for item in value]) + "]"
    number: cython.longlong = value  # Formatting a Python int may run signal handlers.
    return f"{number}"


@cython.final
@cython.cclass
class Output:
    active: cython.bint
    """False before the start, after the stop, and after a fault."""
    emit: Any
    count_lost: Any
    records: list[str]
    samples: list[str]
    record_count: cython.long
    dropped: cython.long

    @cython.cfunc
    def open(self, emit: Any, count_lost: Any) -> cython.void:
        self.emit = emit
        self.count_lost = count_lost
        self.records = []
        self.samples = []
        self.record_count = self.dropped = 0
        self.active = True

    @cython.cfunc
    def admits(self, first_specialization: cython.bint) -> cython.bint:
        """Whether there is room for one more record. One that has none is counted as lost."""
        if self.record_count < (MAX_FIRST_RECORDS if first_specialization else MAX_RECORDS):
            return True
        self.dropped += 1
        return False

    @cython.cfunc
    def add_record(self, record: str) -> cython.void:
        self.record_count += 1
        self.records.append(record)
        if len(self.records) == BATCH_SIZE:
            self.flush()

    @cython.cfunc
    def add_sample(self, sample: str) -> cython.void:
        self.samples.append(sample)
        if len(self.samples) == BATCH_SIZE:
            self.flush()

    @cython.cfunc
    def event(self, name: str, args: str) -> cython.void:
        self.emit("i", "ic_stats", name, args.encode("utf-8"))

    @cython.cfunc
    def flush(self) -> cython.void:
        if self.records:
            self.event("V8.ICStats", '{"ic-stats":{"data":[' + ",".join(self.records) + "]}}")
            self.records = []
        if self.samples:
            self.event("ICSamples", '{"data":[' + ",".join(self.samples) + "]}")
            self.samples = []
        if self.dropped:
            self.count_lost("inline-cache records past the limit", self.dropped)
            self.dropped = 0

    @cython.cfunc
    def fail(self, error: Exception) -> cython.void:
        """A fault ends this instrument, and leaves the program and the rest of the recording alone."""
        if self.active:
            self.active = False
            self.count_lost(f"inline-cache records after a fault ({type(error).__name__}: {error})", 1)


output = cython.declare(Output, Output())


@cython.cfunc
@cython.exceptval(check=False)
def resume_collector(was_enabled: cython.int) -> cython.void:
    if was_enabled:
        native.PyGC_Enable()
