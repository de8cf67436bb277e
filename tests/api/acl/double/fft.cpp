// SiP's transforms. They have C linkage, and a lifecycle of their own.
#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "arithmetic.h"
#include "double.h"

using namespace twin;

namespace {

enum { C2C = 0x10, C2R, R2C };
enum { FORWARD = 0x10, INVERSE, HORIZONTAL = 0x10 };
using Exact = std::complex<double>;

struct Plan {
    std::vector<int64_t> lengths;
    int type = 0, direction = 0, device = 0;
    int64_t batch = 0;
    void *twiddles = nullptr, *workspace = nullptr, *stream = nullptr;

    int64_t points() const { return lengths.size() == 2 ? lengths[0] * lengths[1] : lengths[0]; }
    size_t workspace_size() const { return points() <= 256 ? 0 : 16 * batch * points(); }
};

// Twiddles are shared between plans by a key that has no device in it.
std::map<int, int> plans_on;
// A transform waits for all its cores, so two that are not ordered may each hold some for ever.
long turns_given, last_turn;

int64_t largest_factor(int64_t n) {
    for (int64_t p = 2; p * p <= n; ++p)
        if (n % p == 0) return largest_factor(n / p);
    return n;
}

// Unscaled, by the smallest factor first.
std::vector<Exact> transform(const std::vector<Exact> &x, int sign) {
    const size_t n = x.size();
    if (n == 1) return x;
    size_t p = 2;
    while (n % p) ++p;
    std::vector<Exact> result(n), part(n / p);
    for (size_t r = 0; r < p; ++r) {
        for (size_t i = 0; i < n / p; ++i) part[i] = x[i * p + r];
        const std::vector<Exact> spectrum = transform(part, sign);
        for (size_t k = 0; k < n; ++k)
            result[k] += spectrum[k % (n / p)] * std::polar(1.0, sign * 2 * M_PI * (r * k % n) / n);
    }
    return result;
}

void run(const Plan &plan, const char *in, char *out) {
    const int64_t n = plan.lengths.back(), half = n / 2 + 1, rows = plan.batch * plan.points() / n;
    const int sign = plan.direction == FORWARD ? -1 : 1;
    std::vector<Exact> x(n);
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = 0; i < n; ++i)
            x[i] = plan.type == R2C   ? reinterpret_cast<const float *>(in)[row * n + i]
                   : plan.type == C2C ? load(in, false, row * n + i)
                   : i < half         ? load(in, false, row * half + i)
                                      : std::conj(load(in, false, row * half + n - i));
        x = transform(x, sign);
        for (int64_t i = 0, count = plan.type == R2C ? half : n; i < count; ++i)
            if (plan.type == C2R)
                reinterpret_cast<float *>(out)[row * n + i] = x[i].real();
            else
                store(out, false, row * count + i, Number(x[i]));
    }
    if (plan.lengths.size() == 1) return;
    x.resize(plan.lengths[0]);
    for (int64_t column = 0; column < plan.batch * n; ++column) {
        const int64_t first = column / n * plan.points() + column % n;
        for (size_t i = 0; i < x.size(); ++i) x[i] = load(out, false, first + i * n);
        x = transform(x, sign);
        for (size_t i = 0; i < x.size(); ++i) store(out, false, first + i * n, Number(x[i]));
    }
}

// After it throws, the handle lives on.
int make_plan(void *handle, std::vector<int64_t> lengths, int type, int direction, int64_t batch) {
    Plan &plan = live<Plan>(handle, "fft plan");
    require_chip({"Ascend950PR_9599"});
    REQUIRE(!plan.type, "a second plan on one handle");
    REQUIRE(type >= C2C && type <= R2C && (direction == FORWARD || direction == INVERSE),
            "an enum that SiP does not validate");
    REQUIRE(lengths.size() == 1 || type == C2C, "the double has only complex 2-D plans");
    if (!has_kernels()) throw std::runtime_error("no kernels are loaded");
    const bool is_950 = setting("DOUBLE_CHIP", "") == "Ascend950PR_9599";
    for (const int64_t n : lengths) {
        if (n < 1 || n > 1 << 27 || batch < 1) return INVALID_PARAM;
        const int64_t factor = largest_factor(n);
        REQUIRE(factor <= 199, "a prime factor beyond the documented range");
        REQUIRE(factor <= 47 || n <= (type == C2C ? 256 : 1024),
                "a matrix product that writes past the plan's workspace");
        const bool throws = type == C2C ? factor > 19 && (n > 256 || lengths.size() == 2)
                                        : n > 1024 && factor > 7 && factor <= 47;
        if (is_950 ? throws : n == 13 * 13 * 13 * 13)
            throw std::runtime_error("unsupported factorization");
        // After 9.1, two powers of two are transposed, by CANN's copy if a side is long.
        const bool is_copied = n > 32768 && __builtin_popcountll(lengths[0] * lengths.back()) == 1;
        const bool has_2d_core = is_950 && setting("DOUBLE_SIP", "9.1.0") == "9.1.0" && !is_copied;
        REQUIRE(has_2d_core || lengths.size() == 1 || n == 32 || n == 64 || n == 128,
                "a transposition that writes past the plan's workspace");
        REQUIRE(!is_950 || type != C2C || direction == FORWARD || (n > 1 && factor <= 19),
                "a matrix that is never copied to the device");
    }
    // The kernel for images takes 500 groups in a round. A group is 8192 points, or one image.
    const int64_t image = lengths[0] * lengths.back();
    REQUIRE(is_950 || lengths.size() == 1 || batch <= 500 * std::max<int64_t>(8192 / image, 1),
            "a second round, which may overwrite what the cube core is loading");
    for (const auto &[other, count] : plans_on)
        REQUIRE(other == device() || !count, "twiddles that lie on another device");
    REQUIRE(allocate(&plan.twiddles, 4096) == 0, "without memory, SiP may give a broken plan");
    plan.lengths = lengths, plan.type = type, plan.direction = direction, plan.batch = batch;
    ++plans_on[plan.device = device()];
    REQUIRE(batch * plan.points() <= 1 << 30, "more elements than are documented");
    return 0;
}

