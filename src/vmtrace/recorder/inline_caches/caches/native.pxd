# Addresses are size_t wherever holding a reference would keep the program's objects alive.

cdef extern from "Python.h":
    ctypedef void *PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock lock)
    int PyThread_acquire_lock_timed(PyThread_type_lock lock, long long microseconds, int interruptible) nogil
    void PyThread_release_lock(PyThread_type_lock lock)
    unsigned long PyThread_get_thread_native_id()
    void *PyMem_Realloc(void *memory, size_t size)
    void PyMem_Free(void *memory)
    int PyGC_Disable()
    int PyGC_Enable()
    bint PyCode_Check(object o)
    bint PyFunction_Check(object o)
    bint PyMethod_Check(object o)
    bint PyModule_Check(object o)
    bint PyType_Check(object o)
    bint PyUnicode_Check(object o)
    str PyUnicode_FromObject(object o)
    object PyObject_GenericGetAttr(object o, object name)
    object PyWeakref_NewRef(object o, object callback)
    int PyCompile_OpcodeStackEffectWithJump(int opcode, int argument, int jump)

cdef extern from "objects.h":
    size_t address_of(object o)
    object object_at(size_t address)
    unsigned int version_tag(object cls)
    object base_of(object cls)
    object mro_of(object cls)
    object name_of(object cls)
    str full_name_of(object cls)
    bint is_mutable(object cls)
    bint is_out_of_versions(object cls)
    bint starts_inline(object cls)
    Py_ssize_t slot_count(object cls)
    Py_ssize_t shared_key_count(object cls)
    dict namespace_of(object cls)
    bint is_descriptor(object o)
    bint is_function_at(size_t address)
    object function_code(object function)
    bint shares_keys(object namespace)
    size_t keys_stamp(object namespace)
    size_t instance_dict(object o)
    size_t setter_of(object cls)
    void replace_setter(object cls, size_t setter)
    size_t wrapped_by(object o)
    void replace_wrapped(object o, size_t setter)
    int call_setter(size_t setter, object cls, object name, void *value) except -1

cdef extern from "bytecode.h":
    ctypedef struct Cache:
        unsigned int offset
        unsigned int argument
        unsigned int version
        unsigned short counter
        unsigned char plain
        unsigned char opcode
        unsigned char kind
        unsigned char state
        unsigned char transitions
        unsigned char moves
    ctypedef Cache *CacheRef

    unsigned short *live_units(size_t code)
    Py_ssize_t unit_count(size_t code)
    bytes plain_bytecode(object code)
    int opcode_at(unsigned short *units, Py_ssize_t index)
    int argument_at(unsigned short *units, Py_ssize_t index)
    unsigned int words_at(unsigned short *units, Py_ssize_t index)
    void call_on_dying(void *function, size_t code, object argument)
    object frame_globals(object frame)
    int local_count(object code)
    size_t slot_address(object frame, Py_ssize_t index)
    Py_ssize_t saved_height(object frame)
    int executor_slots(size_t code)
    object executor_at(size_t code, int index)
    int add_code_watcher(void *callback)
    int remove_code_watcher(int watcher) except -1
    Py_ssize_t request_extra(void *release)
    int set_extra(size_t code, Py_ssize_t index, size_t value) except -1
    size_t get_extra(object code, Py_ssize_t index)
    object frame_code(object frame)
    int frame_line(object frame)
    int frame_offset(object frame)

cdef extern from "running.h":
    size_t first_thread()
    size_t next_thread(size_t thread)
    size_t this_thread()
    bint in_main_interpreter()
    bint is_only_interpreter()
    object frame_of(size_t thread)
    long long wall_ns()
    long long process_cpu_ns() nogil
    long long thread_cpu_ns()
    size_t start_thread(void *body, object argument)
    void join_thread(size_t thread, unsigned long *native_id) nogil
    int call_soon_on_main_thread(void *callback)

cdef extern from "legacy.h":
    size_t tracer_of(size_t thread)
    void set_tracer(size_t thread, void *tracer)
    void trace_opcodes(object frame, bint on)
    void visit_objects(void *visit, bint young_only)
