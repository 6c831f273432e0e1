"""Separable pairwise terms between two parts whose labels are the cells of one grid.

Offsets run from the first part to the second, as (rows, columns).
"""

from libc.math cimport INFINITY

from partsmodel._core.edges cimport Edge
from partsmodel._core.simd cimport fmax, largest

import numpy as np


cdef struct Envelope:  # room for the upper envelope of one line
    int* apex
    double* height
    double* start


cdef inline Envelope envelope_in(float* scratch, Py_ssize_t n) noexcept nogil:
    """Needs 5 n + 5 floats."""
    cdef double* aligned = <double*>(scratch + (<size_t>scratch // 4) % 2)
    return Envelope(<int*>(aligned + 2 * n + 1), aligned, aligned + n)


cdef void transform_line(
    const float* source, Py_ssize_t n, double weight, Py_ssize_t shift,
    float* out, int* where, Py_ssize_t stride, Envelope hull,
) noexcept nogil:
    """out[p * stride] = max over q of source[q] - weight (q - p - shift)^2, in linear time."""
    cdef Py_ssize_t q, p, k = -1
    cdef double height, start = 0
    for q in range(n):
        if source[q] == -INFINITY:
            continue
        height = source[q] - weight * q * q
        # Parabola q overtakes the last one on the hull at `start`.
        while k >= 0:
            start = (hull.height[k] - height) / (2 * weight * (q - hull.apex[k]) + 1e-300)
            if start > hull.start[k] or k == 0:
                break
            k -= 1
        k += 1
        hull.apex[k], hull.height[k] = q, height
        hull.start[k] = start if k else -INFINITY
    if k < 0:
        k, hull.apex[0] = 0, 0
    hull.start[k + 1] = INFINITY
    k = 0
    for p in range(n):
        while hull.start[k + 1] < p + shift:
            k += 1
        q = hull.apex[k]
        out[p * stride] = source[q] - weight * (q - p - shift) * (q - p - shift)
        if where:
            where[p * stride] = q


cdef void transform(
    const float* source, Py_ssize_t rows, Py_ssize_t columns, double wy, double wx,
    Py_ssize_t shift_y, Py_ssize_t shift_x, float* out, int* where_y, int* where_x, float* scratch,
) noexcept nogil:
    """Rows, then columns; each pass writes its result transposed. So `where_x` is transposed."""
    cdef Envelope hull = envelope_in(scratch + rows * columns, max(rows, columns))
    cdef Py_ssize_t i
    for i in range(rows):
        transform_line(source + i * columns, columns, wx, shift_x,
                       scratch + i, where_x + i if where_x else NULL, rows, hull)
    for i in range(columns):
        transform_line(scratch + i * rows, rows, wy, shift_y,
                       out + i, where_y + i if where_y else NULL, columns, hull)


cdef inline Py_ssize_t transform_scratch(Py_ssize_t rows, Py_ssize_t columns) noexcept:
    return rows * columns + 5 * max(rows, columns) + 5


def distance_transform(
    const float[:, ::1] scores, double wy, double wx, float[:, ::1] best, int[:, :, ::1] where
):
    """best[p] = max over q of scores[q] - wy dy^2 - wx dx^2, and where[:, p] = that q."""
    cdef Py_ssize_t rows = scores.shape[0], columns = scores.shape[1], y, x
    cdef float[::1] scratch = np.empty(transform_scratch(rows, columns), np.float32)
    cdef int[:, ::1] along = np.empty((columns, rows), np.intc)
    with nogil:
        transform(&scores[0, 0], rows, columns, wy, wx, 0, 0,
                  &best[0, 0], &where[0, 0, 0], &along[0, 0], &scratch[0])
        for y in range(rows):
            for x in range(columns):
                where[1, y, x] = along[x, where[0, y, x]]


cdef class Spring(Edge):
    """-w[0] dy^2 - w[1] dx^2 from an anchor, with w >= 0 and no limit on the stretch."""

    cdef int rows, columns, anchor_y, anchor_x

    def __init__(self, int rows, int columns, int anchor_y, int anchor_x):
        super().__init__(rows * columns, rows * columns)
        self.rows, self.columns, self.anchor_y, self.anchor_x = rows, columns, anchor_y, anchor_x
        self.n_weights = self.width = 2
        self.scratch = transform_scratch(rows, columns)

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        cdef int sign = 1 if side else -1
        transform(source, self.rows, self.columns, w[0], w[1],
                  sign * self.anchor_y, sign * self.anchor_x, out, NULL, NULL, scratch)

    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil:
        cdef float dy = second // self.columns - first // self.columns - self.anchor_y
        cdef float dx = second % self.columns - first % self.columns - self.anchor_x
        index[0], index[1] = 0, 1
        value[0], value[1] = -dy * dy, -dx * dx
        return True

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        cdef int[2] index
        cdef float[2] value
        self.features(first, second, index, value)
        return w[0] * value[0] + w[1] * value[1]


cdef void running_max(
    const float* source, Py_ssize_t n, Py_ssize_t low, Py_ssize_t high,
    float* out, Py_ssize_t stride, int* queue,
) noexcept nogil:
    """out[p * stride] = max of source[p + low], ..., source[p + high], in linear time."""
    cdef Py_ssize_t p, q = 0, head = 0, tail = 0
    for p in range(n):
        while q < n and q <= p + high:
            while tail > head and source[queue[tail - 1]] <= source[q]:
                tail -= 1
            queue[tail] = q
            tail += 1
            q += 1
        while head < tail and queue[head] < p + low:
            head += 1
        out[p * stride] = source[queue[head]] if head < tail else -INFINITY


cdef class BoxPotts(Edge):
    """w[0] >= 0 if the offset lies in a box, ends included, else 0."""

    cdef int rows, columns
    cdef int[2][2] box  # [axis][low, high]
    potts = True

    def __init__(self, int rows, int columns, box):
        super().__init__(rows * columns, rows * columns)
        self.rows, self.columns, self.box = rows, columns, box
        self.n_weights = self.width = 1
        self.scratch = rows * columns + max(rows, columns)

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        cdef Py_ssize_t i, n = self.size[0], sign = 1 if side else -1
        cdef int* queue = <int*>(scratch + n)
        cdef float anywhere = largest(source, n)
        for i in range(self.rows):
            running_max(source + i * self.columns, self.columns, sign * self.box[1][1 - side],
                        sign * self.box[1][side], scratch + i, self.rows, queue)
        for i in range(self.columns):
            running_max(scratch + i * self.rows, self.rows, sign * self.box[0][1 - side],
                        sign * self.box[0][side], out + i, self.columns, queue)
        for i in range(n):
            out[i] = fmax(anywhere, out[i] + w[0])

    cdef inline bint contains(self, int first, int second) noexcept nogil:
        cdef int dy = second // self.columns - first // self.columns
        cdef int dx = second % self.columns - first % self.columns
        return self.box[0][0] <= dy <= self.box[0][1] and self.box[1][0] <= dx <= self.box[1][1]

    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil:
        index[0], value[0] = 0, self.contains(first, second)
        return True

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        return w[0] * self.contains(first, second)
