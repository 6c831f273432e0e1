"""Dual decomposition: one SVM subproblem an edge, and a master that makes the edges agree.

The edge above part b owns w_b and w_ab. With n its masses summed onto the parent's labels and m
the parent's own, the master adds -multiplier . (n - m) - penalty |n - m|^2 / 2 to the dual, and
moves the multipliers by step (n - m). Edges at even depths share nothing, nor do those at odd
depths, so this is two-block ADMM. With no penalty it is a subgradient step.
"""

cimport cython
from libc.math cimport INFINITY
from libc.string cimport memcpy, memset

from partsmodel._core.edges cimport Edge
from partsmodel._core.graph cimport Part, label_score, lane_numbers
from partsmodel._core.simd cimport LANES, fill, vec, vlargest, vload, vmax, vsplat, vstore, vwhere
from partsmodel._core.subproblem cimport (
    Step, Subproblem, add_mass, best_step, lay_out_subproblem, set_norms, subproblem_size,
)
from partsmodel._core.working_set cimport Dual, Node, Pair, Term, carve, gram, resize

cdef struct Work:  # one edge during one visit; K labels above, L below
    int K, L, depth
    Work* parent  # NULL at the root
    int* ids  # L
    float* inside  # L: each label's own gain, and then with its best subtree
    float* priced  # L: with the multipliers of its child edges
    float* marginal  # L: with the best of the whole pose
    float* table  # K x L: pairs' gains
    float* message  # K
    int* choice  # K: the best label below, as priced
    double* above  # K: n
    double* below  # L: m
    double* demand  # L: the sum of the child edges' n
    double* parent_mass  # K: the parent's m
    float* multipliers  # K, `pitch` apart
    int pitch
    Subproblem pairs
    Pair* listed  # room for all that a visit may list; the node keeps only those with mass
    double* start  # each pair's mass before the visit


