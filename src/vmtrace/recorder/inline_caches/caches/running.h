/* The interpreter's threads, the poller's own thread, and clocks. */
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>
#include <sys/syscall.h>

#define AS_THREAD(address) ((PyThreadState *)(address))
#define first_thread() ((size_t)PyInterpreterState_ThreadHead(PyInterpreterState_Get()))
#define next_thread(thread) ((size_t)PyThreadState_Next(AS_THREAD(thread)))
#define this_thread() ((size_t)PyThreadState_Get())
#define in_main_interpreter() (PyInterpreterState_Get() == PyInterpreterState_Main())
#define is_only_interpreter() (!PyInterpreterState_Next(PyInterpreterState_Head()))
#define OR_NONE(o) ((o) ? (PyObject *)(o) : Py_NewRef(Py_None))

static inline PyObject *frame_of(size_t thread) {
#if PY_VERSION_HEX < 0x030C0000
    if (!AS_THREAD(thread)->cframe) Py_RETURN_NONE; /* 3.11 lists a thread before it is set up. */
#endif
    PyFrameObject *frame = PyThreadState_GetFrame(AS_THREAD(thread));
    return OR_NONE(frame);
}

static inline long long read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}
#define wall_ns() read_clock(CLOCK_MONOTONIC)
#define process_cpu_ns() read_clock(CLOCK_PROCESS_CPUTIME_ID)
#define thread_cpu_ns() read_clock(CLOCK_THREAD_CPUTIME_ID)

/* The new thread blocks every signal, so that each still reaches a thread of the program's. */
static inline size_t start_thread(void *body, PyObject *argument) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failed = pthread_create(&thread, NULL, (void *(*)(void *))body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failed ? 0 : (size_t)thread;
}

/* Linux lists a thread for a moment after it was joined, and os.fork() warns if it sees two. */
static inline void join_thread(size_t thread, unsigned long *native_id) {
    pthread_join((pthread_t)thread, NULL);
#ifdef SYS_tgkill
    for (int tries = 0; tries < 1000 && !syscall(SYS_tgkill, getpid(), *native_id, 0); tries++) usleep(50);
#endif
}
#define call_soon_on_main_thread(callback) Py_AddPendingCall((int (*)(void *))(callback), NULL)
