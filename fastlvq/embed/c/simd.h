/* Portable SIMD. The macros work on the type that `lane` is defined as where they are used.

   A vector holds one coordinate of SIMD_WIDTH prototypes: as many as fit in a register, or one
   without SIMD. */
#ifndef FASTLVQ_SIMD_H
#define FASTLVQ_SIMD_H

#include "fields.h"

#define CONCATENATE(name, type) name##_##type
#define APPEND_TYPE(name, type) CONCATENATE(name, type)
#define TYPED(name) APPEND_TYPE(name, lane)
#define VECTOR TYPED(vector)
#define BITS TYPED(bits)

#if defined(__GNUC__) && (defined(__SSE2__) || defined(__aarch64__))
#if defined(__AVX512F__)
#define SIMD_BYTES 64
#elif defined(__AVX__)
#define SIMD_BYTES 32
#else
#define SIMD_BYTES 16
#endif
typedef float vector_float __attribute__((vector_size(SIMD_BYTES), aligned(4), may_alias));
typedef double vector_double __attribute__((vector_size(SIMD_BYTES), aligned(8), may_alias));
typedef uint32_t bits_float __attribute__((vector_size(SIMD_BYTES)));
typedef uint64_t bits_double __attribute__((vector_size(SIMD_BYTES)));
#define SELECT(mask, a, b) (VECTOR)(((BITS)(mask) & (BITS)(a)) | (~(BITS)(mask) & (BITS)(b)))
#else
typedef float vector_float;
typedef double vector_double;
typedef uint32_t bits_float;
typedef uint64_t bits_double;
#define SELECT(mask, a, b) ((mask) ? (a) : (b))
#endif

#define LANES ((int)(TILE_BYTES / sizeof(lane)))
#define SIMD_WIDTH ((int)(sizeof(VECTOR) / sizeof(lane)))
#define LOAD(address) (*(const VECTOR *)(address))
#define STORE(address, value) (*(VECTOR *)(address) = (value))
#define ZEROS LOAD(TYPED(zeros))
static const float zeros_float[16] ALIGNED MAY_BE_UNUSED = {0};
static const double zeros_double[8] ALIGNED MAY_BE_UNUSED = {0};

#endif
