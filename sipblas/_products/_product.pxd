# What the loops of the products share: out(m, n) = alpha * a(m, k) @ b(k, n) + beta * c(m, n).

from sipblas._call._operands cimport Operand, Operands, assign, exchange_axes

cdef enum:
    OUT, A, B, C

cdef enum:
    M, K, N


cdef inline void transpose(Operands *o) noexcept:
    """Ask for out.T = b.T @ a.T instead."""
    cdef Operand a
    exchange_axes(o, M, N)
    assign(&a, &o.operand[A], o.ndim)
    assign(&o.operand[A], &o.operand[B], o.ndim)
    assign(&o.operand[B], &a, o.ndim)
