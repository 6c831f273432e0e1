"""Local descriptors made of pooled cells, and the nearest visual word of each."""

from libc.math cimport fabsf, sqrtf

from partsmodel._core.simd cimport LANES, argmax, axpy, dot, fill, fmax, fmin, vec
from partsmodel._core.simd cimport vload, vsplat, vstore

import numpy as np

cdef enum:
    DEPTH = 8  # channels of a map that is pooled
    CELLS = 4  # along each side of a patch
    LENGTH = CELLS * CELLS * DEPTH
    ROWS = 6  # descriptors that meet two vectors of words at once

WORD_BLOCK = 2 * LANES


cdef inline float eighths(float gx, float gy) noexcept nogil:
    """atan2(gy, gx) in eighths of a turn, from 0 to 8, to within 2e-5."""
    cdef float ax = fabsf(gx), ay = fabsf(gy)
    cdef float t = fmin(ax, ay) / fmax(fmax(ax, ay), 1e-30), s = t * t
    cdef float a = t * (<float>1.2730689 + s * (<float>-0.4205504 + s * (
        <float>0.2293627 + s * (<float>-0.1083947 + s * <float>0.0265281))))
    a = <float>2 - a if ay > ax else a
    a = <float>4 - a if gx < 0 else a
    return <float>8 - a if gy < 0 else a


