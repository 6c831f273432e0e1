"""Working sets as plain arrays, and back. What follows from the labels is worked out again."""

from partsmodel._core.working_set cimport Dual, Node, Term

import numpy as np


def weights_of(Dual dual):
    """The solver's own arrays, to be read or overwritten."""
    return np.asarray(dual.w), np.asarray(dual.unclipped)


def counters_of(Dual dual):
    return np.array([dual.visits, dual.bias_centre], float)


def set_counters(Dual dual, Py_ssize_t visits, float bias_centre):
    dual.visits, dual.bias_centre = visits, bias_centre


def save(list terms):
    """Returns (counts, labels, masses, multipliers, marks).

    counts[t, a] is the number of slots and of pairs of term t's part a. The next three run through
    the terms and parts in order. A row of `labels` is a slot's (label, idle), and after a part's
    slots, a pair's (parent, child). A row of `marks` is a term's (gap, fresh).
    """
    cdef Term term = terms[0]
    cdef int[:, :, ::1] counts = np.empty((len(terms), term.n_parts, 2), np.intc)
    cdef double[:, ::1] marks = np.empty((len(terms), 2))
    cdef Py_ssize_t t, a, i, row = 0, at = 0
    cdef const Node* node
    for t, term in enumerate(terms):
        marks[t, 0], marks[t, 1] = term.gap, term.fresh
        for a in range(term.n_parts):
            node = term.nodes + a
            counts[t, a, 0], counts[t, a, 1] = node.n, node.n_pairs
            row, at = row + node.n + node.n_pairs, at + node.n * node.n_children
    cdef int[:, ::1] labels = np.empty((row, 2), np.intc)
    cdef double[::1] masses = np.empty(row)
    cdef float[::1] multipliers = np.empty(at, np.float32)
    row = at = 0
    for term in terms:
        for a in range(term.n_parts):
            node = term.nodes + a
            for i in range(node.n):
                labels[row, 0], labels[row, 1] = node.slots[i].id, node.slots[i].idle
                masses[row] = node.slots[i].mass
                row += 1
            for i in range(node.n_pairs):
                labels[row, 0], labels[row, 1] = node.pairs[i].parent, node.pairs[i].child
                masses[row] = node.pairs[i].mass
                row += 1
            for i in range(node.n * node.n_children):
                multipliers[at] = node.multipliers[i]
                at += 1
    return tuple(map(np.asarray, (counts, labels, masses, multipliers, marks)))


def fits(
    list terms, const int[:, :, ::1] counts, const int[:, ::1] labels, Py_ssize_t n_multipliers
):
    """Whether every index in what `save` gave is in range. `counts` must sum to len(labels)."""
    cdef Term term
    cdef Py_ssize_t t, a, i, row = 0
    cdef int parent, n
    cdef bint good = True
    for t, term in enumerate(terms):
        for a in range(term.n_parts):
            parent, n = term.graph.parts[a].parent, counts[t, a, 0]
            good &= n > 0 and labels[row, 0] == term.nodes[a].slots[0].id
            for i in range(row + 1, row + n):
                good &= 0 <= labels[i, 0] < term.graph.parts[a].size
            for i in range(row + n, row + n + counts[t, a, 1]):
                good &= 0 <= labels[i, 0] < (counts[t, parent, 0] if parent >= 0 else 1)
                good &= 0 <= labels[i, 1] < n
            row += n + counts[t, a, 1]
            n_multipliers -= n * term.nodes[a].n_children
    return good and n_multipliers == 0


def load(
    list terms, const int[:, :, ::1] counts, const int[:, ::1] labels, const double[::1] masses,
    const float[::1] multipliers, const double[:, ::1] marks,
):
    """Replace the terms' working sets. Returns False if a label is repeated or masked."""
    cdef Term term
    cdef Py_ssize_t t, a, i, _pair, row = 0, at = 0
    cdef Node* node
    for t, term in enumerate(terms):
        term.gap, term.fresh = marks[t, 0], marks[t, 1] != 0
        with nogil:
            for a in range(term.n_parts):
                node = term.nodes + a
                node.n = node.n_pairs = 0
                for i in range(counts[t, a, 0]):
                    if term.slot_of(a, labels[row, 0]) != i:
                        with gil:
                            return False
                    node.slots[i].idle, node.slots[i].mass = labels[row, 1], masses[row]
                    row += 1
                for _pair in range(counts[t, a, 1]):
                    term.add_pair(a, labels[row, 0], labels[row, 1], masses[row])
                    row += 1
                for i in range(node.n * node.n_children):
                    node.multipliers[i] = multipliers[at]
                    at += 1
    return True
