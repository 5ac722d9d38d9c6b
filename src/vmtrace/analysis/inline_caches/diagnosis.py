"""Why a site defeats its cache, and what to do about it.

There is a fix only where benchmarks/ic_fixes.py shows a gain on that version of CPython.
"""

from msgspec import Struct

from vmtrace.analysis.inline_caches.evidence import Evidence
from vmtrace.model.paths import Paths
from vmtrace.model.records import Receiver

NOTICEABLE_SHARE = 0.15
"""A site that misses less often than this counts as healthy."""
HOT_WRITES = 100
MAX_INLINE_ATTRIBUTES = 29
MISS_NS = 12

_NUMERIC_KEYS = {"+", "-", "*", "+=", "-=", "*=", None}
_OBSTACLES = {
    "overridden": "overrides __getattribute__ or __setattr__",
    "property": "has it as a property",
    "trivial property": "has it as a property",
    "descriptor": "has it as a descriptor",
    "class": "has it as a class attribute",
}


class Diagnosis(Struct, frozen=True):
    kind: str
    reason: str
    fix: str | None = None
    share: float = 0.0
    """Of the site's runs, those that take the slow path."""
    penalty_ns: float = MISS_NS
    files: tuple[str | None, ...] = ()
    """Where the fix could be made, if not at the site."""


HEALTHY = Diagnosis("healthy", "Its cache mostly hits.")
NOT_SAMPLED = Diagnosis("not_sampled", "It ran too briefly to be sampled.")


def diagnose_v8(site: Evidence) -> Diagnosis:
    if site.state == "monomorphic":
        return HEALTHY
    if site.state == "generic":
        return Diagnosis(
            "generic", f"V8 cannot cache it{f': {site.last_reason}' if site.last_reason else ''}."
        )
    if site.first.type.startswith("Keyed") and site.has_many_keys:
        return Diagnosis("many_keys", "It is used with many different keys.", "Keep such data in a Map.")
    shapes = "more than 4 shapes of object" if site.state == "megamorphic" else "2 to 4 shapes of object"
    if site.first.type.startswith("Keyed"):
        shapes += ", or several keys"
    fix = "Give the objects the same properties in the same order, best in one constructor."
    return Diagnosis("many_classes", f"It sees {shapes}.", fix)


def diagnose_cpython(site: Evidence, version: tuple[int, ...], paths: Paths) -> Diagnosis:
    if not site.executions:
        return HEALTHY if site.state == "monomorphic" else NOT_SAMPLED
    found = None
    if site.first.type == "LoadGlobalIC" or site.share(lambda r: r.instance_type == "module") > 0.99:
        found = _changing_globals(site)
    elif site.first.type in ("LoadIC", "StoreIC"):
        found = (
            _written_class(site, paths)
            or _through_getattr(site, version)
            or _touched_dict(site, version)
            or _trivial_property(site)
        )
    elif site.first.type in ("BinaryOpIC", "CompareIC"):
        found = _mixed_numbers(site)
    return found or _many_classes(site) or _unspecializable(site) or HEALTHY


def _changing_globals(site: Evidence) -> Diagnosis | None:
    if site.miss_share < NOTICEABLE_SHARE:
        return None
    return Diagnosis(
        "globals_changed",
        "Globals are added or deleted while it runs, and each change drops the module's cached globals.",
        "Define the global once and assign to it instead of deleting it, or keep such names in a dict.",
        site.miss_share,
    )


def _written_class(site: Evidence, paths: Paths) -> Diagnosis | None:
    def is_written(receiver: Receiver) -> bool:
        return bool(receiver.write and receiver.write.ongoing and receiver.write.count >= HOT_WRITES)

    share = min(
        site.share(lambda r: is_written(r) or r.out_of_versions), 1 if site.is_generic else site.miss_share
    )
    receiver = site.commonest(is_written) or site.commonest(lambda r: r.out_of_versions)
    if receiver is None or share < NOTICEABLE_SHARE:
        return None
    write = receiver.write
    target = f"{write.class_name}.{write.attribute}" if write else "what changes"
    fix = f"Move {target} off the class: into a global, an instance, or a list that is changed in place."
    files = (write.site.file if write else receiver.file,)
    if write and is_written(receiver):
        reason = (
            f"The class attribute {target} is written in a hot path, by {paths.describe(write.site)}. "
            "Each write drops every cache of the class."
        )
        return Diagnosis("class_written", reason, fix, share, 2 * MISS_NS, files)
    reason = (
        f"The class {receiver.name} is out of version tags: after 1,000 changes it is never cached again."
    )
    if write:
        reason += f" {target} was written {write.count:,} times by {paths.describe(write.site)}."
    return Diagnosis("out_of_versions", reason, fix, share, 2 * MISS_NS, files)


