// The real GEMM: left @ right.T for one block of the result, between the caller's two hooks.
#pragma once

#include "pack.h"
#include "tile.h"

namespace sipblas {
namespace {

// Fetches the rows of the next strip a few at a time, so that memory and arithmetic overlap.
struct SourceFetcher {
    Sources rest = {};
    Size offset = 0;  // in the first row

    // A row that starts inside a line, as NumPy's mostly do, reaches into one more.
    INLINE Size span() const { return rest.bytes + uintptr_t(*rest.rows) % CACHE_LINE; }
    INLINE Size lines() const { return rest.count * (ceil_div(rest.bytes, CACHE_LINE) + 1); }
    INLINE void fetch(Size lines) {
        for (; lines > 0 && rest.count > 0; lines--) {
            if (*rest.rows) prefetch(*rest.rows, offset);
            if ((offset += CACHE_LINE) >= span()) offset = 0, rest.rows++, rest.count--;
        }
    }
};

// In each pass over KC steps of k, a piece of a right panel stays in the L1 cache while the left
// panels stream past. Writes whole tiles of `out`.
template <class Engine>
void multiply_panels(Panels left, Panels right, Size k, Size l1_bytes, float *out, Size pitch,
                     SourceFetcher sources = {}) {
    [[maybe_unused]] const typename Engine::Session session;
    const Size blocks = ceil_div(k, Engine::KR);
    constexpr Size NR = Engine::VECTORS * LANES, BLOCK_TURNS = Engine::SPAN * LANES / TURN;
    const Size pass = max(l1_bytes / 2 / (NR * sizeof(Vec)), 1), turns = pass * BLOCK_TURNS;
    const Size left_pass = pass * Engine::MR * sizeof(Vec), right_pass = pass * NR * sizeof(Vec);
    const Size step = min(ceil_div(NR * sizeof(Vec) / BLOCK_TURNS, left.count), CACHE_LINE);
    const Size tiles = ceil_div(blocks, pass) * right.count * left.count;
    const Size burst = ceil_div(sources.lines(), max(tiles, 1));
    for (Size done = 0; done < blocks;
         done += pass, left.data += left_pass, right.data += right_pass)
        for (Size j = 0; j < right.count; j++) {
            const bool ends_pass = j + 1 == right.count;
            const char *a = left.data, *b = right.data + j * right.stride;
            Upcoming next = {a, ends_pass ? right.data + right_pass : b + right.stride, step};
            for (Size i = 0; i < left.count; i++, a += left.stride, next.right += turns * step) {
                next.left =
                    i + 1 < left.count ? a + left.stride : left.data + ends_pass * left_pass;
                sources.fetch(burst);
                multiply_real_tile<Engine>(
                    reinterpret_cast<const float *>(a), reinterpret_cast<const Vec *>(b),
                    min(pass, blocks - done), out + i * Engine::MR * pitch + j * NR, pitch,
                    done > 0, next);
            }
        }
}

// The panels that hold some rows, which then start at row first % height.
INLINE Panels covering(const Factors &rows, Size height) {
    const Size first = rows.first / height, end = ceil_div(rows.first + rows.count, height);
    return {rows.panels.data + first * rows.panels.stride, rows.panels.stride, end - first};
}

// How one block uses its scratch: the sums, and then a strip of packed left rows.
template <class Engine>
struct Layout {
    static constexpr Size MR = Engine::MR, NR = Engine::VECTORS * LANES;
    Size blocks, pitch, sums_bytes, mc = 0;

    explicit Layout(const Gemm &g) : blocks(ceil_div(g.k, Engine::KR)) {
        pitch = round_up(g.right.first % NR + g.right.count, NR);
        // Rows a power of two apart would share the sets of the L1 cache.
        if (pitch % 256 == 0) pitch += CACHE_LINE / sizeof(float);
        const Size rows = round_up(g.left.first % MR + g.left.count, MR);
        sums_bytes = round_up(rows * pitch * sizeof(float), CACHE_LINE);
        if (!g.pack) return;
        // Each strip reads all of the right operand again, so it is made about as large.
        const Size bytes =
            min(max(g.right.count * row_bytes(), g.caches.l1), block_bytes(g.caches));
        mc = min(max(bytes / row_bytes() / g.pack_unit, 1) * g.pack_unit, rows);
    }
    Size row_bytes() const { return blocks * sizeof(Vec); }
};

// The scratch also serves any block with no more rows and columns, wherever they start.
template <class Engine>
Size gemm_scratch(const Gemm *given) {
    using Sizes = Layout<Engine>;
    Gemm g = *given;
    g.left.first = Sizes::MR - 1, g.right.first = Sizes::NR - 1;
    const Sizes sizes(g);
    const Size padding = (g.left.count + 2 * Sizes::MR) * CACHE_LINE;
    return sizes.sums_bytes + padding + round_up(sizes.mc * sizes.row_bytes(), CACHE_LINE);
}

template <class Engine>
void multiply(const Gemm *given, char *scratch) {
    using Sizes = Layout<Engine>;
    constexpr Size MR = Sizes::MR, NR = Sizes::NR;
    const Gemm &g = *given;
    const Sizes sizes(g);
    const Panels right = covering(g.right, NR);
    float *sums = reinterpret_cast<float *>(scratch);
    if (g.pack) {
        for (Size row = 0; row < g.left.count; row += sizes.mc) {
            const Size rows = min(g.left.count - row, sizes.mc);
            const Panels strip = {scratch + sizes.sums_bytes, MR * sizes.row_bytes(),
                                  ceil_div(rows, MR)};
            const Size next = min(row + rows, g.sources.count);
            const Sources upcoming = {g.sources.rows + next, min(g.sources.count - next, sizes.mc),
                                      g.sources.bytes};
            if (g.pack(g.context, row, rows, strip))
                multiply_panels<Engine>(strip, right, g.k, g.caches.l1, sums + row * sizes.pitch,
                                        sizes.pitch, {upcoming});
        }
    } else {
        multiply_panels<Engine>(covering(g.left, MR), right, g.k, g.caches.l1, sums, sizes.pitch);
        sums += g.left.first % MR * sizes.pitch;
    }
    g.epilogue(g.context, sums + g.right.first % NR, sizes.pitch);
}

template <class Tile>
constexpr Engine engine_of() {
    return {.mr = Tile::MR,
            .nr = Tile::VECTORS * LANES,
            .kr = Tile::KR,
            .kr_bytes = sizeof(Vec),
            .pack_left = pack_left<Tile>,
            .pack_right = pack_right<Tile>,
            .scratch = gemm_scratch<Tile>,
            .multiply = multiply<Tile>};
}

}  // namespace
}  // namespace sipblas
