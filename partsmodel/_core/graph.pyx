"""One image as the kernels see it: a tree of parts, their labels' features, and the edges."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc

from partsmodel._core.edges cimport Edge

import numpy as np


cdef class Graph:
    """`parts` are `inference.tree.Labels`. `edges[a]` joins part a to `tree.parents[a]`.

    The weights are each part's templates and biases, in order, then each edge's, in the order
    that `tree.edge_children` gives.
    """

    def __cinit__(self, tree, parts, edges):
        cdef const float[::1] data
        cdef const Py_ssize_t[::1] offsets
        cdef Part* part
        cdef Edge edge
        cdef int a
        self.n_parts, self.order, self.width = len(parts), tree.order, 1
        self.keep_alive = [list(parts), list(edges)]
        self.parts = <Part*>PyMem_Malloc(self.n_parts * sizeof(Part))
        if not self.parts:
            raise MemoryError
        for a, labels in enumerate(parts):
            part = self.parts + a
            part.data, part.offsets = NULL, NULL
            part.places, part.types, part.textured = labels.places, labels.types, labels.textured
            if part.textured:
                data, offsets = labels.data, labels.offsets
                part.data, part.offsets = &data[0], &offsets[0]
            part.rows, part.run, part.stride = labels.patch
            part.columns, part.constant = labels.columns, labels.constant
            part.size = part.places * part.types
            part.start, part.templates = self.n_labels, self.n_weights
            part.biases = part.templates + part.textured * part.rows * part.run
            self.n_weights = part.biases + (part.types if part.constant else 0)
            self.n_labels += part.size
            part.parent, part.side = tree.parents[a], tree.sides[a]
            part.edge, part.edge_weights = <PyObject*>edges[a], 0
        for a in tree.edge_children:
            edge = edges[a]
            self.parts[a].edge_weights = self.n_weights
            self.n_weights += edge.n_weights
            self.width = max(self.width, edge.width)

    def __dealloc__(self):
        PyMem_Free(self.parts)

    def places(self):
        return [self.parts[a].places for a in range(self.n_parts)]

    def layout(self):
        """Where each part's and each edge's weights start. One model's graphs all agree on it."""
        cdef int a
        return [self.n_weights, self.width] + [
            (self.parts[a].templates, self.parts[a].biases, self.parts[a].edge_weights,
             self.parts[a].types, self.parts[a].rows)
            for a in range(self.n_parts)
        ]

    cdef int pair_features(
        self, int part, int parent_label, int label, int* index, float* value
    ) noexcept nogil:
        """Features of the edge above `part`, as indices into all the weights.

        Returns how many there are, or -1 if the pair is forbidden.
        """
        cdef const Part* p = self.parts + part
        cdef int j, first = parent_label if p.side else label
        if not (<Edge>p.edge).features(first, parent_label + label - first, index, value):
            return -1
        for j in range((<Edge>p.edge).width):
            index[j] += p.edge_weights
        return (<Edge>p.edge).width

    def score_labels(self, const float[::1] w, float[::1] out):
        """Every label's unary score, part after part."""
        cdef const Part* part
        cdef int a, label
        with nogil:
            for a in range(self.n_parts):
                part = self.parts + a
                for label in range(part.size):
                    out[part.start + label] = label_score(part, locate(part, label), &w[0])

    def unary_scores(self, const float[::1] w, const int[::1] labels):
        """The unary score of each part of a pose."""
        cdef const Part* parts = self.parts
        return np.array([
            label_score(parts + a, locate(parts + a, labels[a]), &w[0]) for a in range(self.n_parts)
        ])

    def score_pose(self, const float[::1] w, const int[::1] labels):
        """Q(pose); -inf if a pair is forbidden."""
        cdef const Part* part
        cdef double total = 0
        cdef int a, first
        for a in range(self.n_parts):
            part = self.parts + a
            total += label_score(part, locate(part, labels[a]), &w[0])
            if part.parent >= 0:
                first = labels[part.parent] if part.side else labels[a]
                total += (<Edge>part.edge).score(
                    &w[0] + part.edge_weights, first, labels[part.parent] + labels[a] - first
                )
        return total

    def squared_norm(self, const int[::1] labels):
        """Of a pose's unary features."""
        cdef double total = 0
        cdef Label label
        cdef int a
        for a in range(self.n_parts):
            label = locate(self.parts + a, labels[a])
            total += label_product(self.parts + a, label, label)
        return total

    def label_features(self, int part, int label):
        """One label's features, as long as the weight vector."""
        cdef double[::1] out = np.zeros(self.n_weights + 1)
        add_label(self.parts + part, locate(self.parts + part, label), 1, &out[0])
        return np.asarray(out[:self.n_weights])

    def edge_features(self, int part, int parent_label, int label):
        """One pair's features as (indices, values), or None if it is forbidden."""
        cdef int[::1] index = np.empty(self.width, np.intc)
        cdef float[::1] value = np.empty(self.width, np.float32)
        cdef int n = self.pair_features(part, parent_label, label, &index[0], &value[0])
        return None if n < 0 else (np.asarray(index)[:n], np.asarray(value)[:n])

    def listed_pairs(self, int part):
        """The pairs of the edge above `part`, as (potts, pairs, indices, values).

        A row of `pairs` is (parent's label, label). With `potts`, the pairs that are left out
        score 0 and the listed ones no less. Without it they are forbidden.
        """
        cdef const Part* p = self.parts + part
        cdef int width = 0 if p.parent < 0 else (<Edge>p.edge).width, k, label
        cdef int above = self.parts[p.parent].size if width else 0
        cdef bint potts = not width or (<object>p.edge).potts
        cdef Py_ssize_t n = 0, room = <Py_ssize_t>above * p.size
        cdef int[:, ::1] pairs = np.empty((room, 2), np.intc)
        cdef int[:, ::1] index = np.empty((room, width), np.intc)
        cdef float[:, ::1] value = np.empty((room, width), np.float32)
        with nogil:
            for k in range(above):
                for label in range(p.size):
                    if self.pair_features(part, k, label, &index[n, 0], &value[n, 0]) >= 0:
                        pairs[n, 0], pairs[n, 1] = k, label
                        n += not potts or value[n, 0] != 0
        return potts, np.array(pairs[:n]), np.array(index[:n]), np.array(value[:n])


