cimport cython
cimport numpy as cnp

from sipblas._call._arrays cimport Array
from sipblas._call._operands cimport MAX_CORE_AXES, MAX_OPERANDS, Operands
from sipblas._machine._threads cimport Flags
from sipblas.kernels.common.types cimport Size

cdef struct Parameter:
    int ndim
    int axes[MAX_CORE_AXES]
    bint last_is_optional, real, stored, weak, optional, in_place, addend


@cython.final
cdef class Call:
    cdef Signature signature
    # Results first, as in Operands, and NULL where none was given. Each is a reference of its own.
    cdef Array *arrays[MAX_OPERANDS]
    cdef object out
    cdef bint as_tensors
    # The results are wrapped as this `sipblas.Array` is, if there is one.
    cdef object wrapped
    cdef Flags flags
    # Some work ran on another library's threads, whose flags are out of sight.
    cdef public bint unwatched
    # A NaN in a result may be the answer for a singular matrix, and so is no sign of overflow.
    cdef public bint answers_nan
    cdef readonly int workers
    # The common type of the inputs, and that type made complex.
    cdef readonly cnp.dtype common, promoted
    cdef readonly bint in_double

    cpdef object finish(self)
    cpdef mark_written(self)


@cython.final
cdef class Signature:
    cdef readonly str name
    cdef tuple names, labels
    cdef dict mismatches
    cdef frozenset result_types
    cdef int count, results, core_ndim
    cdef bint batched, keeps_order, narrows
    cdef Parameter parameters[MAX_OPERANDS]
    # For each core axis, the one that gives it its length: itself, unless its name is repeated.
    cdef int twin[MAX_CORE_AXES]

    cdef Call start(self, Operands *o, tuple values, out, dtype, workers, unsigned transposed=*,
                    Size axis=*, like=*, dict sizes=*)
