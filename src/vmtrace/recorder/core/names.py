"""Names of functions and counters. Each is made once per process, and copied once into each spool.

A code object points to its name from a slot of its own, so nothing here keeps code alive.
"""

import cython
from cython.cimports.vmtrace.recorder.core.interpreter import (
    BuiltinRef,
    CodeRef,
    CodeSlotsRef,
    DescriptorRef,
    FrameRef,
    MethodDefRef,
    Py_TYPE,
    PyDescr_TYPE,
    PyDict_GetItemString,
    PyErr_Clear,
    PyMethodDescr_Type,
    PyModule_Check,
    PyThreadState_Get,
    PyType_Check,
    PyUnicode_Check,
    Raw,
    TypeRef,
    current_frame,
    frame_code,
    frame_is_incomplete,
    frame_line,
    frame_previous,
    set_code_slot,
)
from cython.cimports.vmtrace.recorder.core.layout import (
    BLOCK_NAMES,
    LOST_NAMES,
    NAME_OTHER,
    ORIGIN_COUNTER,
    ORIGIN_LIBRARY,
    ORIGIN_MACHINERY,
    ORIGIN_NATIVE,
    ORIGIN_OWN,
    ORIGIN_STANDARD,
    ORIGIN_USER,
    BlockRef,
    Name,
    NameRef,
    NameSlots,
    Site,
    TextRef,
)
from cython.cimports.vmtrace.recorder.core.system import (
    Chars,
    Literal,
    calloc,
    fnmatch,
    free,
    i64,
    load_word,
    memcmp,
    memcpy,
    order_writes,
    rarely,
    store_word,
    strlen,
    strncmp,
    strstr,
    u32,
    u64,
)

from vmtrace.recorder.core.blocks import block_room, new_block
from vmtrace.recorder.core.dumps import block_data
from vmtrace.recorder.core.state import give_up, lock, spool, state, unlock
from vmtrace.recorder.core.tables import add_lost
from vmtrace.recorder.core.text import (
    clear_text,
    name_file,
    name_size,
    name_text,
    put,
    put_byte,
    put_c_string,
    put_escaped,
)

# In the order of their ids in layout.pxd.
FIXED_NAME_TEXTS = cython.declare(
    bytes,
    b"gc,stalled,import,compile,regex,await,blocking,python,nested,unknown,"
    b"Python_Execution,Await,Nested,GC_Minor,GC_Major,Compile_Source,Compile_Eval,Compile_Unmarshal,"
    b"Regex_Compile,Class_Create,Idle,(other),Task,loop,gil,pool,generation 0,generation 1,generation 2,"
    b"recording_stopped_early,oldest_events,oldest_records,fast_events,records_beside_fast_events,"
    b"slices_over_size_cap,slices_filtered,names_folded,calls_during_deep_recursion,"
    b"native_calls_under_another_profiler",
)
MAX_NAME_CHARACTERS = cython.declare(cython.Py_ssize_t, 500)
MAX_NAME_BYTES = cython.declare(i64, 24 << 20)
MAX_FRAMES_SEARCHED = cython.declare(cython.int, 300)


@cython.cfunc
def grow_name_slots() -> cython.void:
    """The first half is a hash table, and the second is indexed by id."""
    count: u32 = 4 * state.name_slot_count or 1024
    slots: NameSlots = cython.cast(NameSlots, calloc(2 * count + 1, cython.sizeof(NameRef)))
    if not slots:
        return
    position: u32
    for position in range(state.name_slot_count):
        while state.name_slots[position]:
            name: NameRef = state.name_slots[position]
            state.name_slots[position] = name.next
            name.next = slots[name.hash % count]
            slots[name.hash % count] = slots[count + name.id] = name
    free(state.name_slots)
    state.name_slots = slots
    state.name_slot_count = count


@cython.cfunc
def begin_name() -> TextRef:
    """Lock, and return the buffer for a name, a NUL and a file. `end_name` unlocks."""
    lock()
    return clear_text(cython.address(state.scratch))