@cython.final
cdef class Decomposition(Dual):
    cdef public double penalty, step
    cdef bint stepped
    cdef char* spare  # the rest of the arena
    cdef int* index  # one pair's features
    cdef float* value
    cdef public int rounds, first_rounds  # of the master, in a visit and in the first after `add`
    cdef public int steps  # of SMO, a round on each edge; more if it has many pairs
    cdef public double refresh  # how far a visit moves multipliers towards max-product messages
    cdef public double disagreement, movement  # summed squares, for the master's caller to reset

    def add(self, Py_ssize_t term, const int[:, ::1] labels, int patience):
        """Age a term's labels, then add these: a row a part, padded with -1."""
        cdef Term target = self.terms[term]
        cdef int a, j
        with nogil:
            target.prune(patience)
            target.fresh = True
            for a in range(labels.shape[0]):
                for j in range(labels.shape[1]):
                    if labels[a, j] >= 0:
                        target.slot_of(a, labels[a, j])

    cdef Work* lay_out(self, Term term) except NULL nogil:
        cdef const Part* parts = term.graph.parts
        cdef size_t size = term.n_parts * sizeof(Work) + 8 * self.width + 24, K, L, pairs
        cdef int i, a
        for a in range(term.n_parts):
            K, L = term.nodes[parts[a].parent].n if parts[a].parent >= 0 else 1, term.nodes[a].n
            pairs = term.nodes[a].n_pairs + K + L
            size += 4 * K * L + 32 * L + 16 * K + 24 * pairs + 16 * LANES + 128
            size += subproblem_size(pairs, L, self.width)
        self.reserve(size)
        cdef char* arena = self.arena
        cdef Work* works = <Work*>carve(&arena, term.n_parts * sizeof(Work))
        cdef Work* work
        for i in range(term.n_parts):
            a = term.graph.order[i]
            work = works + a
            K, L = works[parts[a].parent].L if i else 1, term.nodes[a].n
            work.K, work.L, work.depth = K, L, works[parts[a].parent].depth + 1 if i else 0
            work.ids = <int*>carve(&arena, 4 * L)
            work.inside = <float*>carve(&arena, 4 * (L + LANES))
            work.priced = <float*>carve(&arena, 4 * (L + LANES))
            work.marginal = <float*>carve(&arena, 4 * (L + LANES))
            work.table = <float*>carve(&arena, 4 * (K * L + LANES))
            work.message = <float*>carve(&arena, 4 * K)
            work.choice = <int*>carve(&arena, 4 * K)
            work.above = <double*>carve(&arena, 8 * K)
            work.below = <double*>carve(&arena, 8 * L)
            work.demand = <double*>carve(&arena, 8 * L)
            work.listed = <Pair*>carve(&arena, sizeof(Pair) * (term.nodes[a].n_pairs + K + L))
            work.multipliers, work.parent = NULL, NULL
            if i:
                work.parent = works + parts[a].parent
                work.parent_mass = work.parent.below
                work.pitch = term.nodes[parts[a].parent].n_children
                work.multipliers = term.nodes[parts[a].parent].multipliers + term.nodes[a].rank
        self.index = <int*>carve(&arena, 4 * self.width)
        self.value = <float*>carve(&arena, 4 * self.width)
        self.spare = arena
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
            work.inside[i] = work.priced[i] = node.slots[i].linear + (
                term.sign * label_score(part, node.slots[i].label, &self.w[0])
            )
        fill(work.inside + L, LANES, -INFINITY)  # so that rows can be read as whole vectors
        fill(work.priced + L, LANES, -INFINITY)
        fill(work.table + work.K * L, LANES, 0)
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
            earned += pair.mass * work.inside[pair.child]
        return earned

    cdef void send_up(self, Work* work) noexcept nogil:
        """Pass the max-product message, and set the multipliers of labels without mass.

        Such a multiplier is free. At the label's message it shows the parent what the label is
        worth without tempting this edge to take it first.
        """
        cdef Work* parent = work.parent
        cdef float* top = parent.marginal if parent else work.marginal  # not yet in use
        cdef float* multiplier
        cdef double level = 0
        cdef int k, j
        cdef float priced
        cdef vec numbers = lane_numbers(), entry, inside, best, where
        for k in range(work.K):
            inside, best, where = vsplat(-INFINITY), vsplat(-INFINITY), vsplat(-1)
            for j in range((work.L + LANES - 1) // LANES):
                entry = vload(work.table + k * work.L + j * LANES)
                inside = vmax(entry + vload(work.inside + j * LANES), inside)
                entry = entry + vload(work.priced + j * LANES)
                where = vwhere(entry, best, numbers + vsplat(j * LANES), where)
                best = vmax(entry, best)
            work.message[k] = vlargest(inside)
            top[k] = priced = vlargest(best)
            work.choice[k] = <int>vlargest(vwhere(vsplat(priced), best, vsplat(-1), where))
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

    cdef void activate(self, Term term, int a, Work* works, float enough) noexcept nogil:
        """List the best pair of each label with mass, or with a max-marginal of `enough`."""
        cdef Work* work = works + a
        cdef const float* above = work.parent.marginal if work.parent else work.message
        cdef float[LANES] chosen
        cdef vec best, where, total
        cdef int k, j, block, at
        for k in range(work.K):
            if work.message[k] == -INFINITY:
                continue
            if work.choice[k] >= 0 and (
                above[k] >= enough or work.above[k] > 0 or (work.parent and work.parent_mass[k] > 0)
            ):
                list_pair(term, a, k, work.choice[k])
            work.message[k] = above[k] - work.message[k]  # now the best of the rest of the pose
        for block in range((work.L + LANES - 1) // LANES):
            at, best, where = block * LANES, vsplat(-INFINITY), vsplat(-1)
            for k in range(work.K):
                total = vload(work.table + k * work.L + at) + vsplat(work.message[k])
                where, best = vwhere(total, best, vsplat(k), where), vmax(total, best)
            vstore(work.marginal + at, best + vload(work.inside + at))
            vstore(chosen, where)
            for j in range(at, min(at + LANES, work.L)):
                if chosen[j - at] >= 0 and (
                    work.marginal[j] >= enough or work.below[j] + work.demand[j] > 0
                ):
                    list_pair(term, a, <int>chosen[j - at], j)

    cdef void set_up(self, Term term, int a, Work* work) noexcept nogil:
        """The subproblem over one edge's listed pairs."""
        cdef const Node* node = term.nodes + a
        cdef Subproblem* s = &work.pairs
        cdef int i, f
        cdef Pair pair
        lay_out_subproblem(s, node, self.width, &self.spare)
        work.start = <double*>carve(&self.spare, 8 * s.n)
        s.parent_penalty = self.penalty if work.multipliers else 0
        s.child_penalty = self.penalty * node.n_children
        for i in range(s.n):
            pair = node.pairs[i]
            work.start[i] = pair.mass
            s.own[i] = work.table[pair.parent * work.L + pair.child] - (
                s.parent_penalty * work.above[pair.parent]
                + s.child_penalty * work.below[pair.child]
            )
            self.pair_features(term, a, pair, self.index, self.value)
            for f in range(s.width):
                s.index[f * s.padded + i], s.value[f * s.padded + i] = self.index[f], self.value[f]
        set_norms(s)

    cdef void solve(self, Work* work, float precision) noexcept nogil:
        """A few SMO steps on one edge's subproblem."""
        cdef Subproblem* s = &work.pairs
        cdef int i, k, _step
        cdef double moved
        cdef Step step
        if s.n < 2:
            return
        for i in range(s.n):
            k = s.parent[i]
            s.price[i] = work.priced[s.child[i]] + self.penalty * work.demand[s.child[i]]
            if work.parent:
                s.price[i] += self.penalty * work.parent_mass[k] - work.multipliers[k * work.pitch]
        for _step in range(max(self.steps, s.n // 5)):
            step = best_step(s, precision)
            if step.down < 0:
                return
            moved, self.stepped = min(step.length, s.node.pairs[step.down].mass), True
            shift(work, step.up, moved)
            shift(work, step.down, -moved)

    cdef void finish(self, Term term, int a, Work* work) noexcept nogil:
        """Update one edge's weights, and drop its pairs without mass."""
        cdef Node* node = term.nodes + a
        cdef const Subproblem* s = &work.pairs
        cdef int i, f, kept = 0
        for i in range(node.n):
            self.movement += (work.below[i] - node.slots[i].mass) ** 2
        for i in range(s.n):
            if node.pairs[i].mass != work.start[i]:
                for f in range(s.width):
                    self.index[f] = s.index[f * s.padded + i]
                    self.value[f] = s.value[f * s.padded + i]
                self.add_pair_features(
                    self.index, self.value, term.sign * (work.start[i] - node.pairs[i].mass)
                )
            if node.pairs[i].mass > 0:
                node.pairs[kept] = node.pairs[i]
                kept += 1
        node.n_pairs = kept
        self.commit(term, a)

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
                    work.parent.priced[k] += self.step * excess
                    total += excess * excess
        return total

    cdef int settle(self, Term term, Work* works) except -1 nogil:
        """A positive has one variable, the truth's mass, so its edges take one exact step."""
        cdef double slope = 0, curve = 1e-12, held = works[0].below[1]
        cdef Node* node
        cdef int a, f
        for a in range(term.n_parts):
            node = term.nodes + a
            node.n_pairs = 1
            node.pairs[0] = Pair(0, 0, 0)
            term.add_pair(a, works[a].K - 1, 1, 0)
            slope += works[a].table[2 * works[a].K - 1] + works[a].inside[1]
            curve += gram(node, 1, 1)
            self.pair_features(term, a, node.pairs[1], self.index, self.value)
            for f in range(self.width):
                curve += self.value[f] * self.value[f]
        cdef double mass = min(max(held + slope / curve, 0), self.C)
        term.gap = self.C * max(slope, 0) - held * slope
        for a in range(term.n_parts):
            node = term.nodes + a
            node.pairs[0].mass, node.pairs[1].mass = self.C - mass, mass
            self.pair_features(term, a, node.pairs[1], self.index, self.value)
            self.add_pair_features(self.index, self.value, mass - held)
            self.commit(term, a)
        return 0

    cdef int visit(self, Term term) except -1 nogil:
        cdef Work* works = self.lay_out(term)
        cdef const int* order = &term.graph.order[0]
        cdef int n = term.n_parts, i, a, parity, _round
        cdef double earned = 0, disagreement = 0
        cdef Node* node
        for i in range(n):
            earned += self.score(term, order[i], works)
        if term.sign < 0:
            return self.settle(term, works)
        for i in range(n - 1, -1, -1):
            self.send_up(works + order[i])
        cdef float best = works[order[0]].message[0], spread = abs(best - earned / self.C)
        term.gap = self.C * best - earned
        for a in range(n):
            memcpy(works[a].listed, term.nodes[a].pairs, term.nodes[a].n_pairs * sizeof(Pair))
            term.nodes[a].pairs, works[a].listed = works[a].listed, term.nodes[a].pairs
        for i in range(n):
            self.activate(term, order[i], works, best - 0.3 * spread - 1e-5)
            self.set_up(term, order[i], works + order[i])
        for _round in range(self.first_rounds if term.fresh else self.rounds):
            self.stepped = False
            for parity in range(2):
                for a in range(n):
                    if works[a].depth % 2 == parity:
                        self.solve(works + a, 1e-6 + 0.02 * spread / n)
            disagreement = self.master(term, works)
            if not self.stepped and disagreement < 1e-12 * self.C * self.C:
                break
        self.disagreement += disagreement
        term.fresh = False
        for a in range(n):
            self.finish(term, a, works + a)
            term.nodes[a].pairs, works[a].listed = works[a].listed, term.nodes[a].pairs
        for a in range(n):
            node = term.nodes + a
            if node.n_pairs > node.pair_capacity:
                resize(&node.pairs, (node.n_pairs + 3) * sizeof(Pair))
                node.pair_capacity = node.n_pairs + 3
            memcpy(node.pairs, works[a].listed, node.n_pairs * sizeof(Pair))
        return 0


cdef inline void shift(Work* work, int pair, double mass) noexcept nogil:
    add_mass(&work.pairs, pair, mass)
    work.above[work.pairs.parent[pair]] += mass
    work.below[work.pairs.child[pair]] += mass
    if work.parent:
        work.parent.demand[work.pairs.parent[pair]] += mass


cdef inline void list_pair(Term term, int a, int parent, int child) noexcept nogil:
    cdef Node* node = term.nodes + a
    cdef int i, found = 0
    for i in range(node.n_pairs):
        found |= (node.pairs[i].parent == parent) & (node.pairs[i].child == child)
    if not found:
        node.pairs[node.n_pairs] = Pair(parent, child, 0)
        node.n_pairs += 1
