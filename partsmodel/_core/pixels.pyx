"""Resampling of 8-bit images, and colour statistics by cell.

A pixel is one 32-bit word, R in the lowest byte, so that a vector lane holds a whole pixel.
"""

from libc.stdint cimport uint8_t, uint32_t

from partsmodel._core.simd cimport fmax, fmin

import numpy as np

cdef extern from *:
    """
    typedef uint32_t *__restrict word_output;
    typedef uint8_t *__restrict byte_output;
    """
    # Without the promise that nothing overlaps, the compiler will not vectorise a gather.
    ctypedef uint32_t* word_output
    ctypedef uint8_t* byte_output
    const uint32_t EVEN "0x00FF00FFu"  # two of a pixel's bytes, each with room for a product


def pack(const uint8_t[:, :, ::1] image):
    """(H, W, 3 or 1) bytes as (H, W) words."""
    cdef uint32_t[:, ::1] out = np.empty((image.shape[0], image.shape[1]), np.uint32)
    cdef const uint8_t* source = &image[0, 0, 0]
    cdef word_output words = &out[0, 0]
    cdef Py_ssize_t i, n = image.shape[0] * image.shape[1]
    with nogil:
        if image.shape[2] == 1:
            for i in range(n):
                words[i] = source[i] * <uint32_t>0x010101
        else:
            for i in range(n):
                words[i] = source[3 * i] | source[3 * i + 1] << 8 | source[3 * i + 2] << 16
    return np.asarray(out)


cdef inline uint32_t blend(uint32_t a, uint32_t b, uint32_t share) noexcept nogil:
    """a + (b - a) * share / 256, byte by byte."""
    cdef uint32_t rest = 256 - share, half = 0x00800080
    return (
        ((a & EVEN) * rest + (b & EVEN) * share + half) >> 8 & EVEN
        | ((a >> 8 & EVEN) * rest + (b >> 8 & EVEN) * share + half) & ~EVEN
    )


def halve(const uint32_t[:, ::1] image):
    """Means of 2 x 2 blocks. An odd last row or column is dropped."""
    cdef uint32_t[:, ::1] out = np.empty((image.shape[0] // 2, image.shape[1] // 2), np.uint32)
    cdef Py_ssize_t y, x, width = out.shape[1]
    cdef const uint32_t* top
    cdef const uint32_t* low
    cdef word_output row
    with nogil:
        for y in range(out.shape[0]):
            top, low, row = &image[2 * y, 0], &image[2 * y + 1, 0], &out[y, 0]
            for x in range(width):
                row[x] = blend(blend(top[2 * x], top[2 * x + 1], 128),
                               blend(low[2 * x], low[2 * x + 1], 128), 128)
    return np.asarray(out)


cdef inline void sample_row(
    const uint32_t* image, int height, int width, float x0, float y0, float dx, float dy,
    word_output out, int n,
) noexcept nogil:
    cdef int i, at, right, down, column, row
    cdef float x, y
    cdef uint32_t share
    right, down = width > 1, width * (height > 1)
    for i in range(n):
        x = fmin(fmax(x0 + i * dx, 0), width - 1)
        y = fmin(fmax(y0 + i * dy, 0), height - 1)
        column, row = min(<int>x, width - 1 - right), min(<int>y, height - 1 - (height > 1))
        at, share = row * width + column, <int>((x - column) * <float>256 + <float>0.5)
        out[i] = blend(blend(image[at], image[at + right], share),
                       blend(image[at + down], image[at + down + right], share),
                       <int>((y - row) * <float>256 + <float>0.5))


def warp(const uint32_t[:, ::1] image, const double[:, :, ::1] maps, uint8_t[:, :, :, ::1] out):
    """Bilinear samples, the border repeated, into colour planes (planes, n, H, W).

    maps[i] is 2 x 3, and takes (x, y, 1) in picture i to (x, y) in `image`.
    """
    cdef int width = out.shape[3], x, c
    cdef uint32_t[::1] line = np.empty(width, np.uint32)
    cdef const uint32_t* words = &line[0]
    cdef uint8_t* row
    cdef Py_ssize_t i, y
    with nogil:
        for i in range(maps.shape[0]):
            for y in range(out.shape[2]):
                sample_row(&image[0, 0], image.shape[0], image.shape[1],
                           maps[i, 0, 1] * y + maps[i, 0, 2], maps[i, 1, 1] * y + maps[i, 1, 2],
                           maps[i, 0, 0], maps[i, 1, 0], &line[0], width)
                for c in range(out.shape[0]):
                    row = &out[c, i, y, 0]
                    for x in range(width):
                        row[x] = words[x] >> 8 * c


def look_up(const uint8_t[:, :, ::1] planes, const uint32_t[::1] table):
    """table[colour] at each pixel, as bytes. The table has 256 greys or 32 x 32 x 32 colours."""
    cdef uint8_t[:, ::1] out = np.empty((planes.shape[1], planes.shape[2]), np.uint8)
    cdef Py_ssize_t n = out.shape[0] * out.shape[1], i
    cdef const uint8_t* rgb = &planes[0, 0, 0]
    cdef const uint32_t* entries = &table[0]
    cdef byte_output found = &out[0, 0]
    with nogil:
        if planes.shape[0] == 1:
            for i in range(n):
                found[i] = entries[rgb[i]]
        else:
            for i in range(n):
                found[i] = entries[rgb[i] >> 3 << 10 | rgb[n + i] >> 3 << 5 | rgb[2 * n + i] >> 3]
    return np.asarray(out)


def cell_means(const uint8_t[:, ::1] image, int cell):
    """Each whole cell's mean, over 255."""
    cdef Py_ssize_t rows = image.shape[0] // cell, columns = image.shape[1] // cell, y, x, i
    cdef float[:, ::1] out = np.empty((rows, columns), np.float32)
    cdef uint32_t[::1] sums = np.empty(columns * cell + 1, np.uint32)
    cdef word_output down = &sums[0]
    cdef const uint8_t* row
    cdef uint32_t total
    cdef float unit = 1.0 / (255 * cell * cell)
    with nogil:
        for y in range(rows if columns else 0):
            sums[:] = 0
            for i in range(y * cell, (y + 1) * cell):
                row = &image[i, 0]
                for x in range(columns * cell):
                    down[x] += row[x]
            for x in range(columns):
                total = 0
                for i in range(x * cell, (x + 1) * cell):
                    total += down[i]
                out[y, x] = total * unit
    return np.asarray(out)
