# Float vectors, and the loops that a compiler may not vectorise by itself (reductions).
# Cython takes `vec` for a float, so + - * / work lane by lane.

from libc.math cimport INFINITY
from libc.string cimport memcpy

cdef extern from "simd.h" nogil:
    ctypedef float vec
    enum:
        LANES
        REGISTERS
        HAS_BYTES  # without it, the vbytes functions and vfrom_integers must not be used
    vec vload(const float* p)
    void vstore(float* p, vec v)
    vec vsplat(float x)
    vec vmax(vec a, vec b)  # b if either is NaN
    vec vmin(vec a, vec b)
    vec vwhere(vec a, vec b, vec yes, vec no)  # yes if a > b else no
    void vtranspose(const float* source, Py_ssize_t source_step, float* out, Py_ssize_t out_step)
    vec vword(const char* p)  # these 32 bits in every lane
    vec vbytes_dot(vec total, vec a, vec b)
    vec vbytes_add(vec total, vec partial)
    vec vfrom_integers(vec a)
    float vsum(vec a)
    float vlargest(vec a)


cdef inline float fmax(float a, float b) noexcept nogil:
    return a if a > b else b


cdef inline float fmin(float a, float b) noexcept nogil:
    return a if a < b else b


cdef inline void fill(float* x, Py_ssize_t n, float value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        x[i] = value


cdef inline void axpy(float a, const float* x, float* y, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        y[i] += a * x[i]


cdef inline float dot(const float* x, const float* y, Py_ssize_t n) noexcept nogil:
    cdef vec lanes = vsplat(0)
    cdef float rest = 0
    cdef Py_ssize_t i
    for i in range(n // LANES):
        lanes = lanes + vload(x + i * LANES) * vload(y + i * LANES)
    for i in range(n - n % LANES, n):
        rest += x[i] * y[i]
    return vsum(lanes) + rest


cdef inline float largest(const float* x, Py_ssize_t n) noexcept nogil:
    cdef vec lanes = vsplat(-INFINITY)
    cdef float rest = -INFINITY
    cdef Py_ssize_t i
    for i in range(n // LANES):
        lanes = vmax(lanes, vload(x + i * LANES))
    for i in range(n - n % LANES, n):
        rest = fmax(rest, x[i])
    return fmax(vlargest(lanes), rest)


cdef inline Py_ssize_t argmax(const float* x, Py_ssize_t n) noexcept nogil:
    """The first index of the largest of n >= 1 values."""
    cdef float top = largest(x, n)
    cdef Py_ssize_t i = 0
    while i + 4 * LANES < n and largest(x + i, 4 * LANES) < top:
        i += 4 * LANES
    while i + 1 < n and x[i] != top:
        i += 1
    return i


cdef inline void transpose(
    const float* source, Py_ssize_t source_step, Py_ssize_t rows, Py_ssize_t columns,
    float* out, Py_ssize_t out_step,
) noexcept nogil:
    """out[x * out_step + y] = source[y * source_step + x], bit for bit."""
    cdef Py_ssize_t i, j, y, x
    if min(rows, columns) < LANES:
        for y in range(rows):
            for x in range(columns):
                memcpy(out + x * out_step + y, source + y * source_step + x, sizeof(float))
        return
    for j in range((columns + LANES - 1) // LANES):
        for i in range((rows + LANES - 1) // LANES):
            y, x = min(i * LANES, rows - LANES), min(j * LANES, columns - LANES)
            vtranspose(source + y * source_step + x, source_step, out + x * out_step + y, out_step)


cdef inline float* aligned(float* x) noexcept nogil:
    """The first address from x on where a vector does not straddle two cache lines."""
    return x + (LANES - <size_t>x // sizeof(float) % LANES) % LANES
