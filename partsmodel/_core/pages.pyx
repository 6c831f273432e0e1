"""Memory that a file stands in for. Unlike the other kernels, it makes system calls."""

cimport cython
from libc.errno cimport errno
from libc.stdio cimport sscanf
from libc.stdlib cimport free, realloc
from libc.string cimport strerror


cdef extern from *:
    """
    #ifdef _WIN32  /* where nothing spills */
    #define map_over(address, size, writable, file, offset) NULL
    #define let_go(address, size)
    #define pread(file, text, size, offset) 0
    #define usleep(microseconds)
    #else
    #include <sys/mman.h>
    #include <unistd.h>
    #define map_over(address, size, writable, file, offset) \\
        mmap(address, size, PROT_READ | writable * PROT_WRITE, MAP_SHARED | MAP_FIXED, file, offset)
    #define let_go(address, size) madvise(address, size, MADV_DONTNEED)
    #endif
    """
    void* map_over(void* address, size_t size, bint writable, int file, long long offset) nogil
    void let_go(void* address, size_t size) nogil
    Py_ssize_t pread(int file, char* text, size_t size, long long offset) nogil
    void usleep(int microseconds) nogil


cdef struct Span:
    void* address
    size_t size


@cython.final
cdef class FilePages:
    """Spans of memory that map a file, and whose pages can therefore be dropped at any time."""

    cdef list owners  # a span must stay mapped: dropping other memory's pages would blank it
    cdef Span* spans
    cdef Py_ssize_t n
    cdef bint stopped
    cdef cython.pymutex lock

    def __cinit__(self):
        self.owners = []

    def __dealloc__(self):
        free(self.spans)

    def add(self, const unsigned char[::1] memory, bint writable, int file, long long offset):
        """Map the file, which holds a copy of these whole pages, over them. Readers may go on."""
        cdef Span span = Span(<void*>&memory[0], memory.shape[0])
        cdef Span* spans
        self.owners.append(memory)
        with self.lock:
            spans = <Span*>realloc(self.spans, (self.n + 1) * sizeof(Span))
            if not spans:
                raise MemoryError
            self.spans = spans
            if map_over(span.address, span.size, writable, file, offset) != span.address:
                raise OSError(errno, strerror(errno).decode())
            self.spans[self.n] = span
            self.n += 1

    def patrol(self, int statm, long long limit, int microseconds):
        """Until `stop`, drop the pages whenever the process has more than `limit` resident.

        `statm` is a descriptor of /proc/self/statm; with -1 they are dropped at every look. Pages
        can come in at gigabytes a second, so this never waits for the GIL.
        """
        cdef char[128] text
        cdef long long resident
        cdef Py_ssize_t i
        with nogil:
            while True:
                text[max(pread(statm, text, 127, 0), 0)] = 0
                with self.lock:
                    if self.stopped:
                        break
                    if sscanf(text, "%*s %lld", &resident) != 1 or resident > limit:
                        for i in range(self.n):
                            let_go(self.spans[i].address, self.spans[i].size)
                usleep(microseconds)

    def stop(self):
        with self.lock:
            self.stopped = True
