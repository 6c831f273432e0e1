"""What the processor can run. This module alone is compiled without vector flags."""

cdef extern from *:
    """
    #if defined(__GNUC__) && defined(__x86_64__)
    #define HAS(name) __builtin_cpu_supports(name)
    #else
    #define HAS(name) 0
    #endif
    #define HAS_AVX2 (HAS("avx2") && HAS("fma"))
    #define HAS_AVX512 (HAS("avx512bw") && HAS("avx512dq") && HAS("avx512vl") && HAS("avx512vnni"))
    """
    bint HAS_AVX2, HAS_AVX512


def instruction_sets():
    """The sets that run here, slowest first."""
    runs = {"generic": True, "avx2": HAS_AVX2, "avx512": HAS_AVX2 and HAS_AVX512}
    return [name for name in runs if runs[name]]
