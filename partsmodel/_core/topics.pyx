"""One step of EM for probabilistic latent semantic analysis, on sparse counts.

Rows of probabilities are padded with zeros to a multiple of TOPIC_BLOCK topics.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from partsmodel._core.simd cimport LANES, fmax, vec, vload, vsplat, vstore, vsum

import numpy as np

cdef enum:
    RUN = 256  # words of an image handled at once
    HELD = 3  # vectors of topics kept in registers

cdef float FLOOR = 1e-15  # the least probability: a product of two is still a normal number
TOPIC_BLOCK = LANES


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
    for j in range(n):
        p[j] = 0
    for j in range(stride // (vectors * LANES)):
        at = j * vectors * LANES
        mix(vectors, mixture + at, topics + at, stride, words, n, p)
    for j in range(n):
        likelihood[j] += <double>counts[j] * logarithm(p[j])
        p[j] = counts[j] / p[j]
    for j in range(stride // (vectors * LANES)):
        at = j * vectors * LANES
        share(vectors, mixture + at, topics + at, stride, words, n, p, by_image + at,
              by_word + at if by_word != NULL else NULL)


def update_mixtures(
    counts, const float[:, ::1] mixtures, const float[:, ::1] topics, int n_topics,
    float[:, ::1] updated, float[:, ::1] by_word,
):
    """Write the next P(topic | image) to `updated`; return the present log-likelihood.

    `counts` is compressed rows (int64 starts, int32 words, float32 counts), `mixtures` is (images,
    topics) and `topics` (words, topics). `by_word`, unless None, gathers what `update_topics` needs.
    """
    cdef const int64_t[::1] starts = counts[0]
    cdef const int32_t[::1] words = counts[1]
    cdef const float[::1] values = counts[2]
    cdef double[::1] likelihood = np.zeros(RUN)
    cdef Py_ssize_t stride = topics.shape[1], vectors = stride // LANES, i, k, at, n
    cdef float* gathered = NULL if by_word is None else &by_word[0, 0]
    cdef const float* old
    cdef float* new
    cdef double total
    with nogil:
        for i in range(mixtures.shape[0]):
            old, new, at = &mixtures[i, 0], &updated[i, 0], starts[i]
            for k in range(stride):
                new[k] = 0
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
            total = 0
            for k in range(n_topics):
                new[k] *= old[k]
                total += new[k]
            for k in range(n_topics):
                new[k] = fmax(new[k] / total, FLOOR) if total > 0 else 1.0 / n_topics
    return np.sum(likelihood)


def update_topics(const float[:, ::1] topics, int n_topics, float[:, ::1] by_word):
    """Turn what `update_mixtures` gathered into the next P(word | topic), in place."""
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
