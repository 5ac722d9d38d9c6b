/* Shims for the collector's tracer. */
#include <poll.h>

#if PY_VERSION_HEX >= 0x030D0000
#define is_finalizing Py_IsFinalizing
#else
#define is_finalizing _Py_IsFinalizing
#endif

#if PY_VERSION_HEX >= 0x030E0000
#define report_callback_error(it) PyErr_FormatUnraisable("Exception ignored while calling GC callback %R", it)
#else
#define report_callback_error PyErr_WriteUnraisable
#endif

#define set_traverse(object, function) (Py_TYPE(object)->tp_traverse = (traverseproc)(function))
#define prefetch_neighbours(at) (__builtin_prefetch((char *)(at) + 512), __builtin_prefetch((char *)(at) - 512))
#define stderr_has_room() (poll(&(struct pollfd){2, POLLOUT, 0}, 1, 0) > 0)
