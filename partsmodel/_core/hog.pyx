"""Felzenszwalb's 31-channel histograms of oriented gradients."""

from libc.math cimport M_PI, cos, fabsf, floorf, sin, sqrtf
from libc.stdint cimport uint8_t

from partsmodel._core.simd cimport axpy, fill, fmin

import numpy as np

cdef enum:
    BINS = 18  # directions over the full circle
    SLOT = 32  # floats set aside for one histogram, a whole number of vectors

cdef float[4] BORDER_COS, BORDER_SIN  # the borders between the bins of one quadrant
for _i in range(4):
    BORDER_COS[_i] = cos((_i + 0.5) * M_PI / 9)
    BORDER_SIN[_i] = sin((_i + 0.5) * M_PI / 9)

ctypedef fused pixel:
    uint8_t
    float


cdef inline void keep_stronger(
    const pixel* above, const pixel* row, const pixel* below, Py_ssize_t width,
    float* gx, float* gy, float* energy,
) noexcept nogil:
    """Take this colour plane's gradient wherever it beats those before it."""
    cdef Py_ssize_t x
    cdef float dx, dy, e
    cdef bint stronger
    for x in range(1, width - 1):
        dx = row[x + 1] - row[x - 1]
        dy = below[x] - above[x]
        e = dx * dx + dy * dy
        stronger = e > energy[x]
        dx = dx if stronger else gx[x]
        dy = dy if stronger else gy[x]
        gx[x] = dx
        gy[x] = dy
        energy[x] = e if stronger else energy[x]


cdef inline void quantise(
    const float* gx, const float* gy, float* energy, int* direction, Py_ssize_t width,
) noexcept nogil:
    """Turn energies into magnitudes, and gradients into the nearest of 18 directions."""
    cdef Py_ssize_t x
    cdef int j, k
    cdef float[4] c = BORDER_COS
    cdef float[4] s = BORDER_SIN
    for x in range(width):
        k = 0
        for j in range(4):
            k += fabsf(gy[x]) * c[j] > fabsf(gx[x]) * s[j]
        k = 9 - k if gx[x] < 0 else k
        k = BINS - k if (gy[x] < 0) & (k > 0) else k
        # Straight up or down lies between two bins: it gets a slot of its own, shared out later.
        direction[x] = BINS + (gy[x] < 0) if gx[x] == 0 else k
    for x in range(width):
        energy[x] = sqrtf(energy[x])


cdef void histograms(const pixel[:, :, ::1] planes, int cell, float[:, :, ::1] cells):
    """Bilinear votes into `cells`, which has a border of one cell before and two after."""
    cdef Py_ssize_t height = planes.shape[1], width = planes.shape[2], columns = cells.shape[1]
    cdef float[:, ::1] work = np.zeros((4, width), np.float32)
    cdef int[:, ::1] places = np.zeros((2, width), np.intc)
    cdef float[:, ::1] line = np.zeros((columns, SLOT), np.float32)
    cdef float* gx = &work[0, 0]
    cdef float* gy = &work[1, 0]
    cdef float* magnitude = &work[2, 0]
    cdef float* share = &work[3, 0]
    cdef int* direction = &places[0, 0]
    cdef int* slot = &places[1, 0]
    cdef float* votes = &line[0, 0]
    cdef Py_ssize_t x, y, c, phase, top
    cdef float place, right
    with nogil:
        for x in range(width):
            place = (x + 0.5) / cell + 0.5
            slot[x] = <int>place * SLOT
            share[x] = place - floorf(place)
        for y in range(1, height - 1):
            fill(magnitude, width, 0)
            for c in range(planes.shape[0]):
                keep_stronger(&planes[c, y - 1, 0], &planes[c, y, 0], &planes[c, y + 1, 0],
                              width, gx, gy, magnitude)
            quantise(gx, gy, magnitude, direction, width)
            fill(votes, columns * SLOT, 0)
            # Neighbouring pixels vote for the same bin; visiting them far apart avoids stalls.
            for phase in range(cell):
                x = phase
                while x < width:
                    right = magnitude[x] * share[x]
                    votes[slot[x] + direction[x]] += magnitude[x] - right
                    votes[slot[x] + direction[x] + SLOT] += right
                    x += cell
            place = (y + 0.5) / cell + 0.5
            top = <Py_ssize_t>place
            axpy(1 - (place - top), votes, &cells[top, 0, 0], columns * SLOT)
            axpy(place - top, votes, &cells[top + 1, 0, 0], columns * SLOT)


cdef inline float share_and_measure(float* h) noexcept nogil:
    """Finish one histogram: 18 signed bins, then 9 unsigned ones, whose energy is returned."""
    cdef float energy = 0, down = h[BINS] / 2, up = h[BINS + 1] / 2
    cdef int o
    h[4] += down
    h[5] += down
    h[13] += up
    h[14] += up
    for o in range(9):
        h[BINS + o] = h[o] + h[o + 9]
        energy += h[BINS + o] * h[BINS + o]
    return energy


cdef inline void normalise(const float* h, const float* scales, float* out) noexcept nogil:
    """Half the sum of the four clipped normalisations, then the energy of each."""
    cdef float[4][SLOT] clipped
    cdef float[9] sums
    cdef int o, j
    for j in range(4):
        for o in range(SLOT):
            clipped[j][o] = fmin(h[o] * scales[j], 0.2)
    for o in range(27):
        out[o] = <float>0.5 * (clipped[0][o] + clipped[1][o] + clipped[2][o] + clipped[3][o])
    for j in range(4):
        for o in range(9):
            sums[o] = clipped[j][o] + clipped[j][o + 9]
        out[27 + j] = <float>0.2357 * (
            ((sums[0] + sums[1]) + (sums[2] + sums[3]))
            + ((sums[4] + sums[5]) + (sums[6] + sums[7])) + sums[8]
        )


def hog(const pixel[:, :, ::1] planes, int cell, float floor, float[:, :, :] out):
    """Fill the first 31 channels of `out`, which is (height // cell, width // cell, channels).

    `planes` is (colours, height, width). `floor` is added to each block's energy.
    """
    cdef Py_ssize_t rows = out.shape[0], columns = out.shape[1], y, x, y0, y1, x0, x1
    cdef float[:, :, ::1] cells = np.zeros((rows + 3, columns + 3, SLOT), np.float32)
    cdef float[:, ::1] energy = np.empty((rows, columns), np.float32)
    cdef float[:, ::1] block = np.empty((rows + 1, columns + 1), np.float32)
    cdef float[4] scales
    histograms(planes, cell, cells)
    with nogil:
        for y in range(rows):
            for x in range(columns):
                energy[y, x] = share_and_measure(&cells[y + 1, x + 1, 0])
        for y in range(rows + 1):
            y0, y1 = max(y - 1, 0), min(y, rows - 1)
            for x in range(columns + 1):
                x0, x1 = max(x - 1, 0), min(x, columns - 1)
                block[y, x] = 1 / sqrtf(
                    energy[y0, x0] + energy[y0, x1] + energy[y1, x0] + energy[y1, x1] + floor
                )
        for y in range(rows):
            for x in range(columns):
                scales[0], scales[1] = block[y, x], block[y, x + 1]
                scales[2], scales[3] = block[y + 1, x], block[y + 1, x + 1]
                normalise(&cells[y + 1, x + 1, 0], scales, &out[y, x, 0])
