# Scratch memory for kernels that run without the GIL.

from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport calloc, free

cdef extern from *:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #else
    #define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
    #endif
    """
    void poison "ASAN_POISON_MEMORY_REGION"(void* start, size_t size)

ctypedef fused item:
    float
    double
    int32_t
    int64_t

cdef double NOWHERE = 0  # an empty array points here, since NULL means that none was given


@cython.final
cdef class Arena:
    """Hands out zeroed arrays on cache-line boundaries, and frees them with itself."""

    cdef void** newest  # each allocation begins with the address of the one before

    cdef double* zeros(self, Py_ssize_t n) except NULL:
        cdef void** memory = <void**>calloc(n + 16, sizeof(double))
        if memory == NULL:
            raise MemoryError(f"could not allocate {n * 8 / 1e9:.3g} GB of working memory")
        memory[0] = self.newest
        self.newest = memory
        cdef double* start = <double*>((<size_t>memory // 64 + 1) * 64)
        # The slack that alignment leaves would hide an overrun from AddressSanitizer.
        poison(memory + 1, <char*>start - <char*>(memory + 1))
        poison(start + n, (<double*>memory + 16 - start) * sizeof(double))
        return start

    def __dealloc__(self):
        cdef void** memory
        while self.newest:
            memory, self.newest = self.newest, <void**>self.newest[0]
            free(memory)


cdef inline const void* address(const item[::1] values) except NULL:
    return <const void*>&values[0] if values.shape[0] else <const void*>&NOWHERE


cdef int require(bint condition, str message) except -1:
    """Kernels run unchecked, so their entry points check every size that an index depends on."""
    if not condition:
        raise ValueError(message)
    return 0
