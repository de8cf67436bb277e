// libasdsip.so. The compiler makes the symbols from these declarations, as it does the vendor's.
// What SiP would ignore or leave unchecked is punished.
#include "arithmetic.h"
#include "double.h"

namespace op {
typedef struct tagFp16 {
    uint16_t val;
} fp16_t;
}  // namespace op

using namespace twin;

namespace AsdSip {

enum class asdBlasOperation_t { N, T, C };
using Operation = asdBlasOperation_t;
using Half = std::complex<op::fp16_t>;
using Single = std::complex<float>;

namespace {

struct Plan {
    std::string kind;
    int64_t rows = 0;
    void *tables = nullptr, *workspace = nullptr, *stream = nullptr;

    size_t workspace_size() const {
        return kind.empty() ? 0 : kind.find("gemm") == kind.npos ? 1024 : 192512 * cores(false);
    }
};

bool is_older() { return setting("DOUBLE_GENERATION", "older") == "older"; }

std::string gemv_kind(bool half, Operation trans) {
    return "gemv " + std::to_string(half) + std::to_string(int(trans));
}

int make_plan(const char *name, void *handle, const std::string &kind, int64_t rows = 0) {
    try {
        const Call call(name);
        if (call.status) return call.status;
        require_chip();
        Plan &plan = live<Plan>(handle, "plan");
        REQUIRE(plan.kind.empty(), "a second plan on one handle");
        REQUIRE(allocate(&plan.tables, 4096) == 0, "without memory, SiP may give a broken plan");
        plan.kind = kind, plan.rows = rows;
        return 0;
    } catch (...) {
        forget(handle, "plan");
        throw;
    }
}

Span numbers(const aclTensor *tensor, bool half, const std::vector<int64_t> &shape) {
    return span_of(tensor, half ? COMPLEX32 : COMPLEX64, shape);
}

Work work_of(Product product, Span a, Span b, Span c) {
    return {{a, b}, {c}, [=] { product(contents(a), contents(b), contents(c)); }};
}

int launch(void *handle, const std::string &kind, Work work) {
    const Plan &plan = live<Plan>(handle, "plan");
    REQUIRE(plan.kind == kind, "the plan is for another operator, type or shape");
    REQUIRE(plan.workspace, "without a workspace, SiP allocates and waits in every call");
    if (!has_kernels()) return INTERNAL_ERROR;
    work.reads.push_back({plan.tables, 4096});
    scribble(work, {plan.workspace, plan.workspace_size()});
    enqueue(plan.stream, work);
    return 0;
}

bool are_plain(bool half, const void *alpha, const void *beta) {
    return load(static_cast<const char *>(alpha), half, 0) == 1.0f &&
           load(static_cast<const char *>(beta), half, 0) == 0.0f;
}

// Each core does one share of the items, and the rest is left unwritten.
int64_t dealt(int64_t items, int shares, int cores) {
    const int64_t done = std::min(shares, cores);
    return items / shares * done + std::min(items % shares, done);
}

bool fits(int64_t side) { return side >= 1 && side <= 32; }

int gemm(bool half, void *handle, Operation trans_a, Operation trans_b, int64_t m, int64_t n,
         int64_t k, const void *alpha, aclTensor *a, int64_t lda, aclTensor *b, int64_t ldb,
         const void *beta, aclTensor *c, int64_t ldc, int64_t batch) {
    if (!fits(m) || !fits(n) || !fits(k) || trans_a != Operation::N || trans_b != Operation::N ||
        !are_plain(half, alpha, beta) || lda != k || ldb != n || ldc != n)
        return INTERNAL_ERROR;
    REQUIRE(batch >= 2 && batch <= 26208, "a batch beyond GEMM's range");
    REQUIRE(batch <= 2 * cores(false) * (48128 / (k * n * (half ? 4 : 8))),
            "a second round of GEMM, whose signals are left for the next launch");
    return launch(handle, half ? "hcgemm" : "cgemm",
                  work_of({half, batch, m, n, k}, numbers(a, half, {batch, m, k}),
                          numbers(b, half, {batch, k, n}), numbers(c, half, {batch, m, n})));
}

int gemv(bool half, void *handle, Operation trans, int64_t m, int64_t n, const void *alpha,
         aclTensor *a, int64_t lda, aclTensor *x, int64_t incx, const void *beta, aclTensor *y,
         int64_t incy, int64_t batch) {
    if (!fits(m) || !fits(n) || batch < 1) return INVALID_PARAM;
    REQUIRE(are_plain(half, alpha, beta) && lda == m && incx == 1 && incy == 1,
            "an argument that GEMV ignores");
    REQUIRE(batch >= 2 && batch <= 314496, "a batch beyond GEMV's range");
    const bool transpose = trans != Operation::N;
    const int64_t planned = live<Plan>(handle, "plan").rows;
    REQUIRE(m <= planned && planned <= 32, "the plan is for fewer rows");
    // SiP's count of the matrices in one tile, whose vectors it widens four at a time.
    REQUIRE(!half || transpose || 94208 / (576 * (planned + 1)) % 4 != 1, "a tile that overruns");
    // Transposed, it widens the rows of all its matrices together.
    REQUIRE(!half || !transpose || 94464 / (576 * planned + 1536) * m % 4 != 1,
            "a tile that overruns");
    const int64_t done = dealt(batch, 40, cores(true));
    const int64_t rows = transpose ? n : m, columns = transpose ? m : n;
    return launch(handle, gemv_kind(half, trans),
                  work_of({half, done, rows, 1, columns, transpose, trans == Operation::C},
                          numbers(a, half, {batch, m, n}), numbers(x, half, {batch, columns}),
                          numbers(y, half, {batch, rows})));
}

}  // namespace

int32_t asdBlasCreate(void *&handle) {
    ENTER;
    track(handle = new Plan, "plan");
    return 0;
}

int32_t asdBlasDestroy(void *handle) {
    ENTER;
    const Plan &plan = live<Plan>(handle, "plan");
    forget(handle, "plan");
    if (plan.kind.empty()) return is_older() ? INVALID_PARAM : 0;
    release(plan.tables);
    if (plan.workspace && is_older()) release(plan.workspace);
    return 0;
}

int32_t asdBlasSetStream(void *handle, void *stream) {
    ENTER;
    Plan &plan = live<Plan>(handle, "plan");
    if (plan.kind.empty()) return INTERNAL_ERROR;
    live<char>(plan.stream = stream, "stream");
    return 0;
}

int32_t asdBlasGetWorkspaceSize(void *handle, size_t &size) {
    ENTER;
    size = live<Plan>(handle, "plan").workspace_size();
    return size ? 0 : INTERNAL_ERROR;
}

int32_t asdBlasSetWorkspace(void *handle, void *workspace) {
    ENTER;
    Plan &plan = live<Plan>(handle, "plan");
    if (plan.kind.empty()) return INTERNAL_ERROR;
    plan.workspace = workspace;
    return 0;
}

int32_t asdBlasMakeColwiseMulPlan(void *handle) { return make_plan(__func__, handle, "colwise"); }

int32_t asdBlasMakeHCgemmBatchedPlan(void *handle) { return make_plan(__func__, handle, "hcgemm"); }

int32_t asdBlasMakeCgemmBatchedPlan(void *handle) { return make_plan(__func__, handle, "cgemm"); }

int32_t asdBlasMakeHCgemvBatchedPlan(void *handle, Operation trans, int64_t m) {
    return make_plan(__func__, handle, gemv_kind(true, trans), m);
}

int32_t asdBlasMakeCgemvBatchedPlan(void *handle, Operation trans, int64_t m) {
    return make_plan(__func__, handle, gemv_kind(false, trans), m);
}

int32_t asdMul(int n, const aclTensor *x, const aclTensor *y, aclTensor *z, void *stream, void *) {
    ENTER;
    require_chip({"Ascend950PR_9599"});
    if (!has_kernels()) return INTERNAL_ERROR;
    const bool half = live<aclTensor>(x, "tensor").type == COMPLEX32;
    enqueue(stream, work_of({half, n, 1, 1, 1}, numbers(x, half, {n}), numbers(y, half, {n}),
                            numbers(z, half, {n})));
    return 0;
}

int32_t asdBlasColwiseMul(void *handle, int64_t m, int64_t n, aclTensor *mat, aclTensor *vec,
                          aclTensor *result) {
    ENTER;
    const int64_t done = dealt(m, std::min(cores(true), 40), 2 * cores(false));
    return launch(handle, "colwise",
                  work_of({false, done, 1, n, 1}, numbers(vec, false, {m}),
                          numbers(mat, false, {m, n}), numbers(result, false, {m, n})));
}

int32_t asdBlasHCgemmBatched(void *handle, Operation trans_a, Operation trans_b, int64_t m,
                             int64_t n, int64_t k, const Half &alpha, aclTensor *a, int64_t lda,
                             aclTensor *b, int64_t ldb, const Half &beta, aclTensor *c, int64_t ldc,
                             int64_t batch) {
    ENTER;
    return gemm(true, handle, trans_a, trans_b, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc,
                batch);
}

int32_t asdBlasCgemmBatched(void *handle, Operation trans_a, Operation trans_b, int64_t m,
                            int64_t n, int64_t k, const Single &alpha, aclTensor *a, int64_t lda,
                            aclTensor *b, int64_t ldb, const Single &beta, aclTensor *c,
                            int64_t ldc, int64_t batch) {
    ENTER;
    return gemm(false, handle, trans_a, trans_b, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc,
                batch);
}

int32_t asdBlasHCgemvBatched(void *handle, Operation trans, int64_t m, int64_t n, const Half &alpha,
                             aclTensor *a, int64_t lda, aclTensor *x, int64_t incx,
                             const Half &beta, aclTensor *y, int64_t incy, int64_t batch) {
    ENTER;
    return gemv(true, handle, trans, m, n, &alpha, a, lda, x, incx, &beta, y, incy, batch);
}

int32_t asdBlasCgemvBatched(void *handle, Operation trans, int64_t m, int64_t n,
                            const Single &alpha, aclTensor *a, int64_t lda, aclTensor *x,
                            int64_t incx, const Single &beta, aclTensor *y, int64_t incy,
                            int64_t batch) {
    ENTER;
    return gemv(false, handle, trans, m, n, &alpha, a, lda, x, incx, &beta, y, incy, batch);
}

}  // namespace AsdSip
