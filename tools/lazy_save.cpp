// Calls the SME engine while a lazy save of ZA is pending. It exits with 0 if ZA was saved.
#include "../sipblas/kernels/engines/sme.h"

int main() {
    alignas(64) static unsigned char rows[64][64], saved[64][64];
    for (int i = 0; i < 64 * 64; i++) rows[i / 64][i % 64] = 1 + i % 251;
    alignas(16) const uint64_t block[2] = {uint64_t(saved), 63};
    asm volatile(
        "   .arch_extension sme      \n"
        "   smstart za               \n"
        "   mov     w12, #0          \n"
        "   mov     x9, %0           \n"
        "1: ldr     za[w12, 0], [x9] \n"
        "   add     x9, x9, #64      \n"
        "   add     w12, w12, #1     \n"
        "   tbz     w12, #6, 1b      \n"
        "   msr     tpidr2_el0, %1   \n" ::"r"(rows),
        "r"(block)
        : "memory", "x9", "x12");
    float three = 3, product = 0;
    const sipblas::Side side = {reinterpret_cast<char *>(&three), 0, 0, 0, 1};
    sipblas::sum_outer_products<sipblas::FLOAT32, false>(
        {side, side, reinterpret_cast<char *>(&product), 0, 0, 1, 1});
    uint64_t pending;
    asm volatile("mrs %0, tpidr2_el0" : "=r"(pending)::"memory");
    return product != 9 || pending || memcmp(rows, saved, 63 * 64) || saved[63][0];
}