def _through_getattr(site: Evidence, version: tuple[int, ...]) -> Diagnosis | None:
    served = sum(receiver.from_getattr for receiver in site.receivers.values()) / site.executions
    if served >= NOTICEABLE_SHARE and (receiver := site.commonest(lambda r: r.from_getattr)):
        fix = f"Store {site.first.key} on the instance, in __init__ or when __getattr__ first serves it."
        if version == (3, 11):
            fix = (
                f"Store {site.first.key} on the instance in __init__, and remove __getattr__ from the class."
            )
        return Diagnosis(
            "getattr",
            f"{receiver.name}.__getattr__ serves it, after a failed lookup each time.",
            fix,
            served,
            500 if version == (3, 11) else 50,  # 3.11 raises and discards an AttributeError first.
            (receiver.file,),
        )
    share = site.share(lambda r: r.has_getattr)
    if (
        version == (3, 11)
        and share >= NOTICEABLE_SHARE
        and (receiver := site.commonest(lambda r: r.has_getattr))
    ):
        return Diagnosis(
            "defines_getattr",
            f"{receiver.name} defines __getattr__, and Python 3.11 caches no attribute of such a class.",
            "Remove __getattr__ from the class, or move to Python 3.12 or later.",
            share,
            2 * MISS_NS,
            (receiver.file,),
        )
    return None


def _touched_dict(site: Evidence, version: tuple[int, ...]) -> Diagnosis | None:
    def is_touched(receiver: Receiver) -> bool:
        if not receiver.inline or not receiver.has_dict or (receiver.own or 0) > MAX_INLINE_ATTRIBUTES:
            return False
        # Before 3.13 such a site is specialized for inline values again and again, and always misses.
        is_slow = (
            site.is_generic or site.miss_share >= NOTICEABLE_SHARE or (receiver.split and version < (3, 13))
        )
        return is_slow and receiver.lookup in ("instance", "method")

    receiver = site.commonest(is_touched)
    if version == (3, 13) or receiver is None or site.share(is_touched) < NOTICEABLE_SHARE:
        return None
    if site.class_count > 1 and site.miss_share >= NOTICEABLE_SHARE and not receiver.split:
        return None
    return Diagnosis(
        "dict_touched",
        f"The __dict__ of {receiver.name} instances was touched, which takes them off the fast path. "
        "vars(), dir(), copy, pickle and cached_property all do that.",
        "Leave __dict__ alone (use getattr and setattr), or give the class __slots__.",
        site.share(is_touched),
        files=(receiver.file, site.first.script_name),
    )


def _trivial_property(site: Evidence) -> Diagnosis | None:
    receiver = site.commonest()
    if receiver is None or receiver.lookup != "trivial property" or not site.is_generic:
        return None
    return Diagnosis(
        "property",
        f"{receiver.name}.{site.first.key} is a property that only returns another attribute.",
        "Make it a plain attribute.",
        site.share(lambda r: r.lookup == "trivial property"),
        3 * MISS_NS,
        (receiver.file,),
    )


def _mixed_numbers(site: Evidence) -> Diagnosis | None:
    numbers = {"int", "float"}
    seen = {name for receiver in site.receivers.values() for name in (receiver.name, receiver.right)}
    mixed = site.share(lambda r: {r.name, r.right} == numbers)
    share = max(site.miss_share, mixed if site.is_generic else 0.0)
    if seen != numbers or site.first.key not in _NUMERIC_KEYS or share < NOTICEABLE_SHARE:
        return None
    return Diagnosis(
        "mixed_numbers",
        "It sees mixed int and float operands, and is specialized for one kind at a time.",
        "Use floats throughout: convert the ints once, where they are made, and write constants as 2.0.",
        share,
        MISS_NS / 2,
    )


def _many_classes(site: Evidence) -> Diagnosis | None:
    if site.class_count < 2 or site.miss_share < NOTICEABLE_SHARE:
        return None
    if site.first.type == "CallIC":
        return Diagnosis(
            "many_callees", f"It calls {site.class_count} functions in turn.", None, site.miss_share
        )
    reason = f"It sees {'many' if site.class_count > 4 else 'several'} classes ({site.class_count}) in turn, "
    reason += "and its cache holds one."
    cacheable = site.share(lambda r: r.lookup in ("slot", "method") or (r.lookup == "instance" and r.inline))
    fix = None
    if site.first.type in ("LoadIC", "StoreIC") and (cacheable > 0.5 or not site.is_generic):
        fix = (
            "Use one class here, or group the objects by class, so that it sees a thousand of each in a row."
        )
    return Diagnosis("many_classes", reason, fix, site.miss_share)


def _unspecializable(site: Evidence) -> Diagnosis | None:
    if not site.is_generic:
        return None
    receiver = site.commonest()
    reason = "CPython has no specialized form for it."
    if receiver and receiver.instance_type != "class" and receiver.lookup in _OBSTACLES:
        reason = f"{reason[:-1]}: {receiver.name} {_OBSTACLES[receiver.lookup]}."
    return Diagnosis("generic", reason, None, 1.0)
