"""One step of EM for probabilistic latent semantic analysis.

Rows of probabilities are padded with zeros to a multiple of TOPIC_BLOCK topics.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from partsmodel._core.simd cimport LANES, dot, fill, fmax, vec, vload, vsplat, vstore, vsum

import numpy as np

cdef enum:
    RUN = 256  # words of an image handled at once
    HELD = 3  # vectors of topics kept in registers
    BLOCK = 32  # images handled at once, where counts are dense
    TILE = 2 * LANES

cdef float FLOOR = 1e-15  # the least probability: a product of two is still a normal number
TOPIC_BLOCK = LANES
DENSE_BLOCK = max(TILE, 4)


cdef inline float logarithm(float x) noexcept nogil:
    """log x for a positive normal x, in a form that vectorises: 2 artanh((m - 1) / (m + 1))."""
    cdef int32_t bits = 0, exponent
    cdef float m = 0, t, s
    memcpy(&bits, &x, 4)
    exponent = (bits - 0x3F3504F3) >> 23  # leaves m between the roots of 1/2 and 2
    bits -= exponent * 0x800000
    memcpy(&m, &bits, 4)
    t = (m - <float>1) / (m + <float>1)
    s = t * t
    return exponent * <float>0.69314718056 + t * (<float>2 + s * (
        <float>0.666666667 + s * (<float>0.4 + s * (<float>0.285714286 + s * <float>0.2222222))))


cdef inline void divide(
    const float* counts, float* p, Py_ssize_t n, double* likelihood,
) noexcept nogil:
    """Add counts * log p to `likelihood`, and turn p into counts / p."""
    cdef Py_ssize_t j
    for j in range(n):
        likelihood[j] += counts[j] * logarithm(p[j])
        p[j] = counts[j] / p[j]


cdef inline void reweight(const float* old, float* new, int n_topics) noexcept nogil:
    """The M step of one image: turn the gradient in `new` into its next mixture."""
    cdef float total = dot(old, new, (n_topics + LANES - 1) // LANES * LANES)
    cdef Py_ssize_t k
    if total > 0:
        for k in range(n_topics):
            new[k] = fmax(new[k] * old[k] / total, FLOOR)
    else:
        fill(new, n_topics, 1.0 / n_topics)


cdef inline void mix(
    int vectors, const float* mixture, const float* topics, Py_ssize_t stride,
    const int32_t* words, Py_ssize_t n, float* p,
) noexcept nogil:
    """p[j] += the sum over some topics of P(topic | image) P(words[j] | topic)."""
    cdef vec[HELD] held
    cdef vec lanes
    cdef Py_ssize_t j, v
    for v in range(vectors):
        held[v] = vload(mixture + v * LANES)
    for j in range(n):
        lanes = held[0] * vload(topics + words[j] * stride)
        for v in range(1, vectors):
            lanes = lanes + held[v] * vload(topics + words[j] * stride + v * LANES)
        p[j] += vsum(lanes)


cdef inline void share(
    int vectors, const float* mixture, const float* topics, Py_ssize_t stride,
    const int32_t* words, Py_ssize_t n, const float* ratio, float* by_image, float* by_word,
) noexcept nogil:
    """Add the likelihood's gradients: ratio times topics by image, times mixture by word."""
    cdef vec[HELD] held, sums
    cdef vec r
    cdef Py_ssize_t j, v, at
    for v in range(vectors):
        held[v], sums[v] = vload(mixture + v * LANES), vload(by_image + v * LANES)
    for j in range(n):
        r, at = vsplat(ratio[j]), words[j] * stride
        for v in range(vectors):
            sums[v] = sums[v] + r * vload(topics + at + v * LANES)
            if by_word != NULL:
                vstore(by_word + at + v * LANES, vload(by_word + at + v * LANES) + r * held[v])
    for v in range(vectors):
        vstore(by_image + v * LANES, sums[v])