@cython.cfunc
def end_name(origin: u32, line: u32) -> NameRef:
    text: TextRef = cython.address(state.scratch)
    put_byte(text, 0)
    code: u64 = line * 16 + origin
    position: cython.size_t
    for position in range(0, text.length, 8):
        word: u64 = 0
        if text.length - position >= 8:
            memcpy(cython.address(word), text.data + position, 8)
        else:
            memcpy(cython.address(word), text.data + position, text.length - position)
        code = (code ^ word) * cython.cast(u64, 0x2545F4914F6CDD1D)
        code ^= code >> 32
    if state.name_count >= state.name_slot_count:
        grow_name_slots()
    name: NameRef = state.name_slots[code % state.name_slot_count]
    while name and not (
        name.hash == code
        and name.length + name.file_length + 2 == text.length
        and memcmp(name_text(name), text.data, text.length) == 0
    ):
        name = name.next
    if (
        not name
        and not text.failed
        and state.name_bytes < MAX_NAME_BYTES
        and state.name_count < state.name_slot_count
    ):
        name = cython.cast(NameRef, calloc(1, cython.sizeof(Name) + text.length + 8))
        if name:
            memcpy(name_text(name), text.data, text.length)
            state.name_count += 1
            name.id = state.name_count
            name.hash = code
            name.origin = origin
            name.line = line
            name.length = strlen(text.data)
            name.file_length = text.length - name.length - 2
            name.next = state.name_slots[code % state.name_slot_count]
            state.name_slots[code % state.name_slot_count] = name
            state.name_slots[state.name_slot_count + name.id] = name
            state.name_bytes += name_size(name)
    if not name:
        name = state.fixed[NAME_OTHER]
        if state.active:
            add_lost(LOST_NAMES, 1)
    unlock()
    return name


@cython.cfunc
def name_by_id(identity: u32) -> NameRef:
    lock()
    name: NameRef = state.name_slots[state.name_slot_count + identity]
    unlock()
    return name


@cython.cfunc
def counter_name(prefix: Literal, string: Raw, origin: u32) -> NameRef:
    text: TextRef = begin_name()
    put(text, prefix)
    if string:
        put_escaped(text, string, MAX_NAME_CHARACTERS)
    put_byte(text, 0)
    return end_name(origin, 0)


@cython.cfunc
def make_fixed_names() -> None:
    for literal in FIXED_NAME_TEXTS.split(b","):
        name: NameRef = counter_name(literal, cython.NULL, ORIGIN_COUNTER)
        state.fixed[name.id] = name


@cython.cfunc
def matches_any(patterns: TextRef, name: NameRef) -> cython.bint:
    offset: cython.size_t = 0
    while offset < patterns.length:
        pattern: Chars = patterns.data + offset
        if fnmatch(pattern, name_text(name), 0) == 0 or fnmatch(pattern, name_file(name), 0) == 0:
            return True
        offset += strlen(pattern) + 1
    return False


@cython.cfunc
def copy_name_to_spool(name: NameRef) -> cython.void:
    lock()
    size: u64 = name_size(name)
    if name.session != spool.session and block_room(spool.names) < size:
        block: BlockRef = new_block(BLOCK_NAMES, max(size, 8000), 0)
        if block:
            spool.names = block
        else:
            give_up()
    if name.session != spool.session and block_room(spool.names) >= size:
        name.filtered = matches_any(cython.address(state.excluded), name) or (
            state.included.length != 0 and not matches_any(cython.address(state.included), name)
        )
        memcpy(block_data(spool.names) + spool.names.used, name, size)
        order_writes()
        spool.names.used += size
        name.session = spool.session
    unlock()


@cython.cfunc
@cython.inline
def published(name: NameRef) -> u32:
    """The id under which the spool knows the name, or 0 for no name."""
    if not name:
        return 0
    if rarely(name.session != spool.session):
        copy_name_to_spool(name)
    return name.id


@cython.cfunc
def origin_of_file(file: Chars) -> u32:
    if strncmp(file, state.own_root.data, state.own_root.length) == 0:
        return ORIGIN_OWN
    if strstr(file, b"/site-packages/") or strstr(file, b"/dist-packages/"):
        return ORIGIN_LIBRARY
    if strncmp(file, b"<frozen ", 8) == 0:
        return ORIGIN_MACHINERY
    if strncmp(file, state.standard_root.data, state.standard_root.length) == 0:
        return ORIGIN_STANDARD
    if strncmp(file, state.scripts_root.data, state.scripts_root.length) == 0:
        if not strstr(file + state.scripts_root.length, b".py"):
            return ORIGIN_LIBRARY  # A package's command, such as gunicorn, which is under every frame.
    # Text that was evaluated has no line to look at, so a caller in a file is the better site.
    return ORIGIN_LIBRARY if file[0] == 60 else ORIGIN_USER


