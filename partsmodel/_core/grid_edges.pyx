"""Separable pairwise terms between two parts whose labels are the cells of one grid.

Offsets run from the first part to the second, as (rows, columns).
"""

from libc.math cimport INFINITY
from libc.stdlib cimport llabs
from libc.string cimport memcpy, memset

from partsmodel._core.edges cimport Edge
from partsmodel._core.simd cimport (
    LANES, aligned, fill, fmax, largest, transpose, vec, vlargest, vload, vmax, vmin, vsplat,
    vstore, vwhere,
)

import numpy as np

cdef enum:
    GROUP = 4  # vectors that are scanned together
    STRIDE = 4  # cells that a scan moves outwards between two checks
    REACH = 3 * LANES  # past this many cells, the envelope is quicker than the scan
    MARGIN = (REACH + STRIDE + GROUP) * LANES


cdef struct Point:  # the parabola whose apex is at `place`, as its height at 0
    double height, place


cdef struct Strip:
    # Up to LANES lines side by side: cell p of a line is at [p * lines + line]. The job is
    # best[p] = max over q of values[q] - weight (q - p - shift)^2, and where[p] = that q.
    Py_ssize_t n, lines, shift
    double weight
    float* values  # with a MARGIN on each side
    float* best
    int* where
    Point* points


