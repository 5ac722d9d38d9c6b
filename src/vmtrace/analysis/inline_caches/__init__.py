"""The sites that defeat their inline caches, and what was optimized and deoptimized. For CPython and V8."""

import re
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from vmtrace.analysis.inline_caches.diagnosis import HEALTHY, Diagnosis, diagnose_cpython, diagnose_v8
from vmtrace.analysis.inline_caches.evidence import STATE_NAMES, Evidence
from vmtrace.model.paths import Paths
from vmtrace.model.records import IcRecord, IcSample, Optimization, Site
from vmtrace.model.trace import Info, Trace

MIN_SLOW_RUNS = 5000
_NATIVE_NOTE = "Python 3.11 specializes nothing while the category native is on. Record without it."
_V8_SEVERITY = {"megamorphic": 3, "generic": 2, "polymorphic": 1, "monomorphic": 0}
# Before Node 15 its own modules had bare names.
_NODE_MODULES = (
    "assert|async_hooks|bootstrap_node|buffer|child_process|console|crypto|dns|events|fs|https?|module|net|os|"
    "path|querystring|stream|string_decoder|timers|tls|tty|url|util|vm|zlib|_(?:stream|http|tls)_[a-z]+"
)
_NOT_THE_USERS = re.compile(
    rf"node:|internal/|native |extensions::|chrome(?:-[a-z]+)?://|.*/node_modules/|(?:{_NODE_MODULES})\.js$"
)


class IcSite(Struct, frozen=True, gc=False):
    type: str
    function_name: str
    script_name: str
    line_num: int | None
    column_num: int | None
    end_column_num: int | None
    key: str | None
    state: str
    receivers: list[str]
    shares: dict[str, float]
    """Of the sampled runs. Empty if the site was not sampled, as V8's never are."""
    history: list[str]
    kind: str
    reason: str
    fix: str | None
    records: int
    estimated_executions: int | None
    slow_share: float | None
    estimated_cost_us: float | None
    hidden: str | None
    """Why it is left out by default: healthy, cold, library, no known fix or start-up."""
    pid: int | None = None
    """For V8, whose processes run different programs. CPython's are added up."""


class OptimizationTotal(Struct, frozen=True, gc=False):
    kind: str
    name: str
    count: int
    wall_us: float | None
    site: Site | None = None
    reason: str | None = None


class IcReport(Struct, frozen=True):
    records: int
    by_type: dict[str, int]
    by_new_state: dict[str, int]
    sites: list[IcSite]
    hidden: dict[str, int]
    optimizations: list[OptimizationTotal]
    """Totals of each sort of event."""
    deoptimizations: list[OptimizationTotal]
    """By site and reason."""
    explanation: str | None
    """Why the trace has no records, if it has none."""
    lost: dict[str, int]
    notes: list[str]


def analyze_caches(trace: Trace, *, everything: bool = False) -> IcReport:
    is_cpython = trace.info.runtime == "cpython"
    evidence: dict[tuple[object, ...], Evidence] = {}
    kinds: Counter[tuple[str, str]] = Counter()
    events = _Optimizations()
    for record in trace.scan(IcRecord, IcSample, Optimization):
        if isinstance(record, Optimization):
            events.add(record)
        if not isinstance(record, IcRecord | IcSample):
            continue
        # V8's offsets change with the tier, and on CPython one expression can be several sites.
        place = record.offset if is_cpython or record.column_num is None else None
        process = None if is_cpython else record.pid
        key = (process, record.script_name, record.function_name, record.line_num, record.column_num, place)
        site = evidence.get((*key, record.type)) or evidence.setdefault((*key, record.type), Evidence(record))
        if isinstance(record, IcRecord):
            kinds[record.type, record.new_state] += 1
            site.add_record(record)
        else:
            site.add_sample(record)

    paths = Paths([trace.info])
    versions = {process.pid: _minor_version(process.version) for process in trace.info.processes}
    is_unspecialized = (3, 11) in versions.values() and {"native", "ic_stats"} <= {
        *(trace.info.categories or ())
    }
    sites, hidden = [], Counter[str]()
    for site in evidence.values():
        if any(receiver.lookup == "vmtrace" for receiver in site.receivers.values()):
            continue  # What it shows is the recorder's doing.
        found = (
            diagnose_cpython(site, versions.get(site.first.pid, ()), paths)
            if is_cpython
            else diagnose_v8(site)
        )
        why = _why_hidden(site, found, paths) if is_cpython else _why_hidden_v8(site, found)
        if why and not everything:
            hidden[why] += 1
        else:
            sites.append(_site(site, found, why, is_cpython))
    sites.sort(
        key=lambda s: (bool(s.hidden), -(s.estimated_cost_us or 0), -_V8_SEVERITY[s.state], -s.records)
    )
    return IcReport(
        kinds.total(),
        _totals((name, count) for (name, _), count in kinds.items()),
        _totals((state, count) for (_, state), count in kinds.items()),
        sites,
        dict(hidden.most_common()),
        *events.tables(paths, everything=everything or not is_cpython),
        None if evidence else _why_empty(trace.info),
        trace.info.lost,
        [*trace.info.notes, *([_NATIVE_NOTE] if is_unspecialized else [])],
    )


