"""The sum over assignments of interest points to the parts of a constellation.

Parts are assigned in order. The shape density factorises as p(part | the earlier parts found), so
a partial hypothesis carries the conditional mean of the later parts. Their conditional covariance
depends only on which parts were found, and hypotheses with the same pattern share it.
"""

from libc.math cimport INFINITY, M_PI, exp, lgamma, log, log1p, sqrt
from libc.string cimport memcpy

import numpy as np

cdef struct Hypothesis:
    double score  # the log ratio so far, with a Gaussian shape
    double distance  # the squared Mahalanobis distance within that
    double x, y, log_unit  # the frame: a point lies at (its place - (x, y)) / unit
    int found  # how many parts have a point
    int pattern  # which covariance is its own

cdef struct Extension:
    double score
    int parent
    int point  # -1 if the part is missing

cdef struct Factor:  # the Cholesky factor of one part's covariance; xx, yy and ss are inverted
    double xx, yx, yy, sx, sy, ss
    double log_peak  # the density at the mean
    int[2] successor  # the next step's pattern if the part is missing, and if it is found


cdef inline void factorise(const double* c, Py_ssize_t stride, Factor* f) noexcept nogil:
    f.xx = 1 / sqrt(c[0])
    f.yx = c[1] * f.xx
    f.sx = c[2] * f.xx
    f.yy = 1 / sqrt(c[stride + 1] - f.yx * f.yx)
    f.sy = (c[stride + 2] - f.sx * f.yx) * f.yy
    f.ss = 1 / sqrt(c[2 * stride + 2] - f.sx * f.sx - f.sy * f.sy)
    f.log_peak = log(f.xx * f.yy * f.ss) - 1.5 * log(2 * M_PI)
    f.successor[0] = f.successor[1] = -1


cdef inline double whiten(Factor f, double x, double y, double s, double* z) noexcept nogil:
    """Solve the factor against (x, y, s), and return the squared length of the result."""
    z[0] = x * f.xx
    z[1] = (y - f.yx * z[0]) * f.yy
    z[2] = (s - f.sx * z[0] - f.sy * z[1]) * f.ss
    return z[0] * z[0] + z[1] * z[1] + z[2] * z[2]


cdef inline void add_rows(
    const double* base, const double* weights, const double* rows, Py_ssize_t stride,
    Py_ssize_t n, double* out,
) noexcept nogil:
    """out = base + a weighted sum of three rows."""
    cdef Py_ssize_t i
    cdef double a = weights[0], b = weights[1], c = weights[2]
    for i in range(n):
        out[i] = base[i] + a * rows[i] + b * rows[stride + i] + c * rows[2 * stride + i]


cdef double keep_best(Extension* items, Py_ssize_t n, Py_ssize_t keep) noexcept nogil:
    """Move the `keep` best of n items to the front, and return the worst of their scores."""
    cdef Py_ssize_t low = 0, high = n - 1, i, j
    cdef double pivot
    while low < high:
        pivot = items[keep - 1].score
        i, j = low, high
        while i <= j:
            while items[i].score > pivot:
                i += 1
            while items[j].score < pivot:
                j -= 1
            if i <= j:
                items[i], items[j] = items[j], items[i]
                i += 1
                j -= 1
        if j < keep - 1:
            low = i
        if i > keep - 1:
            high = j
    return items[keep - 1].score


