// Arm's SME at a streaming length of 512 bits: sums of outer products, in 2 x 2 tiles of ZA.
//
// Streaming mode starts and ends within one block of assembly, so no other code ever runs in it,
// and the compiler needs no support for it. Only instructions of SME 1 appear, without FA64.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

static_assert(LANES == 16, "the streaming length is the vector length");
constexpr Size ZA_SIDE = 2 * LANES;

// Words of 32 bits: for each step of the sum, one for each row. Distances are in bytes.
struct Side {
    const char *data;
    Size step, panel, matrix;  // to the next step, the next ZA_SIDE rows, and the next product
    Size rows;
};

// out[i][j] = the sum over steps of left[i] * right[j], for `count` products. No size is 0.
// No byte beyond the rows of a side is read, and none beyond the results is written.
struct OuterProducts {
    Side left, right;
    char *out;
    Size out_row, out_matrix;
    Size steps, count;
};

// Stores up to 16 rows of two tiles at x9, of the x11 rows that remain.
#define SIPBLAS_STORE_TILES(west, east)                  \
    "   mov     w12, #0                              \n" \
    "5: .if %c[add]                                  \n" \
    "   mova    z0.s, p4/m, " west                       \
    "h.s[w12, 0]      \n"                                \
    "   mova    z1.s, p4/m, " east                       \
    "h.s[w12, 0]      \n"                                \
    "   ld1w    z2.s, p2/z, [x9]                     \n" \
    "   ld1w    z3.s, p3/z, [x9, #1, mul vl]         \n" \
    "   fadd    z0.s, z0.s, z2.s                     \n" \
    "   fadd    z1.s, z1.s, z3.s                     \n" \
    "   st1w    z0.s, p2, [x9]                       \n" \
    "   st1w    z1.s, p3, [x9, #1, mul vl]           \n" \
    "   .else                                        \n" \
    "   st1w    {" west                                  \
    "h.s[w12, 0]}, p2, [x9]      \n"                     \
    "   st1w    {" east                                  \
    "h.s[w12, 0]}, p3, [x9, x19, lsl #2] \n"             \
    "   .endif                                       \n" \
    "   add     x9, x9, x16                          \n" \
    "   subs    x11, x11, #1                         \n" \
    "   b.eq    6f                                   \n" \
    "   add     w12, w12, #1                         \n" \
    "   tbz     w12, #4, 5b                          \n"

