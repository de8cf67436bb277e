cimport numpy as cnp

from sipblas._kernels cimport Panels, RealGemm, Size, ceil_div

cdef struct Operand:
    const RealGemm *gemm
    Panels panels
    Size rows, k, blocks
    Size height  # rows in a panel
    bint right


cdef class Packed:
    cdef Operand operand
    cdef readonly cnp.ndarray matrix


cdef inline Operand lay_out(const RealGemm *gemm, Size rows, Size k, bint right) noexcept nogil:
    """An operand of this size, still without memory."""
    cdef Operand operand
    operand.gemm, operand.rows, operand.k, operand.right = gemm, rows, k, right
    operand.height = gemm.right_rows if right else gemm.left_rows
    operand.blocks = ceil_div(k, gemm.block_depth)
    operand.panels = Panels(NULL, operand.blocks * operand.height * gemm.block_bytes,
                            ceil_div(rows, operand.height))
    return operand


cdef inline Size packed_bytes(const Operand *operand) noexcept nogil:
    return operand.panels.count * operand.panels.stride


cdef inline Operand row_range(const Operand *whole, Size first, Size rows) noexcept nogil:
    """At most `rows` rows from `first`, which starts a panel."""
    cdef Operand part = whole[0]
    part.rows = min(rows, whole.rows - first)
    part.panels.data += first // part.height * part.panels.stride
    part.panels.count = ceil_div(part.rows, part.height)
    return part


cdef inline Operand covering(const Operand *whole, Size first, Size rows) noexcept nogil:
    """The panels that hold these rows, which then start at row first % height."""
    return row_range(whole, first - first % whole.height, rows + first % whole.height)


cdef inline Panels from_step(const Operand *operand, Size k) noexcept nogil:
    """The panels from step k of the sum on, which starts a block."""
    cdef Panels panels = operand.panels
    panels.data += k // operand.gemm.block_depth * operand.height * operand.gemm.block_bytes
    return panels


cdef inline void multiply(const Operand *left, const Operand *right, float *out,
                          Size pitch) noexcept nogil:
    """out = left @ right.T, in whole tiles."""
    left.gemm.multiply(left.panels, right.panels, left.blocks, out, pitch)
