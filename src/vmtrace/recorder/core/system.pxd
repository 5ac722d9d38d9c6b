# What the core uses of libc and platform.h.

from libc.stdint cimport int64_t, uint32_t, uint64_t, uintptr_t

ctypedef int64_t i64
ctypedef uint32_t u32
ctypedef uint64_t u64
ctypedef void* Address
ctypedef void** Addresses
ctypedef u32* Indexes
ctypedef i64* Bounds
ctypedef char* Chars
ctypedef const char* Literal

cdef extern from "<stdlib.h>":
    Address malloc(size_t size)
    Address calloc(size_t count, size_t size)
    Address realloc(Address memory, size_t size)
    void free(Address memory)

cdef extern from "<string.h>":
    Address memcpy(Address target, const void* source, size_t size)
    Address memset(Address target, int byte, size_t size)
    int memcmp(const void* left, const void* right, size_t size)
    size_t strlen(Literal text)
    int strncmp(Literal left, Literal right, size_t size)
    Literal strerror(int error)
    Chars strstr(Literal text, Literal part)

cdef extern from "<time.h>":
    ctypedef struct Timespec "struct timespec":
        i64 tv_sec
        i64 tv_nsec
    int CLOCK_MONOTONIC
    int CLOCK_PROCESS_CPUTIME_ID
    int CLOCK_THREAD_CPUTIME_ID
    int clock_gettime(int clock, Timespec* time)

cdef extern from "<fcntl.h>":
    int O_RDONLY
    int O_RDWR
    int O_CREAT
    int O_EXCL
    int O_CLOEXEC
    int O_NOFOLLOW
    int open_file "open"(Literal path, int flags, int mode)

cdef extern from "<sys/mman.h>":
    int PROT_READ
    int PROT_WRITE
    int MAP_SHARED
    int MADV_DONTNEED
    Address MAP_FAILED
    Address mmap(Address hint, size_t size, int protection, int flags, int descriptor, i64 offset)
    int munmap(Address memory, size_t size)
    int madvise(Address memory, size_t size, int advice)

cdef extern from "<fnmatch.h>":
    int fnmatch(Literal pattern, Literal text, int flags)

cdef extern from "<math.h>":
    bint isfinite(double number)

cdef extern from "<errno.h>":
    int errno

cdef extern from "platform.h":
    ctypedef i64 shared_i64
    ctypedef u32 shared_u32
    ctypedef double shared_double
    ctypedef unsigned long pthread_key_t
    ctypedef struct pthread_mutex_t:
        pass
    ctypedef struct Local:
        Address thread
        u32 session
        u32 joined
        u32 muted
        int hook_depth
        Chars stack_floor
    Local this_thread
    Literal CYCLE_CLOCK_SOURCE
    i64 cycle_counter()
    uintptr_t thread_token()
    Chars stack_pointer()
    uintptr_t load_word(uintptr_t* word)
    void store_word(uintptr_t* word, uintptr_t value)
    void order_writes()
    bint rarely(bint condition)
    bint write_whole(int descriptor, const void* data, i64 size, i64 offset)
    i64 voluntary_switches()
    i64 milliseconds_since_data(int descriptor)
    int own_cpu_clock()
    Chars stack_limit()
    int getpid()
    int close_file "close"(int descriptor)
    int unlink(Literal path)
    i64 read_file "read"(int descriptor, Address data, size_t size)
    int pthread_mutex_init(pthread_mutex_t* mutex, Address attributes)
    int pthread_mutex_lock(pthread_mutex_t* mutex)
    int pthread_mutex_unlock(pthread_mutex_t* mutex)
    int pthread_key_create(pthread_key_t* key, Address destructor)
    int pthread_setspecific(pthread_key_t key, Address value)
    int pthread_atfork(Address prepare, Address parent, Address child)
