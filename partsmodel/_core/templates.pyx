"""Responses of many templates at many places of a feature map: a matrix product with no copies."""

from partsmodel._core.simd cimport LANES, REGISTERS, vec, vload, vsplat, vstore

import numpy as np

cdef enum:
    VECTORS = 3  # a tile is VECTORS x LANES templates at PLACES places, and fills the registers
    PLACES = REGISTERS // 4
    TILE = VECTORS * LANES


def pack(templates):
    """(n, length) templates, transposed tile by tile into the order in which they are read."""
    n, length = templates.shape
    tiles = -(-n // TILE)
    memory = np.zeros(tiles * length * TILE + LANES, np.float32)
    skip = -(memory.ctypes.data // 4) % LANES
    packed = memory[skip:skip + tiles * length * TILE].reshape(tiles, length, TILE)
    for tile in range(tiles):
        some = templates[tile * TILE:(tile + 1) * TILE]
        packed[tile, :, :len(some)] = some.T
    return packed


cdef inline void multiply(
    const float** patches, Py_ssize_t rows, Py_ssize_t run, Py_ssize_t stride,
    const float* weights, int vectors, float* out,
) noexcept nogil:
    cdef vec[PLACES][VECTORS] total
    cdef vec[VECTORS] column
    cdef vec value
    cdef Py_ssize_t row, i
    cdef int p, v
    for p in range(PLACES):
        for v in range(vectors):
            total[p][v] = vsplat(0)
    for row in range(rows):
        for i in range(row * stride, row * stride + run):
            for v in range(vectors):
                column[v] = vload(weights + v * LANES)
            weights += TILE
            for p in range(PLACES):
                value = vsplat(patches[p][i])
                for v in range(vectors):
                    total[p][v] = total[p][v] + value * column[v]
    for p in range(PLACES):
        for v in range(vectors):
            vstore(out + p * TILE + v * LANES, total[p][v])


def respond(
    const float[::1] data, const Py_ssize_t[::1] offsets, Py_ssize_t rows, Py_ssize_t stride,
    const float[:, :, ::1] packed, const float[::1] constants, float[:, ::1] out,
):
    """out[t, p] = constants[t] + template t . the patch at offsets[p].

    A patch is `rows` equal runs of `data`, `stride` apart.
    """
    cdef Py_ssize_t run = packed.shape[1] // rows, n = offsets.shape[0], tile, start, count, t, p
    cdef const float* patches[PLACES]
    cdef const float* weights
    cdef float[PLACES * TILE] result
    cdef float* line
    with nogil:
        for tile in range(packed.shape[0]):
            weights = &packed[tile, 0, 0]
            count = min(TILE, out.shape[0] - tile * TILE)
            start = 0
            while start < n:
                for p in range(PLACES):
                    patches[p] = &data[offsets[min(start + p, n - 1)]]
                # Constant arguments let the compiler keep each version in registers.
                if count > 2 * LANES:
                    multiply(patches, rows, run, stride, weights, 3, result)
                elif count > LANES:
                    multiply(patches, rows, run, stride, weights, 2, result)
                else:
                    multiply(patches, rows, run, stride, weights, 1, result)
                for t in range(count):
                    line = &out[tile * TILE + t, start]
                    for p in range(min(PLACES, n - start)):
                        line[p] = result[p * TILE + t] + constants[tile * TILE + t]
                start += PLACES
