# a(m, n) @ out(n, k) = b(m, k), with one reg and one status for each matrix.

from sipblas._call._operands cimport Operands
from sipblas._call._pieces cimport Loop
from sipblas.kernels.common.types cimport Size

cdef enum:
    OUT, A, B, REG, STATUS

cdef enum:
    M, N, K


cdef int choose_method(const Operands *o, Size count) noexcept
cdef int limit_pieces(Loop *loop, const Operands *o, int method) except -1
cdef int solve_systems(Operands *o, int method, char *status) except -1