def _minor_version(version: str | None) -> tuple[int, ...]:
    return tuple(int(part) for part in re.findall(r"\d{1,4}", version or "")[:2])


def _totals(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for name, count in counts:
        totals[name] += count
    return dict(totals.most_common())


def _cost_us(site: Evidence, found: Diagnosis) -> float | None:
    executions = site.estimated_executions
    return None if executions is None else round(executions * found.share * found.penalty_ns / 1000, 1)


def _why_hidden(site: Evidence, found: Diagnosis, paths: Paths) -> str | None:
    if found is HEALTHY:
        return "healthy"
    if (site.estimated_executions or 0) * found.share < MIN_SLOW_RUNS:
        return "cold"
    script = site.first.script_name
    # Generated code, such as a dataclass's __init__, belongs to whoever owns the classes that it sees.
    owners = [receiver.file for receiver in site.receivers.values() if script.startswith("<")]
    if all(paths.is_library(file or script) for file in found.files or owners or [None]):
        return "library"
    return None if found.fix else "no known fix"


def _why_hidden_v8(site: Evidence, found: Diagnosis) -> str | None:
    if not site.history.strip("X0"):
        return "start-up"
    if found is HEALTHY:
        return "healthy"
    first = site.first
    if not first.script_name:  # Code from eval has no script. Code from Node's snapshot has no name either.
        return None if first.function_name else "library"
    return "library" if _NOT_THE_USERS.match(first.script_name) else None


def _site(site: Evidence, found: Diagnosis, hidden: str | None, is_cpython: bool) -> IcSite:
    first = site.first
    sampled = sorted(site.receivers.values(), key=lambda receiver: -receiver.count)
    names = [name for receiver in sampled for name in (receiver.name, receiver.right) if name]
    polled = [name.rpartition("#")[0] if is_cpython else name for name in site.maps]
    return IcSite(
        type=first.type,
        function_name=first.function_name,
        script_name=first.script_name,
        line_num=first.line_num,
        column_num=first.column_num,
        end_column_num=first.end_column_num,
        key=None if site.has_many_keys else first.key,
        state=site.state,
        receivers=[name for name in dict.fromkeys(names or polled) if name],
        shares={label: round(share, 4) for label, share in site.shares().items()},
        history=[STATE_NAMES.get(code, code) for code in site.history],
        kind=found.kind,
        reason=found.reason,
        fix=found.fix,
        records=site.records,
        estimated_executions=site.estimated_executions,
        slow_share=round(found.share or site.miss_share, 4) if site.executions else None,
        estimated_cost_us=_cost_us(site, found),
        hidden=hidden,
        pid=None if is_cpython else first.pid,
    )


class _Optimizations:
    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str, Site | None, str | None]] = Counter()
        self._times: dict[tuple[str, str, Site | None, str | None], float] = {}

    def add(self, event: Optimization) -> None:
        keys: list[tuple[str, str, Site | None, str | None]] = [(event.kind, event.name, None, None)]
        if event.kind == "deoptimize" and (event.site or event.reason):
            keys.append((event.kind, event.name, event.site, event.reason))
        for key in keys:
            self._counts[key] += event.count
            if event.wall_us is not None:
                self._times[key] = self._times.get(key, 0.0) + event.wall_us

    def tables(
        self, paths: Paths, *, everything: bool
    ) -> tuple[list[OptimizationTotal], list[OptimizationTotal]]:
        rows = [
            OptimizationTotal(key[0], key[1], count, self._times.get(key), key[2], key[3])
            for key, count in self._counts.most_common()
        ]
        totals = [row for row in rows if not row.site and not row.reason]
        detailed = [row for row in rows if row.site or row.reason]
        return (
            sorted(totals, key=lambda row: row.kind != "optimize"),
            [row for row in detailed if everything or not (row.site and paths.is_library(row.site.file))],
        )


def _why_empty(info: Info) -> str:
    if info.runtime != "cpython":
        return (
            "This file has no inline-cache records. For Node, record them with "
            "`vmtrace run --enable ic_stats -- node app.js`, or read the v8.log of `node --log-ic app.js`. "
            "Into a trace file V8 writes only full batches of 4,096, so a short program leaves none."
        )
    if info.processes and all(process.free_threaded for process in info.processes):
        return (
            "vmtrace cannot read the inline caches of a free-threaded build, where each thread has its own. "
            "Record with `vmtrace run --enable ic_stats` on the regular build of the same version."
        )
    if "ic_stats" not in (info.categories or ()):
        return (
            "This trace was recorded without the category ic_stats. Record one with "
            '`vmtrace run --enable ic_stats app.py`, or `vmtrace.record(..., enable=["ic_stats"])`.'
        )
    return "No inline cache changed while this trace was recorded."
