/* Shims for the clock, threads and atomics. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/resource.h>
#include <unistd.h>

#if defined(__x86_64__)
#define cycle_counter() ((int64_t)__builtin_ia32_rdtsc())
#define CYCLE_CLOCK_SOURCE "tsc"
#else
#define cycle_counter() ((int64_t)0)
#define CYCLE_CLOCK_SOURCE "none"
#endif

#ifdef __GLIBC__
#define THREAD_LOCAL static __thread __attribute__((tls_model("initial-exec")))
#else
#define THREAD_LOCAL static __thread
#endif

typedef struct { void *thread; uint32_t session, joined, muted; int hook_depth; char *stack_floor; } Local;
THREAD_LOCAL Local this_thread;

/* For what one thread writes while others, with no GIL and no lock, read it. */
typedef _Atomic int64_t shared_i64;
typedef _Atomic uint32_t shared_u32;
typedef _Atomic double shared_double;

#define thread_token() ((uintptr_t)&this_thread)
#define stack_pointer() ((char *)__builtin_frame_address(0))
#define load_word(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define store_word(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#define order_writes() __atomic_thread_fence(__ATOMIC_RELEASE)
#define rarely(condition) __builtin_expect(!!(condition), 0)

/* A write past RLIMIT_FSIZE raises SIGXFSZ, and one that a full disk cuts short sets no errno. */
static inline int write_whole(int descriptor, const void *data, int64_t size, int64_t offset) {
    struct rlimit limit;
    errno = EFBIG;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && (rlim_t)(offset + size) > limit.rlim_cur) return 0;
    errno = ENOSPC;
    return pwrite(descriptor, data, size, offset) == size;
}

#ifdef __linux__
static inline int64_t voluntary_switches(void) {
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) ? -1 : usage.ru_nvcsw;
}
static inline int own_cpu_clock(void) {
    clockid_t clock;
    return pthread_getcpuclockid(pthread_self(), &clock) ? CLOCK_THREAD_CPUTIME_ID : clock;
}
static inline char *stack_limit(void) {
    pthread_attr_t attributes; void *low; size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes)) return NULL;
    pthread_attr_getstack(&attributes, &low, &size);
    pthread_attr_destroy(&attributes);
    return low;
}
static inline int64_t milliseconds_since_data(int descriptor) {
    struct tcp_info info; socklen_t size = sizeof info;
    return getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &size) ? 0 : info.tcpi_last_data_recv;
}
#else
#define milliseconds_since_data(descriptor) ((int64_t)0)
#define voluntary_switches() ((int64_t)-1)
#define own_cpu_clock() CLOCK_THREAD_CPUTIME_ID
#define stack_limit() ((char *)NULL)
#endif
