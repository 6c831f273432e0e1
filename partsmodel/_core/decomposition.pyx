"""Dual decomposition: one SVM subproblem an edge, and a master that makes the edges agree.

The edge above part b owns w_b and w_ab. With n its masses summed onto the parent's labels and m
the parent's own, the master adds -multiplier . (n - m) - penalty |n - m|^2 / 2 to the dual, and
moves the multipliers by step (n - m). Edges at even depths share nothing, nor do those at odd
depths, so with step = penalty this is two-block ADMM. With no penalty it is a subgradient step.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memset

from partsmodel._core.edges cimport Edge
from partsmodel._core.graph cimport Part, label_score
from partsmodel._core.simd cimport axpy, fill, fmax
from partsmodel._core.working_set cimport Dual, Node, Pair, Term, carve, gram

cdef struct Work:  # one edge during one visit; K labels above, L below
    int K, L, depth
    int* ids  # L
    float* score  # L: each label's own gain
    float* inside  # L: with its best subtree
    float* priced  # L: with the multipliers of its child edges
    float* marginal  # L: with the best of the whole pose
    float* table  # K x L: pairs' gains
    float* message  # K
    double* above  # K: n
    double* below  # L: m
    double* demand  # L: the sum of the child edges' n
    double* parent_mass  # K: the parent's m
    float* multipliers  # K, `pitch` apart
    int pitch
    int* index  # for each active pair, `width` features
    float* value
    float* gain  # for each active pair, the gradient


@cython.final
cdef class Decomposition(Dual):
    cdef public double penalty, step
    cdef bint stepped
    cdef public int rounds, steps  # master rounds a visit; SMO steps a round on each edge
    cdef public double refresh  # how far a visit moves multipliers towards max-product messages
    cdef public double disagreement, movement  # summed squares, for the master's caller to reset

    def add(self, Py_ssize_t term, const int[:, ::1] labels, int patience):
        """Age a term's labels, then add these: a row a part, padded with -1."""
        cdef Term target = self.terms[term]
        cdef int a, j
        with nogil:
            target.prune(patience)
            for a in range(labels.shape[0]):
                for j in range(labels.shape[1]):
                    if labels[a, j] >= 0:
                        target.slot_of(a, labels[a, j])

    cdef Work* lay_out(self, Term term) except NULL nogil:
        cdef const Part* parts = term.graph.parts
        cdef size_t size = term.n_parts * sizeof(Work) + 8, K, L, pairs
        cdef int i, a
        for a in range(term.n_parts):
            K, L = term.nodes[parts[a].parent].n if parts[a].parent >= 0 else 1, term.nodes[a].n
            pairs = term.nodes[a].n_pairs + K + L
            size += 4 * K * L + 36 * L + 12 * K + pairs * (8 * self.width + 4) + 128
        self.reserve(size)
        cdef char* arena = self.arena
        cdef Work* works = <Work*>carve(&arena, term.n_parts * sizeof(Work))
        cdef Work* work
        for i in range(term.n_parts):
            a = term.graph.order[i]
            work = works + a
            K, L = works[parts[a].parent].L if i else 1, term.nodes[a].n
            work.K, work.L, work.depth = K, L, works[parts[a].parent].depth + 1 if i else 0
            pairs = term.nodes[a].n_pairs + K + L
            work.ids = <int*>carve(&arena, 4 * L)
            work.score = <float*>carve(&arena, 4 * L)
            work.inside = <float*>carve(&arena, 4 * L)
            work.priced = <float*>carve(&arena, 4 * L)
            work.marginal = <float*>carve(&arena, 4 * L)
            work.table = <float*>carve(&arena, 4 * K * L)
            work.message = <float*>carve(&arena, 4 * K)
            work.above = <double*>carve(&arena, 8 * K)
            work.below = <double*>carve(&arena, 8 * L)
            work.demand = <double*>carve(&arena, 8 * L)
            work.index = <int*>carve(&arena, 4 * pairs * self.width)
            work.value = <float*>carve(&arena, 4 * pairs * self.width)
            work.gain = <float*>carve(&arena, 4 * pairs)
            work.multipliers = NULL
            if i:
                work.parent_mass = works[parts[a].parent].below
                work.pitch = term.nodes[parts[a].parent].n_children
                work.multipliers = term.nodes[parts[a].parent].multipliers + term.nodes[a].rank
        return works

    cdef double score(self, Term term, int a, Work* works) noexcept nogil:
        """Fill in one edge's gains and masses. Returns the gain that its masses earn."""
        cdef const Part* part = term.graph.parts + a
        cdef const Node* node = term.nodes + a
        cdef Work* work = works + a
        cdef int i, null = term.detection, L = work.L
        cdef double earned = 0
        cdef Pair pair
        for i in range(L):
            work.ids[i] = max(node.slots[i].id, 0)
            work.score[i] = work.inside[i] = work.priced[i] = node.slots[i].linear + (
                term.sign * label_score(part, node.slots[i].label, &self.w[0])
            )
        if part.parent < 0:
            fill(work.table, L, null * term.sign * self.w[self.bias] * self.bias_feature)
        else:
            (<Edge>part.edge).scores(part.side, &self.w[part.edge_weights],
                                     works[part.parent].ids, work.K, work.ids, L, work.table)
            if term.sign < 0:  # a positive holds one real pair, and that is allowed
                work.table[work.K * L - 1] *= -1
            if null:
                fill(work.table, L, -INFINITY)
                for i in range(work.K):
                    work.table[i * L] = -INFINITY
        if null:
            work.table[0] = 0
        memset(work.above, 0, 8 * work.K)
        memset(work.below, 0, 8 * L)
        memset(work.demand, 0, 8 * L)
        for i in range(node.n_pairs):
            pair = node.pairs[i]
            work.above[pair.parent] += pair.mass
            work.below[pair.child] += pair.mass
            if part.parent >= 0:
                works[part.parent].demand[pair.parent] += pair.mass
            earned += pair.mass * work.table[pair.parent * L + pair.child]
            earned += pair.mass * work.score[pair.child]
        return earned

    cdef void send_up(self, Work* work, Work* parent) noexcept nogil:
        """Pass the max-product message, and set the multipliers of labels without mass.

        Such a multiplier is free. At the label's message it shows the parent what the label is
        worth without tempting this edge to take it first.
        """
        cdef float* top = parent.marginal if parent else work.marginal  # not yet in use
        cdef float* multiplier
        cdef double level = 0
        cdef int k, j
        cdef float best, priced
        for k in range(work.K):
            best = priced = -INFINITY
            for j in range(work.L):
                best = fmax(best, work.table[k * work.L + j] + work.inside[j])
                priced = fmax(priced, work.table[k * work.L + j] + work.priced[j])
            work.message[k], top[k] = best, priced
            if parent and work.above[k] > 0 and priced > -INFINITY:
                if work.multipliers[k * work.pitch] > -INFINITY:
                    level += work.above[k] / self.C * (priced - work.multipliers[k * work.pitch])
        if not parent:
            return
        for k in range(work.K):
            multiplier = work.multipliers + k * work.pitch
            if (work.above[k] > 0 or work.parent_mass[k] > 0) and min(
                top[k], multiplier[0]
            ) > -INFINITY:
                multiplier[0] += level + self.refresh * (top[k] - multiplier[0] - level)
            else:
                multiplier[0] = top[k]
            parent.inside[k] += work.message[k]
            parent.priced[k] += multiplier[0]

    cdef int activate(self, Term term, int a, Work* works, float enough) except -1 nogil:
        """List the best pair of each label with mass, or with a max-marginal of `enough`."""
        cdef Work* work = works + a
        cdef Node* node = term.nodes + a
        cdef int parent = term.graph.parts[a].parent, k, j, i, where
        cdef const float* above = works[parent].marginal if parent >= 0 else work.message
        cdef float best, total
        for k in range(work.K):
            if work.message[k] == -INFINITY:
                continue
            if above[k] >= enough or work.above[k] > 0 or (parent >= 0 and work.parent_mass[k] > 0):
                best, where = -INFINITY, -1
                for j in range(work.L):
                    if work.table[k * work.L + j] + work.priced[j] > best:
                        best, where = work.table[k * work.L + j] + work.priced[j], j
                if where >= 0:
                    list_pair(term, a, k, where)
            work.message[k] = above[k] - work.message[k]  # now the best of the rest of the pose
        for j in range(work.L):
            best, where = -INFINITY, -1
            for k in range(work.K):
                total = work.table[k * work.L + j] + work.message[k]
                if total > best:
                    best, where = total, k
            work.marginal[j] = best + work.inside[j]
            if where >= 0 and (work.marginal[j] >= enough or work.below[j] + work.demand[j] > 0):
                list_pair(term, a, where, j)
        for i in range(node.n_pairs):
            self.pair_features(term, a, node.pairs[i], work.index + i * self.width,
                               work.value + i * self.width)
        return 0

    cdef inline float curvature(self, const Node* node, Work* work, int i, int j) noexcept nogil:
        """The dual's second derivative as mass moves between pairs i and j."""
        cdef Pair p = node.pairs[i], q = node.pairs[j]
        cdef float total = self.penalty * 2 * (p.parent != q.parent), x, y
        cdef int f
        if p.child != q.child:
            total += (gram(node, p.child, p.child) + gram(node, q.child, q.child)
                      - 2 * gram(node, p.child, q.child) + 2 * self.penalty * node.n_children)
        for f in range(self.width):
            x, y = work.value[i * self.width + f], work.value[j * self.width + f]
            if work.index[i * self.width + f] == work.index[j * self.width + f]:
                total += (x - y) * (x - y)
            else:
                total += x * x + y * y
        return fmax(total, 1e-12)

    cdef void solve(self, Term term, int a, Work* works, float precision) noexcept nogil:
        """A few SMO steps on one edge's subproblem."""
        cdef Work* work = works + a
        cdef Node* node = term.nodes + a
        cdef Pair* pairs = node.pairs
        cdef int parent = term.graph.parts[a].parent, _step, i, f, up, down, k, j
        cdef float gain, best, curve, slope, winning_curve = 1
        cdef double moved
        for _step in range(max(self.steps, node.n_pairs // 3) if node.n_pairs > 1 else 0):
            best, up = -INFINITY, -1
            for i in range(node.n_pairs):
                k, j, gain = pairs[i].parent, pairs[i].child, 0
                for f in range(i * self.width, (i + 1) * self.width):
                    gain += self.w[work.index[f]] * work.value[f]
                gain = term.sign * gain + work.priced[j] + self.penalty * (
                    work.demand[j] - node.n_children * work.below[j]
                )
                if parent >= 0:
                    gain -= work.multipliers[k * work.pitch] + self.penalty * (
                        work.above[k] - work.parent_mass[k]
                    )
                work.gain[i] = gain
                if best < gain < INFINITY:
                    best, up = gain, i
            if up < 0:
                return
            best, down = 0, -1
            for i in range(node.n_pairs):
                slope = work.gain[up] - work.gain[i]
                if pairs[i].mass > 0 and slope > precision:
                    curve = self.curvature(node, work, up, i)
                    gain = slope * min(slope / curve, pairs[i].mass)
                    if gain > best:
                        best, down, winning_curve = gain, i, curve
            if down < 0:
                return
            moved = min((work.gain[up] - work.gain[down]) / winning_curve, pairs[down].mass)
            self.stepped = True
            self.shift(term, a, works, up, moved)
            self.shift(term, a, works, down, -moved)

    cdef inline void shift(self, Term term, int a, Work* works, int i, double mass) noexcept nogil:
        """Give one pair more mass. The part's own weights follow at the end of the visit."""
        cdef Work* work = works + a
        cdef Node* node = term.nodes + a
        cdef Pair* pair = node.pairs + i
        cdef int j, parent = term.graph.parts[a].parent
        pair.mass += mass
        work.above[pair.parent] += mass
        work.below[pair.child] += mass
        if parent >= 0:
            works[parent].demand[pair.parent] += mass
        cdef Py_ssize_t at = <Py_ssize_t>pair.child * (pair.child + 1) // 2
        axpy(-mass, node.gram + at, work.priced, pair.child)
        at += pair.child
        for j in range(pair.child, work.L):
            work.priced[j] -= <float>mass * node.gram[at]
            at += j + 1
        self.add_pair_features(work.index + i * self.width, work.value + i * self.width,
                               -term.sign * mass)

    cdef double master(self, Term term, Work* works) noexcept nogil:
        """Move the multipliers. Returns the squared disagreement between the edges."""
        cdef double total = 0, excess
        cdef Work* work
        cdef int a, k
        for a in range(term.n_parts):
            work = works + a
            if work.multipliers:
                for k in range(work.K):
                    excess = work.above[k] - work.parent_mass[k]
                    work.multipliers[k * work.pitch] += self.step * excess
                    works[term.graph.parts[a].parent].priced[k] += self.step * excess
                    total += excess * excess
        return total

    cdef int visit(self, Term term) except -1 nogil:
        cdef Work* works = self.lay_out(term)
        cdef const int* order = &term.graph.order[0]
        cdef int n = term.n_parts, i, a, j, kept, parity, _round
        cdef double earned = 0, disagreement = 0
        cdef Node* node
        for i in range(n):
            earned += self.score(term, order[i], works)
        for i in range(n - 1, -1, -1):
            self.send_up(works + order[i], works + term.graph.parts[order[i]].parent if i else NULL)
        cdef float best = works[order[0]].message[0], spread = abs(best - earned / self.C)
        term.gap = self.C * best - earned
        for i in range(n):
            self.activate(term, order[i], works, best - 1.25 * spread - 1e-5)
        for _round in range(self.rounds):
            self.stepped = False
            for parity in range(2):
                for a in range(n):
                    if works[a].depth % 2 == parity:
                        self.solve(term, a, works, 1e-6 + 0.02 * spread / n)
            disagreement = self.master(term, works)
            if not self.stepped and disagreement < 1e-12 * self.C * self.C:
                break
        self.disagreement += disagreement
        for a in range(n):
            node, kept = term.nodes + a, 0
            for j in range(node.n):
                self.movement += (works[a].below[j] - node.slots[j].mass) ** 2
            for j in range(node.n_pairs):
                if node.pairs[j].mass > 0:
                    node.pairs[kept] = node.pairs[j]
                    kept += 1
            node.n_pairs = kept
            self.commit(term, a)
        return 0


cdef inline int list_pair(Term term, int a, int parent, int child) except -1 nogil:
    cdef const Node* node = term.nodes + a
    cdef int i
    for i in range(node.n_pairs):
        if node.pairs[i].parent == parent and node.pairs[i].child == child:
            return 0
    return term.add_pair(a, parent, child, 0)