@cython.cfunc
def name_new_code(code: Raw) -> NameRef:
    fields: CodeRef = cython.cast(CodeRef, code)
    lock()
    text: TextRef = begin_name()
    put_escaped(text, fields.co_qualname, MAX_NAME_CHARACTERS)
    put_byte(text, 0)
    file_start: cython.size_t = text.length
    put_escaped(text, fields.co_filename, MAX_NAME_CHARACTERS)
    put_byte(text, 0)
    origin: u32 = ORIGIN_USER
    if not text.failed:
        origin = origin_of_file(text.data + file_start)
        text.length -= 1
    name: NameRef = end_name(origin, fields.co_firstlineno)
    # The interpreter makes room, but its own store would not publish the name to other threads.
    if set_code_slot(code, state.code_slot, cython.NULL):
        PyErr_Clear()
    else:
        store_word(
            cython.cast(CodeSlotsRef, fields.co_extra).slots + state.code_slot,
            cython.cast(cython.size_t, name),
        )
    unlock()
    return name


@cython.cfunc
@cython.inline
def name_of_code(code: Raw) -> NameRef:
    extra: CodeSlotsRef = cython.cast(CodeSlotsRef, cython.cast(CodeRef, code).co_extra)
    if rarely(not extra or extra.size <= state.code_slot):
        return name_new_code(code)
    name: NameRef = cython.cast(NameRef, load_word(extra.slots + state.code_slot))
    return name_new_code(code) if rarely(not name) else name


@cython.cfunc
def defining_type(kind: TypeRef, definition: MethodDefRef) -> TypeRef:
    base: TypeRef = kind
    while base:
        found: Raw = PyDict_GetItemString(base.tp_dict, definition.ml_name) if base.tp_dict else cython.NULL
        is_descriptor: cython.bint = found and Py_TYPE(found) == cython.address(PyMethodDescr_Type)
        if is_descriptor and cython.cast(DescriptorRef, found).d_method == definition:
            return base
        # Built-in types may keep their dict elsewhere; a method that is not found by then is theirs.
        if not base.tp_dict:
            return base
        base = base.tp_base
    return kind


@cython.cfunc
def name_of_native(function: Raw, definition: MethodDefRef) -> NameRef:
    """`time.sleep` for a function of a module, `list.append` for a method."""
    owner: TypeRef = cython.NULL
    module: Raw = cython.NULL
    if Py_TYPE(function) == cython.address(PyMethodDescr_Type):
        owner = PyDescr_TYPE(function)
    else:
        receiver: Raw = cython.cast(BuiltinRef, function).m_self
        module = cython.cast(BuiltinRef, function).m_module
        if receiver and PyType_Check(receiver):
            owner = cython.cast(TypeRef, receiver)
        elif receiver and not PyModule_Check(receiver) and not (module and PyUnicode_Check(module)):
            owner = defining_type(Py_TYPE(receiver), definition)
    text: TextRef = begin_name()
    if owner:
        put_c_string(text, owner.tp_name)
    elif module and PyUnicode_Check(module):
        put_escaped(text, module, MAX_NAME_CHARACTERS)
    if text.length:
        put(text, b".")
    put_c_string(text, definition.ml_name)
    put_byte(text, 0)
    is_own: cython.bint = not text.failed and strncmp(text.data, b"vmtrace.", 8) == 0
    return end_name(ORIGIN_OWN if is_own else ORIGIN_NATIVE, 0)


@cython.cfunc
def site_from(frame: FrameRef) -> Site:
    """The innermost line of the user's own code; failing that, of a library; failing that, any."""
    best = cython.declare(Site)
    best.function = cython.NULL
    best.line = 0
    chosen: FrameRef = cython.NULL
    origin: u32 = ORIGIN_OWN
    searched: cython.int = 0
    while frame and origin != ORIGIN_USER and searched < MAX_FRAMES_SEARCHED:
        if not frame_is_incomplete(frame):
            name: NameRef = name_of_code(frame_code(frame))
            if name.origin < origin:
                origin = name.origin
                best.function = name
                chosen = frame
        frame = frame_previous(frame)
        searched += 1
    if chosen:
        best.line = max(frame_line(chosen), 0)  # Only for this one: it scans the code's line table.
    return best


@cython.cfunc
def called_through_library() -> cython.bint:
    """Whether an installed package's code lies between here and the user's."""
    frame: FrameRef = current_frame(PyThreadState_Get())
    searched: cython.int = 0
    while frame and searched < MAX_FRAMES_SEARCHED:
        if not frame_is_incomplete(frame):
            origin: u32 = name_of_code(frame_code(frame)).origin
            if origin <= ORIGIN_LIBRARY:
                return origin == ORIGIN_LIBRARY
        frame = frame_previous(frame)
        searched += 1
    return False


@cython.cfunc
def user_site() -> Site:
    return site_from(current_frame(PyThreadState_Get()))
