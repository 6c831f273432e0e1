/* The widest float vector of the instruction set being compiled. See simd.pxd. */
#pragma once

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

#if LANES == 16
#include <immintrin.h>
#define vmax(a, b) ((vec)_mm512_max_ps(a, b))
#define vsum(a) _mm512_reduce_add_ps(a)
#define vlargest(a) _mm512_reduce_max_ps(a)
#else
#define LANE(v, i) (((float *)&(v))[i])
#if LANES == 8
#include <immintrin.h>
#define vmax(a, b) ((vec)_mm256_max_ps(a, b))
#else
static inline vec vmax(vec a, vec b) {
    for (int i = 0; i < LANES; i++) LANE(a, i) = LANE(a, i) > LANE(b, i) ? LANE(a, i) : LANE(b, i);
    return a;
}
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
