from sipblas._call._operands cimport Operands
from sipblas._linalg._problem cimport Problem
from sipblas.kernels.common.types cimport Size


cdef int run_kernel(const Operands *o, const Problem *problem, Size count) except -1
