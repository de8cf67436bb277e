from sipblas._call._operands cimport Operands
from sipblas._call._pieces cimport Loop
from sipblas._linalg._problem cimport Problem


cdef int limit_pieces(Loop *loop, const Operands *o) except -1
cdef int solve_by_products(const Operands *o, const Problem *given) except -1
