from sipblas._call._operands cimport Operands
from sipblas._call._pieces cimport Loop
from sipblas._linalg._problem cimport Problem
from sipblas.kernels.common.types cimport Size


cdef int run_in_pieces(Operands *o, Loop *loop, const Problem *problem, Size columns) except -1
cdef int solve_by_products(const Operands *o, const Problem *given) except -1