cdef inline void visit(
    int vectors, const float* mixture, const float* topics, Py_ssize_t stride,
    const int32_t* words, const float* counts, Py_ssize_t n,
    float* by_image, float* by_word, double* likelihood,
) noexcept nogil:
    """The E step for at most RUN words of one image, `vectors` vectors of topics at a time."""
    cdef float[RUN] p
    cdef Py_ssize_t j, at
    fill(p, n, 0)
    for j in range(stride // (vectors * LANES)):
        at = j * vectors * LANES
        mix(vectors, mixture + at, topics + at, stride, words, n, p)
    divide(counts, p, n, likelihood)
    for j in range(stride // (vectors * LANES)):
        at = j * vectors * LANES
        share(vectors, mixture + at, topics + at, stride, words, n, p, by_image + at,
              by_word + at if by_word != NULL else NULL)


def sparse_step(
    counts, const float[:, ::1] mixtures, const float[:, ::1] topics, int n_topics,
    float[:, ::1] updated, float[:, ::1] by_word,
):
    """Write the next P(topic | image) to `updated`; return the present log-likelihood.

    `counts` is compressed rows (int64 starts, int32 words, float32 counts), `mixtures` is (images,
    topics) and `topics` (words, topics). `by_word`, if given, gathers what `update_topics` needs.
    """
    cdef const int64_t[::1] starts = counts[0]
    cdef const int32_t[::1] words = counts[1]
    cdef const float[::1] values = counts[2]
    cdef double[::1] likelihood = np.zeros(RUN)
    cdef Py_ssize_t stride = topics.shape[1], vectors = stride // LANES, i, at, n
    cdef float* gathered = NULL if by_word is None else &by_word[0, 0]
    cdef const float* old
    cdef float* new
    with nogil:
        for i in range(mixtures.shape[0]):
            old, new, at = &mixtures[i, 0], &updated[i, 0], starts[i]
            fill(new, stride, 0)
            while at < starts[i + 1]:
                n = min(<Py_ssize_t>RUN, starts[i + 1] - at)
                # A constant first argument keeps the vectors in registers.
                if vectors % 3 == 0:
                    visit(3, old, &topics[0, 0], stride, &words[at], &values[at], n,
                          new, gathered, &likelihood[0])
                elif vectors % 2 == 0:
                    visit(2, old, &topics[0, 0], stride, &words[at], &values[at], n,
                          new, gathered, &likelihood[0])
                else:
                    visit(1, old, &topics[0, 0], stride, &words[at], &values[at], n,
                          new, gathered, &likelihood[0])
                at += n
            reweight(old, new, n_topics)
    return np.sum(likelihood)


cdef struct Matrix:
    float* values
    Py_ssize_t down  # from one row to the next
    Py_ssize_t across


cdef inline void multiply(
    Matrix a, Matrix b, Matrix c, Py_ssize_t rows, Py_ssize_t depth, Py_ssize_t columns, bint add,
) noexcept nogil:
    """c = a b or c += a b, in tiles of 4 rows and TILE columns. b and c have contiguous rows."""
    cdef vec[4] left, right
    cdef vec value
    cdef const float* source
    cdef float* target
    cdef Py_ssize_t i, j, k, r
    for j in range((columns + TILE - 1) // TILE):
        for i in range((rows + 3) // 4):
            target = c.values + 4 * i * c.down + j * TILE
            for r in range(4):
                left[r] = vload(target + r * c.down) if add else vsplat(0)
                right[r] = vload(target + r * c.down + LANES) if add else vsplat(0)
            for k in range(depth):
                source = b.values + k * b.down + j * TILE
                for r in range(4):
                    value = vsplat(a.values[(4 * i + r) * a.down + k * a.across])
                    left[r] = left[r] + value * vload(source)
                    right[r] = right[r] + value * vload(source + LANES)
            for r in range(4):
                vstore(target + r * c.down, left[r])
                vstore(target + r * c.down + LANES, right[r])


cdef inline Matrix shifted(Matrix m, Py_ssize_t column) noexcept nogil:
    return Matrix(m.values + column, m.down, 1)


def dense_step(
    const float[:, ::1] counts, const float[:, ::1] mixtures, const float[:, ::1] topics,
    int n_topics, float[:, ::1] updated, float[:, ::1] by_word,
):
    """`sparse_step` as three matrix products. Words and topics are padded to DENSE_BLOCK."""
    cdef Py_ssize_t n = counts.shape[0], width = counts.shape[1], stride = topics.shape[1]
    cdef Py_ssize_t words = topics.shape[0], tall = (n_topics + 3) // 4 * 4
    cdef Py_ssize_t block, chunk, first, rows, at, span, r, w, k
    cdef Py_ssize_t run = RUN + 16, wide = width + 16  # rows that do not share cache sets
    cdef double[::1] likelihood = np.zeros(RUN)
    cdef float[::1] work = np.zeros(16 + 2 * tall * wide + BLOCK * (run + 2 * stride), np.float32)
    cdef Matrix flipped = Matrix(&work[0] + (-<size_t>&work[0]) % 64 // 4, wide, 1)
    cdef Matrix gathered = Matrix(flipped.values + tall * wide, wide, 1)
    cdef Matrix ratio = Matrix(gathered.values + tall * wide, run, 1)
    cdef Matrix old = Matrix(ratio.values + BLOCK * run, stride, 1)
    cdef Matrix new = Matrix(old.values + BLOCK * stride, stride, 1)
    cdef bint learning = by_word is not None
    with nogil:
        for w in range(width):
            for k in range(n_topics):
                flipped.values[k * wide + w] = topics[w, k] if w < words else 1
        for block in range((n + BLOCK - 1) // BLOCK):
            first = block * BLOCK
            rows = min(<Py_ssize_t>BLOCK, n - first)
            memcpy(old.values, &mixtures[first, 0], rows * stride * sizeof(float))
            for chunk in range((width + RUN - 1) // RUN):
                at = chunk * RUN
                span = min(<Py_ssize_t>RUN, width - at)
                multiply(old, shifted(flipped, at), ratio, rows, n_topics, span, False)
                for r in range(rows):
                    divide(&counts[first + r, at], ratio.values + r * run, span, &likelihood[0])
                multiply(ratio, Matrix(<float*>&topics[at, 0], stride, 1), new,
                         rows, min(span, words - at), n_topics, chunk > 0)
                if learning:
                    multiply(Matrix(old.values, 1, stride), ratio, shifted(gathered, at),
                             n_topics, rows, span, True)
            for r in range(rows):
                reweight(old.values + r * stride, new.values + r * stride, n_topics)
            memcpy(&updated[first, 0], new.values, rows * stride * sizeof(float))
        for w in range(words * learning):
            for k in range(n_topics):
                by_word[w, k] = gathered.values[k * wide + w]
    return np.sum(likelihood)


def update_topics(const float[:, ::1] topics, int n_topics, float[:, ::1] by_word):
    """Turn what a step gathered into the next P(word | topic), in place."""
    cdef double[::1] scale = np.zeros(n_topics)
    cdef Py_ssize_t w, k
    with nogil:
        for w in range(topics.shape[0]):
            for k in range(n_topics):
                scale[k] += <double>by_word[w, k] * topics[w, k]
        for k in range(n_topics):
            scale[k] = 1 / max(scale[k], 1e-300)
        for w in range(topics.shape[0]):
            for k in range(n_topics):
                by_word[w, k] = fmax(<double>by_word[w, k] * topics[w, k] * scale[k], FLOOR)
