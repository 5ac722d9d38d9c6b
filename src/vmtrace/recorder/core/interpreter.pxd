# What the core uses of CPython. `Raw` is a borrowed reference, on which nothing here raises.

from libc.stdint cimport uintptr_t

from vmtrace.recorder.core.system cimport Address, Chars, Literal, u32

cdef extern from "Python.h":
    ctypedef struct PyObject:
        pass

ctypedef PyObject* Raw
ctypedef PyObject** RawArray
ctypedef Raw (*Vectorcall)(Raw, RawArray, size_t, Raw) noexcept
ctypedef Raw (*TupleCall)(Raw, Raw, Raw) noexcept

cdef extern from "Python.h":
    ctypedef Address MethodEntry "PyCFunction"
    ctypedef struct PyMethodDef:
        Literal ml_name
        MethodEntry ml_meth
        int ml_flags
    ctypedef struct PyTypeObject:
        Literal tp_name
        PyTypeObject* tp_base
        Raw tp_dict
    ctypedef struct PyCFunctionObject:
        PyMethodDef* m_ml
        Raw m_self
        Raw m_module
        Address vectorcall
    ctypedef struct PyMethodDescrObject:
        PyMethodDef* d_method
        Address vectorcall
    ctypedef struct PyCodeObject:
        Raw co_name
        Raw co_qualname
        Raw co_filename
        int co_firstlineno
        int co_flags
        Address co_extra
    ctypedef struct PyThreadState:
        Address interp
        Address c_profilefunc
        unsigned long native_thread_id
    int PY_VERSION_HEX
    int METH_COEXIST
    int METH_KEYWORDS
    int METH_VARARGS
    int CO_GENERATOR
    int CO_COROUTINE
    int CO_ASYNC_GENERATOR
    int PyTrace_CALL
    int PyTrace_RETURN
    int PyTrace_C_CALL
    int PyTrace_C_RETURN
    int PyTrace_C_EXCEPTION
    Raw Py_None
    Raw Py_True
    Raw Py_False
    PyTypeObject PyMethodDescr_Type
    PyTypeObject PyFunction_Type
    bint PyObject_TypeCheck(Raw value, PyTypeObject* kind)
    bint PyCallable_Check(Raw value)
    bint PyUnicode_CheckExact(Raw value)
    bint PyBytes_CheckExact(Raw value)
    bint PyFloat_CheckExact(Raw value)
    bint PyLong_CheckExact(Raw value)
    double PyFloat_AS_DOUBLE(Raw value)
    Chars PyOS_double_to_string(double number, char format, int precision, int flags, int* kind)
    void PyMem_Free(Address memory)
    Py_ssize_t PyObject_Hash(Raw value)
    PyTypeObject* Py_TYPE(Raw value)
    PyTypeObject* PyDescr_TYPE(Raw descriptor)
    Py_ssize_t Py_REFCNT(Raw value)
    void PyType_Modified(PyTypeObject* kind)
    Raw Py_NewRef(Raw value)
    void Py_XDECREF(Raw value)
    bint PyUnicode_Check(Raw value)
    bint PyCode_Check(Raw value)
    bint PyCFunction_Check(Raw value)
    bint PyType_Check(Raw value)
    bint PyModule_Check(Raw value)
    bint PyCoro_CheckExact(Raw value)
    Py_ssize_t PyUnicode_GET_LENGTH(Raw text)
    int PyUnicode_KIND(Raw text)
    Address PyUnicode_DATA(Raw text)
    u32 PyUnicode_READ(int kind, Address data, Py_ssize_t index)
    int PyUnicode_CompareWithASCIIString(Raw text, Literal other)
    Py_ssize_t PyVectorcall_NARGS(size_t count)
    Py_ssize_t PyTuple_GET_SIZE(Raw values)
    Raw PyObject_Vectorcall(Raw function, RawArray arguments, size_t count, Raw keywords)
    Raw PyDict_GetItem(Raw mapping, Raw key)
    Raw PyDict_GetItemString(Raw mapping, Literal key)
    bint PyDict_Next(Raw mapping, Py_ssize_t* position, RawArray key, RawArray value)
    long long PyLong_AsLongLongAndOverflow(Raw number, int* overflow)
    Raw PyImport_GetModuleDict()
    Raw PyContextVar_Set(Raw variable, Raw value)
    int PyContextVar_Get(Raw variable, Raw default, RawArray value)
    object PyContext_CopyCurrent()
    bint PyGC_Disable()
    bint PyGC_Enable()
    object PyContextVar_New(Literal name, Raw default)
    object PyMethod_New(object function, object instance)
    void PyErr_Clear()
    void PyErr_Fetch(RawArray kind, RawArray value, RawArray traceback)
    void PyErr_Restore(Raw kind, Raw value, Raw traceback)
    PyThreadState* PyThreadState_Get()
    PyThreadState* PyInterpreterState_ThreadHead(Address interpreter)
    PyThreadState* PyThreadState_Next(PyThreadState* state)
    unsigned long PyThread_get_thread_native_id()
    int Py_AtExit(Address function)
    Address _PyInterpreterState_GetEvalFrameFunc(Address interpreter)
    void _PyInterpreterState_SetEvalFrameFunc(Address interpreter, Address function)

cdef extern from "frames.h":
    ctypedef struct _PyInterpreterFrame:
        pass
    ctypedef struct CodeSlots:
        Py_ssize_t size
        uintptr_t slots[1]
    bint FREE_THREADED
    _PyInterpreterFrame* current_frame(PyThreadState* state)
    _PyInterpreterFrame* coroutine_frame(Raw coroutine)
    _PyInterpreterFrame* frame_previous(_PyInterpreterFrame* frame)
    Raw frame_code(_PyInterpreterFrame* frame)
    int frame_line(_PyInterpreterFrame* frame)
    bint frame_is_incomplete(_PyInterpreterFrame* frame)
    bint frame_is_generator(_PyInterpreterFrame* frame)
    bint coroutine_is_waiting(Raw coroutine)
    int frame_progress(_PyInterpreterFrame* frame)
    bint at_recursion_limit(PyThreadState* state)
    void set_profile_function(PyThreadState* state, Address function)
    Py_ssize_t request_code_slot()
    int set_code_slot(Raw code, Py_ssize_t index, Address value)
    int watch_code(Address callback)
    int unwatch_code(int watcher)
    void stop_the_world()
    void start_the_world()
    void make_callable(object kind, Py_ssize_t entry_offset, bint binds)

ctypedef PyMethodDef* MethodDefRef
ctypedef PyTypeObject* TypeRef
ctypedef PyCFunctionObject* BuiltinRef
ctypedef PyMethodDescrObject* DescriptorRef
ctypedef PyCodeObject* CodeRef
ctypedef PyThreadState* ThreadStateRef
ctypedef _PyInterpreterFrame* FrameRef
ctypedef CodeSlots* CodeSlotsRef
ctypedef Raw (*FrameEvaluator)(ThreadStateRef, FrameRef, int) noexcept
