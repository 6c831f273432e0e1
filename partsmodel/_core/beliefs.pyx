"""Max-product message passing on a tree, and the poses and labels that it yields."""

cimport cython
from libc.math cimport INFINITY

from partsmodel._core.edges cimport Edge
from partsmodel._core.graph cimport Graph, Offsets, Part
from partsmodel._core.simd cimport LANES, argmax, axpy, fill, largest

import numpy as np

cdef enum:
    SPARE = 2 * LANES  # edges read and write whole vectors
    CHUNK = 256  # labels that share one running maximum while the best are picked


cdef float[::1] at_least(float[::1] buffer, Py_ssize_t n):
    if buffer.shape[0] >= n + SPARE:
        return buffer
    return np.zeros(n + n // 4 + SPARE, np.float32)


@cython.final
cdef class Beliefs:
    """One thread's buffers, reused from image to image.

    Call `start` and fill in the unary scores, then `collect`, and `distribute` if need be.
    """

    cdef Graph graph
    cdef const float[::1] w
    cdef float[::1] inside  # each label's best score over its own subtree
    cdef float[::1] messages  # over the parent's labels: to it, and after `distribute` from it
    cdef float[::1] marginals, scratch
    cdef Py_ssize_t[::1] message_start
    cdef bint distributed

    def __init__(self):
        self.inside = self.messages = self.marginals = self.scratch = np.zeros(1, np.float32)

    def start(self, Graph graph, const float[::1] w):
        """Returns the array for the unary scores of all labels. `w` has one spare entry."""
        cdef Py_ssize_t total = 0, scratch = 0
        cdef const Part* part
        cdef int a
        self.graph, self.w = graph, w
        self.message_start = np.zeros(graph.n_parts, np.intp)
        for a in range(graph.n_parts):
            part = graph.parts + a
            scratch = max(scratch, 2 * part.size + 1)
            if part.parent >= 0:
                self.message_start[a] = total
                total += graph.parts[part.parent].size + SPARE
                scratch = max(scratch, (<Edge>part.edge).scratch)
        self.inside = at_least(self.inside, graph.n_labels)
        self.messages = at_least(self.messages, total)
        self.scratch = at_least(self.scratch, scratch)
        return np.asarray(self.inside)[:graph.n_labels]

    cdef inline float* inside_of(self, int a) noexcept nogil:
        return &self.inside[self.graph.parts[a].start]

    cdef inline float* message_of(self, int a) noexcept nogil:
        return &self.messages[self.message_start[a]]

    cdef inline float* marginals_of(self, int a) noexcept nogil:
        return &self.marginals[self.graph.parts[a].start + a * SPARE]

    def collect(self):
        """Pass messages to the root. Returns its max-marginals, as a view."""
        cdef const Part* parts = self.graph.parts
        cdef const Part* part
        cdef int i, a
        self.distributed = False
        with nogil:
            for i in range(self.graph.n_parts - 1, 0, -1):
                a = self.graph.order[i]
                part = parts + a
                (<Edge>part.edge).send(part.side, &self.w[part.edge_weights], self.inside_of(a),
                                       self.message_of(a), &self.scratch[0])
                axpy(1, self.message_of(a), self.inside_of(part.parent), parts[part.parent].size)
        part = parts + self.graph.order[0]
        return np.asarray(self.inside)[part.start:part.start + part.size]

    def distribute(self):
        """Pass messages back to the leaves, which completes every label's max-marginal."""
        cdef const Part* part
        cdef float* message
        cdef const float* above
        cdef Py_ssize_t k
        cdef int i, a
        if self.distributed:  # the messages to the root are gone
            return
        self.distributed = True
        self.marginals = at_least(self.marginals, self.graph.n_labels + self.graph.n_parts * SPARE)
        with nogil:
            for i in range(self.graph.n_parts):
                a = self.graph.order[i]
                part = self.graph.parts + a
                if part.parent < 0:
                    fill(self.marginals_of(a), part.size, 0)
                else:
                    message, above = self.message_of(a), self.marginals_of(part.parent)
                    for k in range(self.graph.parts[part.parent].size):
                        message[k] = above[k] - (message[k] if message[k] > -INFINITY else 0)
                    (<Edge>part.edge).send(1 - part.side, &self.w[part.edge_weights], message,
                                           self.marginals_of(a), &self.scratch[0])
                axpy(1, self.inside_of(a), self.marginals_of(a), part.size)

    def max_marginals(self, int part):
        """A view of one part's max-marginals, after `distribute`."""
        cdef Py_ssize_t start = self.marginals_of(part) - &self.marginals[0]
        return np.asarray(self.marginals)[start:start + self.graph.parts[part].size]

    cdef inline int best_child(self, int a, int parent_label) noexcept nogil:
        cdef const Part* part = self.graph.parts + a
        return (<Edge>part.edge).best(
            part.side, &self.w[part.edge_weights], self.inside_of(a), parent_label
        )

    cdef inline int best_parent(self, int a, int label) noexcept nogil:
        cdef const Part* part = self.graph.parts + a
        return (<Edge>part.edge).best(
            1 - part.side, &self.w[part.edge_weights], self.message_of(a), label
        )

    def pose(self, int part, int label):
        """The best pose through one label. Any part but the root needs `distribute` first."""
        cdef const Part* parts = self.graph.parts
        cdef int[::1] pose = np.full(self.graph.n_parts, -1, np.intc)
        cdef int i
        with nogil:
            pose[part] = label
            while parts[part].parent >= 0:
                pose[parts[part].parent] = self.best_parent(part, pose[part])
                part = parts[part].parent
            for i in range(1, self.graph.n_parts):
                part = self.graph.order[i]
                if pose[part] < 0:
                    pose[part] = self.best_child(part, pose[parts[part].parent])
        return np.asarray(pose)

    cdef int pick(
        self, int a, float* scores, float floor, int[:, ::1] seeds, int count, int limit
    ) noexcept nogil:
        """Append a part's best labels above `floor`, striking out each one's grid neighbours."""
        cdef const Part* part = self.graph.parts + a
        cdef float* tops = &self.scratch[part.size]
        cdef int n = (part.size + CHUNK - 1) // CHUNK, c, label, y, x, first, last
        cdef int columns = part.columns or 1, near = part.columns > 0, row
        for c in range(n):
            tops[c] = largest(scores + c * CHUNK, min(CHUNK, part.size - c * CHUNK))
        while count < limit:
            c = argmax(tops, n)
            if not tops[c] > floor:
                break
            label = c * CHUNK + argmax(scores + c * CHUNK, min(CHUNK, part.size - c * CHUNK))
            seeds[count, 0], seeds[count, 1] = a, label
            count += 1
            row, x = label % part.places // columns, label % columns
            for y in range(max(-near, -row), min(near + 1, part.places // columns - row)):
                first = label + y * columns - (x > 0)
                last = label + y * columns + (x + 1 < columns)
                fill(scores + first, last + 1 - first, -INFINITY)
                for c in range(first // CHUNK, last // CHUNK + 1):
                    tops[c] = largest(scores + c * CHUNK, min(CHUNK, part.size - c * CHUNK))
        return count

    def seeds(self, int each, float floor):
        """Up to `each` well-separated (part, label) rows a part. Spoils the max-marginals."""
        cdef int[:, ::1] seeds = np.empty((each * self.graph.n_parts, 2), np.intc)
        cdef int a, count = 0
        with nogil:
            for a in range(self.graph.n_parts):
                count = self.pick(a, self.marginals_of(a), floor, seeds, count, count + each)
        return np.asarray(seeds)[:count]

    def masked_seeds(self, int part, Offsets mask, int n):
        """The n best (part, label) rows that one part's mask leaves, and the first one's score."""
        cdef int[:, ::1] seeds = np.empty((n, 2), np.intc)
        cdef float* scores = &self.scratch[0]
        cdef int count
        with nogil:
            fill(scores, self.graph.parts[part].size, 0)
            axpy(1, self.marginals_of(part), scores, self.graph.parts[part].size)
            mask.change(self.graph.parts, part, scores)
            count = self.pick(part, scores, -INFINITY, seeds, 0, n)
        best = self.marginals_of(part)[seeds[0, 1]] if count else -INFINITY
        return np.asarray(seeds)[:count], best

    def through(self, const int[:, ::1] seeds):
        """The labels of the best poses through the seeds: a row a part, padded with -1."""
        cdef int n = self.graph.n_parts, i, a, j, child, label
        cdef int[:, ::1] found = np.empty((n, n * seeds.shape[0] + 1), np.intc)
        cdef int[::1] count = np.zeros(n, np.intc)
        cdef const Part* parts = self.graph.parts
        # Each label brings its best parent, then each its best children: one search a label.
        with nogil:
            for i in range(seeds.shape[0]):
                a, label = seeds[i, 0], seeds[i, 1]
                while note(&found[a, 0], &count[a], label) and parts[a].parent >= 0:
                    a, label = parts[a].parent, self.best_parent(a, label)
            for i in range(1, n):
                child = self.graph.order[i]
                a = parts[child].parent
                for j in range(count[a]):
                    note(&found[child, 0], &count[child], self.best_child(child, found[a, j]))
        cdef int[:, ::1] padded = np.full((n, max(count)), -1, np.intc)
        for a in range(n):
            for j in range(count[a]):
                padded[a, j] = found[a, j]
        return np.asarray(padded)


cdef inline bint note(int* labels, int* count, int label) noexcept nogil:
    """Append a label unless it is there. Says whether it was new."""
    cdef int i
    for i in range(count[0]):
        if labels[i] == label:
            return False
    labels[count[0]] = label
    count[0] += 1
    return True
