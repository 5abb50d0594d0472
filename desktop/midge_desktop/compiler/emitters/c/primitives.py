"""The operations that C has no well-defined operator for. Every header starts with them."""

_KINDS = {
    "i8": ("int8_t", "byte"),
    "u8": ("uint8_t", "byte"),
    "i16": ("int16_t", "word"),
    "u16": ("uint16_t", "word"),
    "i32": ("int32_t", "dword"),
    "f32": ("float", "float"),
}

_MEMORY = r"""
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__FAST_MATH__) || (defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ == 2)
#error "midge needs floats rounded as written: leave out -ffast-math, and on x86 use SSE"
#endif
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "midge's weights are packed for little-endian processors"
#endif
/* What C leaves to the compiler: two's complement, and a right shift that keeps the sign. */
typedef char midge_assumptions[
    sizeof(float) == 4 && (int32_t)0xffffffffUL == -1 && ((int32_t)-3 >> 1) == -2 ? 1 : -1];

/* Addresses are integers, because a cursor may pass outside its buffer between accesses. */
typedef uintptr_t midge_ram;
typedef uintptr_t midge_rom;

#ifdef __GNUC__
#define MIDGE_INLINE static inline __attribute__((always_inline))
#define MIDGE_COPY(to, from, size) __builtin_memcpy(to, from, size)
#else
#define MIDGE_INLINE static inline
#define MIDGE_COPY(to, from, size) memcpy(to, from, size)
#endif

#if defined(__GNUC__) && !defined(__AVR__)
#define MIDGE_AT(address, type) __builtin_assume_aligned((void *)(address), sizeof(type))
#else
#define MIDGE_AT(address, type) ((void *)(address))
#endif

#ifdef __AVR__
#include <avr/pgmspace.h>
#define MIDGE_FLASH PROGMEM
#define MIDGE_READ(kind, type, unit, at) (type)pgm_read_##unit(at)
#else
#define MIDGE_FLASH
#define MIDGE_READ(kind, type, unit, at) midge_load_##kind(at)
#endif

/* load and store reach RAM, and read reaches flash. Copying bytes is exempt from aliasing rules. */
#define MIDGE_ACCESS(kind, type, unit) \
    MIDGE_INLINE type midge_load_##kind(midge_ram at) { \
        type value; \
        MIDGE_COPY(&value, MIDGE_AT(at, type), sizeof value); \
        return value; \
    } \
    MIDGE_INLINE void midge_store_##kind(midge_ram at, type value) { \
        MIDGE_COPY(MIDGE_AT(at, type), &value, sizeof value); \
    } \
    MIDGE_INLINE type midge_read_##kind(midge_rom at) { return MIDGE_READ(kind, type, unit, at); }
"""

_ARITHMETIC = """
/* A float from its bits and back. C++11 has no hexadecimal float literals, so these stand in. */
MIDGE_INLINE float midge_float(uint32_t bits) {
    float value;
    MIDGE_COPY(&value, &bits, sizeof value);
    return value;
}
MIDGE_INLINE int32_t midge_bits(float value) {
    int32_t bits;
    MIDGE_COPY(&bits, &value, sizeof bits);
    return bits;
}

/* These wrap. A plain operator appears only where its result is proved to fit. */
MIDGE_INLINE int32_t midge_add(uint32_t a, uint32_t b) { return (int32_t)(a + b); }
MIDGE_INLINE int32_t midge_sub(uint32_t a, uint32_t b) { return (int32_t)(a - b); }
MIDGE_INLINE int32_t midge_mul(uint32_t a, uint32_t b) { return (int32_t)(a * b); }
MIDGE_INLINE int32_t midge_shl(uint32_t a, uint8_t bits) { return (int32_t)(a << bits); }
MIDGE_INLINE int32_t midge_ushr(uint32_t a, uint8_t bits) { return (int32_t)(a >> bits); }

MIDGE_INLINE int_fast16_t midge_mul8(int_fast8_t a, int_fast8_t b) {
    int_fast16_t product = a * b;
#ifdef __AVR__
    __asm__("" : "+r"(product)); /* or GCC widens one instruction into a call */
#endif
    return product;
}
MIDGE_INLINE int midge_below(uint32_t a, uint32_t b) { return a < b; }
MIDGE_INLINE int32_t midge_clamp(int32_t a, int32_t low, int32_t high) {
    return a < low ? low : a > high ? high : a;
}
MIDGE_INLINE int32_t midge_mul_high(int32_t a, int32_t b, uint32_t rounding) {
    return (int32_t)(((int64_t)a * b + rounding) >> 32);
}
MIDGE_INLINE int32_t midge_truncate(float a) { /* saturating */
    if ((midge_bits(a) & 0x7f800000L) < 0x4f000000L) return (int32_t)a;
    return midge_bits(a) < 0 ? -0x7fffffffL - 1 : 0x7fffffffL;
}
"""

C_TYPES = {kind: type_ for kind, (type_, _) in _KINDS.items()}
PRIMITIVES = "".join(
    (
        "#ifndef MIDGE_PRIMITIVES /* shared by all the models of a program */\n",
        "#define MIDGE_PRIMITIVES\n",
        _MEMORY,
        *(f"MIDGE_ACCESS({kind}, {type_}, {unit})\n" for kind, (type_, unit) in _KINDS.items()),
        _ARITHMETIC,
        "#endif\n",
    )
)