cdef class Offsets:
    """A number for every label that no weight multiplies: a loss, or -inf for a mask.

    Part a's is constants[a], plus changes[i] at places[i] (rising, and for every type) for i from
    starts[a] to starts[a + 1].
    """

    def __init__(self, constants, starts, places, changes):
        self.constants, self.starts, self.places, self.changes = constants, starts, places, changes

    def __reduce__(self):
        return Offsets, (np.asarray(self.constants), np.asarray(self.starts),
                         np.asarray(self.places), np.asarray(self.changes))

    cdef float at(self, const Part* parts, int part, int label) noexcept nogil:
        cdef int low = self.starts[part], high = self.starts[part + 1], middle
        cdef int place = label % parts[part].places
        while low < high:
            middle = (low + high) // 2
            if self.places[middle] == place:
                return self.constants[part] + self.changes[middle]
            if self.places[middle] < place:
                low = middle + 1
            else:
                high = middle
        return self.constants[part]

    cdef void change(self, const Part* parts, int part, float* scores) noexcept nogil:
        """Add all but the constant to one part's scores."""
        cdef int kind, i
        for kind in range(parts[part].types):
            for i in range(self.starts[part], self.starts[part + 1]):
                scores[kind * parts[part].places + self.places[i]] += self.changes[i]

    def add_to(self, Graph graph, float[::1] scores):
        """Add all but the constants to every label's score, and return the constants' sum."""
        cdef double total = 0
        cdef int a
        for a in range(graph.n_parts):
            self.change(graph.parts, a, &scores[graph.parts[a].start])
            total += self.constants[a]
        return total

    def of_part(self, Graph graph, int part):
        """The numbers of all one part's labels."""
        cdef float[::1] out = np.full(graph.parts[part].size, self.constants[part], np.float32)
        self.change(graph.parts, part, &out[0])
        return np.asarray(out)
