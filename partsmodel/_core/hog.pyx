"""Felzenszwalb's 31-channel histograms of oriented gradients.

The image streams through a few rows of buffers. A square is the space between four cell centres:
each of its pixels votes for all four cells with one addition of four floats.
"""

cimport cython
from libc.math cimport M_PI, cos, sin, sqrtf
from libc.stdint cimport uint8_t

from partsmodel._core.simd cimport (
    LANES, aligned, axpy, fill, transpose, vec, vload, vmax, vmin, vsplat, vstore, vwhere,
)

import numpy as np

cdef extern from * nogil:
    """
    static inline void add_four(float a, const float *x, float *y) {
    #ifdef __GNUC__
        typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
        *(four *)y += a * (four){x[0], x[1], x[2], x[3]};
    #else
        for (int i = 0; i < 4; i++) y[i] += a * x[i];
    #endif
    }
    """
    void add_four(float a, const float* x, float* y)  # y += a x, which compilers leave scalar

cdef enum:
    BINS = 18  # directions over the full circle
    # Slots after the bins: bin 0 again, and the two directions that lie between two bins.
    FULL_TURN = BINS
    DOWN, UP, SLOTS
    ENERGY = SLOTS  # the last row of a histogram
    CHANNELS = 31

cdef float[4] BORDER_TAN  # the borders between the bins of one quadrant
for _i in range(4):
    BORDER_TAN[_i] = sin((_i + 0.5) * M_PI / 9) / cos((_i + 0.5) * M_PI / 9)

ctypedef fused pixel:
    uint8_t
    float


cdef inline void spread_colours(
    const pixel* source, Py_ssize_t step, Py_ssize_t n, float* out, Py_ssize_t pitch
) noexcept nogil:
    cdef Py_ssize_t x
    for x in range(n):
        out[x], out[pitch + x], out[2 * pitch + x] = (
            source[step * x], source[step * x + 1], source[step * x + 2]
        )


cdef void read_row(
    const pixel[:, :, :] planes, Py_ssize_t y, float* out, Py_ssize_t pitch
) noexcept nogil:
    """One row as floats, its colours `pitch` apart. The usual layouts get vectorised loops."""
    cdef Py_ssize_t n = planes.shape[2], step = planes.strides[2] // <int>sizeof(pixel), c, x
    cdef const pixel* source
    if planes.shape[0] == step == 3 and planes.strides[0] == sizeof(pixel):
        spread_colours(&planes[0, y, 0], 3, n, out, pitch)
        return
    for c in range(planes.shape[0]):
        source = &planes[c, y, 0]
        if step == 1:
            for x in range(n):
                out[c * pitch + x] = source[x]
        else:
            for x in range(n):
                out[c * pitch + x] = planes[c, y, x]


cdef inline vec slot_of(vec dx, vec dy) noexcept nogil:
    """The nearest of the 18 directions."""
    cdef vec zero = vsplat(0), across = vmax(dx, -dx), down = vmax(dy, -dy), k = zero
    cdef int j
    for j in range(4):
        k = vwhere(down, across * vsplat(BORDER_TAN[j]), vsplat(j + 1), k)
    k = vwhere(zero, dx, vsplat(9) - k, k)
    k = vwhere(zero, dy, vsplat(BINS) - k, k)
    return vwhere(across, zero, k, vwhere(zero, dy, vsplat(UP), vsplat(DOWN)))


