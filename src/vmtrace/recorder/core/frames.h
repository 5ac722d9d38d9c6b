/* Shims for the interpreter's frames, whose layout is fixed within a minor version. */
#ifndef Py_BUILD_CORE
#define Py_BUILD_CORE 1
#endif
#if PY_VERSION_HEX >= 0x030E0000
#include "internal/pycore_frame.h"
#include "internal/pycore_interpframe.h"
#define frame_code(frame) ((PyObject *)_PyFrame_GetCode(frame))
#else
#include "internal/pycore_frame.h"
#if PY_VERSION_HEX >= 0x030D0000
#define frame_code(frame) ((frame)->f_executable)
#else
#define frame_code(frame) ((PyObject *)(frame)->f_code)
#endif
#endif

#if PY_VERSION_HEX >= 0x030D0000
#define current_frame(state) ((state)->current_frame)
#else
#define current_frame(state) ((state)->cframe->current_frame)
#endif
#define coroutine_frame(coroutine) ((_PyInterpreterFrame *)&((PyCoroObject *)(coroutine))->cr_iframe)
#define coroutine_is_waiting(coroutine) (((PyCoroObject *)(coroutine))->cr_frame_state < FRAME_EXECUTING)
#define frame_previous(frame) ((frame)->previous)

#if PY_VERSION_HEX >= 0x030C0000
#define frame_is_incomplete(frame) ((frame)->owner > FRAME_OWNED_BY_FRAME_OBJECT || _PyFrame_IsIncomplete(frame))
#define frame_line PyUnstable_InterpreterFrame_GetLine
#define request_code_slot() PyUnstable_Eval_RequestCodeExtraIndex(NULL)
#define set_code_slot PyUnstable_Code_SetExtra
#define frame_is_generator(frame) 0
#define frame_progress(frame) 0
#define at_recursion_limit(state) 0
#define set_profile_function(state, function) ((void)0)
#define watch_code(callback) PyCode_AddWatcher((PyCode_WatchCallback)(callback))
#define unwatch_code PyCode_ClearWatcher
#else
#define frame_is_incomplete _PyFrame_IsIncomplete
#define frame_line(frame) PyCode_Addr2Line((frame)->f_code, _PyInterpreterFrame_LASTI(frame) * 2)
#define request_code_slot() _PyEval_RequestCodeExtraIndex(NULL)
#define set_code_slot _PyCode_SetExtra
#define frame_is_generator(frame) ((frame)->owner == FRAME_OWNED_BY_GENERATOR)
#define frame_progress(frame) (_PyInterpreterFrame_LASTI(frame) - (frame)->f_code->_co_firsttraceable)
#define at_recursion_limit(state) ((state)->recursion_remaining <= 0)
#define set_profile_function(state, function) ((state)->c_profilefunc = (Py_tracefunc)(function), \
    (state)->cframe->use_tracing = !(state)->tracing && ((state)->c_profilefunc || (state)->c_tracefunc) ? 255 : 0)
#define watch_code(callback) (-1)
#define unwatch_code(id) 0
#endif

/* What co_extra points to. CPython keeps the declaration private; `start` checks it. */
typedef struct { Py_ssize_t size; uintptr_t slots[1]; } CodeSlots;

#ifdef Py_GIL_DISABLED
#include "internal/pycore_pystate.h"
#define FREE_THREADED 1
#define stop_the_world() _PyEval_StopTheWorld(PyInterpreterState_Get())
#define start_the_world() _PyEval_StartTheWorld(PyInterpreterState_Get())
#else
#define FREE_THREADED 0
#define stop_the_world() ((void)0)
#define start_the_world() ((void)0)
#endif

static inline void make_callable(PyObject *class, Py_ssize_t entry_offset, int binds) {
    PyTypeObject *type = (PyTypeObject *)class;
    type->tp_vectorcall_offset = entry_offset;
    type->tp_call = PyVectorcall_Call;
    type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL | (binds ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0);
}
