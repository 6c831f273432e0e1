"""Responses of many templates at many places of a feature map: a matrix product with no copies.

The product runs on 32-bit words. A word is one float, or else four rounded values, which the
processor multiplies up to four times as fast.
"""

cimport cython
from libc.stdint cimport uint8_t

from partsmodel._core.simd cimport (
    HAS_BYTES, LANES, REGISTERS, aligned, fmax, fmin, transpose, vbytes_add, vbytes_dot, vec,
    vfrom_integers, vload, vsplat, vstore, vword,
)

import numpy as np

cdef enum:
    VECTORS = 3  # a tile is VECTORS x LANES templates at PLACES places, and fills the registers
    PLACES = REGISTERS // 4
    TILE = VECTORS * LANES
    BLOCK = 16  # places whose results are written out together
    LEVELS = 63  # of a rounded feature
    NARROW_SUMS = LANES == 8  # whether partial sums have only 16 bits
    SPAN = 10  # words in one partial sum


cdef inline void add_spans(
    const char** patches, Py_ssize_t offset, Py_ssize_t words, const float* weights, int vectors,
    vec* total,
) noexcept nogil:
    """One row of two patches, in 16-bit sums that are widened only once a span."""
    cdef vec[2][VECTORS] partial
    cdef vec column
    cdef Py_ssize_t i
    cdef int p, v
    for _ in range(words // SPAN):
        for p in range(2):
            for v in range(vectors):
                partial[p][v] = vsplat(0)
        for i in range(SPAN):
            for v in range(vectors):
                column = vload(weights + i * TILE + v * LANES)
                for p in range(2):
                    partial[p][v] = vbytes_dot(
                        partial[p][v], vword(patches[p] + offset + 4 * i), column
                    )
        weights, offset = weights + SPAN * TILE, offset + 4 * SPAN
        for p in range(2):
            for v in range(vectors):
                total[p * VECTORS + v] = vbytes_add(total[p * VECTORS + v], partial[p][v])


cdef inline void multiply(
    const char** patches, Py_ssize_t rows, Py_ssize_t words, Py_ssize_t stride,
    const float* weights, int vectors, bint rounded, const float* affine, float* out,
) noexcept nogil:
    """`stride` is in bytes. `affine` holds each template's constant, then each one's scale."""
    cdef vec[PLACES][VECTORS] total
    cdef vec[VECTORS] column
    cdef vec value
    cdef Py_ssize_t row, i
    cdef int p, v
    for p in range(PLACES):
        for v in range(vectors):
            total[p][v] = vsplat(0)
    for row in range(rows):
        if rounded and NARROW_SUMS:
            for p in range(0, PLACES, 2):
                add_spans(patches + p, row * stride, words, weights, vectors, total[p])
            weights += words * TILE
            continue
        for i in range(words):
            for v in range(vectors):
                column[v] = vload(weights + v * LANES)
            weights += TILE
            for p in range(PLACES):
                value = vword(patches[p] + row * stride + 4 * i)
                for v in range(vectors):
                    if rounded:
                        total[p][v] = vbytes_dot(total[p][v], value, column[v])
                    else:
                        total[p][v] = total[p][v] + value * column[v]
    for p in range(PLACES):
        for v in range(vectors):
            value = total[p][v]
            if rounded:
                value = vfrom_integers(value) * vload(affine + TILE + v * LANES)
            vstore(out + p * TILE + v * LANES, value + vload(affine + v * LANES))


cdef inline void multiply_some(
    const char** patches, Py_ssize_t rows, Py_ssize_t words, Py_ssize_t stride,
    const float* weights, Py_ssize_t count, bint rounded, const float* affine, float* out,
) noexcept nogil:
    """Constant arguments let the compiler keep each version in registers."""
    if count > 2 * LANES:
        multiply(patches, rows, words, stride, weights, 3, rounded, affine, out)
    elif count > LANES:
        multiply(patches, rows, words, stride, weights, 2, rounded, affine, out)
    else:
        multiply(patches, rows, words, stride, weights, 1, rounded, affine, out)


cdef rounding_steps(templates):
    """For each template, the finest at which no weight passes a byte, nor a partial sum 16 bits."""
    spans = templates.reshape(len(templates), -1, SPAN, 2, 2)
    sums = np.maximum(spans.clip(min=0).sum(axis=(2, 4)), (-spans).clip(min=0).sum(axis=(2, 4)))
    room = (2**15 - 1) // LEVELS - SPAN  # rounding adds up to a half to each weight
    largest = abs(templates).max(axis=(1, 2))
    return np.maximum(largest / 127, sums.max(axis=(1, 2)) / room).clip(min=1e-30)


@cython.final
cdef class Templates:
    """(n, rows, run) float32 templates and their constants, in the order in which they are read.

    With a `ceiling`, features are taken to lie between 0 and that, and both they and the templates
    are rounded to bytes, if this instruction set is quicker that way.
    """

    cdef const float[:, :, ::1] packed  # (tiles, words, TILE)
    cdef const float[:, :, ::1] affine  # (tiles, 2, TILE)
    cdef Py_ssize_t rows
    cdef readonly float ceiling

    def __init__(self, templates, constants, float ceiling=0):
        n, self.rows, run = templates.shape
        tiles, self.ceiling = -(-n // TILE), ceiling * HAS_BYTES
        affine = np.zeros((2, tiles * TILE), np.float32)
        affine[0, :n] = constants
        if self.ceiling:
            templates = np.pad(templates, ((0, 0), (0, 0), (0, -run % (4 * SPAN))))
            steps = rounding_steps(templates)
            whole = np.rint(templates / steps[:, None, None]).astype(np.int8)
            templates, affine[1, :n] = whole.view(np.float32), steps * (ceiling / LEVELS)
        templates = templates.reshape(n, -1)
        memory = np.zeros(tiles * templates.shape[1] * TILE + LANES, np.float32)
        skip = -(memory.ctypes.data // 4) % LANES
        packed = memory[skip:skip + len(memory) - LANES].reshape(tiles, -1, TILE)
        for tile in range(tiles):
            some = templates[tile * TILE:(tile + 1) * TILE]
            packed[tile, :, :len(some)] = some.T
        self.packed, self.affine = packed, affine.reshape(2, tiles, TILE).swapaxes(0, 1).copy()

    def respond(
        self, const float[::1] data, const Py_ssize_t[::1] offsets, Py_ssize_t stride,
        float[:, ::1] out,
    ):
        """out[t, p] = constant t + template t . the patch at offsets[p].

        A patch is `rows` equal runs of `data`, `stride` apart.
        """
        cdef uint8_t[::1] memory
        cdef uint8_t* levels
        cdef const float* values = &data[0]
        cdef float scale, top = LEVELS
        cdef Py_ssize_t i, n = data.shape[0]
        if not self.ceiling:
            with nogil:
                self.product(<const char*>values, 4, offsets, stride, out)
            return
        memory = np.empty(n + 4 * SPAN, np.uint8)  # a run's last span may reach past its end
        levels, scale = &memory[0], top / self.ceiling
        with nogil:
            for i in range(n):
                levels[i] = <int>fmin(fmax(values[i] * scale + <float>0.5, 0), top)
            self.product(<const char*>levels, 1, offsets, stride, out)

    cdef void product(
        self, const char* data, int size, const Py_ssize_t[::1] offsets, Py_ssize_t stride,
        float[:, ::1] out,
    ) noexcept nogil:
        cdef Py_ssize_t rows = self.rows, words = self.packed.shape[1] // rows, n = offsets.shape[0]
        cdef Py_ssize_t tile, block, start, count, group, p
        cdef const char* patches[PLACES]
        cdef const float* weights
        cdef const float* affine
        cdef float[BLOCK * TILE + LANES] memory
        cdef float* result
        for tile in range(self.packed.shape[0]):
            weights, affine = &self.packed[tile, 0, 0], &self.affine[tile, 0, 0]
            count = min(TILE, out.shape[0] - tile * TILE)
            for block in range((n + BLOCK - 1) // BLOCK):
                start = block * BLOCK
                for group in range((min(BLOCK, n - start) + PLACES - 1) // PLACES):
                    for p in range(PLACES):
                        patches[p] = data + size * offsets[min(start + group * PLACES + p, n - 1)]
                    result = aligned(memory) + group * PLACES * TILE
                    if size == 1:
                        multiply_some(
                            patches, rows, words, stride, weights, count, True, affine, result
                        )
                    else:
                        multiply_some(
                            patches, rows, words, 4 * stride, weights, count, False, affine, result
                        )
                transpose(aligned(memory), TILE, min(BLOCK, n - start), count,
                          &out[tile * TILE, start], n)
