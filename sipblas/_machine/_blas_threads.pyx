"""Decides whether a batch for SciPy's BLAS or LAPACK runs on our threads or on theirs."""

import ctypes
import os

from scipy.linalg import cython_blas

from sipblas._machine._threads cimport default_threads, usable_cpus
from sipblas.kernels.common.types cimport ceil_div

cdef enum:
    # The OpenBLAS of SciPy's wheels has buffers for so many callers beside its own threads.
    MOST_CALLERS = 64
    # These are estimates. BLAS gains a thread for so many multiply-adds, and a batch of fewer
    # cycles gains nothing from ours.
    WORK_PER_THREAD = 1 << 22
    LEAST_CYCLES = 200_000

cdef double EFFICIENCY_OF_BLAS = 0.7

cdef int (*get_limit)() noexcept
cdef void (*set_limit)(int) noexcept
cdef int holders = 0, limit_before = 1

# threadpoolctl would also limit NumPy's BLAS, and Ctrl-C or a fork could come between its steps.
cdef object library = ctypes.CDLL(cython_blas.__file__)
for _names in [
    ("scipy_openblas_get_num_threads", "scipy_openblas_set_num_threads"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("flexiblas_get_num_threads", "flexiblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
]:
    if not set_limit and hasattr(library, _names[1]):
        get_limit, set_limit = (<int (*)() noexcept>address_of(_names[0]),
                                <void (*)(int) noexcept>address_of(_names[1]))


cdef size_t address_of(str name) except 0:
    return ctypes.cast(library[name], ctypes.c_void_p).value


cdef int workers_for_batch(int workers, Size count, double work, double cycles) except -1:
    """For `count` items of `work` multiply-adds each, and `cycles` in all. 0 leaves them to BLAS.

    BLAS rounds differently on its own threads, so `workers` has no say in whose threads they get.
    """
    if cycles < LEAST_CYCLES or count == 1:
        return 0
    cdef int cpus = min(usable_cpus(), <int>MOST_CALLERS)
    cdef double theirs = EFFICIENCY_OF_BLAS * min(<double>cpus, work / WORK_PER_THREAD)
    if <double>count / ceil_div(count, cpus) < theirs:
        return 0
    return min(workers or default_threads(), <int>MOST_CALLERS)


cdef void hold_blas(bint wanted) noexcept:
    """Keep BLAS on one thread until the last holder releases it. The GIL guards the count."""
    global holders, limit_before
    holders += wanted
    if wanted and holders == 1 and set_limit:
        limit_before = get_limit()
        set_limit(1)


cdef void release_blas(bint was_held) noexcept:
    global holders
    if was_held and holders:
        holders -= 1
        if not holders and set_limit:
            set_limit(limit_before)


def _release_all():
    """The calls of the parent's other threads never end in a forked child."""
    while holders:
        release_blas(True)


os.register_at_fork(after_in_child=_release_all)