cdef class Search:
    """A beam of hypotheses. Arrays with a leading 2 hold this step's values and the next's."""

    cdef const double[:, ::1] points, template
    cdef Py_ssize_t n, parts, beam, size, count, patterns
    cdef Hypothesis[:, ::1] states
    cdef Extension[::1] extensions
    cdef Factor[::1] factors
    cdef int[:, :, ::1] chosen
    cdef double[:, :, ::1] means, gains
    cdef double[:, :, :, ::1] covariances
    cdef double[::1] scores

    def __init__(self, points, template, mean, covariance, Py_ssize_t beam):
        self.points, self.template, self.beam = points, template, beam
        self.n, self.parts, self.size = points.shape[1], len(template), len(mean)
        most = min(beam + 1, 1 << min(self.parts, 30))
        self.states = np.zeros((2, beam + 1), np.dtype("f8,f8,f8,f8,f8,i4,i4", align=True))
        self.extensions = np.empty(2 * beam + self.n + 2, np.dtype("f8,i4,i4", align=True))
        self.factors = np.empty(most, np.dtype("f8," * 7 + "(2,)i4", align=True))
        self.chosen = np.empty((2, beam + 1, self.parts), np.intc)
        self.gains = np.empty((most, 3, self.size))
        self.scores = np.empty(self.n + 1)
        means = np.empty((2, beam + 1, self.size))
        covariances = np.empty((2, most, self.size, self.size))
        means[0, 0], covariances[0, 0] = mean, covariance
        self.means, self.covariances = means, covariances
        self.count = self.patterns = 1

    cdef Py_ssize_t propose(self, Py_ssize_t p, const double* unary, double absent) noexcept nogil:
        """List the best ways to extend the beam by part p, and return their number."""
        cdef Py_ssize_t now = p % 2, i, j, n = self.n, listed = 0
        cdef const double* xs = &self.points[0, 0]
        cdef double* scores = &self.scores[0]
        cdef Extension* out = &self.extensions[0]
        cdef double[3] z
        cdef double floor = -INFINITY, base, shrink, x, y, s
        cdef Hypothesis h
        cdef Factor f
        for i in range(self.patterns):
            factorise(&self.covariances[now, i, 3 * p, 3 * p], self.size, &self.factors[i])
        # Hypothesis 0 has found nothing. It stays outside the contest, so any part can come first.
        out[0] = Extension(self.states[now, 0].score + absent, 0, -1)
        out += 1
        for i in range(1, self.count):
            out[listed] = Extension(self.states[now, i].score + absent, i, -1)
            listed += 1
        for i in range(self.count):
            h = self.states[now, i]
            if h.found:
                f = self.factors[h.pattern]
                base = h.score + f.log_peak - 2 * h.log_unit
                shrink = exp(-h.log_unit)
                x = h.x * shrink + self.means[now, i, 3 * p]
                y = h.y * shrink + self.means[now, i, 3 * p + 1]
                s = h.log_unit + self.means[now, i, 3 * p + 2]
                for j in range(n):
                    scores[j] = base + unary[j] - 0.5 * whiten(
                        f, xs[j] * shrink - x, xs[n + j] * shrink - y, xs[2 * n + j] - s, z
                    )
                for j in range(p):
                    if self.chosen[now, i, j] >= 0:
                        scores[self.chosen[now, i, j]] = -INFINITY
            else:
                for j in range(n):
                    scores[j] = h.score + unary[j] + xs[3 * n + j]
            if listed >= 2 * self.beam or (listed >= self.beam and floor == -INFINITY):
                floor = keep_best(out, listed, self.beam)
                listed = self.beam
            for j in range(n):
                if scores[j] > floor:
                    out[listed] = Extension(scores[j], i, j)
                    listed += 1
        if listed > self.beam:
            keep_best(out, listed, self.beam)
        return 1 + min(listed, self.beam)

    cdef void branch(self, Py_ssize_t p, Py_ssize_t old, bint found) noexcept nogil:
        """Start a pattern: marginalise part p, or condition on it. Only the upper half is kept."""
        cdef Py_ssize_t i, j, size = self.size, at = 3 * p
        cdef const double* c = &self.covariances[p % 2, old, 0, 0]
        cdef double* out = &self.covariances[1 - p % 2, self.patterns, 0, 0]
        cdef double* gain = &self.gains[old, 0, 0]
        cdef double[3] z
        self.factors[old].successor[found] = self.patterns
        self.patterns += 1
        if found:
            for i in range(at + 3, size):
                j = at * size + i
                whiten(self.factors[old], c[j], c[j + size], c[j + 2 * size], z)
                gain[i], gain[size + i], gain[2 * size + i] = z[0], z[1], z[2]
        for i in range(at + 3, size):
            j = i * size + i
            if found:
                z[0], z[1], z[2] = -gain[i], -gain[size + i], -gain[2 * size + i]
                add_rows(c + j, z, gain + i, size, size - i, out + j)
            else:
                memcpy(out + j, c + j, (size - i) * sizeof(double))

    cdef void advance(self, Py_ssize_t p, Py_ssize_t count) noexcept nogil:
        """Make the listed extensions the beam."""
        cdef Py_ssize_t now = p % 2, i, old, rest = self.size - 3 * p - 3
        cdef const double* mean
        cdef double* new_mean
        cdef double[3] z
        cdef double x, y, s, shrink
        cdef Extension e
        cdef Hypothesis h
        self.count, self.patterns = count, 0
        for i in range(count):
            e = self.extensions[i]
            h = self.states[now, e.parent]
            old = h.pattern
            if self.factors[old].successor[e.point >= 0] < 0:
                self.branch(p, old, e.point >= 0)
            h.score, h.pattern = e.score, self.factors[old].successor[e.point >= 0]
            memcpy(&self.chosen[1 - now, i, 0], &self.chosen[now, e.parent, 0], p * sizeof(int))
            self.chosen[1 - now, i, p] = e.point
            mean = &self.means[now, e.parent, 3 * p]
            new_mean = &self.means[1 - now, i, 3 * p] + 3
            if e.point < 0:
                memcpy(new_mean, mean + 3, rest * sizeof(double))
            else:
                x, y, s = self.points[0, e.point], self.points[1, e.point], self.points[2, e.point]
                if not h.found:  # the landmark: the frame puts it on the template
                    h.log_unit = s - self.template[p, 2]
                    h.x = x - exp(h.log_unit) * self.template[p, 0]
                    h.y = y - exp(h.log_unit) * self.template[p, 1]
                shrink = exp(-h.log_unit)
                x, y, s = (x - h.x) * shrink, (y - h.y) * shrink, s - h.log_unit
                s = whiten(self.factors[old], x - mean[0], y - mean[1], s - mean[2], z)
                h.distance += s if h.found else 0
                h.found += 1
                add_rows(mean + 3, z, &self.gains[old, 0, 3 * p] + 3, self.size, rest, new_mean)
            self.states[1 - now, i] = h