// If Format is BFLOAT16 or FLOAT16, each word is two such and both products count. With Add, `out`
// gains the sums. Overflow raises no flag.
template <int Format, bool Add>
__attribute__((noinline)) void sum_outer_products(const OuterProducts &products) {
    // x1, x2, x3: this product's left, right and out. x4: products to go.
    // x5, x6: the tile's first row and column. x7, x8: its panels.
    // p0, p1: its rows that exist. p2, p3: its columns.
    asm volatile(
        "   .arch_extension sme                          \n"
        // A caller may have left its ZA to be saved only if someone needs it. AAPCS64 has us do so.
        "   mrs     x9, tpidr2_el0                       \n"
        "   cbz     x9, 9f                               \n"
        "   ldp     x10, x11, [x9]                       \n"
        "   lsr     x13, x11, #16                        \n"
        "   cbz     x13, 7f                              \n"
        // The block's reserved bytes are in use, so it is of a later version that we cannot save.
        "   brk     #1                                   \n"
        "7: mov     w12, #0                              \n"
        "   cbz     x10, 8f                              \n"
        "   cmp     w12, w11                             \n"
        "   b.hs    8f                                   \n"
        "0: str     za[w12, 0], [x10]                    \n"
        "   add     x10, x10, #64                        \n"
        "   add     w12, w12, #1                         \n"
        "   cmp     w12, w11                             \n"
        "   b.lo    0b                                   \n"
        "8: msr     tpidr2_el0, xzr                      \n"
        // Entering or leaving streaming mode sets every floating-point flag.
        "9: mrs     x17, fpsr                            \n"
        "   smstart                                      \n"
        "   ptrue   p4.b                                 \n"
        "   mov     x19, #16                             \n"
        "   ldp     x1, x13, [%[p], %c[left]]            \n"
        "   ldp     x2, x14, [%[p], %c[right]]           \n"
        "   ldp     x3, x16, [%[p], %c[out]]             \n"
        "   ldr     x4, [%[p], %c[count]]                \n"
        "1: mov     x6, #0                               \n"
        "   mov     x8, x2                               \n"
        "2: ldr     x15, [%[p], %c[right] + %c[rows]]    \n"
        "   add     x9, x6, #16                          \n"
        "   whilelt p2.s, x6, x15                        \n"
        "   whilelt p3.s, x9, x15                        \n"
        "   mov     x5, #0                               \n"
        "   mov     x7, x1                               \n"
        "3: ldr     x15, [%[p], %c[left] + %c[rows]]     \n"
        "   add     x9, x5, #16                          \n"
        "   whilelt p0.s, x5, x15                        \n"
        "   whilelt p1.s, x9, x15                        \n"
        "   zero    {za}                                 \n"
        "   mov     x9, x7                               \n"
        "   mov     x10, x8                              \n"
        "   ldr     x11, [%[p], %c[steps]]               \n"
        "4: ld1w    z0.s, p0/z, [x9]                     \n"
        "   ld1w    z2.s, p2/z, [x10]                    \n"
        "   ld1w    z3.s, p3/z, [x10, #1, mul vl]        \n"
        "   ld1w    z1.s, p1/z, [x9, #1, mul vl]         \n"
        // The left panels stream past the right one, and are fetched twelve steps ahead.
        "   prfm    pldl1keep, [x9, #1536]               \n"
        "   prfm    pldl1keep, [x9, #1600]               \n"
        "   add     x9, x9, x13                          \n"
        "   add     x10, x10, x14                        \n"
        "   .if %c[format] == %c[half]                   \n"
        "   fmopa   za0.s, p4/m, p4/m, z0.h, z2.h        \n"
        "   fmopa   za1.s, p4/m, p4/m, z0.h, z3.h        \n"
        "   fmopa   za2.s, p4/m, p4/m, z1.h, z2.h        \n"
        "   fmopa   za3.s, p4/m, p4/m, z1.h, z3.h        \n"
        "   .elseif %c[format] == %c[brain]              \n"
        "   bfmopa  za0.s, p4/m, p4/m, z0.h, z2.h        \n"
        "   bfmopa  za1.s, p4/m, p4/m, z0.h, z3.h        \n"
        "   bfmopa  za2.s, p4/m, p4/m, z1.h, z2.h        \n"
        "   bfmopa  za3.s, p4/m, p4/m, z1.h, z3.h        \n"
        "   .else                                        \n"
        "   fmopa   za0.s, p0/m, p2/m, z0.s, z2.s        \n"
        "   fmopa   za1.s, p0/m, p3/m, z0.s, z3.s        \n"
        "   fmopa   za2.s, p1/m, p2/m, z1.s, z2.s        \n"
        "   fmopa   za3.s, p1/m, p3/m, z1.s, z3.s        \n"
        "   .endif                                       \n"
        "   subs    x11, x11, #1                         \n"
        "   b.ne    4b                                   \n"
        "   madd    x9, x5, x16, x3                      \n"
        "   add     x9, x9, x6, lsl #2                   \n"
        "   sub     x11, x15, x5                         \n"  //
        SIPBLAS_STORE_TILES("za0", "za1")                     //
        SIPBLAS_STORE_TILES("za2", "za3")                     //
        "   ldr     x9, [%[p], %c[left] + %c[panel]]     \n"
        "   add     x7, x7, x9                           \n"
        "   add     x5, x5, #32                          \n"
        "   b       3b                                   \n"
        "6: ldr     x9, [%[p], %c[right] + %c[panel]]    \n"
        "   ldr     x15, [%[p], %c[right] + %c[rows]]    \n"
        "   add     x8, x8, x9                           \n"
        "   add     x6, x6, #32                          \n"
        "   cmp     x6, x15                              \n"
        "   b.lt    2b                                   \n"
        "   ldr     x9, [%[p], %c[left] + %c[matrix]]    \n"
        "   ldr     x10, [%[p], %c[right] + %c[matrix]]  \n"
        "   ldr     x11, [%[p], %c[out_matrix]]          \n"
        "   add     x1, x1, x9                           \n"
        "   add     x2, x2, x10                          \n"
        "   add     x3, x3, x11                          \n"
        "   subs    x4, x4, #1                           \n"
        "   b.ne    1b                                   \n"
        "   smstop                                       \n"
        "   msr     fpsr, x17                            \n"
        :
        : [p] "r"(&products), [format] "i"(Format), [half] "i"(int(FLOAT16)),
          [brain] "i"(int(BFLOAT16)), [add] "i"(int(Add)),
          [left] "i"(offsetof(OuterProducts, left)), [right] "i"(offsetof(OuterProducts, right)),
          [out] "i"(offsetof(OuterProducts, out)), [steps] "i"(offsetof(OuterProducts, steps)),
          [out_matrix] "i"(offsetof(OuterProducts, out_matrix)),
          [count] "i"(offsetof(OuterProducts, count)), [rows] "i"(offsetof(Side, rows)),
          [panel] "i"(offsetof(Side, panel)), [matrix] "i"(offsetof(Side, matrix))
        // The change of mode also clears every vector and predicate register.
        : "memory", "cc", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12",
          "x13", "x14", "x15", "x16", "x17", "x19", "z0", "z1", "z2", "z3", "z4", "z5", "z6", "z7",
          "z8", "z9", "z10", "z11", "z12", "z13", "z14", "z15", "z16", "z17", "z18", "z19", "z20",
          "z21", "z22", "z23", "z24", "z25", "z26", "z27", "z28", "z29", "z30", "z31", "p0", "p1",
          "p2", "p3", "p4", "p5", "p6", "p7", "p8", "p9", "p10", "p11", "p12", "p13", "p14", "p15");
}
#undef SIPBLAS_STORE_TILES

}  // namespace
}  // namespace sipblas
