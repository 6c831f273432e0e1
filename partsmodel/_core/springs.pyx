"""The mixture model's pairwise term: a spring of limited reach for each type of the second part.

A label is (type * rows + y) * columns + x. With (dy, dx) the offset from the first part to the
second, less the anchor of the second's type t, and s the first's type, a pair scores

    w[4t] dy u + w[4t + 1] (dy u)^2 + w[4t + 2] dx v + w[4t + 3] (dx v)^2 + w[4T + sT + t] b[s, t]

The reach is limited, so a message is a separable windowed maximum and needs no sign constraint.
"""

cimport cython
from libc.math cimport INFINITY
from libc.stdlib cimport abs

from partsmodel._core.edges cimport Edge
from partsmodel._core.simd cimport (
    LANES, fill, vec, vlargest, vload, vmax, vsplat, vstore, vwhere,
)

cdef enum:
    REACH = 63  # the most cells that a spring may stretch either way
    TYPES = 64
    BLOCK = 64  # labels decoded at a time

MAX_REACH, MAX_TYPES = REACH, TYPES


cdef struct Window:  # one axis of one spring, as the receiver sees it
    int low  # the sender lies from `low` to low + n - 1 cells further on
    int n
    float[2 * REACH + 1] cost


@cython.final
cdef class SpringShape:
    """What a spring keeps from image to image. Rows are types of the second part, as (y, x)."""

    cdef const int[:, ::1] anchors, reach
    cdef const float[:, ::1] units  # u and v
    cdef const float[:, ::1] pairing  # b; 0 forbids the pair of types
    cdef int first_types, types, widest

    def __init__(self, anchors, reach, units, pairing):
        self.anchors, self.reach, self.units, self.pairing = anchors, reach, units, pairing
        self.first_types, self.types = pairing.shape
        self.widest = reach[:, 1].max()

    cdef inline void window(
        self, int side, const float* w, int t, int axis, Window* out
    ) noexcept nogil:
        cdef int sign = 1 if side else -1, reach = self.reach[t, axis], i
        cdef float d, unit = sign * self.units[t, axis]
        cdef float linear = w[4 * t + 2 * axis], square = w[4 * t + 2 * axis + 1]
        out.low, out.n = sign * self.anchors[t, axis] - reach, 2 * reach + 1
        for i in range(out.n):
            d = (i - reach) * unit
            out.cost[i] = d * (linear + d * square)

    cdef inline float bias(self, const float* w, int s, int t) noexcept nogil:
        cdef float b = self.pairing[s, t]
        return w[(4 + s) * self.types + t] * b if b else -INFINITY

    cdef inline float score(self, const float* w, int s, int t, int dy, int dx) noexcept nogil:
        dy -= self.anchors[t, 0]
        dx -= self.anchors[t, 1]
        if abs(dy) > self.reach[t, 0] or abs(dx) > self.reach[t, 1]:
            return -INFINITY
        cdef float y = dy * self.units[t, 0], x = dx * self.units[t, 1]
        return (self.bias(w, s, t) + y * (w[4 * t] + y * w[4 * t + 1])
                + x * (w[4 * t + 2] + x * w[4 * t + 3]))


cdef inline void weighted_max(
    const float* source, Py_ssize_t step, const float* cost, int n, float* out, Py_ssize_t length
) noexcept nogil:
    """out[x] = max over i < n of source[x + i * step] + cost[i], up to a whole vector."""
    cdef Py_ssize_t x = 0
    cdef int i
    cdef vec a, b, c
    while x + LANES < length:
        a = b = vsplat(-INFINITY)
        for i in range(n):
            c = vsplat(cost[i])
            a = vmax(a, vload(source + x + i * step) + c)
            b = vmax(b, vload(source + x + i * step + LANES) + c)
        vstore(out + x, a)
        vstore(out + x + LANES, b)
        x += 2 * LANES
    if x < length:
        a = vsplat(-INFINITY)
        for i in range(n):
            a = vmax(a, vload(source + x + i * step) + vsplat(cost[i]))
        vstore(out + x, a)


cdef struct Cell:
    int type, y, x


