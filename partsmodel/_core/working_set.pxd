from cpython.ref cimport PyObject
from libc.stdlib cimport realloc

from partsmodel._core.graph cimport Graph, Label, Offsets


cdef struct Slot:  # one label of a working set
    int id  # -1 for null
    int idle  # inferences since it last had mass or was proposed
    Label label
    float linear  # its loss or margin
    double mass
    double summed  # 0, except during `commit`


cdef struct Pair:
    int parent, child  # slots; the root's parent has the one slot 0
    double mass


cdef struct Node:  # a part's labels, and the pairs on the edge above it
    int n, capacity, n_pairs, pair_capacity
    int n_children, rank  # rank: its place among its parent's children
    Slot* slots
    float* gram  # lower triangle, row after row
    float* multipliers  # [slot * n_children + the child's rank]
    Pair* pairs


cdef class Term:
    cdef Graph graph
    cdef Offsets offsets
    cdef Node* nodes
    cdef readonly int n_parts
    cdef readonly object block  # that the labels were last packed into
    cdef bint packed  # whether they are still there, and not on the heap
    cdef readonly int sign  # -1 for a positive
    cdef readonly bint detection
    cdef bint fresh  # whether it has been given labels since it was last visited
    cdef readonly double gap  # over the working set, when it was last visited
    cdef readonly double anchor_gain

    cdef int unpack(self) except -1 nogil
    cdef int slot_of(self, int part, int label) except -2 nogil
    cdef int add_pair(self, int part, int parent, int child, double mass) except -1 nogil
    cdef int prune(self, int patience) except -1 nogil


cdef class Dual:
    cdef readonly double C
    cdef readonly list terms
    cdef PyObject** term
    cdef Py_ssize_t n_terms, bias, width, visits
    cdef float[::1] w, unclipped
    cdef const float[::1] floors
    cdef float bias_feature, bias_centre
    cdef char* arena
    cdef size_t arena_size

    cdef int reserve(self, size_t size) except -1 nogil
    cdef void pair_features(
        self, Term term, int part, Pair pair, int* index, float* value
    ) noexcept nogil
    cdef void add_pair_features(
        self, const int* index, const float* value, double amount
    ) noexcept nogil
    cdef void commit(self, Term term, int part) noexcept nogil
    cdef int visit(self, Term term) except -1 nogil
    cdef void end_pass(self) noexcept nogil
    cdef int glue(self, Term term, double* w, double* sums) except -1 nogil


cdef inline float gram(const Node* node, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return node.gram[max(i, j) * (max(i, j) + 1) // 2 + min(i, j)]


cdef inline int resize(void* address, size_t size) except -1 nogil:
    """realloc the pointer that lies at `address`."""
    cdef void* moved = realloc((<void**>address)[0], size + 1)
    if not moved:
        with gil:
            raise MemoryError
    (<void**>address)[0] = moved
    return 0


cdef inline void* carve(char** arena, size_t size) noexcept nogil:
    """The next `size` bytes of an arena, which moves on by at most size + 7."""
    cdef char* start = arena[0]
    arena[0] += (size + 7) // 8 * 8
    return start
