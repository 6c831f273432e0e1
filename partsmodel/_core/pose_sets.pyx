"""The SVM dual over whole poses, which the iterative SVMs solve.

Pair j of every edge belongs to pose j. Poses that share a label share its inner products.
"""

cimport cython
from libc.math cimport INFINITY

from partsmodel._core.graph cimport label_score
from partsmodel._core.simd cimport fill
from partsmodel._core.working_set cimport Dual, Node, Term, carve, gram


cdef int position(Term term, const int* pose) noexcept nogil:
    """Which of the term's poses this is, or -1."""
    cdef int a, j
    for j in range(term.nodes[0].n_pairs):
        for a in range(term.n_parts):
            if term.nodes[a].slots[term.nodes[a].pairs[j].child].id != pose[a]:
                break
        else:
            return j
    return -1


@cython.final
cdef class PoseSets(Dual):
    cdef public int steps  # SMO steps a visit

    def add(self, Py_ssize_t term, const int[::1] pose, bint replace):
        """Add a pose to a term. With `replace`, drop the others and take back their mass."""
        cdef Term target = self.terms[term]
        cdef int a, parent
        with nogil:
            if replace and position(target, &pose[0]) <= 0:
                self.forget(target)
            if position(target, &pose[0]) < 0:
                for a in range(target.n_parts):
                    parent = target.graph.parts[a].parent
                    target.add_pair(
                        a, target.slot_of(parent, pose[parent]) if parent >= 0 else 0,
                        target.slot_of(a, pose[a]), 0,
                    )

    cdef int forget(self, Term term) except -1 nogil:
        self.reserve(8 * self.width + 16)
        cdef char* arena = self.arena
        cdef int* index = <int*>carve(&arena, 4 * self.width)
        cdef float* value = <float*>carve(&arena, 4 * self.width)
        cdef Node* node
        cdef int a, j
        for a in range(term.n_parts):
            node = term.nodes + a
            for j in range(node.n_pairs):
                self.pair_features(term, a, node.pairs[j], index, value)
                self.add_pair_features(
                    index, value, term.sign * (node.pairs[j].mass - (0 if j else self.C))
                )
            node.n_pairs, node.pairs[0].mass = 1, self.C
            self.commit(term, a)
        return term.prune(0)

    cdef void products(
        self, Term term, int pose, const int* index, const float* value, float* out
    ) noexcept nogil:
        """One pose's inner product with every pose of the term."""
        cdef int n = term.nodes[0].n_pairs, a, j
        cdef Py_ssize_t f, length = term.n_parts * self.width
        cdef const Node* node
        fill(out, n, 0)
        for a in range(term.n_parts):
            node = term.nodes + a
            for j in range(n):
                out[j] += gram(node, node.pairs[pose].child, node.pairs[j].child)
        for f in range(length):
            for j in range(n):
                out[j] += (value[f * n + j] * value[f * n + pose]
                           if index[f * n + j] == index[f * n + pose] else 0)

    cdef int visit(self, Term term) except -1 nogil:
        cdef int n = term.nodes[0].n_pairs, a, j, f, up, down, _step
        cdef Py_ssize_t length = term.n_parts * self.width
        cdef Node* node
        self.reserve(8 * length * n + 40 * n + 8 * self.width + 128)
        cdef char* arena = self.arena
        cdef int* index = <int*>carve(&arena, 4 * length * n)  # [feature][pose]
        cdef float* value = <float*>carve(&arena, 4 * length * n)
        cdef int* one_index = <int*>carve(&arena, 4 * self.width)
        cdef float* one_value = <float*>carve(&arena, 4 * self.width)
        cdef double* mass = <double*>carve(&arena, 8 * n)
        cdef float* gain = <float*>carve(&arena, 4 * n)
        cdef float* norm = <float*>carve(&arena, 4 * n)
        cdef float* score = <float*>carve(&arena, 4 * n)
        cdef float* with_up = <float*>carve(&arena, 4 * n)
        cdef float* with_down = <float*>carve(&arena, 4 * n)
        cdef double earned = 0, moved, step, best, slope
        fill(gain, n, 0)
        fill(norm, n, 0)
        for a in range(term.n_parts):
            node = term.nodes + a
            for j in range(node.n):
                score[j] = node.slots[j].linear + term.sign * label_score(
                    term.graph.parts + a, node.slots[j].label, &self.w[0]
                )
            for j in range(n):
                gain[j] += score[node.pairs[j].child]
                norm[j] += gram(node, node.pairs[j].child, node.pairs[j].child)
                self.pair_features(term, a, node.pairs[j], one_index, one_value)
                for f in range(self.width):
                    index[(a * self.width + f) * n + j] = one_index[f]
                    value[(a * self.width + f) * n + j] = one_value[f]
                    gain[j] += term.sign * self.w[one_index[f]] * one_value[f]
                    norm[j] += one_value[f] * one_value[f]
        best = -INFINITY
        for j in range(n):
            mass[j] = term.nodes[0].pairs[j].mass
            earned += mass[j] * gain[j]
            best = max(best, gain[j])
        term.gap = self.C * best - earned
        # Within a visit the floors are ignored, which can only understate a step's gain.
        for _step in range(self.steps):
            up = 0
            for j in range(n):
                if gain[j] > gain[up]:
                    up = j
            self.products(term, up, index, value, with_up)
            best, down, moved = 0, -1, 0
            for j in range(n):
                slope = gain[up] - gain[j]
                if mass[j] > 0 and slope > 1e-6 + 0.1 * term.gap / self.C:
                    step = min(slope / max(norm[up] + norm[j] - 2 * with_up[j], 1e-12), mass[j])
                    if slope * step > best:
                        best, down, moved = slope * step, j, step
            if down < 0:
                break
            self.products(term, down, index, value, with_down)
            mass[up] += moved
            mass[down] -= moved
            for j in range(n):
                gain[j] -= moved * (with_up[j] - with_down[j])
        for a in range(term.n_parts):
            node = term.nodes + a
            for j in range(n):
                if mass[j] != node.pairs[j].mass:
                    for f in range(self.width):
                        one_index[f] = index[(a * self.width + f) * n + j]
                        one_value[f] = value[(a * self.width + f) * n + j]
                    self.add_pair_features(one_index, one_value,
                                           term.sign * (node.pairs[j].mass - mass[j]))
                    node.pairs[j].mass = mass[j]
            self.commit(term, a)
        return 0
