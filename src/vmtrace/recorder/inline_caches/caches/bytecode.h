/* Fields of code objects and frames, and the hooks that report code as it comes and goes. */
#include "internal/pycore_frame.h"
#if PY_VERSION_HEX >= 0x030E0000
#include "internal/pycore_interpframe_structs.h"
#endif

/* An instruction that has an inline cache, as it was last seen. */
typedef struct {
    uint32_t offset, argument, version;
    uint16_t counter;
    uint8_t plain, opcode, kind, state, transitions, moves;
} Cache, *CacheRef;

#define AS_CODE(address) ((PyCodeObject *)(address))
#define live_units(code) ((uint16_t *)AS_CODE(code)->co_code_adaptive)
#define unit_count(code) Py_SIZE(AS_CODE(code))
#define plain_bytecode(code) PyCode_GetCode((PyCodeObject *)(code))
#define opcode_at(units, index) (((uint8_t *)((units) + (index)))[0])
#define argument_at(units, index) (((uint8_t *)((units) + (index)))[1])
#define words_at(units, index) ((uint64_t)(units)[index] | (uint64_t)(units)[(index) + 1] << 16)

#define INNER(frame) (((PyFrameObject *)(frame))->f_frame)
#define frame_code(frame) ((PyObject *)PyFrame_GetCode((PyFrameObject *)(frame)))
#define frame_line(frame) PyFrame_GetLineNumber((PyFrameObject *)(frame))
#define frame_offset(frame) PyFrame_GetLasti((PyFrameObject *)(frame))
#define frame_globals(frame) Py_NewRef(INNER(frame)->f_globals)
#define local_count(code) (AS_CODE(code)->co_nlocalsplus)
#define raw_slot(frame, index) (((size_t *)INNER(frame)->localsplus)[index])
/* From 3.14 the low bits of a slot are tags. 3 marks a small integer of the interpreter's own. */
#define slot_address(frame, index) ((raw_slot(frame, index) & 3) == 3 ? 0 : raw_slot(frame, index) & ~(size_t)3)

/* The slots in use while an instruction is being reported, or -1 where the interpreter does not save that. */
#if PY_VERSION_HEX >= 0x030E0000
#define saved_height(frame) (INNER(frame)->stackpointer - INNER(frame)->localsplus)
#elif PY_VERSION_HEX >= 0x030C0000
#define saved_height(frame) (-1)
#else
#define saved_height(frame) (INNER(frame)->stacktop)
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define executor_slots(code) (AS_CODE(code)->co_executors ? AS_CODE(code)->co_executors->size : 0)
#define executor_at(code, index) object_at(AS_CODE(code)->co_executors->executors[index])
#else
#define executor_slots(code) 0
#define executor_at(code, index) object_at(0)
#endif

#if PY_VERSION_HEX >= 0x030C0000
#define add_code_watcher(callback) PyCode_AddWatcher((PyCode_WatchCallback)(callback))
#define remove_code_watcher PyCode_ClearWatcher
#define request_extra(release) PyUnstable_Eval_RequestCodeExtraIndex((freefunc)(release))
#define GET_EXTRA PyUnstable_Code_GetExtra
#define SET_EXTRA PyUnstable_Code_SetExtra
#else
#define add_code_watcher(callback) (-1)
#define remove_code_watcher(watcher) 0
#define request_extra(release) _PyEval_RequestCodeExtraIndex((freefunc)(release))
#define GET_EXTRA _PyCode_GetExtra
#define SET_EXTRA _PyCode_SetExtra
#endif
#define set_extra(code, index, value) SET_EXTRA((PyObject *)(code), index, (void *)(value))

static inline size_t get_extra(PyObject *code, Py_ssize_t index) {
    void *extra = NULL;
    GET_EXTRA(code, index, &extra);
    return (size_t)extra;
}

/* Lend a code object that is being freed one reference, and keep any exception that is in flight. */
static inline void call_on_dying(void *function, size_t code, PyObject *argument) {
    PyObject *kind, *value, *traceback;
    PyErr_Fetch(&kind, &value, &traceback);
    Py_SET_REFCNT((PyObject *)code, Py_REFCNT((PyObject *)code) + 1);
    ((void (*)(PyObject *))function)(argument);
    Py_SET_REFCNT((PyObject *)code, Py_REFCNT((PyObject *)code) - 1);
    PyErr_Restore(kind, value, traceback);
}