def orientations(const float[:, ::1] image, float[:, :, ::1] out):
    """Share each pixel's gradient magnitude between its two nearest of eight directions."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], y, x
    cdef float[:, ::1] work = np.zeros((2, width), np.float32)
    cdef float* first = &work[0, 0]
    cdef float* second = &work[1, 0]
    cdef const float* row
    cdef const float* above
    cdef const float* below
    cdef float* votes
    cdef float gx, gy, share
    cdef int low
    with nogil:
        for y in range(height):
            row, votes = &image[y, 0], &out[y, 0, 0]
            above, below = &image[max(y - 1, 0), 0], &image[min(y + 1, height - 1), 0]
            for x in range(1, width - 1):
                first[x] = row[x + 1] - row[x - 1]
            first[0] = row[min(1, width - 1)] - row[0]
            first[width - 1] = row[width - 1] - row[max(width - 2, 0)]
            for x in range(width):
                gx, gy = first[x], below[x] - above[x]
                first[x] = eighths(gx, gy)
                second[x] = <float>0.5 * sqrtf(gx * gx + gy * gy)
            fill(votes, width * DEPTH, 0)
            for x in range(width):
                low = <int>first[x]
                share = (first[x] - low) * second[x]
                votes[x * DEPTH + (low & 7)] = second[x] - share
                votes[x * DEPTH + ((low + 1) & 7)] = share


cdef inline void tent(
    const float* values, Py_ssize_t count, Py_ssize_t length, Py_ssize_t start, int cell,
    float* out,
) noexcept nogil:
    """Average `count` rows of `length` values under a tent over the cell that begins at `start`."""
    cdef float centre = start + <float>0.5 * (cell - 1), scale = <float>1 / (cell * cell)
    cdef Py_ssize_t i
    fill(out, length, 0)
    for i in range(start - cell // 2, start + cell + cell // 2):
        axpy((cell - fabsf(i - centre)) * scale, values + min(max(i, 0), count - 1) * length,
             out, length)


def pool(const float[:, :, ::1] maps, const int[:, ::1] corners, int cell, float[:, ::1] out):
    """The 4 x 4 cells of patches whose top left corners are given as x, y. Borders repeat.

    `maps` is (height, width, 8) and `out` (patches, 128). A cell is computed once, however many
    patches share it. Corners lie within two cells of the image.
    """
    cdef Py_ssize_t height = maps.shape[0], width = maps.shape[1], margin = 2 * cell
    cdef Py_ssize_t n = corners.shape[0], p, i, j, k, x, y
    cdef int[:, ::1] slot = np.zeros((2, max(height, width) + 3 * margin), np.intc)
    cdef int[2] used = [0, 0]
    cdef const float* source
    cdef float[DEPTH] mean
    with nogil:
        for p in range(n):
            for k in range(2):
                for i in range(CELLS):
                    j = corners[p, k] + i * cell + margin
                    if not slot[k, j]:
                        used[k] += 1
                        slot[k, j] = used[k]
    cdef float[:, :, ::1] cells = np.empty((used[1] + 1, used[0] + 1, DEPTH), np.float32)
    cdef float[::1] line = np.empty(width * DEPTH, np.float32)
    with nogil:
        for y in range(slot.shape[1]):
            if slot[1, y]:
                tent(&maps[0, 0, 0], height, width * DEPTH, y - margin, cell, &line[0])
                for x in range(slot.shape[1]):
                    if slot[0, x]:
                        tent(&line[0], width, DEPTH, x - margin, cell, mean)
                        for k in range(DEPTH):
                            cells[slot[1, y], slot[0, x], k] = mean[k]
        for p in range(n):
            for i in range(CELLS):
                y = slot[1, corners[p, 1] + i * cell + margin]
                for j in range(CELLS):
                    source = &cells[y, slot[0, corners[p, 0] + j * cell + margin], 0]
                    for k in range(DEPTH):
                        out[p, (i * CELLS + j) * DEPTH + k] = source[k]


def normalise(float[:, ::1] descriptors, const float[::1] window, float contrast, bint root):
    """Weight by `window`, clip at 0.2 of the length, maybe take roots, and scale to unit length.

    A descriptor whose length was under `contrast` comes out shorter in proportion.
    """
    cdef Py_ssize_t p, k
    cdef float* d
    cdef float length, scale
    with nogil:
        for p in range(descriptors.shape[0]):
            d = &descriptors[p, 0]
            for k in range(LENGTH):
                d[k] *= window[k]
            length = sqrtf(dot(d, d, LENGTH))
            for k in range(LENGTH):
                d[k] = fmin(d[k], <float>0.2 * length)
            if root:
                for k in range(LENGTH):
                    d[k] = sqrtf(d[k])
            scale = fmin(length / contrast, 1) / fmax(sqrtf(dot(d, d, LENGTH)), 1e-20)
            for k in range(LENGTH):
                d[k] *= scale


def nearest(const float[:, ::1] points, const float[:, :, ::1] blocks, int[::1] out):
    """For each point, the word that maximises point . word + offset.

    `blocks` is (blocks, dimensions + 1, WORD_BLOCK): words are columns, ending in their offsets.
    """
    cdef Py_ssize_t n = points.shape[0], depth = points.shape[1], group, b, r, k
    cdef Py_ssize_t words = blocks.shape[0] * 2 * LANES
    cdef float[:, ::1] scores = np.empty((ROWS, words), np.float32)
    cdef const float* rows[ROWS]
    cdef const float* block
    cdef vec[ROWS] left, right
    cdef vec a, c, value
    with nogil:
        for group in range((n + ROWS - 1) // ROWS):
            for r in range(ROWS):
                rows[r] = &points[min(group * ROWS + r, n - 1), 0]
            for b in range(blocks.shape[0]):
                block = &blocks[b, 0, 0]
                for r in range(ROWS):
                    left[r] = vload(block + depth * 2 * LANES)
                    right[r] = vload(block + depth * 2 * LANES + LANES)
                for k in range(depth):
                    a, c = vload(block + k * 2 * LANES), vload(block + k * 2 * LANES + LANES)
                    for r in range(ROWS):
                        value = vsplat(rows[r][k])
                        left[r] = left[r] + value * a
                        right[r] = right[r] + value * c
                for r in range(ROWS):
                    vstore(&scores[r, b * 2 * LANES], left[r])
                    vstore(&scores[r, b * 2 * LANES + LANES], right[r])
            for r in range(min(<Py_ssize_t>ROWS, n - group * ROWS)):
                out[group * ROWS + r] = argmax(&scores[r, 0], words)
