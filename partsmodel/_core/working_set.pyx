"""The dual of the compact form, restricted to a few labels of each part of each term.

Every term is C max(0, max over poses of gain(pose)), where the gain is

    ranking    Q(pose) + loss(pose) - Q(truth)
    negative   1 + bias + Q(pose)
    positive   1 - bias - Q(truth)

Slot 0 of each part holds the anchor, the pose that costs nothing: the truth in a ranking term, and
otherwise a null label that has no features and pairs only with null. Each edge spreads a mass of C
over its pairs, at first all on the anchor, and w = sum of sign * (anchor's - actual) features.
"""

from libc.math cimport INFINITY
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memmove, memset

from partsmodel._core.graph cimport Part, add_label, label_product, locate

import numpy as np

cdef enum:
    SPARE = 64  # bytes after a block, for reads of whole vectors


cdef int grow(Node* node) except -1 nogil:
    cdef Py_ssize_t n = node.n + node.n // 2 + 4
    resize(&node.slots, n * sizeof(Slot))
    resize(&node.gram, n * (n + 1) // 2 * sizeof(float))
    resize(&node.multipliers, n * node.n_children * sizeof(float))
    node.capacity = n
    return 0


cdef void copy_labels(const Node* source, Node* target) noexcept nogil:
    cdef size_t n = source.n
    memcpy(target.slots, source.slots, n * sizeof(Slot))
    memcpy(target.gram, source.gram, n * (n + 1) // 2 * sizeof(float))
    memcpy(target.multipliers, source.multipliers, n * source.n_children * sizeof(float))


cdef void free_labels(Node* node) noexcept nogil:
    free(node.slots)
    free(node.gram)
    free(node.multipliers)


cdef class Term:
    def __cinit__(self, Graph graph, Offsets offsets, const int[::1] truth, int sign):
        """`truth` makes it a ranking term; with None it is a detection term of the given sign."""
        cdef int a
        self.graph, self.offsets, self.sign, self.detection = graph, offsets, sign, truth is None
        self.nodes = <Node*>calloc(graph.n_parts, sizeof(Node))
        if not self.nodes:
            raise MemoryError
        self.n_parts = graph.n_parts
        for a in graph.order[1:]:
            self.nodes[a].rank = self.nodes[graph.parts[a].parent].n_children
            self.nodes[graph.parts[a].parent].n_children += 1
        for a in range(graph.n_parts):
            self.slot_of(a, -1 if self.detection else truth[a])
            self.anchor_gain += self.nodes[a].slots[0].linear

    def __dealloc__(self):
        cdef int a
        if self.nodes:
            for a in range(self.n_parts):
                if not self.packed:
                    free_labels(self.nodes + a)
                free(self.nodes[a].pairs)
            free(self.nodes)

    @property
    def n_labels(self):
        return sum([self.nodes[a].n for a in range(self.n_parts)])

    def pack(self, room):
        """Move the labels into the one block that `room(size, previous block)` gives.

        Growing on the heap, they take three times the memory, and could not be kept on disk.
        """
        cdef size_t size = 0
        cdef Node old
        cdef Node* node
        cdef int a
        self.unpack()
        for a in range(self.n_parts):
            node = self.nodes + a
            size += node.n * (sizeof(Slot) + 2 * (node.n + 1) + 4 * node.n_children) + 16
        self.block = room(size + SPARE, self.block)
        cdef unsigned char[::1] block = self.block
        cdef char* spare = <char*>&block[0]
        for a in range(self.n_parts):
            node, old = self.nodes + a, self.nodes[a]
            node.slots = <Slot*>carve(&spare, node.n * sizeof(Slot))
            node.gram = <float*>carve(&spare, <size_t>node.n * (node.n + 1) * 2)
            node.multipliers = <float*>carve(&spare, <size_t>node.n * node.n_children * 4)
            node.capacity = node.n
            copy_labels(&old, node)
            free_labels(&old)
        self.packed = True

    cdef int unpack(self) except -1 nogil:
        cdef Node* node
        cdef Node* copies
        cdef int a
        if not self.packed:
            return 0
        copies = <Node*>calloc(self.n_parts, sizeof(Node))
        if not copies:
            with gil:
                raise MemoryError
        for a in range(self.n_parts):  # if this fails, the term stays as it was
            node, copies[a] = copies + a, self.nodes[a]
            node.slots, node.gram, node.multipliers = NULL, NULL, NULL
            grow(node)
            copy_labels(self.nodes + a, node)
        memcpy(self.nodes, copies, self.n_parts * sizeof(Node))
        free(copies)
        self.packed = False
        return 0

    cdef int slot_of(self, int part, int label) except -2 nogil:
        """Find or add a label. Returns its slot, or -1 if it is masked."""
        cdef Node* node = self.nodes + part
        cdef const Part* p = self.graph.parts + part
        cdef Py_ssize_t i, n = node.n
        cdef float linear = 0
        for i in range(n):
            if node.slots[i].id == label:
                node.slots[i].idle = 0
                return i
        if label >= 0:
            linear = self.detection and p.parent < 0
            if self.offsets is not None:
                linear += self.offsets.at(self.graph.parts, part, label)
            if linear == -INFINITY:
                return -1
        if n == node.capacity:
            self.unpack()
        if n == node.capacity:
            grow(node)
        node.slots[n] = Slot(label, 0, locate(p, label), linear, 0, 0)
        for i in range(n + 1):
            node.gram[n * (n + 1) // 2 + i] = label_product(
                p, node.slots[n].label, node.slots[i].label
            )
        memset(node.multipliers + n * node.n_children, 0, node.n_children * sizeof(float))
        node.n += 1
        return n

    cdef int add_pair(self, int part, int parent, int child, double mass) except -1 nogil:
        cdef Node* node = self.nodes + part
        if node.n_pairs == node.pair_capacity:
            resize(&node.pairs, (2 * node.n_pairs + 4) * sizeof(Pair))
            node.pair_capacity = 2 * node.n_pairs + 4
        node.pairs[node.n_pairs] = Pair(parent, child, mass)
        node.n_pairs += 1
        return 0

    cdef int prune(self, int patience) except -1 nogil:
        """Age the labels, and drop those that have been in no pair for `patience` calls."""
        cdef Node* node
        cdef int* moved = NULL
        cdef int a, b, i, j, kept
        for a in range(self.n_parts):
            node = self.nodes + a
            for i in range(1, node.n):
                node.slots[i].idle += 1
        for a in range(self.n_parts):
            node, b = self.nodes + a, self.graph.parts[a].parent
            for i in range(node.n_pairs):
                node.slots[node.pairs[i].child].idle = 0
                if b >= 0:
                    self.nodes[b].slots[node.pairs[i].parent].idle = 0
        for a in range(self.n_parts):
            node, kept = self.nodes + a, 0
            resize(&moved, node.n * sizeof(int))
            for i in range(node.n):
                moved[i] = kept if node.slots[i].idle <= patience else -1
                if moved[i] < 0:
                    continue
                if kept < i:
                    node.slots[kept] = node.slots[i]
                    memmove(node.multipliers + kept * node.n_children,
                            node.multipliers + i * node.n_children, node.n_children * sizeof(float))
                    for j in range(i + 1):
                        if moved[j] >= 0:
                            node.gram[<Py_ssize_t>kept * (kept + 1) // 2 + moved[j]] = gram(
                                node, i, j
                            )
                kept += 1
            if kept == node.n:
                continue
            node.n = kept
            for i in range(node.n_pairs):
                node.pairs[i].child = moved[node.pairs[i].child]
            for b in range(self.n_parts):
                if self.graph.parts[b].parent == a:
                    for i in range(self.nodes[b].n_pairs):
                        self.nodes[b].pairs[i].parent = moved[self.nodes[b].pairs[i].parent]
        free(moved)
        return 0


cdef class Dual:
    """The weights and the terms that they come from. A subclass says how a term is improved.

    The bias is the multiplier for "positive mass = negative mass". Within a pass it acts as one
    more weight, on a constant feature of the root, and after each pass its centre moves up to it.
    """

    def __init__(self, list terms, const float[::1] floors, double C, double bias_feature):
        cdef Term term
        cdef int a
        self.terms, self.n_terms, self.floors, self.C = list(terms), len(terms), floors, C
        self.bias, self.bias_feature = floors.shape[0] - 1, bias_feature
        self.w = np.zeros(floors.shape[0], np.float32)
        self.unclipped = np.zeros(floors.shape[0], np.float32)
        resize(&self.term, len(terms) * sizeof(PyObject*))
        for i, term in enumerate(self.terms):
            self.term[i] = <PyObject*>term
            self.width = term.graph.width
            for a in range(term.graph.n_parts):
                term.add_pair(a, 0, 0, C)
                term.nodes[a].slots[0].mass = C

    def __dealloc__(self):
        free(self.term)
        free(self.arena)

    def weights(self):
        """A copy of the weights, with the bias as one more entry."""
        out = np.array(self.w)
        out[self.bias] *= self.bias_feature
        return out

    cdef int reserve(self, size_t size) except -1 nogil:
        if size > self.arena_size:
            resize(&self.arena, 2 * size)
            self.arena_size = 2 * size
        return 0

    cdef void pair_features(
        self, Term term, int part, Pair pair, int* index, float* value
    ) noexcept nogil:
        """An allowed pair's features, padded with zeros to `width`."""
        cdef int parent = term.graph.parts[part].parent, j, n = 0
        cdef int label = term.nodes[part].slots[pair.child].id
        if label >= 0 and parent >= 0:
            n = term.graph.pair_features(
                part, term.nodes[parent].slots[pair.parent].id, label, index, value
            )
        elif label >= 0 and term.detection:
            n, index[0], value[0] = 1, self.bias, self.bias_feature
        for j in range(max(n, 0), self.width):
            index[j], value[j] = self.bias, 0

    cdef void add_pair_features(
        self, const int* index, const float* value, double amount
    ) noexcept nogil:
        """A weight with a floor is the larger of that and its dual sum."""
        cdef int j
        for j in range(self.width):
            self.unclipped[index[j]] += amount * value[j]
            self.w[index[j]] = max(self.unclipped[index[j]], self.floors[index[j]])

    cdef void commit(self, Term term, int part) noexcept nogil:
        """Bring the labels' masses, and the part's weights, up to date with the pairs' masses."""
        cdef Node* node = term.nodes + part
        cdef double mass
        cdef int i
        for i in range(node.n_pairs):
            node.slots[node.pairs[i].child].summed += node.pairs[i].mass
        for i in range(node.n):
            mass, node.slots[i].summed = node.slots[i].summed, 0
            if abs(mass - node.slots[i].mass) > 1e-12 * self.C or (node.slots[i].mass and not mass):
                add_label(term.graph.parts + part, node.slots[i].label,
                          term.sign * (node.slots[i].mass - mass), &self.w[0])
                node.slots[i].mass = mass

    cdef int visit(self, Term term) except -1 nogil:
        return 0

    cdef void end_pass(self) noexcept nogil:
        cdef float bias = self.w[self.bias]
        self.w[self.bias] = self.unclipped[self.bias] = 2 * bias - self.bias_centre
        self.bias_centre = bias

    def improve(self, const Py_ssize_t[::1] terms):
        """Visit these terms in turn. Returns the gap that each had on its working set."""
        cdef double[::1] gaps = np.empty(terms.shape[0])
        cdef Py_ssize_t i
        with nogil:
            for i in range(terms.shape[0]):
                self.visit(<Term>self.term[terms[i]])
                gaps[i] = (<Term>self.term[terms[i]]).gap
                self.visits += 1
                if self.visits % self.n_terms == 0:
                    self.end_pass()
        return np.asarray(gaps)

    cdef int glue(self, Term term, double* w, double* sums) except -1 nogil:
        """Add a feasible version of one term's masses to `w`, and to sums = (gain, real mass).

        From the root down, each edge keeps its masses as conditionals on the parent's label. Mass
        is withheld from a label that some edge below it cannot continue; should that leave
        nothing, the term falls back on its anchor.
        """
        cdef const Part* parts = term.graph.parts
        cdef int n = term.graph.n_parts, i, a, b, j, slot
        cdef Py_ssize_t total = 0, widest = 1
        cdef Node* node
        cdef Pair pair
        for a in range(n):
            total += term.nodes[a].n
            widest = max(widest, term.nodes[a].n)
        self.reserve(8 * (total + widest + 2 * n + self.width + 2) + 8 * n)
        cdef char* arena = self.arena
        cdef double** mass = <double**>carve(&arena, n * sizeof(double*))
        cdef double* given = <double*>carve(&arena, widest * sizeof(double))
        cdef int* index = <int*>carve(&arena, self.width * sizeof(int))
        cdef float* value = <float*>carve(&arena, self.width * sizeof(float))
        cdef double share
        for a in range(n):
            mass[a] = <double*>carve(&arena, term.nodes[a].n * sizeof(double))
            memset(mass[a], 0, term.nodes[a].n * sizeof(double))
        # Upwards, a mass of -1 marks a label that cannot be continued.
        for i in range(n - 1, -1, -1):
            a = term.graph.order[i]
            b = parts[a].parent
            usable_mass(term.nodes + a, mass[a], given, term.nodes[b].n if b >= 0 else 1)
            if b >= 0:
                for slot in range(term.nodes[b].n):
                    if not given[slot] > 0:
                        mass[b][slot] = -1
        sums[0] += self.C * term.anchor_gain
        if not given[0] > 0:
            return 0
        for i in range(n):
            a = term.graph.order[i]
            node, b = term.nodes + a, parts[a].parent
            usable_mass(node, mass[a], given, term.nodes[b].n if b >= 0 else 1)
            for j in range(-1, node.n_pairs):
                if j < 0:
                    pair, share = Pair(0, 0, 0), -self.C
                else:
                    pair = node.pairs[j]
                    share = self.C if b < 0 else mass[b][pair.parent]
                    if mass[a][pair.child] < 0 or not share > 0 or not pair.mass > 0:
                        continue
                    share *= pair.mass / given[pair.parent]
                    mass[a][pair.child] += share
                self.pair_features(term, a, pair, index, value)
                for slot in range(self.width):
                    w[index[slot]] -= term.sign * share * value[slot]
            for slot in range(node.n):
                share = max(mass[a][slot], 0) - (self.C if slot == 0 else 0)
                if share:
                    add_label(parts + a, node.slots[slot].label, -term.sign * share, w)
                    sums[0] += share * node.slots[slot].linear
                    if b < 0 and slot:
                        sums[1] += share
        return 0

    def feasible(self, const Py_ssize_t[::1] terms, double[::1] w):
        """Add these terms' glued masses to `w`. Returns their linear gain and their real mass."""
        cdef double[2] sums = [0, 0]
        cdef Py_ssize_t i
        with nogil:
            for i in range(terms.shape[0]):
                self.glue(<Term>self.term[terms[i]], &w[0], sums)
        return sums[0], sums[1]


cdef inline void usable_mass(
    const Node* node, const double* marks, double* given, int n_parent
) noexcept nogil:
    """For each label of the parent, the mass of its pairs whose child is not marked."""
    cdef int j
    memset(given, 0, n_parent * sizeof(double))
    for j in range(node.n_pairs):
        if marks[node.pairs[j].child] >= 0:
            given[node.pairs[j].parent] += node.pairs[j].mass