cdef inline Py_ssize_t transform_scratch(Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    return 7 * strip_size(rows, columns) + 2 * MARGIN + LANES


cdef inline Py_ssize_t strip_size(Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
    cdef Py_ssize_t cells = max(rows * min(columns, LANES), columns * min(rows, LANES))
    return (cells // LANES + GROUP + 5) * LANES


cdef bint scan(const Strip* strip) noexcept nogil:
    """Look ever further each way, until not even a line's top score could win from there.

    Gives up at REACH cells, which keeps the time linear. Says whether it finished.
    """
    cdef Py_ssize_t lines = strip.lines, size = strip.n * lines, start = 0, i, d
    cdef Py_ssize_t whole = strip.n - 1 + llabs(strip.shift), reach = REACH - llabs(strip.shift)
    cdef vec[GROUP] best, offset
    cdef vec top = vsplat(-INFINITY), cost, score, lack
    cdef float[REACH + STRIDE + 2] costs
    cdef float[GROUP * LANES] offsets
    cdef int[GROUP * LANES] places
    cdef const float* centre
    cdef int g, _step
    if reach < 0:
        return False
    for d in range(min(whole, reach) + STRIDE + 2):
        costs[d] = strip.weight * d * d
    i = (min(whole, reach) + llabs(strip.shift) + STRIDE) * lines + GROUP * LANES
    fill(strip.values - i, i, -INFINITY)
    fill(strip.values + size, i, -INFINITY)
    if lines == LANES:
        for i in range(strip.n):
            top = vmax(top, vload(strip.values + i * LANES))
    else:
        top = vsplat(largest(strip.values, size))
    for i in range(GROUP * LANES):
        places[i] = i // lines + strip.shift
    while start < size:
        centre, d = strip.values + start + strip.shift * lines, 0
        for g in range(GROUP):
            best[g], offset[g] = vload(centre + g * LANES), vsplat(0)
        while d < whole:
            lack = vsplat(0)
            for g in range(GROUP):
                lack = vmax(top - best[g], lack)
            if vlargest(lack) <= costs[d + 1] < INFINITY:
                break
            if d >= reach:
                return False
            for _step in range(STRIDE):
                d += 1
                cost = vsplat(costs[d])
                for g in range(GROUP):
                    score = vload(centre + g * LANES - d * lines) - cost
                    offset[g] = vwhere(score, best[g], vsplat(-d), offset[g])
                    best[g] = vmax(score, best[g])
                    score = vload(centre + g * LANES + d * lines) - cost
                    offset[g] = vwhere(score, best[g], vsplat(d), offset[g])
                    best[g] = vmax(score, best[g])
        for g in range(GROUP):
            vstore(strip.best + start + g * LANES, best[g])
            vstore(offsets + g * LANES, offset[g])
        d = start // lines
        for i in range(GROUP * LANES):
            strip.where[start + i] = <int>d + places[i] + <int>offsets[i]
        start += GROUP * LANES // lines * lines
    return True


cdef void strike_out(const Strip* strip) noexcept nogil:
    """Forbid each cell that loses at its own place to a cell on either side: it wins nowhere."""
    cdef vec weight = vsplat(strip.weight), one = vsplat(1), leader, distance, rival, value
    cdef Py_ssize_t i, at
    cdef int backwards
    for backwards in range(2):
        leader, distance = vsplat(-INFINITY), one
        for i in range(strip.n):
            at = (strip.n - 1 - i if backwards else i) * LANES
            value, rival = vload(strip.values + at), leader - weight * distance * distance
            leader = vwhere(rival, value, leader, value)
            distance = vwhere(rival, value, distance + one, one)
            if backwards:
                rival = vmin(rival, vload(strip.best + at))
                vstore(strip.values + at, vwhere(rival, value, vsplat(-INFINITY), value))
            else:
                vstore(strip.best + at, rival)


cdef void envelope(const Strip* strip) noexcept nogil:
    """The upper envelope of each line's parabolas: linear time however far the winners are.

    The lines take turns and no branch depends on a score, so the processor overlaps them.
    """
    cdef Py_ssize_t n = strip.n, lines = strip.lines, line, p, q, i, steps = 1, _step
    cdef double weight = strip.weight, start, d
    cdef Point* top[LANES]  # of the envelope so far, which overwrites the points
    cdef Point* coming[LANES]
    cdef Point* end[LANES]
    cdef Point* before
    cdef Point* last
    cdef Point new
    cdef bint hidden
    cdef int* row
    if lines == LANES and n < 1 << 24:  # float32 counts that far
        strike_out(strip)
    for line in range(lines):
        last = strip.points + line * (n + 3)
        last[0], last[1] = Point(-INFINITY, -1), Point(0, 0)
        top[line], end[line], coming[line] = last + 1, last + 1, last + 2
    for q in range(n):
        if lines < LANES or vlargest(vload(strip.values + q * lines)) > -INFINITY:
            for line in range(lines):
                end[line][0] = Point(strip.values[q * lines + line] - weight * q * q, q)
                end[line] += strip.values[q * lines + line] > -INFINITY
    while steps:
        steps = 0
        for line in range(lines):
            steps = max(steps, end[line] - coming[line])
        for _step in range(steps):
            for line in range(lines):
                if coming[line] < end[line]:
                    before, last, new = top[line] - 1, top[line], coming[line][0]
                    hidden = ((last.height - before.height) * (new.place - last.place)
                              <= (new.height - last.height) * (last.place - before.place))
                    last[1] = new
                    top[line], coming[line] = last + 1 - 2 * hidden, coming[line] + 1 - hidden
    # Mark each parabola at the first cell where it leads, and carry the marks along.
    memset(strip.where, 0, n * lines * sizeof(int))
    for line in range(lines):
        last = strip.points + line * (n + 3) + 1
        strip.where[line] = <int>last.place
        while last < top[line]:
            d = 2 * weight * (last[1].place - last.place) + 1e-300
            start = (last.height - last[1].height) / d + 1 - strip.shift
            last += 1
            strip.where[<Py_ssize_t>min(max(start, 0), n) * lines + line] = <int>last.place
    for p in range(1, n):
        row = strip.where + p * lines
        for line in range(lines):
            row[line] = max(row[line], row[line - lines])
    for p in range(n):
        for line in range(lines):
            i = p * lines + line
            d = strip.where[i] - p - strip.shift
            strip.best[i] = strip.values[strip.where[i] * lines + line] - weight * d * d


cdef inline void copy_rows(
    const void* source, Py_ssize_t source_step, Py_ssize_t rows, Py_ssize_t length,
    void* out, Py_ssize_t out_step,
) noexcept nogil:
    cdef Py_ssize_t y
    for y in range(rows):
        if length == LANES:
            vstore(<float*>out + y * out_step, vload(<const float*>source + y * source_step))
        else:
            memcpy(<float*>out + y * out_step, <const float*>source + y * source_step, 4 * length)


cdef void transform(
    const float* source, Py_ssize_t rows, Py_ssize_t columns, double wy, double wx,
    Py_ssize_t shift_y, Py_ssize_t shift_x, float* out, int* where, float* scratch,
) noexcept nogil:
    """Down the columns, then along the rows. `where` is NULL, or (2, rows, columns)."""
    cdef Py_ssize_t size = strip_size(rows, columns), i, at, y, x
    cdef Strip strip
    cdef int* best_row
    cdef int* best_column
    strip.values = aligned(scratch) + MARGIN
    strip.best = strip.values + size + MARGIN
    strip.where, strip.points = <int*>(strip.best + size), <Point*>(strip.best + 2 * size)
    strip.n, strip.weight, strip.shift = rows, wy, shift_y
    for i in range((columns + LANES - 1) // LANES):
        at, strip.lines = i * LANES, min(LANES, columns - i * LANES)
        copy_rows(source + at, columns, rows, strip.lines, strip.values, strip.lines)
        if not scan(&strip):
            envelope(&strip)
        copy_rows(strip.best, strip.lines, rows, strip.lines, out + at, columns)
        if where:
            copy_rows(strip.where, strip.lines, rows, strip.lines, where + at, columns)
    strip.n, strip.weight, strip.shift = columns, wx, shift_x
    for i in range((rows + LANES - 1) // LANES):
        at, strip.lines = i * LANES * columns, min(LANES, rows - i * LANES)
        transpose(out + at, columns, strip.lines, columns, strip.values, strip.lines)
        if not scan(&strip):
            envelope(&strip)
        transpose(strip.best, strip.lines, columns, strip.lines, out + at, columns)
        if not where:
            continue
        best_row, best_column = where + at, where + rows * columns + at
        transpose(<float*>strip.where, strip.lines, columns, strip.lines,
                  <float*>best_column, columns)
        for y in range(strip.lines):
            memcpy(strip.where, best_row + y * columns, columns * sizeof(int))
            for x in range(y * columns, (y + 1) * columns):
                best_row[x] = strip.where[best_column[x]]


def distance_transform(
    const float[:, ::1] scores, double wy, double wx, float[:, ::1] best, int[:, :, ::1] where
):
    """best[p] = max over q of scores[q] - wy dy^2 - wx dx^2, and where[:, p] = that q."""
    cdef Py_ssize_t rows = scores.shape[0], columns = scores.shape[1]
    cdef float[::1] scratch = np.empty(transform_scratch(rows, columns), np.float32)
    with nogil:
        transform(&scores[0, 0], rows, columns, wy, wx, 0, 0,
                  &best[0, 0], &where[0, 0, 0], &scratch[0])


cdef class Spring(Edge):
    """-w[0] dy^2 - w[1] dx^2 from an anchor, with w >= 0 and no limit on the stretch."""

    cdef int rows, columns, anchor_y, anchor_x

    def __init__(self, int rows, int columns, int anchor_y, int anchor_x):
        super().__init__(rows * columns, rows * columns)
        self.rows, self.columns, self.anchor_y, self.anchor_x = rows, columns, anchor_y, anchor_x
        self.n_weights = self.width = 2
        self.scratch = transform_scratch(rows, columns)

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        cdef int sign = 1 if side else -1
        transform(source, self.rows, self.columns, w[0], w[1],
                  sign * self.anchor_y, sign * self.anchor_x, out, NULL, scratch)

    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil:
        cdef float dy = second // self.columns - first // self.columns - self.anchor_y
        cdef float dx = second % self.columns - first % self.columns - self.anchor_x
        index[0], index[1] = 0, 1
        value[0], value[1] = -dy * dy, -dx * dx
        return True

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        cdef int[2] index
        cdef float[2] value
        self.features(first, second, index, value)
        return w[0] * value[0] + w[1] * value[1]


cdef void running_max(
    const float* source, Py_ssize_t n, Py_ssize_t low, Py_ssize_t high,
    float* out, Py_ssize_t stride, int* queue,
) noexcept nogil:
    """out[p * stride] = max of source[p + low], ..., source[p + high], in linear time."""
    cdef Py_ssize_t p, q = 0, head = 0, tail = 0
    for p in range(n):
        while q < n and q <= p + high:
            while tail > head and source[queue[tail - 1]] <= source[q]:
                tail -= 1
            queue[tail] = q
            tail += 1
            q += 1
        while head < tail and queue[head] < p + low:
            head += 1
        out[p * stride] = source[queue[head]] if head < tail else -INFINITY


cdef class BoxPotts(Edge):
    """w[0] >= 0 if the offset lies in a box, ends included, else 0."""

    cdef int rows, columns
    cdef int[2][2] box  # [axis][low, high]
    potts = True

    def __init__(self, int rows, int columns, box):
        super().__init__(rows * columns, rows * columns)
        self.rows, self.columns, self.box = rows, columns, box
        self.n_weights = self.width = 1
        self.scratch = rows * columns + max(rows, columns)

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil:
        cdef Py_ssize_t i, n = self.size[0], sign = 1 if side else -1
        cdef int* queue = <int*>(scratch + n)
        cdef float anywhere = largest(source, n)
        for i in range(self.rows):
            running_max(source + i * self.columns, self.columns, sign * self.box[1][1 - side],
                        sign * self.box[1][side], scratch + i, self.rows, queue)
        for i in range(self.columns):
            running_max(scratch + i * self.rows, self.rows, sign * self.box[0][1 - side],
                        sign * self.box[0][side], out + i, self.columns, queue)
        for i in range(n):
            out[i] = fmax(anywhere, out[i] + w[0])

    cdef inline bint contains(self, int first, int second) noexcept nogil:
        cdef int dy = second // self.columns - first // self.columns
        cdef int dx = second % self.columns - first % self.columns
        return self.box[0][0] <= dy <= self.box[0][1] and self.box[1][0] <= dx <= self.box[1][1]

    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil:
        index[0], value[0] = 0, self.contains(first, second)
        return True

    cdef float score(self, const float* w, int first, int second) noexcept nogil:
        return w[0] * self.contains(first, second)