@cython.final
cdef class Rows:
    """The buffers. Those of pixels are `pitch` floats wide, and those of cells `span`."""

    cdef Py_ssize_t colours, width, cell, columns, pitch, span
    cdef float[::1] memory
    cdef Py_ssize_t[:, ::1] places  # of each pixel's square, and of its vote, in `votes`
    cdef float* pixels  # [y % 3][colour][x]
    cdef float* magnitudes
    cdef float* slots
    cdef float* votes  # [slot][square][upper left, upper right, lower left, lower right]
    cdef float* histograms  # [row % 3][slot, or ENERGY][column]
    cdef float* scales  # [row of corners % 2][corner]: 1 / the norm of the 2 x 2 cells there
    cdef float* channels  # [channel][column]

    def __init__(self, Py_ssize_t colours, Py_ssize_t width, Py_ssize_t cell):
        cdef Py_ssize_t x
        self.colours, self.width, self.cell, self.columns = colours, width, cell, width // cell
        self.pitch = (width // LANES + 2 | 1) * LANES  # odd, to spread rows over the cache
        self.span = ((self.columns + 1) // LANES + 2 | 1) * LANES
        self.memory = np.zeros(
            (3 * colours + 2) * self.pitch + (7 * SLOTS + 5 + CHANNELS) * self.span + 3 * LANES,
            np.float32,
        )
        self.pixels = aligned(&self.memory[1])
        self.magnitudes = self.pixels + 3 * colours * self.pitch
        self.slots = self.magnitudes + self.pitch
        self.votes = self.slots + self.pitch
        self.histograms = self.votes + 4 * SLOTS * self.span + LANES
        self.scales = self.histograms + 3 * (SLOTS + 1) * self.span
        self.channels = self.scales + 2 * self.span
        self.places = np.empty((2, width), np.intp)
        for x in range(width):
            self.places[0, x] = 4 * ((x + (cell + 1) // 2) // cell)

    cdef inline float* row(self, Py_ssize_t y) noexcept nogil:
        return self.pixels + y % 3 * self.colours * self.pitch

    cdef inline float* histogram(self, Py_ssize_t row) noexcept nogil:
        return self.histograms + row % 3 * (SLOTS + 1) * self.span

    cdef inline float share(self, Py_ssize_t position) noexcept nogil:
        """How much of a pixel's vote goes to the later of its two cells."""
        return (2 * position + 1 + self.cell) % (2 * self.cell) / <float>(2 * self.cell)

    cdef void gradients(self, Py_ssize_t y) noexcept nogil:
        """Of the colour in which each is strongest."""
        cdef const float* above = self.row(y - 1)
        cdef const float* level = self.row(y)
        cdef const float* below = self.row(y + 1)
        cdef float* magnitudes = self.magnitudes
        cdef float* slots = self.slots
        cdef const Py_ssize_t* squares = &self.places[0, 0]
        cdef Py_ssize_t* targets = &self.places[1, 0]
        cdef Py_ssize_t width = self.width, pitch = self.pitch, colours = self.colours, i, c, x
        cdef Py_ssize_t step = 4 * self.span
        cdef vec dx, dy, energy, best_dx, best_dy, best
        for i in range((width + LANES - 1) // LANES):
            best = best_dx = best_dy = vsplat(0)
            for c in range(colours):
                x = c * pitch + i * LANES
                dx = vload(level + x + 1) - vload(level + x - 1)
                dy = vload(below + x) - vload(above + x)
                energy = dx * dx + dy * dy
                best_dx = vwhere(energy, best, dx, best_dx)
                best_dy = vwhere(energy, best, dy, best_dy)
                best = vmax(energy, best)
            vstore(magnitudes + i * LANES, best)
            vstore(slots + i * LANES, slot_of(best_dx, best_dy))
        for x in range(width):
            magnitudes[x] = sqrtf(magnitudes[x])
            targets[x] = squares[x] + <int>slots[x] * step

    cdef void vote(self, Py_ssize_t y) noexcept nogil:
        """Neighbouring pixels vote for the same bin; visiting them far apart avoids stalls."""
        cdef const float* magnitudes = self.magnitudes
        cdef const Py_ssize_t* targets = &self.places[1, 0]
        cdef float* votes = self.votes
        cdef Py_ssize_t cell = self.cell, last = self.width - 1, first, x
        cdef float lower = self.share(y), right
        cdef float[4] weights
        for first in range(1, cell + 1):
            right, x = self.share(first), first
            weights[0], weights[1] = (1 - lower) * (1 - right), (1 - lower) * right
            weights[2], weights[3] = lower * (1 - right), lower * right
            while x < last:
                add_four(magnitudes[x], weights, votes + targets[x])
                x += cell

    cdef void hand_out(self, Py_ssize_t row) noexcept nogil:
        """Empty the squares into the cells of this row, and of the row above."""
        cdef float* upper = self.histogram(row + 2)
        cdef float* lower = self.histogram(row)
        cdef const float* votes = self.votes
        cdef Py_ssize_t span = self.span, x
        for x in range(SLOTS * span):
            upper[x] += votes[4 * x + 1] + votes[4 * x + 4]
            lower[x] = votes[4 * x + 3] + votes[4 * x + 6]
        fill(self.votes, 4 * SLOTS * span, 0)

    cdef void measure(self, Py_ssize_t row) noexcept nogil:
        """Finish a row's bins, and find the energy of its unsigned directions."""
        cdef float* h = self.histogram(row)
        cdef Py_ssize_t span = self.span, i, o
        cdef vec energy, both
        axpy(1, h + FULL_TURN * span, h, span)
        for o in range(2):
            axpy(0.5, h + DOWN * span, h + (4 + o) * span, span)
            axpy(0.5, h + UP * span, h + (13 + o) * span, span)
        for i in range(span // LANES):
            energy = vsplat(0)
            for o in range(9):
                both = vload(h + o * span + i * LANES) + vload(h + (o + 9) * span + i * LANES)
                energy = energy + both * both
            vstore(h + ENERGY * span + i * LANES, energy)

    cdef void scale(self, Py_ssize_t corners, Py_ssize_t rows, float floor) noexcept nogil:
        """One row of `scales`. The cells at the border count twice."""
        cdef const float* a = self.histogram(max(corners - 1, 0)) + ENERGY * self.span
        cdef const float* b = self.histogram(min(corners, rows - 1)) + ENERGY * self.span
        cdef float* out = self.scales + corners % 2 * self.span
        cdef Py_ssize_t n = self.columns, x
        out[0], out[n] = 2 * (a[0] + b[0]), 2 * (a[n - 1] + b[n - 1])
        for x in range(1, n):
            out[x] = (a[x - 1] + b[x - 1]) + (a[x] + b[x])
        for x in range(n + 1):
            out[x] = <float>1 / sqrtf(out[x] + floor)

    cdef void normalise(self, Py_ssize_t row) noexcept nogil:
        """Half the sum of the four clipped normalisations, then the energy of each."""
        cdef Py_ssize_t span = self.span, i
        cdef const float* h
        cdef float* out
        cdef vec[4] scales, sums
        cdef vec[3] bins  # a direction, its opposite, and both
        cdef vec clipped, total
        cdef int o, j, k
        for i in range((self.columns + LANES - 1) // LANES):
            h, out = self.histogram(row) + i * LANES, self.channels + i * LANES
            for j in range(4):
                scales[j] = vload(self.scales + (row + j // 2) % 2 * span + i * LANES + j % 2)
                sums[j] = vsplat(0)
            for o in range(9):
                bins[0], bins[1] = vload(h + o * span), vload(h + (o + 9) * span)
                bins[2] = bins[0] + bins[1]
                for k in range(3):
                    total = vsplat(0)
                    for j in range(4):
                        clipped = vmin(bins[k] * scales[j], vsplat(0.2))
                        total = total + clipped
                        if k < 2:
                            sums[j] = sums[j] + clipped
                    vstore(out + (o + 9 * k) * span, total * vsplat(0.5))
            for j in range(4):
                vstore(out + (27 + j) * span, sums[j] * vsplat(0.2357))


def hog(const pixel[:, :, :] planes, int cell, float floor, float[:, :, :] out):
    """Fill the first 31 channels of `out`, which is (height // cell, width // cell, channels).

    `planes` is (colours, height, width), in any layout. `floor` is added to each block's energy.
    """
    cdef Py_ssize_t height = planes.shape[1], rows = out.shape[0], row, y, read = 0
    cdef Py_ssize_t half = (cell + 1) // 2
    if not rows or not out.shape[1]:
        return
    cdef Rows work = Rows(planes.shape[0], planes.shape[2], cell)
    with nogil:
        # The squares above a row complete the cells above them, and so the blocks above those.
        for row in range(rows + 2):
            if row <= rows:
                for y in range(max(row * cell - half, 1), min((row + 1) * cell - half, height - 1)):
                    while read <= y + 1:
                        read_row(planes, read, work.row(read), work.pitch)
                        read += 1
                    work.gradients(y)
                    work.vote(y)
                work.hand_out(row)
            if 1 <= row <= rows:
                work.measure(row - 1)
            if row >= 1:
                work.scale(row - 1, rows, floor)
            if row >= 2:
                work.normalise(row - 2)
                transpose(work.channels, work.span, CHANNELS, work.columns,
                          &out[row - 2, 0, 0], out.strides[1] // <int>sizeof(float))
