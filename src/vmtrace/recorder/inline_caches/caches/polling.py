"""Turning changes in a code object's bytes into transitions, suspects and optimization events.

A hit changes nothing. A miss lowers the site's counter, and so does each run of a site that could not be
specialized. So a site whose cache moves from poll to poll is a suspect, whatever its opcode says.
"""

import cython
from cython.cimports.vmtrace.recorder.inline_caches.caches import native

from vmtrace.recorder.inline_caches import opcodes
from vmtrace.recorder.inline_caches.caches.bytecode import (
    ARITHMETIC,
    CALL,
    COMPARE,
    GLOBAL,
    KEYED_LOAD,
    PLAIN,
    STORE,
    key_of,
)
from vmtrace.recorder.inline_caches.caches.classes import tags
from vmtrace.recorder.inline_caches.caches.codes import Watched, codes
from vmtrace.recorder.inline_caches.caches.output import output
from vmtrace.recorder.inline_caches.caches.records import (
    Describer,
    add_optimization,
    add_transition,
    map_members,
)
from vmtrace.recorder.inline_caches.caches.suspects import suspects

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

IS_SPECIALIZED = cython.declare(bytes, opcodes.IS_SPECIALIZED)
ENTER_EXECUTOR = cython.declare(cython.int, opcodes.OPCODES.get("ENTER_EXECUTOR", -1))
BACKOFF_MASK = cython.declare(cython.int, opcodes.BACKOFF_MASK)
FRESH_COUNTER = cython.declare(cython.int, opcodes.FRESH_COUNTER)
WARM_UP_BACKOFF = cython.declare(cython.int, 1)
# The backoff with which 3.11 waits to specialize a site again. It means no failure.
WAITING_BACKOFF = cython.declare(cython.int, 5 if opcodes.HAS_ADAPTIVE_FORMS else -1)
# A thrashing site would add a transition at every poll. After these, its samples tell the rest.
MAX_TRANSITIONS = cython.declare(cython.int, 8)
_NUMERIC_OPERATORS = {opcodes.OPERATORS.index(symbol) for symbol in ("+", "-", "*", "+=", "-=", "*=")}


@cython.final
@cython.cclass
class Poll:
    """Compares one code object with how it was last seen."""

    is_baseline: cython.bint
    """What happened before the recording began is not recorded."""
    hooked_names: Any
    code: Any
    describer: Describer | None
    specialized: cython.int
    despecialized: cython.int
    why: Any

    @cython.cfunc
    def look_at(self, watched: Watched) -> cython.bint:
        """Whether anything had changed."""
        if watched.is_ignored:
            return False
        changed = watched.has_changed()
        if changed:
            self.code = native.object_at(watched.code)
            try:
                self.compare_caches(watched)
            finally:
                self.code = self.describer = None
        if watched.executors is not None or native.executor_slots(watched.code):
            compare_executors(watched, self.is_baseline)
        watched.polled_at = suspects.tick
        watched.polled_ns = suspects.total_ns
        return changed

    @cython.cfunc
    def compare_caches(self, watched: Watched) -> cython.void:
        if not watched.caches:
            watched.decode()
        self.specialized = self.despecialized = 0
        self.why = None
        units = native.live_units(watched.code)
        in_use: cython.bint = False
        index: cython.int
        for index in range(watched.cache_count):
            cache = cython.address(watched.caches[index])
            if self.compare_cache(cache, units) and is_worth_sampling(cache):
                suspects.stir(watched, index)
            in_use |= cache.state != ord("0") or cache.moves != 0
        if not in_use and not native.executor_slots(watched.code):
            watched.drop_caches()  # Most code runs once.
        add_optimization("Specialize", self.code, self.specialized, None)
        add_optimization("Despecialize", self.code, self.despecialized, self.why)

    @cython.cfunc
    def compare_cache(self, cache: native.CacheRef, units: cython.p_ushort) -> cython.bint:
        """Whether the site has missed or run unspecialized since the last poll."""
        opcode: cython.int = native.opcode_at(units, cache.offset)
        if opcode == ENTER_EXECUTOR:  # The JIT put it over the site's own opcode, and keeps that.
            slot: cython.int = native.argument_at(units, cache.offset)
            opcode = native.executor_at(native.address_of(self.code), slot).get_opcode()
        counter: cython.int = units[cache.offset + 1]
        if opcode != cache.plain and (PLAIN[opcode] != cache.plain or is_instrumented(opcode)):
            return False
        was_in_use: cython.bint = cache.state != ord("0")
        moved: cython.bint = counter != cache.counter
        if IS_SPECIALIZED[opcode]:
            version = native.words_at(units, cache.offset + 2) if cache.kind <= GLOBAL else 0
            if not was_in_use or cache.state == ord("G"):
                self.specialized += self.change(cache, ord("1"), opcode, version, None)
            elif (opcode != cache.opcode or version != cache.version) and cache.kind != CALL:
                moved = True
                self.respecialized(cache, opcode, version)
            cache.opcode = opcode
            cache.version = version
        elif counter & BACKOFF_MASK == WAITING_BACKOFF:
            was_in_use = True
        elif counter & BACKOFF_MASK == WARM_UP_BACKOFF or not counter:
            return False  # Not yet warm, or reset by a burst.
        elif cache.kind == CALL or (cache.kind == KEYED_LOAD and not opcodes.HAS_MONITORING):
            return False  # Our own hooks keep calls from being specialized, and on 3.11 those of __getitem__.
        elif cache.state in (ord("0"), ord("1"), ord("^")) and not self.is_hooked(cache):
            recorded = self.change(cache, ord("G"), 0, 0, None)
            if recorded and was_in_use:
                self.despecialized += 1
                self.why = "cannot be specialized"
        cache.counter = counter
        return moved and (
            was_in_use or cache.state == ord("G") or (cache.state == ord("1") and counter != FRESH_COUNTER)
        )

    @cython.cfunc
    def is_hooked(self, cache: native.CacheRef) -> cython.bint:
        """A method that the recorder has replaced is generic through no fault of the program's."""
        return cache.kind <= STORE and key_of(self.code, cache) in self.hooked_names

    @cython.cfunc
    def respecialized(self, cache: native.CacheRef, opcode: cython.int, version: cython.uint) -> cython.void:
        if cache.transitions >= MAX_TRANSITIONS or cache.state in (ord("P"), ord("N")):
            return
        state: cython.int = ord("^")
        if cache.kind == GLOBAL or (holds_module(opcode) and holds_module(cache.opcode)):
            reason = "globals added or deleted"
        elif cache.kind > GLOBAL:
            state, reason = ord("P"), "other operand types"
        elif version == cache.version:
            reason = "instance layout changed"
        else:
            before = None if holds_module(cache.opcode) else tags.class_of(cache.version)
            if before is not None and native.version_tag(before) == cache.version:
                state, reason = ord("P"), "another class"
            else:
                reason = "class changed" if before is not None else "class changed or gone"
        if self.change(cache, state, opcode, version, reason):
            self.despecialized += 1
            self.why = reason

    @cython.cfunc
    def change(
        self,
        cache: native.CacheRef,
        state: cython.int,
        opcode: cython.int,
        version: cython.uint,
        reason: Any,
    ) -> cython.bint:
        """Move a site to a new state. Whether that was recorded."""
        recorded: cython.bint = False
        if cache.transitions < MAX_TRANSITIONS and not self.is_baseline:
            cache.transitions += 1
            recorded = output.admits(cache.state == ord("0"))
        if recorded:
            if self.describer is None:
                self.describer = Describer(self.code)
            more = f',"specialization":"{opcodes.NAMES[opcode]}"' if opcode else ""
            if opcode and cache.kind <= STORE:
                more += receiver_members(opcode, version)
            if reason is not None:
                more += f',"reason":"{reason}"'
            add_transition(self.describer.site(cache), cache, state, more)
        cache.state = state
        return recorded


