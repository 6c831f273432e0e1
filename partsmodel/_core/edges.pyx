"""Pairwise terms between two parts, and those that need no grid.

A term is linear in its weights `w`, and holds none itself. Its two parts are sides 0 and 1.
"""

from libc.math cimport INFINITY

from partsmodel._core.simd cimport (
    LANES, argmax, dot, fill, fmax, largest, vec, vlargest, vload, vmax, vsplat, vstore, vsum,
)

import numpy as np

cdef enum:
    ROWS = 4  # of a table, read together from far apart: memory serves several streams faster


cdef class Edge:
    """The interface, and the term that scores every pair 0 (it joins a forest into a tree)."""

    potts = False  # whether its one feature is 0 or 1, on a weight of at least 0

    def __init__(self, Py_ssize_t n_first, Py_ssize_t n_second):
        self.size[0], self.size[1] = n_first, n_second

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        """out[k] = max over the labels l of `side` of source[l] + score(k, l).

        `source` and `out` have a vector's worth of spare floats after them.
        """
        fill(out, self.size[1 - side], largest(source, self.size[side]))

    cdef int best(self, int side, const float* w, const float* source, int target) noexcept nogil:
        """The l that attains out[target]."""
        cdef float top = -INFINITY, total
        cdef int label, where = 0
        for label in range(self.size[side]):
            total = self.score(w, target, label) if side else self.score(w, label, target)
            if total + source[label] > top:
                top, where = total + source[label], label
        return where

    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil:
        """Write a pair's `width` features, and say whether the pair is allowed.

        A weight's index always appears at the same position.
        """
        return True

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        return 0

    cdef void scores(
        self, int side, const float* w, const int* targets, int n_targets,
        const int* sources, int n_sources, float* out,
    ) noexcept nogil:
        """The n_targets x n_sources table of scores, `sources` being labels of `side`."""
        cdef int i, j
        for i in range(n_targets):
            for j in range(n_sources):
                out[i * n_sources + j] = (
                    self.score(w, targets[i], sources[j]) if side
                    else self.score(w, sources[j], targets[i])
                )