@cython.final
cdef class Springs(Edge):
    cdef SpringShape shape
    cdef int rows, columns, plane, margin
    cdef Py_ssize_t stride

    def __init__(self, SpringShape shape, int rows, int columns):
        self.shape, self.rows, self.columns, self.plane = shape, rows, columns, rows * columns
        super().__init__(shape.first_types * self.plane, shape.types * self.plane)
        self.n_weights, self.width = (4 + shape.first_types) * shape.types, 5
        self.margin = 2 * shape.widest
        self.stride = columns + self.margin + 2 * LANES
        self.scratch = shape.types * self.plane + LANES + (rows + 1) * self.stride

    cdef inline Cell decode(self, int label) noexcept nogil:
        cdef int place = label % self.plane
        return Cell(label // self.plane, place // self.columns, place % self.columns)

    cdef void spread(
        self, int side, const float* w, int t, const float* source, float* out, float* padded
    ) noexcept nogil:
        """One type's windowed maximum: down the columns into padded rows, then along the rows."""
        cdef Window down, along
        cdef int y, first, last, columns = self.columns
        cdef float* row
        self.shape.window(side, w, t, 0, &down)
        self.shape.window(side, w, t, 1, &along)
        for y in range(self.rows):
            first, last = max(0, -y - down.low), min(down.n, self.rows - y - down.low)
            row = padded + y * self.stride
            weighted_max(source + (y + down.low + first) * columns, columns, down.cost + first,
                         last - first, row, columns)
            vstore(row + columns, vsplat(-INFINITY))
        first = min(columns, max(0, 1 - along.low - along.n))
        last = max(first, min(columns, columns - along.low))
        for y in range(self.rows):
            row = out + y * columns
            fill(row, first, -INFINITY)
            weighted_max(padded + y * self.stride + first + along.low, 1, along.cost, along.n,
                         row + first, last - first)
            fill(row + last, columns - last, -INFINITY)

    cdef void mix(self, int side, const float* w, const float* source, float* out) noexcept nogil:
        """Each type of the receiver takes its best type of the sender, cell by cell."""
        cdef float[TYPES] bias
        cdef int n_in = self.size[side] // self.plane, n_out = self.size[1 - side] // self.plane
        cdef int i, o, first, last
        for o in range(n_out):
            first, last = n_in, 0
            for i in range(n_in):
                bias[i] = self.shape.bias(w, o, i) if side else self.shape.bias(w, i, o)
                if bias[i] > -INFINITY:
                    first, last = min(first, i), i + 1
            weighted_max(source + first * self.plane, self.plane, bias + first, last - first,
                         out + o * self.plane, self.plane)

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        cdef float* padded = scratch + self.size[1] + LANES
        cdef int t
        fill(padded, (self.rows + 1) * self.stride, -INFINITY)
        if side == 0:
            self.mix(side, w, source, scratch)
        for t in range(self.shape.types):
            self.spread(side, w, t, (source if side else scratch) + t * self.plane,
                        (scratch if side else out) + t * self.plane, padded + self.margin)
        if side == 1:
            self.mix(side, w, scratch, out)

    cdef float search(
        self, int side, const float* w, const float* source, Cell to, int kind, int* where
    ) noexcept nogil:
        """The best score from one type of the sender and, if asked, its label."""
        cdef Window down, along
        cdef float[2 * REACH + 1 + LANES] cost
        cdef int t = kind if side else to.type, i, j
        cdef float bias = self.shape.bias(w, to.type if side else kind, t), top = -INFINITY
        cdef vec lanes = vsplat(-INFINITY)
        cdef const float* row
        if bias == -INFINITY:
            return bias
        self.shape.window(side, w, t, 0, &down)
        self.shape.window(side, w, t, 1, &along)
        cdef int x = max(0, to.x + along.low), n = min(self.columns, to.x + along.low + along.n) - x
        if n <= 0:
            return -INFINITY
        for j in range(n):
            cost[j] = along.cost[x + j - to.x - along.low]
        vstore(cost + n, lanes)
        for i in range(max(0, -to.y - down.low), min(down.n, self.rows - to.y - down.low)):
            row = source + kind * self.plane + (to.y + down.low + i) * self.columns + x
            if where:
                for j in range(n):
                    if row[j] + cost[j] + down.cost[i] > top:
                        top, where[0] = row[j] + cost[j] + down.cost[i], row + j - source
            else:
                for j in range((n + LANES - 1) // LANES):
                    lanes = vmax(lanes, vload(row + j * LANES) + vload(cost + j * LANES)
                                 + vsplat(down.cost[i]))
        return bias + (top if where else vlargest(lanes))

    cdef int best(self, int side, const float* w, const float* source, int target) noexcept nogil:
        cdef Cell to = self.decode(target)
        cdef float top = -INFINITY, value
        cdef int kind, winner = 0, where = 0
        for kind in range(self.size[side] // self.plane):
            value = self.search(side, w, source, to, kind, NULL)
            if value > top:
                top, winner = value, kind
        self.search(side, w, source, to, winner, &where)
        return where

    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil:
        cdef Cell a = self.decode(first), b = self.decode(second)
        cdef int t = b.type, axis, d
        cdef bint allowed = self.shape.pairing[a.type, t] != 0
        for axis in range(2):
            d = (b.x - a.x if axis else b.y - a.y) - self.shape.anchors[t, axis]
            allowed &= abs(d) <= self.shape.reach[t, axis]
            index[2 * axis], index[2 * axis + 1] = 4 * t + 2 * axis, 4 * t + 2 * axis + 1
            value[2 * axis] = d * self.shape.units[t, axis]
            value[2 * axis + 1] = value[2 * axis] * value[2 * axis]
        index[4], value[4] = (4 + a.type) * self.shape.types + t, self.shape.pairing[a.type, t]
        return allowed

    cdef inline float between(self, const float* w, Cell a, Cell b) noexcept nogil:
        return self.shape.score(w, a.type, b.type, b.y - a.y, b.x - a.x)

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        return self.between(w, self.decode(first), self.decode(second))

    cdef void scores(
        self, int side, const float* w, const int* targets, int n_targets,
        const int* sources, int n_sources, float* out,
    ) noexcept nogil:
        """A vector of the second part's labels at a time, against each label of the first."""
        cdef const int* firsts = targets if side else sources
        cdef const int* seconds = sources if side else targets
        cdef int n_firsts = n_targets if side else n_sources
        cdef int n_seconds = n_sources if side else n_targets
        cdef Cell[BLOCK] cells
        cdef float[TYPES][LANES] bias
        cdef float[2][LANES] origin, reach, linear, square
        cdef float[LANES] lanes
        cdef int block, group, n, m, i, j, s, t, axis
        cdef float unit
        cdef vec total, d
        cdef Cell cell
        for block in range((n_firsts + BLOCK - 1) // BLOCK):
            m = min(BLOCK, n_firsts - block * BLOCK)
            for i in range(m):
                cells[i] = self.decode(firsts[block * BLOCK + i])
            for group in range((n_seconds + LANES - 1) // LANES):
                n = min(LANES, n_seconds - group * LANES)
                for j in range(LANES):
                    cell = self.decode(seconds[group * LANES + min(j, n - 1)])
                    t = cell.type
                    for s in range(self.shape.first_types):
                        bias[s][j] = self.shape.bias(w, s, t)
                    for axis in range(2):
                        unit = self.shape.units[t, axis]
                        origin[axis][j] = (cell.x if axis else cell.y) - self.shape.anchors[t, axis]
                        reach[axis][j] = self.shape.reach[t, axis] * self.shape.reach[t, axis]
                        linear[axis][j] = w[4 * t + 2 * axis] * unit
                        square[axis][j] = w[4 * t + 2 * axis + 1] * unit * unit
                for i in range(m):
                    total = vload(bias[cells[i].type])
                    for axis in range(2):
                        d = vload(origin[axis]) - vsplat(cells[i].x if axis else cells[i].y)
                        total = vwhere(d * d, vload(reach[axis]), vsplat(-INFINITY),
                                       total + d * (vload(linear[axis]) + d * vload(square[axis])))
                    vstore(lanes, total)
                    for j in range(n):
                        if side:
                            out[(block * BLOCK + i) * n_sources + group * LANES + j] = lanes[j]
                        else:
                            out[(group * LANES + j) * n_sources + block * BLOCK + i] = lanes[j]
