// Storage formats: widened to float32 on load, rounded to nearest even on store.
//
// With a count, a load or store touches that many elements and no byte beyond them.
#pragma once

#include "../simd/interleave.h"

namespace sipblas {
namespace {

struct Float32 {
    static constexpr Size BYTES = 4;
    static INLINE Vec load(const void *from) { return read<Vec>(from); }
    static INLINE Vec load(const void *from, Size n) { return load_floats(from, n); }
    static INLINE void store(void *to, Vec v) { write(to, v); }
    static INLINE void store(void *to, Vec v, Size n) { store_floats(to, v, n); }
    static INLINE void store_streaming(void *to, Vec v) { stream(to, v); }
};

template <Vec (*Widen)(Shorts), Shorts (*Narrow)(Vec)>
struct SixteenBits {
    static constexpr Size BYTES = 2;
    static INLINE Vec widen(Shorts v) { return Widen(v); }
    static INLINE Shorts narrow(Vec v) { return Narrow(v); }
    static INLINE Vec load(const void *from) { return Widen(load_shorts(from)); }
    static INLINE Vec load(const void *from, Size n) { return Widen(load_shorts(from, n)); }
    static INLINE void store(void *to, Vec v) { store_shorts(to, Narrow(v)); }
    static INLINE void store(void *to, Vec v, Size n) { store_shorts(to, Narrow(v), n); }
    static INLINE void store_streaming(void *to, Vec v) { stream(to, Narrow(v)); }
};

// This works in integers, because the x86 conversion instruction flushes subnormals.
INLINE Words bfloat16_bits(Vec v) {
    Words bits = Words(v);
    return (v == v ? bits + 0x7fff + (bits >> 16 & 1) : bits | 0x400000) >> 16;
}
INLINE Vec from_bfloat16(Shorts v) { return Vec(extend(v) << 16); }
INLINE Shorts to_bfloat16(Vec v) {
    compute_for_flags(absolute(v) + 0x1p119f);  // overflows where bfloat16 does
    return truncate(bfloat16_bits(v));
}

using Float16 = SixteenBits<from_half, to_half>;
using Bfloat16 = SixteenBits<from_bfloat16, to_bfloat16>;

template <class Vector>
INLINE Vector swap_byte_pairs(Vector v) {
    typedef uint16_t Pairs __attribute__((vector_size(sizeof(Vector))));
    return Vector(Pairs(v) << 8 | Pairs(v) >> 8);
}

using Integers = Mask;

// The low Bits of each word, as a signed integer.
template <int Bits>
INLINE Vec from_integer(Words v) {
    return __builtin_convertvector(Integers(v << (32 - Bits)) >> (32 - Bits), Vec);
}
INLINE Vec from_int16(Shorts v) { return from_integer<16>(extend(v)); }

// The rest of the formats are only read.
template <Vec (*Widen)(Shorts)>
struct SwappedSixteenBits {
    static constexpr Size BYTES = 2;
    template <class... Count>
    static INLINE Vec load(const void *from, Count... n) {
        return Widen(swap_byte_pairs(load_shorts(from, n...)));
    }
};

struct SwappedFloat32 {
    static constexpr Size BYTES = 4;
    template <class... Count>
    static INLINE Vec load(const void *from, Count... n) {
        const Words v = swap_byte_pairs(Words(Float32::load(from, n...)));
        return Vec(v << 16 | v >> 16);
    }
};

template <uint32_t Centre>
struct BytePairs {
    static constexpr Size BYTES = 2;
    static INLINE Vec load(const void *from, Size n = PAIRS) {
#ifdef SIPBLAS_EXTEND_BYTES
        const Words offset_binary = extend_bytes(load_shorts(from, n)) ^ (128 - Centre);
        return __builtin_convertvector(Integers(offset_binary) - 128, Vec);
#else
        const Words pairs = extend(load_shorts(from, n));
        return from_integer<8>(Words(zip_low(Vec(pairs), Vec(pairs >> 8))) ^ Centre);
#endif
    }
};

template <class PartType>
struct Complex {
    using Part = PartType;
    static constexpr Size BYTES = 2 * Part::BYTES;
    static INLINE Vec load(const void *from) { return Part::load(from); }
    static INLINE Vec load(const void *from, Size n) { return Part::load(from, 2 * n); }
    static INLINE void store(void *to, Vec v) { Part::store(to, v); }
    static INLINE void store(void *to, Vec v, Size n) { Part::store(to, v, 2 * n); }
};

template <class Part>
struct RealAsComplex {
    static constexpr Size BYTES = Part::BYTES;
    static INLINE Vec load(const void *from, Size n = PAIRS) {
        return zip_low(Part::load(from, n), Vec{});
    }
    static INLINE void store(void *to, Vec v, Size n = PAIRS) { Part::store(to, evens(v, v), n); }
};

using Complex64 = Complex<Float32>;

// A masked load is slower, even of a whole vector.
template <class Type, Size Whole = LANES>
INLINE Vec load_up_to(const void *from, Size count) {
    return count == Whole ? Type::load(from) : Type::load(from, count);
}

// Calls body with the type of the format's real numbers.
template <class Body>
INLINE void with_part(int format, Body body) {
    switch (format) {
        case COMPLEX64:
        case FLOAT32:
            return body(Float32{});
        case COMPLEX32:
        case FLOAT16:
            return body(Float16{});
        default:
            return body(Bfloat16{});
    }
}

// Calls body with the type of any format that holds pairs.
template <class Body>
INLINE void with_source(int format, Body body) {
    switch (format) {
        case IQ_INT8:
            return body(BytePairs<0>{});
        case IQ_UINT8:
            return body(BytePairs<128>{});
        case IQ_INT16:
            return body(Complex<SixteenBits<from_int16, nullptr>>{});
        case SWAPPED_IQ_INT16:
            return body(Complex<SwappedSixteenBits<from_int16>>{});
        case SWAPPED_COMPLEX64:
            return body(Complex<SwappedFloat32>{});
        case SWAPPED_COMPLEX32:
            return body(Complex<SwappedSixteenBits<from_half>>{});
        case SWAPPED_BCOMPLEX32:
            return body(Complex<SwappedSixteenBits<from_bfloat16>>{});
        default:
            return with_part(format, [&](auto part) { body(Complex<decltype(part)>{}); });
    }
}

// Calls body with the type of any format that is read as complex numbers.
template <class Body>
INLINE void with_readable(int format, Body body) {
    switch (format) {
        case FLOAT32:
        case FLOAT16:
        case BFLOAT16:
            return with_part(format, [&](auto part) { body(RealAsComplex<decltype(part)>{}); });
        case SWAPPED_FLOAT32:
            return body(RealAsComplex<SwappedFloat32>{});
        case SWAPPED_FLOAT16:
            return body(RealAsComplex<SwappedSixteenBits<from_half>>{});
        case SWAPPED_BFLOAT16:
            return body(RealAsComplex<SwappedSixteenBits<from_bfloat16>>{});
        default:
            return with_source(format, body);
    }
}

}  // namespace
}  // namespace sipblas