poll = cython.declare(Poll, Poll())


@cython.cfunc
def is_instrumented(opcode: cython.int) -> cython.bint:
    return not IS_SPECIALIZED[opcode] and WAITING_BACKOFF < 0


@cython.cfunc
def holds_module(opcode: cython.int) -> cython.bint:
    """Such a cache has the version of a module's keys where others have a class's."""
    return opcodes.NAMES[opcode].endswith("_MODULE")


@cython.cfunc
def is_worth_sampling(cache: native.CacheRef) -> cython.bint:
    """Most generic operators and subscripts have no specialized form at all, whatever their operands."""
    if cache.state != ord("G") or cache.kind <= GLOBAL or cache.kind == COMPARE:
        return True
    return cache.kind == ARITHMETIC and cache.argument in _NUMERIC_OPERATORS


@cython.cfunc
def receiver_members(opcode: cython.int, version: cython.uint) -> str:
    """What a specialized attribute access gives away about its receiver."""
    if holds_module(opcode):
        return ',"dict":1,"instanceType":"module"'
    name: str = opcodes.NAMES[opcode]
    cls = tags.class_of(version)
    text = map_members(cls, version)
    if "_CLASS" in name:
        return text + ',"instanceType":"class"'
    if name.endswith(("_WITH_HINT", "_WITH_DICT")):
        text += ',"dict":1'
    elif cls is not None and name.endswith(("_VALUE", "_VALUES", "_SLOT", "_NO_DICT")):
        own: cython.Py_ssize_t = native.shared_key_count(cls) + native.slot_count(cls)
        text += f',"dict":0,"own":{own}'
    if cls is None:
        return text
    return text + (',"instanceType":"instance"' if native.is_mutable(cls) else ',"instanceType":"native"')


@cython.cfunc
def compare_executors(watched: Watched, quietly: cython.bint) -> cython.void:
    """Holding the executors keeps a new one from passing for an old one at the same address."""
    before = watched.executors or []
    slots = [native.executor_at(watched.code, i) for i in range(native.executor_slots(watched.code))]
    now = [executor for executor in slots if executor is not None]
    watched.executors = now or None  # type: ignore[assignment]
    if now:
        codes.warm(watched)  # Stay hot, so that an invalidation is dated and a burst's own is known as such.
    if now != before and not quietly:
        code = native.object_at(watched.code)
        created = len([executor for executor in now if executor not in before])
        add_optimization("InvalidateExecutor", code, len([e for e in before if e not in now]), None)
        add_optimization("CreateExecutor", code, created, None)
        if created:  # So it is running, though compiled loops seldom give up the GIL and may not be caught.
            watched.on_top_at = suspects.tick
            watched.on_top_count = 2
            suspect_every_site(watched)


@cython.cfunc
def suspect_every_site(watched: Watched) -> cython.void:
    """Compiled loops do not count their misses, so polling cannot tell which of their sites are restless."""
    index: cython.int
    for index in range(watched.cache_count):
        cache = cython.address(watched.caches[index])
        is_hidden = not PLAIN[native.opcode_at(native.live_units(watched.code), cache.offset)]
        if (is_hidden or cache.state != ord("0")) and cache.kind != CALL and is_worth_sampling(cache):
            suspects.stir(watched, index)
