"""Large products, and those in double precision, by SciPy's BLAS and without the GIL.

BLAS reads columns, so it is asked for the transpose, b.T @ a.T. It gets neither alpha nor beta: it
would skip the NaN that 0 multiplies, and make NaN of an infinity that a real factor does.
"""

cimport cython
from libc.limits cimport INT_MAX
from libc.math cimport INFINITY
from libc.string cimport memset
from scipy.linalg.cython_blas cimport cgemm, cgemv, zgemm, zgemv

from sipblas._call._operands cimport Operand, batch_size, matrix_view
from sipblas._call._pieces cimport IN_PLACE, Loop, Position, loop_of, run
from sipblas._call._walk cimport (Axis, Tile, Walk, batch_axis, count_tiles, cut, locate,
                                  share_out, start_walk)
from sipblas._machine._blas_threads cimport hold_blas, release_blas, workers_for_batch
from sipblas._machine._threads cimport run_tasks, tasks_wanted, thread_count
from sipblas._products._product cimport OUT, A, B, C, K, M, N, transpose
from sipblas._products._tuning cimport BLAS_CALL_CYCLES, COST_OF_STAGING, THIN_SIDE
from sipblas.kernels.common.types cimport COMPLEX64, COMPLEX128, Size, View


cdef extern from "_products/_forks.h" nogil:
    void sipblas_enter_blas()
    void sipblas_leave_blas()
    void sipblas_guard_blas()

sipblas_guard_blas()

cdef enum:
    # Ctrl-C waits for a call of BLAS, which has so many multiply-adds, or half as many in double.
    LARGEST_BLAS_CALL = 1 << 30
    # OpenBLAS keeps a product of fewer multiply-adds on the calling thread.
    LEAST_THREADED = 4096

# How BLAS reads a matrix. The leading dimension is 0 if it cannot.
cdef struct Layout:
    char op
    int ld

# c = op(a) @ op(b) + keep * c, in BLAS's own terms.
cdef struct Product:
    bint in_double
    int m, n, k, ldc
    Layout a, b
    double keep

cdef struct Scalars:
    double complex alpha, beta

cdef struct Job:
    Walk walk
    const Axis *batch
    Product product
    const Scalars *scalars  # NULL if there is nothing to scale yet
    View out, c


cdef bint multiply_by_blas(Operands *o, double complex alpha, double complex beta) except -1:
    """Returns whether BLAS may have used its own threads."""
    cdef Scalars scalars = Scalars(alpha, beta)
    cdef double cost, least = INFINITY
    cdef int form, best = 0
    # Four steps lead through the four forms, and back to the first.
    for form in range(4):
        cost = cost_of_layout(o)
        if cost < least:
            best, least = form, cost
        next_form(o, &scalars, form)
    for form in range(best):
        next_form(o, &scalars, form)
    cdef Loop loop = loop_of(multiply_piece, NULL if alpha == 1 and beta == 0 else &scalars)
    loop.staging, loop.summed = staging, K
    cdef Size side = min(o.size[M], o.size[N], o.size[K], <Size>THIN_SIDE)
    loop.most_work = (LARGEST_BLAS_CALL >> o.in_double) // THIN_SIDE * side
    cdef double work = <double>o.size[M] * o.size[N] * o.size[K]
    cdef Size count = batch_size(o)
    o.workers = 0 if work > loop.most_work else workers_for_batch(
        o.workers, count, work, count * (BLAS_CALL_CYCLES + work)
    )
    if not o.workers:
        o.workers = 1
        run(o, &loop)
        return work >= LEAST_THREADED
    loop.most_work = 0
    hold_blas(True)
    try:
        run(o, &loop)
    finally:
        release_blas(True)
    return False


cdef void next_form(Operands *o, Scalars *scalars, int form) noexcept:
    """Ask for the transpose or for the conjugate: BLAS conjugates only what it transposes."""
    cdef int i
    if form % 2 == 0:
        transpose(o)
        return
    scalars.alpha, scalars.beta = scalars.alpha.conjugate(), scalars.beta.conjugate()
    for i in range(o.count):
        o.operand[i].conj = not o.operand[i].conj


cdef int leading_dimension(const Operands *o, int index, int outer, int inner) noexcept:
    cdef const Operand *operand = &o.operand[index]
    cdef Size item = operand.itemsize
    cdef Size step = operand.stride[outer] if o.size[outer] > 1 else item * o.size[inner]
    if (o.size[inner] > 1 and operand.stride[inner] != item) or step % item:
        return 0
    return step // item if o.size[inner] <= step // item <= INT_MAX else 0


cdef Layout layout_of(const Operands *o, int index) noexcept:
    cdef int rows = K if index == B else M, cols = K if index == A else N
    cdef bint conj = o.operand[index].conj
    cdef int ld = 0 if conj else leading_dimension(o, index, rows, cols)
    # GEMV cannot conjugate its vector.
    if ld or index == OUT or (conj and index == A and o.size[M] == 1):
        return Layout(b"N", ld)
    return Layout(b"C" if conj else b"T", leading_dimension(o, index, cols, rows))


