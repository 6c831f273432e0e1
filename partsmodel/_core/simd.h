/* The widest float vector of the instruction set being compiled. See simd.pxd. */
#pragma once

#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#if defined(__AVX512F__)
#define LANES 16
#define REGISTERS 32
#elif defined(__AVX2__)
#define LANES 8
#define REGISTERS 16
#elif defined(__GNUC__)
#define LANES 4
#define REGISTERS 16
#else
#define LANES 1
#define REGISTERS 16
#endif

#if LANES > 1
typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
#else
typedef float vec;
#endif

#define vload(p) (*(const vec *)(p))
#define vstore(p, v) (*(vec *)(p) = (v))
#define vsplat(x) ((float)(x) - (vec){0})

static inline vec vwhere(vec a, vec b, vec yes, vec no) {
#if LANES == 16
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), no, yes);
#elif LANES > 1
    typedef int bits __attribute__((vector_size(4 * LANES)));
    bits greater = a > b;
    return (vec)((greater & (bits)yes) | (~greater & (bits)no));
#else
    return a > b ? yes : no;
#endif
}

#if LANES == 16
#define vmax(a, b) ((vec)_mm512_max_ps(a, b))
#define vmin(a, b) ((vec)_mm512_min_ps(a, b))
#define vsum(a) _mm512_reduce_add_ps(a)
#define vlargest(a) _mm512_reduce_max_ps(a)
#else
#define LANE(v, i) (((float *)&(v))[i])
#if LANES == 8
#define vmax(a, b) ((vec)_mm256_max_ps(a, b))
#define vmin(a, b) ((vec)_mm256_min_ps(a, b))
#elif LANES == 4 && defined(__SSE__)
#include <xmmintrin.h>
#define vmax(a, b) ((vec)_mm_max_ps(a, b))
#define vmin(a, b) ((vec)_mm_min_ps(a, b))
#else
static inline vec vmax(vec a, vec b) { return vwhere(a, b, a, b); }
static inline vec vmin(vec a, vec b) { return vwhere(b, a, a, b); }
#endif
static inline float vsum(vec a) {
    float sum = 0;
    for (int i = 0; i < LANES; i++) sum += LANE(a, i);
    return sum;
}
static inline float vlargest(vec a) {
    float top = LANE(a, 0);
    for (int i = 1; i < LANES; i++) top = LANE(a, i) > top ? LANE(a, i) : top;
    return top;
}
#endif

/* A lane may also hold four bytes, or an integer. vbytes_dot adds to a partial sum the products
   of a's four bytes (0 to 127) with b's (signed), and vbytes_add adds that to an integer. With AVX2
   the first and the last two bytes have partial sums of their own, which must fit 16 bits. */
#define HAS_BYTES (LANES >= 8)
static inline vec vword(const char *p) {
    float word;
    memcpy(&word, p, sizeof word);
#if LANES == 16
    return _mm512_set1_ps(word);
#elif LANES == 8
    return _mm256_set1_ps(word);
#else
    return vsplat(word);
#endif
}
#if LANES == 16
/* The intrinsic makes GCC copy the total in and out of another register. */
static inline vec vbytes_dot(vec total, vec a, vec b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(a), "v"(b));
    return total;
}
#define vbytes_add(total, partial) ((vec)_mm512_add_epi32((__m512i)(total), (__m512i)(partial)))
#define vfrom_integers(a) ((vec)_mm512_cvtepi32_ps((__m512i)(a)))
#elif LANES == 8
static inline vec vbytes_dot(vec total, vec a, vec b) {
    __m256i pairs = _mm256_maddubs_epi16((__m256i)a, (__m256i)b);
    __asm__("vpaddw %1, %0, %0" : "+x"(total) : "x"(pairs));
    return total;
}
static inline vec vbytes_add(vec total, vec partial) {
    __m256i sums = _mm256_madd_epi16((__m256i)partial, _mm256_set1_epi16(1));
    return (vec)_mm256_add_epi32((__m256i)total, sums);
}
#define vfrom_integers(a) ((vec)_mm256_cvtepi32_ps((__m256i)(a)))
#else
#define vbytes_dot(total, a, b) (total)
#define vbytes_add(total, partial) (total)
#define vfrom_integers(a) (a)
#endif

/* The lanes of a and b in turn, from lane i of each. */
#define ZIP4(i) i, i + LANES, i + 1, i + 1 + LANES
#define ZIP8(i) ZIP4(i), ZIP4(i + 2)
#define ZIP16(i) ZIP8(i), ZIP8(i + 4)
#define ZIP_OF(n, i) ZIP##n(i)
#define ZIP(n, i) ZIP_OF(n, i)
#ifdef __clang__
#define vzip(a, b, i) __builtin_shufflevector(a, b, ZIP(LANES, i))
#else
#define vzip(a, b, i) \
    __builtin_shuffle(a, b, (int __attribute__((vector_size(4 * LANES)))){ZIP(LANES, i)})
#endif

static inline void vtranspose(const float *in, Py_ssize_t in_step, float *out, Py_ssize_t out_step) {
    vec rows[LANES];
    for (int i = 0; i < LANES; i++) rows[i] = vload(in + i * in_step);
#if LANES > 1
#pragma GCC unroll 4
    for (int done = 1; done < LANES; done *= 2) {
        vec next[LANES];
        for (int i = 0; i < LANES / 2; i++) {
            next[2 * i] = vzip(rows[i], rows[i + LANES / 2], 0);
            next[2 * i + 1] = vzip(rows[i], rows[i + LANES / 2], LANES / 2);
        }
        for (int i = 0; i < LANES; i++) rows[i] = next[i];
    }
#endif
    for (int i = 0; i < LANES; i++) vstore(out + i * out_step, rows[i]);
}
