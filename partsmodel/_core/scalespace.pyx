"""Gaussian smoothing, extrema over position and scale, and resampled patches."""

from partsmodel._core.simd cimport axpy, fill, fmax, fmin

import numpy as np


def smooth(const float[:, ::1] image, const float[::1] taps, float[:, ::1] out):
    """Filter both axes by an odd number of taps, repeating the border pixels."""
    cdef Py_ssize_t height = image.shape[0], width = image.shape[1], reach = taps.shape[0] // 2
    cdef Py_ssize_t y, t
    cdef float[::1] row = np.empty(width + 2 * reach, np.float32)
    with nogil:
        for y in range(height):
            fill(&row[reach], width, 0)
            for t in range(taps.shape[0]):
                axpy(taps[t], &image[min(max(y + t - reach, 0), height - 1), 0], &row[reach], width)
            fill(&row[0], reach, row[reach])
            fill(&row[0] + reach + width, reach, row[reach + width - 1])
            fill(&out[y, 0], width, 0)
            for t in range(taps.shape[0]):
                axpy(taps[t], &row[t], &out[y, 0], width)


def peaks(const float[:, :, ::1] stack, float floor, unsigned char[:, :, ::1] out):
    """Mark inner cells above `floor` that top their 26 neighbours. The first wins a tie."""
    cdef Py_ssize_t level, y, x, i, width = stack.shape[2], plane = stack.shape[1] * width
    cdef Py_ssize_t[13] steps
    cdef const float* cell
    for i in range(13):
        steps[i] = (i + 14) // 9 * plane + (i + 14) // 3 % 3 * width + (i + 14) % 3
        steps[i] -= plane + width + 1
    with nogil:
        for level in range(1, stack.shape[0] - 1):
            for y in range(1, stack.shape[1] - 1):
                for x in range(1, width - 1):
                    cell = &stack[level, y, x]
                    if cell[0] <= floor:
                        continue
                    for i in range(13):
                        if cell[-steps[i]] >= cell[0] or cell[steps[i]] > cell[0]:
                            break
                    else:
                        out[level, y, x] = 1


def patches(
    const float[:, :, ::1] stack, const Py_ssize_t[::1] levels, const double[:, ::1] windows,
    float[:, :, ::1] out,
):
    """Sample the square windows (x, y, side) bilinearly, each from its level of the stack."""
    cdef Py_ssize_t height = stack.shape[1], width = stack.shape[2], side = out.shape[1]
    cdef Py_ssize_t n, i, j, x0, x1, y0
    cdef float x, y, step, upper, lower, middle = (side - 1) / 2.0
    cdef const float* above
    cdef const float* below
    with nogil:
        for n in range(out.shape[0]):
            step = windows[n, 2] / side
            for i in range(side):
                y = fmin(fmax(windows[n, 1] + (i - middle) * step, 0), height - 1)
                y0 = min(<Py_ssize_t>y, height - 1)
                above = &stack[levels[n], y0, 0]
                below = &stack[levels[n], min(y0 + 1, height - 1), 0]
                for j in range(side):
                    x = fmin(fmax(windows[n, 0] + (j - middle) * step, 0), width - 1)
                    x0 = min(<Py_ssize_t>x, width - 1)
                    x1 = min(x0 + 1, width - 1)
                    upper = above[x0] + (x - x0) * (above[x1] - above[x0])
                    lower = below[x0] + (x - x0) * (below[x1] - below[x0])
                    out[n, i, j] = upper + (y - y0) * (lower - upper)