cdef int staging(const Operands *o, int index, const void *scalars) noexcept:
    cdef const Operand *operand = &o.operand[index]
    cdef int axis, wanted = COMPLEX128 if o.in_double else COMPLEX64
    cdef Size offsets = <Size>operand.data
    for axis in range(o.ndim):
        offsets |= operand.stride[axis]
    if operand.format != wanted or offsets % (operand.itemsize // 2):
        return wanted
    # The sums are kept apart from c, which may be out.
    if index == OUT and scalars and (<const Scalars *>scalars).beta != 0:
        return wanted
    if index == C:
        return wanted if operand.conj else IN_PLACE
    return IN_PLACE if layout_of(o, index).ld else wanted


cdef double cost_of_layout(const Operands *o) noexcept:
    """Count the elements that must be copied, here or by a GEMM that stands in for GEMV."""
    cdef double cost = <double>o.size[K] * o.size[M] if o.size[N] == 1 < o.size[M] else 0
    cdef int index
    for index in range(C):
        if not layout_of(o, index).ld:
            cost += COST_OF_STAGING
            cost += <double>o.size[K if index == B else M] * o.size[K if index == A else N]
    return cost


cdef int multiply_piece(Operands *o, const Position *position, void *scalars) except -1:
    cdef Job job
    job.product = Product(o.in_double, o.size[N], o.size[M], o.size[K], layout_of(o, OUT).ld,
                          layout_of(o, B), layout_of(o, A), position.adds)
    job.scalars = <const Scalars *>(NULL if position.continues else scalars)
    job.out, job.c = matrix_view(&o.operand[OUT], M, N), matrix_view(&o.operand[C], M, N)
    start_walk(&job.walk, o, o.core_ndim)
    cdef Axis *batch = batch_axis(&job.walk, job.walk.ndim)
    cdef double cycles = BLAS_CALL_CYCLES + <double>o.size[M] * o.size[N] * o.size[K]
    cycles *= batch_size(o)
    job.batch = batch
    cut(batch, 0, batch.size)
    share_out(&job.walk, batch, tasks_wanted(thread_count(o.workers, cycles), cycles), 1)
    return run_tasks(multiply_tile, &job, count_tiles(&job.walk), o.workers, 0, cycles)


cdef void multiply_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Size i, _matrix
    sipblas_enter_blas()
    for _matrix in range(tile.size[0]):
        call_blas(job.product, tile.data[B], tile.data[A], tile.data[OUT])
        if job.scalars and job.product.in_double:
            scale_and_add(job, <double *>tile.data[OUT], <double *>tile.data[C])
        elif job.scalars:
            scale_and_add(job, <float *>tile.data[OUT], <float *>tile.data[C])
        for i in range(job.walk.count):
            tile.data[i] += job.batch.stride[i]
    sipblas_leave_blas()


cdef void call_blas(Product p, const void *a, const void *b, void *c) noexcept nogil:
    cdef float complex alpha = 1, keep = p.keep
    cdef double complex double_alpha = 1, double_keep = p.keep
    if p.n > 1:
        if p.in_double:
            zgemm(&p.a.op, &p.b.op, &p.m, &p.n, &p.k, &double_alpha, <double complex *>a, &p.a.ld,
                  <double complex *>b, &p.b.ld, &double_keep, <double complex *>c, &p.ldc)
        else:
            cgemm(&p.a.op, &p.b.op, &p.m, &p.n, &p.k, &alpha, <float complex *>a, &p.a.ld,
                  <float complex *>b, &p.b.ld, &keep, <float complex *>c, &p.ldc)
        return
    # Some versions of GEMV multiply the old NaN by a beta of 0.
    if not p.keep:
        memset(c, 0, <Size>p.m * (16 if p.in_double else 8))
    keep = double_keep = 1
    cdef int one = 1, step = 1 if p.b.op == b"N" else p.b.ld
    cdef int rows = p.m if p.a.op == b"N" else p.k, cols = p.k if p.a.op == b"N" else p.m
    if p.in_double:
        zgemv(&p.a.op, &rows, &cols, &double_alpha, <double complex *>a, &p.a.ld,
              <double complex *>b, &step, &double_keep, <double complex *>c, &one)
    else:
        cgemv(&p.a.op, &rows, &cols, &alpha, <float complex *>a, &p.a.ld, <float complex *>b,
              &step, &keep, <float complex *>c, &one)


cdef inline (double, double) scaled(double complex factor, const cython.floating *z) noexcept nogil:
    if factor.imag == 0:
        return factor.real * z[0], factor.real * z[1]
    return factor.real * z[0] - factor.imag * z[1], factor.real * z[1] + factor.imag * z[0]


cdef void scale_and_add(const Job *job, cython.floating *out,
                        cython.floating *c) noexcept nogil:
    cdef Size i, j
    cdef cython.floating *to
    cdef (double, double) total, addend
    for i in range(job.product.n):
        to = <cython.floating *>(<char *>out + i * job.out.stride[1])
        for j in range(job.product.m):
            total = scaled(job.scalars.alpha, to + 2 * j)
            if c:
                addend = scaled(job.scalars.beta, <cython.floating *>(
                    <char *>c + i * job.c.stride[1] + j * job.c.stride[2]
                ))
                total = total[0] + addend[0], total[1] + addend[1]
            to[2 * j], to[2 * j + 1] = total[0], total[1]
