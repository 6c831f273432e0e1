"""Arithmetic on feature maps, which are (rows, columns, channels)."""

from libc.string cimport memcpy, memset

cdef enum:
    BINS = 18


def pool_directions(const float[:, :, ::1] hog, float[:, :, :] out):
    """HOG's 18 signed directions, pooled into 6 by triangles of unit length."""
    cdef float[BINS + 4] h
    cdef Py_ssize_t y, x, k
    cdef float unit = 19**-0.5
    with nogil:
        for y in range(out.shape[0]):
            for x in range(out.shape[1]):
                memcpy(h, &hog[y, x, BINS - 2], 2 * sizeof(float))
                memcpy(h + 2, &hog[y, x, 0], BINS * sizeof(float))
                for k in range(6):
                    out[y, x, k] = unit * (
                        h[3 * k] + h[3 * k + 4] + <float>2 * (h[3 * k + 1] + h[3 * k + 3])
                        + <float>3 * h[3 * k + 2]
                    )


def mark_outside(
    const float[:, :, ::1] given, const double[:, ::1] affine, int height, int width, float mark,
    float[:, :, ::1] out,
):
    """Copy a map and add a channel. A cell outside the image is all 0, with `mark` in that one.

    `affine` is 2 x 3, and takes a cell's (x, y, 1) to its centre in the image.
    """
    cdef Py_ssize_t n = given.shape[2], row, column
    cdef double x, y
    with nogil:
        for row in range(out.shape[0]):
            for column in range(out.shape[1]):
                x = affine[0, 0] * column + affine[0, 1] * row + affine[0, 2] + 0.5
                y = affine[1, 0] * column + affine[1, 1] * row + affine[1, 2] + 0.5
                if 0 <= x <= width and 0 <= y <= height:
                    memcpy(&out[row, column, 0], &given[row, column, 0], n * sizeof(float))
                    out[row, column, n] = 0
                else:
                    memset(&out[row, column, 0], 0, n * sizeof(float))
                    out[row, column, n] = mark
