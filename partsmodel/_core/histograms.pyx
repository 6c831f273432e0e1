"""Bin-by-bin comparisons of histograms, dense and sparse."""

from cython cimport floating
from libc.math cimport fabs, fabsf, floor
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

import numpy as np

cpdef enum Term:
    L1
    CHI2
    INTERSECTION

cdef enum:
    PANEL = 32  # histograms laid side by side, which is the axis that vectorises
    CHUNK = 128  # bins of a panel held in the first-level cache


cdef inline floating two_bins(
    Term term, floating x0, floating x1, floating y0, floating y1,
) noexcept nogil:
    cdef floating d0 = x0 - y0, d1 = x1 - y1, s0, s1, tiny = 1e-18
    if term == INTERSECTION:
        return (x0 if x0 < y0 else y0) + (x1 if x1 < y1 else y1)
    if term == L1:
        if floating is float:
            return fabsf(d0) + fabsf(d1)
        else:
            return fabs(d0) + fabs(d1)
    # Division is the slow step, so two fractions share one. `tiny` makes 0 / 0 zero.
    if floating is double:
        tiny = 1e-150
    s0, s1 = x0 + (y0 + tiny), x1 + (y1 + tiny)
    return (d0 * d0 * s1 + d1 * d1 * s0) / (s0 * s1)


cdef inline void against_panel(
    Term term, const floating* x, const floating* panel, Py_ssize_t bins, floating* out,
) noexcept nogil:
    cdef floating[PANEL] sums
    cdef Py_ssize_t k, j
    cdef floating zero = 0
    for j in range(PANEL):
        sums[j] = 0
    for k in range(bins // 2):
        for j in range(PANEL):
            sums[j] += two_bins(term, x[2 * k], x[2 * k + 1],
                                panel[2 * k * PANEL + j], panel[(2 * k + 1) * PANEL + j])
    if bins % 2:
        for j in range(PANEL):
            sums[j] += two_bins(term, x[bins - 1], zero, panel[(bins - 1) * PANEL + j], zero)
    for j in range(PANEL):
        out[j] += sums[j]


def sum_over_bins(
    Term term, const floating[:, ::1] x, const floating[:, ::1] y, floating[:, :] out,
):
    """out[i, j] = the sum over bins of |x - y|, (x - y)^2 / (x + y) or min(x, y).

    For CHI2 the cube of the largest value must not overflow.
    """
    cdef floating[CHUNK * PANEL] panel
    cdef floating[:, ::1] sums = np.empty((x.shape[0], PANEL), np.asarray(out).dtype)
    cdef Py_ssize_t group, chunk, first, bins, count, i, j, k
    with nogil:
        for group in range((y.shape[0] + PANEL - 1) // PANEL):
            count = min(<Py_ssize_t>PANEL, y.shape[0] - group * PANEL)
            sums[:, :] = 0
            for chunk in range((x.shape[1] + CHUNK - 1) // CHUNK):
                first = chunk * CHUNK
                bins = min(<Py_ssize_t>CHUNK, x.shape[1] - first)
                for j in range(PANEL):
                    for k in range(bins):
                        panel[k * PANEL + j] = y[group * PANEL + min(j, count - 1), first + k]
                for i in range(x.shape[0]):
                    # A constant first argument gives each term a loop of its own.
                    if term == CHI2:
                        against_panel(CHI2, &x[i, first], &panel[0], bins, &sums[i, 0])
                    elif term == L1:
                        against_panel(L1, &x[i, first], &panel[0], bins, &sums[i, 0])
                    else:
                        against_panel(INTERSECTION, &x[i, first], &panel[0], bins, &sums[i, 0])
            for i in range(x.shape[0]):
                for j in range(count):
                    out[i, group * PANEL + j] = sums[i, j]


def number_bins(
    const double[:, ::1] points, const double[::1] origin, double side, int64_t[::1] out,
):
    """Number the occupied cubes of a grid and give each point its cube's; return how many.

    Cubes are told apart by a 64-bit hash of their coordinates, so the time is linear.
    """
    cdef uint64_t mask = (1 << int(2 * points.shape[0]).bit_length()) - 1, key, word = 0, at
    cdef uint64_t[:, ::1] table = np.zeros((mask + 1, 2), np.uint64)  # key, number + 1
    cdef Py_ssize_t count = 0, i, k
    cdef double place
    with nogil:
        for i in range(points.shape[0]):
            key = 0
            for k in range(points.shape[1]):
                place = floor((points[i, k] - origin[k]) / side) + 0.5
                memcpy(&word, &place, 8)
                key ^= word
                key = (key ^ (key >> 32)) * 0x9E3779B97F4A7C15ULL
                key = (key ^ (key >> 29)) * 0xBF58476D1CE4E5B9ULL
            at = (key ^ (key >> 32)) & mask
            while table[at, 1] and table[at, 0] != key:
                at = (at + 1) & mask
            if not table[at, 1]:
                count += 1
                table[at, 0], table[at, 1] = key, count
            out[i] = table[at, 1] - 1
    return count


def add_sparse_intersections(x, y, double weight, double[:, ::1] out):
    """out[i, j] += weight * the sum over bins of min(x[i], y[j]).

    Both are (starts, indices, counts), as int64: `x` compressed by rows and `y` by columns.
    """
    cdef const int64_t[::1] x_start = x[0], x_bin = x[1], x_count = x[2]
    cdef const int64_t[::1] y_start = y[0], y_row = y[1], y_count = y[2]
    cdef Py_ssize_t i, a, b
    with nogil:
        for i in range(out.shape[0]):
            for a in range(x_start[i], x_start[i + 1]):
                for b in range(y_start[x_bin[a]], y_start[x_bin[a] + 1]):
                    out[i, y_row[b]] += weight * min(x_count[a], y_count[b])
