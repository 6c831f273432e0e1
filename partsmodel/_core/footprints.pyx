"""Which cells of a feature map some labels' features are made of."""

from partsmodel._core.graph cimport Graph, Label, Part, locate


def mark(Graph graph, const int[:, ::1] labels, const float[:, ::1] cells, char[::1] marks):
    """Set marks[i] if a label reads cells[i]. `labels` has a row a part, padded with -1.

    All of the graph's features must lie in `cells`.
    """
    cdef const Part* part
    cdef Label label
    cdef Py_ssize_t a, j, row, first, i, channels = cells.shape[1]
    with nogil:
        for a in range(labels.shape[0]):
            part = graph.parts + a
            for j in range(labels.shape[1]):
                label = locate(part, labels[a, j])
                for row in range(part.rows if label.patch else 0):
                    first = (label.patch + row * part.stride - &cells[0, 0]) // channels
                    for i in range(first, first + part.run // channels):
                        marks[i] = 1
