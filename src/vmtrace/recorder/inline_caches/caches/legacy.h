/* What 3.11 needs in place of sys.monitoring and of PyUnstable_GC_VisitObjects. */
#if PY_VERSION_HEX < 0x030C0000
#undef _PyGC_FINALIZED
#include "internal/pycore_interp.h"
#include "internal/pycore_pystate.h"

#define tracer_of(thread) ((size_t)AS_THREAD(thread)->c_tracefunc)
#define trace_opcodes(frame, on) (((PyFrameObject *)(frame))->f_trace_opcodes = (on))

static inline void set_tracer(size_t thread, void *tracer) {
    if (!AS_THREAD(thread)->cframe) return;
    AS_THREAD(thread)->c_tracefunc = (Py_tracefunc)tracer;
    _PyThreadState_UpdateTracingState(AS_THREAD(thread));
}

static inline void visit_ring(PyGC_Head *head, void *visit) {
    for (PyGC_Head *node = _PyGCHead_NEXT(head); node != head; node = _PyGCHead_NEXT(node))
        if (PyFunction_Check((PyObject *)(node + 1))) ((int (*)(void *, void *))visit)(node + 1, NULL);
}

static inline void visit_objects(void *visit, int young_only) {
    struct _gc_runtime_state *gc = &PyInterpreterState_Get()->gc;
    if (gc->generation0 != &gc->generations[0].head || gc->collecting) return;
    for (int age = 0; age < NUM_GENERATIONS - young_only; age++) visit_ring(&gc->generations[age].head, visit);
    if (!young_only) visit_ring(&gc->permanent_generation.head, visit);
}
#else
#define tracer_of(thread) 0
#define trace_opcodes(frame, on) ((void)0)
#define set_tracer(thread, tracer) ((void)0)
#define visit_objects(visit, young_only) PyUnstable_GC_VisitObjects((gcvisitobjects_t)(visit), NULL)
#endif
