"""What kind of work a V8 trace event or timer stands for, by its name."""

import re

from vmtrace.model.groups import phase_of

COMPILE = "Compile"
LAZY_COMPILE = "LazyCompile"
COMPILE_CODE = "V8.CompileCode"
"""V8's name both for compiling a whole script and for compiling one function on its first call."""

WHOLE_SCRIPT = re.compile(r"V8\.(Compile|CompileEval|ParseProgram|Parse)(MicroSeconds)?")
"""The children that tell the first kind from the second."""

BACKGROUND_WORK = re.compile(r"Background|BACKGROUND|RecompileConcurrent|(Maglev|Turbofan)Task")
BACKGROUND_THREAD = re.compile(r"PlatformWorker|ThreadPool|DefaultWorker|V8Worker")

_V8_NAME = re.compile(r"[Vv]8\.|M(in|aj)orGC$")
_SCRIPT_ENTRY = re.compile(
    r"V8\.(Execute|RunMicrotasks)|v8\.(run|call|newInstance|evaluateModule)"
    r"|(FunctionCall|EvaluateScript|RunMicrotasks)$"
)
_PER_TIMER = re.compile(r"V8\.(?:Runtime|Builtin)_(?:Runtime_|Builtin_)?(.+)")
_RULES = (
    ("GC", r"^V8\.GC|^M(in|aj)orGC$"),
    ("Deoptimize", r"Deoptimiz"),
    ("Optimize", r"Optimiz|Recompile|Maglev|Turbofan|^V8\.TF"),
    ("Parse", r"[Pp]arse"),
    (COMPILE, r"[Cc]ompil|Finalization|CodeCache|produceCache|SourcePositions"),
    ("IC", r"IcMiss"),
    ("Callback", r"^V8\.External"),
)
_CAUSES = {
    "GC": "gc",
    "Parse": "parse",
    COMPILE: "compile",
    LAZY_COMPILE: "compile",
    "Optimize": "optimize",
    "Deoptimize": "deoptimize",
    "IC": "ic",
    "Callback": "callback",
    "API": "runtime",
    "Runtime": "runtime",
    "JavaScript": "javascript",
}


def is_v8(name: str, category: str) -> bool:
    return bool(_V8_NAME.match(name)) or "v8" in category.replace("disabled-by-default-", "").replace(
        ".", ","
    ).split(",")


def slice_group(name: str, category: str) -> str | None:
    """None means that the slice is part of whatever encloses it."""
    if _SCRIPT_ENTRY.match(name):
        return "JavaScript"
    if not is_v8(name, category):
        return category.partition(",")[0] or "Other"
    if timer := _PER_TIMER.fullmatch(name):
        return phase_of(timer[1])
    if "v8.gc" in category:
        return "GC"
    group = next((group for group, pattern in _RULES if re.search(pattern, name)), None)
    return group or (None if "v8.compile" in category else "Runtime")


def cause_of(group: str) -> str | None:
    """The name of a V8 group in an event's breakdown."""
    return _CAUSES.get(group)
