from cpython.ref cimport PyObject

from partsmodel._core.simd cimport LANES, axpy, vec, vload, vsplat, vsum, vwhere


cdef struct Part:
    # A label is type * places + place. Its features are a patch of `data` for its type's template
    # (the first `textured` types have one) and `constant` for its type's bias (unless that is 0).
    const float* data
    const Py_ssize_t* offsets  # where each place's patch starts
    Py_ssize_t rows, run, stride  # a patch is `rows` runs of `run` floats, `stride` apart
    int size, places, types, textured
    int columns  # of the grid of places, or 0
    float constant
    Py_ssize_t templates, biases, edge_weights  # where they start in the weight vector
    Py_ssize_t start  # of its labels among all the graph's
    int parent  # -1 at the root
    int side  # this part's side of the edge to its parent
    PyObject* edge


cdef struct Label:
    const float* patch  # NULL if it has none
    int type  # -1 for the null label, which has no features at all


cdef class Graph:
    cdef readonly int n_parts
    cdef readonly Py_ssize_t n_labels, n_weights, width
    cdef Part* parts
    cdef const int[::1] order  # parents before children
    cdef list keep_alive

    cdef int pair_features(
        self, int part, int parent_label, int label, int* index, float* value
    ) noexcept nogil


cdef class Offsets:
    cdef const float[::1] constants, changes
    cdef const int[::1] starts, places

    cdef float at(self, const Part* parts, int part, int label) noexcept nogil
    cdef void change(self, const Part* parts, int part, float* scores) noexcept nogil


cdef inline Label locate(const Part* part, int label) noexcept nogil:
    if label < 0:
        return Label(NULL, -1)
    cdef int kind = label // part.places
    if kind >= part.textured:
        return Label(NULL, kind)
    return Label(part.data + part.offsets[label % part.places], kind)


cdef inline vec lane_numbers() noexcept nogil:
    cdef float[LANES] numbers
    cdef int i
    for i in range(LANES):
        numbers[i] = i
    return vload(numbers)


cdef inline float patch_dot(
    const Part* part, const float* patch, const float* other, Py_ssize_t other_stride
) noexcept nogil:
    cdef vec even = vsplat(0), odd = vsplat(0)
    cdef float rest = 0
    cdef Py_ssize_t row, _row, i, run = part.run, last = run - LANES
    if last < 0:
        for row in range(part.rows):
            for i in range(run):
                rest += patch[row * part.stride + i] * other[row * other_stride + i]
        return rest
    # The last vector of a run overlaps the one before it, so some of its lanes are left out.
    cdef vec numbers = lane_numbers(), overlap = vsplat((LANES - run % LANES) % LANES)
    for _row in range(part.rows):
        i = 0
        while i + LANES < last:
            even = even + vload(patch + i) * vload(other + i)
            odd = odd + vload(patch + i + LANES) * vload(other + i + LANES)
            i += 2 * LANES
        if i < last:
            even = even + vload(patch + i) * vload(other + i)
        odd = odd + vwhere(overlap, numbers, vsplat(0), vload(patch + last)) * vload(other + last)
        patch += part.stride
        other += other_stride
    return vsum(even + odd)


cdef inline Py_ssize_t template_of(const Part* part, Label label) noexcept nogil:
    return part.templates + label.type * part.rows * part.run


cdef inline float label_score(const Part* part, Label label, const float* w) noexcept nogil:
    cdef float score = 0
    if label.patch:
        score = patch_dot(part, label.patch, w + template_of(part, label), part.run)
    if part.constant and label.type >= 0:
        score += part.constant * w[part.biases + label.type]
    return score


cdef inline float label_product(const Part* part, Label a, Label b) noexcept nogil:
    """The inner product of two labels' feature vectors."""
    if a.type != b.type or a.type < 0:
        return 0
    return part.constant * part.constant + (
        patch_dot(part, a.patch, b.patch, part.stride) if a.patch else 0
    )


ctypedef fused real:
    float
    double


cdef inline void add_label(const Part* part, Label label, double amount, real* w) noexcept nogil:
    """w += amount * the label's features."""
    cdef Py_ssize_t row, i
    cdef real* line
    if label.patch:
        for row in range(part.rows):
            line = w + template_of(part, label) + row * part.run
            if real is float:
                axpy(amount, label.patch + row * part.stride, line, part.run)
            else:
                for i in range(part.run):
                    line[i] += amount * label.patch[row * part.stride + i]
    if part.constant and label.type >= 0:
        w[part.biases + label.type] += amount * part.constant
