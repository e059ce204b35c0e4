// Macros that let the same source compile for the CPU and for CUDA.
#pragma once

#ifdef __CUDACC__
#define HOPSUM_INLINE __host__ __device__ __forceinline__
#else
#define HOPSUM_INLINE [[gnu::always_inline]] inline
#endif

#ifdef __CUDA_ARCH__
#define HOPSUM_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define HOPSUM_UNROLL
#else
#define HOPSUM_UNROLL _Pragma("GCC unroll 30")
#endif
