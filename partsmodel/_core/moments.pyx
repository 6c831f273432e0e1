"""Passes over many vectors that never store their outer products, and a softmax."""

from libc.math cimport log

import numpy as np

cdef enum:
    BLOCK = 32  # vectors handled side by side

cdef double LOWEST = -300  # a softmax's smallest log ratio; it keeps products normal numbers


def quadratics(
    const double[:, ::1] x, const double[:, :, ::1] a, const double[:, ::1] b, double[:, ::1] out
):
    """out[n, k] = x[n] . a[k] x[n] + b[k] . x[n], for symmetric a."""
    cdef Py_ssize_t dim = x.shape[1], block, first, size, k, i, j, n
    cdef double[:, ::1] columns = np.zeros((dim, BLOCK))
    cdef double[BLOCK] total, row
    cdef const double* column
    cdef double weight
    with nogil:
        for block in range((x.shape[0] + BLOCK - 1) // BLOCK):
            first = block * BLOCK
            size = min(<Py_ssize_t>BLOCK, x.shape[0] - first)
            for n in range(size):
                for i in range(dim):
                    columns[i, n] = x[first + n, i]
            for k in range(a.shape[0]):
                for n in range(BLOCK):
                    total[n] = 0
                for i in range(dim):
                    for n in range(BLOCK):
                        row[n] = b[k, i]
                    for j in range(i + 1):
                        weight = a[k, i, j] * (1 + (j < i))
                        column = &columns[j, 0]
                        for n in range(BLOCK):
                            row[n] += weight * column[n]
                    column = &columns[i, 0]
                    for n in range(BLOCK):
                        total[n] += row[n] * column[n]
                for n in range(size):
                    out[first + n, k] = total[n]


def products(const double[:, ::1] x, double[:, ::1] out):
    """out[:, n] = the lower triangle, row by row, of v v' for v = (1, x[n])."""
    cdef Py_ssize_t i, j, n, at, count = x.shape[0]
    cdef const double* left
    cdef const double* right
    cdef double* row
    with nogil:
        for n in range(count):
            out[0, n] = 1
        for i in range(1, x.shape[1] + 1):
            at = i * (i + 1) // 2
            for n in range(count):
                out[at, n] = x[n, i - 1]
            left = &out[at, 0]
            for j in range(1, i + 1):
                right, row = &out[j * (j + 1) // 2, 0], &out[at + j, 0]
                for n in range(count):
                    row[n] = left[n] * right[n]


def shift(const double[:, ::1] logits, double[:, ::1] out):
    """Subtract each row's largest value."""
    cdef Py_ssize_t n, k
    cdef double top
    with nogil:
        for n in range(logits.shape[0]):
            top = logits[n, 0]
            for k in range(1, logits.shape[1]):
                top = max(top, logits[n, k])
            for k in range(logits.shape[1]):
                out[n, k] = max(logits[n, k] - top, LOWEST)


def normalise(const double[:, ::1] logits, double[:, ::1] weights, double[::1] entropy):
    """Scale each row of weights = exp(logits) to sum to 1, and give its entropy."""
    cdef Py_ssize_t n, k
    cdef double total, mean, scale
    with nogil:
        for n in range(logits.shape[0]):
            total = mean = 0
            for k in range(logits.shape[1]):
                total += weights[n, k]
                mean += weights[n, k] * logits[n, k]
            scale = 1 / total
            for k in range(logits.shape[1]):
                weights[n, k] *= scale
            entropy[n] = log(total) - mean * scale
