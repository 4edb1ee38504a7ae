/* Floating-point arithmetic that rounds as fastlvq's does, without any library. */
#ifndef FASTLVQ_ARITHMETIC_H
#define FASTLVQ_ARITHMETIC_H

#include <float.h>
#include <limits.h>
#include <stdint.h>

#if defined(__GNUC__)
#define INFINITE __builtin_inff()
#define ALIGNED __attribute__((aligned(64)))
#define MAY_BE_UNUSED __attribute__((unused))
#define INLINED __attribute__((always_inline, unused)) inline
#else
#include <math.h> /* for INFINITY alone: nothing needs linking */
#define INFINITE INFINITY
#define ALIGNED
#define MAY_BE_UNUSED
#define INLINED inline
#endif
#define NOT_A_NUMBER (INFINITE - INFINITE)
/* The helpers of a header, which not every file that includes it calls. */
#define INTERNAL static MAY_BE_UNUSED

/* To match predict exactly, every operation must be rounded, in the order written. */
#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || __FINITE_MATH_ONLY__ + 0 \
    || defined(_M_FP_FAST)
#error "Compile this file without -ffast-math, -Ofast, /fp:fast or any of their parts."
#endif
#if FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "Compile this file without excess precision; on 32-bit x86, use -msse2 -mfpmath=sse."
#endif
#if DBL_MANT_DIG != 53 || FLT_MANT_DIG != 24 || INT_MAX < 2147483647
#error "This file needs a double of 64 bits, and a float and an int of 32."
#endif

/* Clang has no macro for some parts of -ffast-math, but only they make these tests constant. */
#if defined(__clang__)
#if __has_attribute(error)
__attribute__((error("Compile this file without -ffast-math, -Ofast or any of their parts.")))
#endif
void fastlvq_must_be_compiled_without_fast_math(void);
#endif
static INLINED void reject_fast_math(double x)
{
#if defined(__clang__)
    if (!__builtin_constant_p(x) && __builtin_constant_p((x + 1) - x))
        fastlvq_must_be_compiled_without_fast_math();
    if (!__builtin_constant_p(x) && __builtin_constant_p(x != x))
        fastlvq_must_be_compiled_without_fast_math();
#endif
    (void)x;
}

/* A product must not be contracted into a fused multiply-add. GCC has a pragma for that, but other
   compilers may ignore theirs. So each product is first added to a `zero` that is opaque to the
   optimiser: fused with that or not, it is rounded once, and there is nothing left to fuse. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("fp-contract=off")
#define OPAQUE_ZERO (-0.0f)
#else
static const volatile float opaque_zero = -0.0f;
#define OPAQUE_ZERO opaque_zero
#endif
#define PRODUCT(a, b) ((a) * (b) + zero)

/* Both give `b` if either argument is NaN. */
#define MINIMUM(a, b) ((a) < (b) ? (a) : (b))
#define MAXIMUM(a, b) ((a) > (b) ? (a) : (b))
#define ARRAY_LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))
#define LN2 0.6931471805599453
typedef union { double value; uint64_t bits; } double_bits;

/* The Taylor series of fastlvq.kernels.simd.elementary. */
static const double exp_series[] = {
    2.5678435993488196e-11, 4.44553827187081e-10, 7.054911620801121e-09, 1.0178086009239696e-07,
    1.3215486790144305e-06, 1.5252733804059838e-05, 0.00015403530393381606, 0.0013333558146428441,
    0.009618129107628477, 0.055504108664821576, 0.2402265069591007, 0.6931471805599453, 1.0
};
static const double log_series[] = {
    0.15186263588304877, 0.16972882833987804, 0.19235933878519512, 0.2219530832136867,
    0.2623081892525388, 0.3205988979753252, 0.41219858311113244, 0.5770780163555853,
    0.9617966939259757, 2.8853900817779268
};

INTERNAL double make_power_of_two(int exponent)
{
    double_bits power;
    power.bits = (uint64_t)(exponent + 1023) << 52;
    return power.value;
}

/* Return 2^x, clamped to the range of normal numbers. */
INTERNAL double compute_exp2(double x)
{
    const double zero = OPAQUE_ZERO, rounding_constant = 6755399441055744.0; /* 1.5 * 2^52 */
    x = x > 1023 ? 1023 : MAXIMUM(x, -1000);
    const double exponent = (x + rounding_constant) - rounding_constant;
    double total = exp_series[0];
    for (int term = 1; term < ARRAY_LENGTH(exp_series); term++)
        total = PRODUCT(total, x - exponent) + exp_series[term];
    return PRODUCT(total, make_power_of_two((int)exponent));
}

/* Return the base-2 logarithm of max(x, 2^-1000). */
INTERNAL double compute_log2(double x)
{
    const double zero = OPAQUE_ZERO;
    x = MAXIMUM(x, make_power_of_two(-1000));
    const double_bits scaled = {x * 1.4142135623730951};
    const int exponent = (int)(scaled.bits >> 52) - 1023;
    const double mantissa = x * make_power_of_two(-exponent), s = (mantissa - 1) / (mantissa + 1);
    double total = log_series[0];
    for (int term = 1; term < ARRAY_LENGTH(log_series); term++)
        total = PRODUCT(total, s * s) + log_series[term];
    return PRODUCT(total, s) + exponent;
}

/* Return the correctly rounded square root, digit by digit. */
INTERNAL double compute_sqrt(double x)
{
    if (!(0 < x && x <= DBL_MAX))
        return x;
    const int is_subnormal = x < DBL_MIN;
    double_bits parts = {is_subnormal ? x * make_power_of_two(54) : x};
    const uint64_t implicit_bit = (uint64_t)1 << 52, exponent = (parts.bits >> 52) + 1023;
    uint64_t residual = ((parts.bits & (implicit_bit - 1)) | implicit_bit) << (1 + exponent % 2);
    uint64_t root = 0;
    for (uint64_t bit = 2 * implicit_bit; bit; bit >>= 1) {
        if (residual >= 2 * root + bit) {
            residual -= 2 * root + bit;
            root += bit;
        }
        residual *= 2;
    }
    parts.bits = ((exponent / 2 - 1) << 52) + (root + 1) / 2;
    return is_subnormal ? parts.value * make_power_of_two(-27) : parts.value;
}

/* Return 1 / sqrt(square) by the Newton steps of fastlvq.kernels.preprocessing.transform. */
INTERNAL double compute_inverse_sqrt(double square)
{
    const double zero = OPAQUE_ZERO;
    double_bits root = {square};
    if (square < 1e-300)
        return 0;
    root.bits = UINT64_C(0x5FE6EB50C7B537A9) - (root.bits >> 1);
    for (int step = 0; step < 4; step++)
        root.value = root.value * (1.5 - PRODUCT(0.5 * square * root.value, root.value));
    return root.value;
}

#endif
