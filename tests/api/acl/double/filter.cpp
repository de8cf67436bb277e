// SiP's convolution and transposition, which take a stream in place of a plan.
#include "arithmetic.h"
#include "double.h"

using namespace twin;

namespace AsdSip {

enum class asdConvolveMode_t { FULL, SAME, VALID };

int32_t asdConvolveGetWorkspaceSize(int64_t, int64_t taps, size_t &size) {
    ENTER;
    size = 4 * (126 + 2 * taps) * (124 + 4 * taps);
    return 0;
}

int32_t asdConvolve(const aclTensor *signal, const aclTensor *kernel, aclTensor *output,
                    asdConvolveMode_t mode, void *stream, void *workspace) {
    ENTER;
    require_chip();
    if (!has_kernels()) return INTERNAL_ERROR;
    REQUIRE(mode == asdConvolveMode_t::SAME, "a mode that SiP ignores");
    const aclTensor &given = live<aclTensor>(signal, "tensor");
    REQUIRE(given.storage.size() == 2, "a signal whose rank is not 2");
    const bool half = given.type == COMPLEX32;
    const int64_t batch = given.storage[0], n = given.storage[1];
    const int64_t k = live<aclTensor>(kernel, "tensor").storage[0];
    REQUIRE(k >= 8 && k <= 32 && n >= 12 && n <= 26208 && batch <= 768,
            "beyond the adapter's limits");
    const int type = half ? COMPLEX32 : COMPLEX64;
    const Span x = span_of(signal, type, {batch, n}), y = span_of(output, type, {batch, n});
    const Span h = span_of(kernel, half ? FLOAT16 : FLOAT32, {k});
    Work work = {{x, h}, {y}, [=] {
                     const char *samples = contents(x), *taps = contents(h);
                     char *out = contents(y);
                     for (int64_t i = 0; i < batch * n; ++i) {
                         Number sum = 0;
                         for (int64_t j = 0, t = i % n + (k - 1) / 2; j < k; ++j, --t) {
                             const float tap =
                                 half ? from_half(reinterpret_cast<const uint16_t *>(taps)[j])
                                      : reinterpret_cast<const float *>(taps)[j];
                             if (t >= 0 && t < n) sum += tap * load(samples, half, i / n * n + t);
                         }
                         store(out, half, i, sum);
                     }
                 }};
    scribble(work, {workspace, size_t(4 * (126 + 2 * k) * (124 + 4 * k))});
    enqueue(stream, work);
    return 0;
}

int32_t swapLast2AxesGetWorkspaceSize(size_t &size) {
    ENTER;
    size = 2048;
    return 0;
}

int32_t swapLast2Axes(const aclTensor *in, aclTensor *out, void *stream, void *workspace) {
    ENTER;
    require_chip();
    if (!has_kernels()) return INTERNAL_ERROR;
    const std::vector<int64_t> shape = live<aclTensor>(in, "tensor").storage;
    REQUIRE(shape.size() == 3, "the double transposes only batches");
    const int64_t rows = shape[1], cols = shape[2], size = rows * cols;
    REQUIRE(rows <= 1 << 18 && cols <= 1 << 18, "a stride that wraps in 16 bits");
    const Span x = span_of(in, COMPLEX64, shape),
               y = span_of(out, COMPLEX64, {shape[0], cols, rows});
    Work work = {{x}, {y}, [=] {
                     const char *from = contents(x);
                     char *to = contents(y);
                     for (int64_t i = 0; i < shape[0] * size; ++i)
                         store(to, false, i / size * size + i % cols * rows + i % size / cols,
                               load(from, false, i));
                 }};
    scribble(work, {workspace, 2048});
    enqueue(stream, work);
    return 0;
}

}  // namespace AsdSip