def search(
    points, const double[:, ::1] unary, const double[::1] absent, template, mean, covariance,
    double dof, Py_ssize_t beam,
):
    """The hypotheses that survive a beam search, as (scores, points of parts or -1).

    `points` is (4, n >= 1): x, y, log size, and what a point scores for being the landmark, which
    is a hypothesis's first found part. `unary` (parts, n) scores a part at a point, and `absent` a
    missing part. The others' places given the landmark's follow a Student t with `dof` degrees of
    freedom, or a Gaussian if that is infinite. The first hypothesis is the empty one.
    """
    cdef Search state = Search(points, template, mean, covariance, beam)
    cdef Py_ssize_t p, i, last = state.parts % 2
    cdef double half
    cdef Hypothesis h
    cdef double[::1] scores = np.empty(beam + 1)
    with nogil:
        for p in range(state.parts):
            state.advance(p, state.propose(p, &unary[p, 0], absent[p]))
        for i in range(state.count):
            h = state.states[last, i]
            scores[i] = h.score
            if h.found > 1 and dof < INFINITY:
                half = 1.5 * (h.found - 1)
                scores[i] += (
                    lgamma(dof / 2 + half) - lgamma(dof / 2) - half * log(dof / 2)
                    - (dof / 2 + half) * log1p(h.distance / dof) + h.distance / 2
                )
    return np.asarray(scores[:state.count]), np.asarray(state.chosen[last, :state.count])