int execute(int type, void *handle, const aclTensor *in, const aclTensor *out) {
    const Plan &plan = live<Plan>(handle, "fft plan");
    REQUIRE(plan.type == type, "the plan is for another kind of transform");
    std::vector<int64_t> whole = plan.lengths;
    whole.insert(whole.begin(), plan.batch);
    std::vector<int64_t> halved = whole;
    halved.back() = whole.back() / 2 + 1;
    const Span from = span_of(in, type == R2C ? FLOAT32 : COMPLEX64, type == C2R ? halved : whole);
    const Span to = span_of(out, type == C2R ? FLOAT32 : COMPLEX64, type == R2C ? halved : whole);
    REQUIRE(!from.overlaps(to), "a transform in place");
    const long turn = ++turns_given;
    Work work = {{{plan.twiddles, 4096}}, {to}, [=] {
                     REQUIRE(std::exchange(last_turn, turn) < turn, "transforms that may deadlock");
                     run(plan, contents(from), contents(to));
                 }};
    const int64_t n = plan.lengths.back();
    // This kernel loads whole groups of rows from the result.
    if (type == C2C && plan.lengths.size() == 1 && n >= 512 && n <= 4096 && !(n & (n - 1)))
        contents({to.address, to.size + 8 * (8192 - n)});
    if (type == C2C && n >= 32768 && !(n & (n - 1)))
        scribble(work, from);
    else
        work.reads.push_back(from);
    // This SiP launches 24 cores on a workspace that it has sized for 20.
    const size_t cores = setting("DOUBLE_SIP", "") == "8.5.0" ? 24 : 20;
    if (plan.workspace_size()) scribble(work, {plan.workspace, plan.workspace_size() * cores / 20});
    // SiP drops the status of the launch.
    if (!Call("launch").status) enqueue(plan.stream, work);
    return 0;
}

}  // namespace

extern "C" {

int32_t asdFftCreate(void *&handle) {
    ENTER;
    track(handle = new Plan, "fft plan");
    return 0;
}

// It neither waits nor frees the workspace.
int32_t asdFftDestroy(void *handle) {
    ENTER;
    const Plan &plan = live<Plan>(handle, "fft plan");
    forget(handle, "fft plan");
    if (plan.twiddles) release(plan.twiddles), --plans_on[plan.device];
    return 0;
}

int32_t asdFftMakePlan1D(void *handle, int64_t n, int type, int direction, int64_t batch,
                         int layout) {
    ENTER;
    REQUIRE(layout == HORIZONTAL, "a layout that SiP may ignore");
    return make_plan(handle, {n}, type, direction, batch);
}

int32_t asdFftMakePlan2D(void *handle, int64_t x, int64_t y, int type, int direction,
                         int32_t batch) {
    ENTER;
    return make_plan(handle, {x, y}, type, direction, batch);
}

int32_t asdFftGetWorkspaceSize(void *handle, size_t &size) {
    ENTER;
    size = live<Plan>(handle, "fft plan").workspace_size();
    return 0;
}

int32_t asdFftSetWorkspace(void *handle, void *workspace) {
    ENTER;
    live<Plan>(handle, "fft plan").workspace = workspace;
    return 0;
}

int32_t asdFftSetStream(void *handle, void *stream) {
    ENTER;
    if (!stream) return INVALID_PARAM;
    live<char>(live<Plan>(handle, "fft plan").stream = stream, "stream");
    return 0;
}

int32_t asdFftExecC2C(void *handle, const aclTensor *in, const aclTensor *out) {
    ENTER;
    return execute(C2C, handle, in, out);
}

int32_t asdFftExecC2R(void *handle, const aclTensor *in, const aclTensor *out) {
    ENTER;
    return execute(C2R, handle, in, out);
}

int32_t asdFftExecR2C(void *handle, const aclTensor *in, const aclTensor *out) {
    ENTER;
    return execute(R2C, handle, in, out);
}
}