cdef inline float pass_rows(
    const float* table, Py_ssize_t step, Py_ssize_t n, Py_ssize_t gap, int rows,
    int side, const float* source, float* out,
) noexcept nogil:
    """Pass a message through rows 0, gap, 2 gap, ... Returns the sum of their positive entries."""
    cdef vec[ROWS] lanes, positive
    cdef vec entry, column, zero = vsplat(0)
    cdef float total = 0, x
    cdef Py_ssize_t j
    cdef int r
    for r in range(rows):
        lanes[r], positive[r] = vsplat(-INFINITY if side else source[r * gap]), zero
    for j in range(n // LANES):
        column = vload((source if side else out) + j * LANES)
        for r in range(rows):
            entry = vload(table + r * step + j * LANES)
            positive[r] = positive[r] + vmax(zero, entry)
            if side:
                lanes[r] = vmax(lanes[r], entry + column)
            else:
                column = vmax(column, entry + lanes[r])
        if not side:
            vstore(out + j * LANES, column)
    for r in range(rows):
        total += vsum(positive[r])
        if side:
            out[r * gap] = vlargest(lanes[r])
        for j in range(n - n % LANES, n):
            x = table[r * step + j]
            total += fmax(0, x)
            if side:
                out[r * gap] = fmax(out[r * gap], x + source[j])
            else:
                out[j] = fmax(out[j], x + source[r * gap])
    return total


cdef class Table(Edge):
    """Fixed scores for all pairs."""

    cdef const float[:, ::1] table
    # After a message, no entry is above this, and it is NaN if one is. Reading a large table
    # takes all the time, so it is read once.
    cdef readonly double ceiling

    def __init__(self, const float[:, ::1] table):
        super().__init__(table.shape[0], table.shape[1])
        self.table = table

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        cdef Py_ssize_t i, n = self.size[1], gap = self.size[0] // ROWS
        cdef double total = 0
        if side == 0:
            fill(out, n, -INFINITY)
        # Constant arguments let the compiler keep each version in registers.
        for i in range(gap):
            if side:
                total += pass_rows(&self.table[i, 0], gap * n, n, gap, ROWS, 1, source, out + i)
            else:
                total += pass_rows(&self.table[i, 0], gap * n, n, gap, ROWS, 0, source + i, out)
        for i in range(gap * ROWS, self.size[0]):
            total += pass_rows(&self.table[i, 0], 0, n, 0, 1, side,
                               source + (0 if side else i), out + (i if side else 0))
        self.ceiling = total

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        return self.table[first, second]


cdef class FeatureTable(Edge):
    """A feature vector for every pair."""

    cdef const float[:, :, ::1] table

    def __init__(self, const float[:, :, ::1] table):
        super().__init__(table.shape[0], table.shape[1])
        self.table = table
        self.n_weights = self.width = table.shape[2]

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        cdef int i, j
        cdef float pair
        fill(out, self.size[1 - side], -INFINITY)
        for i in range(self.size[0]):
            for j in range(self.size[1]):
                pair = self.score(w, i, j)
                if side:
                    out[i] = fmax(out[i], pair + source[j])
                else:
                    out[j] = fmax(out[j], pair + source[i])

    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil:
        cdef int j
        for j in range(self.width):
            index[j], value[j] = j, self.table[first, second, j]
        return True

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        return dot(w, &self.table[first, second, 0], self.width)


cdef class PairSet:
    """Pairs of labels, indexed from both sides. Each label's partners are in rising order."""

    cdef int[::1] _starts, _partners
    cdef int* starts[2]
    cdef int* partners[2]
    cdef Py_ssize_t[2] size

    def __init__(self, const int[:, :] pairs, Py_ssize_t n_first, Py_ssize_t n_second):
        cdef Py_ssize_t n = pairs.shape[0], i, label
        cdef int side
        cdef bint ordered = True
        cdef int[::1] cursor = np.empty(max(n_first, n_second) + 1, np.intc)
        self._starts = np.zeros(n_first + n_second + 2, np.intc)
        self._partners = np.empty(2 * n + 1, np.intc)
        self.size[0], self.size[1] = n_first, n_second
        self.starts[0], self.starts[1] = &self._starts[0], &self._starts[n_first + 1]
        self.partners[0], self.partners[1] = &self._partners[0], &self._partners[n]
        with nogil:
            for i in range(n):
                self.starts[0][pairs[i, 0] + 1] += 1
                self.starts[1][pairs[i, 1] + 1] += 1
                self.partners[0][i] = pairs[i, 1]
            for i in range(1, n):
                ordered &= pairs[i - 1, 0] < pairs[i, 0] + (pairs[i - 1, 1] <= pairs[i, 1])
            for side in range(2):
                for label in range(self.size[side]):
                    cursor[label] = self.starts[side][label]
                    self.starts[side][label + 1] += self.starts[side][label]
            for i in range(n):
                self.partners[1][cursor[pairs[i, 1]]] = pairs[i, 0]
                cursor[pairs[i, 1]] += 1
            if not ordered:
                self.transpose(1, &cursor[0])
                self.transpose(0, &cursor[0])

    cdef void transpose(self, int side, int* cursor) noexcept nogil:
        cdef int label, i, other
        for label in range(self.size[1 - side]):
            cursor[label] = self.starts[1 - side][label]
        for label in range(self.size[side]):
            for i in range(self.starts[side][label], self.starts[side][label + 1]):
                other = self.partners[side][i]
                self.partners[1 - side][cursor[other]] = label
                cursor[other] += 1

    cdef inline bint contains(self, int first, int second) noexcept nogil:
        if first >= self.size[0]:
            return False
        cdef const int* at = self.partners[0] + self.starts[0][first]
        cdef int n = self.starts[0][first + 1] - self.starts[0][first]
        while n > 1:
            at += (n // 2) * (at[n // 2] <= second)
            n -= n // 2
        return n > 0 and at[0] == second


cdef class Potts(Edge):
    """w[0] >= 0 for a pair of places in the set, else 0.

    A label is copy * places + place; a second copy holds a part's occluded twins.
    """

    cdef PairSet pairs
    cdef int copies
    cdef int[2] places
    potts = True

    def __init__(self, PairSet pairs, int first_places, int second_places, int copies=1):
        super().__init__(first_places * copies, second_places * copies)
        self.pairs, self.copies = pairs, copies
        self.places[0], self.places[1] = first_places, second_places
        self.n_weights = self.width = 1
        self.scratch = max(first_places, second_places)

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        cdef const int* starts = self.pairs.starts[side]
        cdef const int* partners = self.pairs.partners[side]
        cdef int n = self.places[side], m = self.places[1 - side], copy, k, i
        cdef float anywhere = largest(source, self.size[side]), offer
        cdef const float* placed = source
        for copy in range(1, self.copies):
            for i in range(n):
                scratch[i] = fmax(placed[i], source[copy * n + i])
            placed = scratch
        fill(out, m, anywhere)
        for k in range(self.pairs.size[side]):
            offer = placed[k] + w[0]
            if offer > anywhere:  # which only the labels near the top can manage
                for i in range(starts[k], starts[k + 1]):
                    out[partners[i]] = fmax(out[partners[i]], offer)
        for copy in range(1, self.copies):
            for k in range(m):
                out[copy * m + k] = out[k]

    cdef int best(self, int side, const float* w, const float* source, int target) noexcept nogil:
        cdef const int* starts = self.pairs.starts[1 - side]
        cdef int where = argmax(source, self.size[side]), k = target % self.places[1 - side]
        cdef int copy, i, label
        cdef float top = source[where]
        if k < self.pairs.size[1 - side]:
            for copy in range(self.copies):
                for i in range(starts[k], starts[k + 1]):
                    label = copy * self.places[side] + self.pairs.partners[1 - side][i]
                    if source[label] + w[0] > top:
                        top, where = source[label] + w[0], label
        return where

    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil:
        index[0] = 0
        value[0] = self.pairs.contains(first % self.places[0], second % self.places[1])
        return True

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        return w[0] * self.pairs.contains(first % self.places[0], second % self.places[1])
