"""The best decision stump, in one scan of examples that were sorted beforehand."""

cimport cython
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

from partsmodel._core.simd cimport LANES, vec, vload, vmax, vsplat, vstore, vsum

import numpy as np

CLASS_BLOCK = LANES
# A later cut must win by more than rounding, so that ties go to the first. Weights sum to 1.
cdef double TIE = 1e-12
cdef float COARSE_TIE = 1e-6


@cython.final
cdef class Scanner:
    """Feature f owns entries starts[f] to starts[f + 1] of `order` and `cuts`.

    `order` lists examples by falling value, without those that share the lowest: they are never
    above a threshold. `cuts` is 1 where the next value differs. Each search returns the entry of
    the last example above the best threshold, or -1 if no cut beats a constant.
    """

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] order
    cdef const uint8_t[::1] cuts

    def __init__(self, starts, order, cuts):
        self.starts, self.order, self.cuts = starts, order, cuts

    def two_classes(self, const double[::1] signed_weights):
        """Least weighted error; the sign of a weight is the example's class."""
        cdef const int32_t* order = &self.order[0]
        cdef const uint8_t* cuts = &self.cuts[0]
        cdef double half = 0, above, best
        cdef Py_ssize_t f, j, found = -1
        with nogil:
            for j in range(signed_weights.shape[0]):
                half += signed_weights[j] / 2
            best = fabs(half) + TIE
            for f in range(self.starts.shape[0] - 1):
                above = -half
                for j in range(self.starts[f], self.starts[f + 1]):
                    above += signed_weights[order[j]]
                    if fabs(above) > best and cuts[j]:
                        best, found = fabs(above) + TIE, j
        return found

    def many_classes(self, const double[::1] weights, const int32_t[::1] labels, int n_classes):
        """Least weighted error. A side's heaviest class is tracked as the side grows."""
        cdef const int32_t* order = &self.order[0]
        cdef const uint8_t* cuts = &self.cuts[0]
        cdef double[::1] totals = np.bincount(labels, weights, n_classes)
        cdef double[::1] side = np.empty(n_classes), above = np.empty(weights.shape[0])
        cdef double best = np.max(totals) + TIE, top, mass
        cdef Py_ssize_t f, j, c, first, found = -1
        with nogil:
            for f in range(self.starts.shape[0] - 1):
                first, top = self.starts[f], 0
                side[:] = 0
                for j in range(first, self.starts[f + 1]):
                    mass = side[labels[order[j]]] + weights[order[j]]
                    side[labels[order[j]]] = mass
                    top = max(top, mass)
                    above[j - first] = top
                top = 0
                for c in range(n_classes):
                    side[c] = totals[c] - side[c]
                    top = max(top, side[c])
                for j in range(self.starts[f + 1] - 1, first - 1, -1):
                    if top + above[j - first] > best and cuts[j]:
                        best, found = top + above[j - first] + TIE, j
                    mass = side[labels[order[j]]] + weights[order[j]]
                    side[labels[order[j]]] = mass
                    top = max(top, mass)
        return found

    def pseudo_loss(self, const float[:, ::1] gains, const float[::1] totals):
        """Most gain, where each side takes every class whose `gains` there sum above zero.

        `gains` is (examples, classes), padded to CLASS_BLOCK; `totals` are its column sums.
        """
        cdef const int32_t* order = &self.order[0]
        cdef const uint8_t* cuts = &self.cuts[0]
        cdef Py_ssize_t stride = gains.shape[1], f, j, v, first, found = -1
        cdef float[:, ::1] partial = np.empty((gains.shape[0], LANES), np.float32)
        cdef float best = np.maximum(totals, 0).sum() + COARSE_TIE, gain
        cdef vec above, total, lanes, zero = vsplat(0)
        with nogil:
            for f in range(self.starts.shape[0] - 1):
                first = self.starts[f]
                for v in range(stride // LANES):
                    above, total = zero, vload(&totals[v * LANES])
                    for j in range(first, self.starts[f + 1]):
                        above = above + vload(&gains[order[j], v * LANES])
                        if not cuts[j]:
                            continue
                        lanes = vmax(above, zero) + vmax(total - above, zero)
                        if v:
                            lanes = lanes + vload(&partial[j - first, 0])
                        if (v + 1) * LANES < stride:
                            vstore(&partial[j - first, 0], lanes)
                            continue
                        gain = vsum(lanes)
                        if gain > best:
                            best, found = gain + COARSE_TIE, j
        return found
