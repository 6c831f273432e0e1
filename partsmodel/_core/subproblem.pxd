# One edge's SVM subproblem during one visit: SMO over the masses of a few pairs of labels.
# Floors on weights are ignored within a visit, which can only understate a step's gain.

from libc.math cimport INFINITY
from libc.string cimport memset

from partsmodel._core.graph cimport lane_numbers
from partsmodel._core.simd cimport (
    LANES, fill, fmax, vec, vlargest, vload, vmax, vmin, vsplat, vstore, vwhere,
)
from partsmodel._core.working_set cimport Node, carve, gram


cdef struct Subproblem:
    const Node* node
    int n, padded, width  # pairs; the same up to a whole vector; features of a pair
    float parent_penalty, child_penalty  # curvature that the master adds, for a shared label
    int* parent
    int* child
    int* index  # [feature][pair]
    float* value
    float* key  # equal where `index` is
    float* parent_key
    float* own  # the part of the gradient that follows this edge's masses
    float* price  # the part that the master and the neighbouring edges set
    float* mass
    float* norm  # the Hessian's diagonal
    float* rows  # its rows, each computed when it is first needed
    char* known
    float* products  # one label's with all the others


cdef struct Step:
    int up, down  # mass moves to `up`; `down` is -1 if no step gains enough
    float length  # the best, if `down` had that much


cdef inline size_t subproblem_size(size_t pairs, size_t labels, size_t width) noexcept nogil:
    return (pairs + LANES) * (4 * pairs + 12 * width + 29) + 4 * labels + 13 * 8


cdef inline void lay_out_subproblem(
    Subproblem* s, const Node* node, int width, char** arena
) noexcept nogil:
    """The caller fills in each pair's features and `own`, then calls `set_norms`."""
    cdef size_t n = node.n_pairs, padded = (n + LANES - 1) // LANES * LANES
    s.node, s.n, s.padded, s.width = node, n, padded, width
    cdef char* start = arena[0]
    s.parent, s.child = <int*>carve(arena, 4 * padded), <int*>carve(arena, 4 * padded)
    s.index = <int*>carve(arena, 4 * padded * width)
    s.value = <float*>carve(arena, 4 * padded * width)
    s.key = <float*>carve(arena, 4 * padded * width)
    s.parent_key = <float*>carve(arena, 4 * padded)
    s.price, s.mass = <float*>carve(arena, 4 * padded), <float*>carve(arena, 4 * padded)
    s.norm, s.known = <float*>carve(arena, 4 * padded), <char*>carve(arena, padded)
    memset(start, 0, arena[0] - start)
    s.own, s.rows = <float*>carve(arena, 4 * padded), <float*>carve(arena, 4 * padded * n)
    s.products = <float*>carve(arena, 4 * node.n)
    fill(s.own, padded, -INFINITY)
    cdef size_t i
    for i in range(n):
        s.parent[i], s.child[i] = node.pairs[i].parent, node.pairs[i].child
        s.mass[i], s.parent_key[i] = node.pairs[i].mass, s.parent[i]


cdef inline void set_norms(Subproblem* s) noexcept nogil:
    cdef int i, f
    for i in range(s.n):
        s.norm[i] = gram(s.node, s.child[i], s.child[i]) + s.child_penalty + s.parent_penalty
        for f in range(s.width):
            s.key[f * s.padded + i] = s.index[f * s.padded + i] - s.index[f * s.padded]
            s.norm[i] += s.value[f * s.padded + i] * s.value[f * s.padded + i]


cdef inline vec if_equal(const float* keys, float key, vec x) noexcept nogil:
    cdef vec difference = vload(keys) - vsplat(key)
    return vwhere(difference * difference, vsplat(0), vsplat(0), x)


cdef inline const float* hessian_row(Subproblem* s, Py_ssize_t pair) noexcept nogil:
    cdef Py_ssize_t i, f, block, padded = s.padded, child = s.child[pair]
    cdef Py_ssize_t at = child * (child + 1) // 2
    cdef float* row = s.rows + pair * padded
    cdef float* products = s.products
    cdef vec total
    if s.known[pair]:
        return row
    s.known[pair] = True
    for i in range(child):
        products[i] = s.node.gram[at + i]
    at += child
    for i in range(child, s.node.n):
        products[i] = s.node.gram[at]
        at += i + 1
    products[child] += s.child_penalty
    for i in range(padded):
        row[i] = products[s.child[i]]
    for block in range(padded // LANES):
        at = block * LANES
        total = vload(row + at) + if_equal(
            s.parent_key + at, s.parent_key[pair], vsplat(s.parent_penalty)
        )
        for f in range(s.width):
            total = total + vsplat(s.value[f * padded + pair]) * if_equal(
                s.key + f * padded + at, s.key[f * padded + pair], vload(s.value + f * padded + at)
            )
        vstore(row + at, total)
    return row


cdef inline Step best_step(Subproblem* s, float precision) noexcept nogil:
    """Towards the steepest pair, from the pair that then gains most. A NaN is never chosen."""
    cdef Py_ssize_t i, at
    cdef vec none = vsplat(-1), zero = vsplat(0), best = vsplat(-INFINITY), where = none
    cdef vec numbers = lane_numbers(), gain, slope, curve
    for i in range(s.padded // LANES):
        gain = vload(s.own + i * LANES) + vload(s.price + i * LANES)
        where = vwhere(gain, best, numbers + vsplat(i * LANES), where)
        best = vmax(gain, best)
    cdef float top = vlargest(best)
    cdef int up = <int>vlargest(vwhere(vsplat(top), best, none, where))
    if not -INFINITY < top < INFINITY:
        return Step(-1, -1, 0)
    cdef const float* row = hessian_row(s, up)
    best, where = zero, none
    for i in range(s.padded // LANES):
        at = i * LANES
        slope = vsplat(top) - (vload(s.own + at) + vload(s.price + at))
        curve = vsplat(s.norm[up]) + vload(s.norm + at) - vload(row + at) - vload(row + at)
        gain = slope * vmin(slope / vmax(curve, vsplat(1e-12)), vload(s.mass + at))
        gain = vwhere(slope, vsplat(precision), gain, zero)
        where = vwhere(gain, best, numbers + vsplat(at), where)
        best = vmax(gain, best)
    cdef int down = <int>vlargest(vwhere(vsplat(vlargest(best)), best, none, where))
    if down < 0:
        return Step(up, -1, 0)
    return Step(up, down, (top - s.own[down] - s.price[down])
                / fmax(s.norm[up] + s.norm[down] - 2 * row[down], 1e-12))


cdef inline void add_mass(Subproblem* s, int pair, double mass) noexcept nogil:
    s.node.pairs[pair].mass += mass
    s.mass[pair] = s.node.pairs[pair].mass
    cdef const float* row = hessian_row(s, pair)
    cdef Py_ssize_t i
    for i in range(s.padded // LANES):
        vstore(s.own + i * LANES,
               vload(s.own + i * LANES) - vsplat(mass) * vload(row + i * LANES))
