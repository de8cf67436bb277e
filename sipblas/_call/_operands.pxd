# The arrays of one call, as its loop sees them.
#
# Every operand has a stride for every axis of the call, which is 0 where it does not vary. The
# signature's core axes come first, in its order, and then the batch axes. Results precede inputs.

from cpython.object cimport PyObject

from sipblas.kernels.common.types cimport Size, View

cdef enum:
    MAX_CORE_AXES = 8
    # NumPy's 64, and some that a loop may add.
    MAX_AXES = MAX_CORE_AXES + 64 + 3
    MAX_OPERANDS = 7

cdef struct Operand:
    char *data  # NULL if it was not given
    PyObject *dtype
    int format
    Size itemsize
    unsigned core  # a bit for each core axis that it has
    bint real, conj
    Size stride[MAX_AXES]

cdef struct Operands:
    int count, results, ndim, core_ndim
    int workers  # 0 for the default
    bint in_double
    Size size[MAX_AXES]
    Operand operand[MAX_OPERANDS]


cdef inline Size product(const Size *sizes, int first, int end) noexcept nogil:
    cdef Size total = 1
    cdef int axis
    for axis in range(first, end):
        total *= sizes[axis]
    return total


cdef inline Size batch_size(const Operands *o) noexcept nogil:
    return product(o.size, o.core_ndim, o.ndim)


cdef inline View matrix_view(const Operand *operand, int rows, int cols) noexcept nogil:
    """Two of its axes; the stride of the batch is left to the caller."""
    cdef View view
    view.data, view.format = operand.data, operand.format
    view.stride[0], view.stride[1], view.stride[2] = 0, operand.stride[rows], operand.stride[cols]
    return view


cdef inline void leave_out(Operands *o, int index) noexcept nogil:
    cdef int axis
    o.operand[index].data = NULL
    o.operand[index].core, o.operand[index].conj = 0, False
    o.operand[index].format = o.operand[index].itemsize = 0
    for axis in range(o.ndim):
        o.operand[index].stride[axis] = 0


cdef inline void assign(Operand *to, const Operand *source, int ndim) noexcept nogil:
    """Copies only the strides in use, which are few."""
    cdef int axis
    to.data, to.dtype, to.format = source.data, source.dtype, source.format
    to.itemsize, to.core, to.real, to.conj = source.itemsize, source.core, source.real, source.conj
    for axis in range(ndim):
        to.stride[axis] = source.stride[axis]


cdef inline void assign_all(Operands *to, const Operands *source) noexcept nogil:
    cdef int i
    to.count, to.results, to.ndim = source.count, source.results, source.ndim
    to.core_ndim, to.workers, to.in_double = source.core_ndim, source.workers, source.in_double
    for i in range(source.ndim):
        to.size[i] = source.size[i]
    for i in range(source.count):
        assign(&to.operand[i], &source.operand[i], source.ndim)


cdef inline void exchange_axes(Operands *o, int first, int second) noexcept nogil:
    """Both are core axes, or both are batch axes."""
    cdef Operand *operand
    cdef int i
    o.size[first], o.size[second] = o.size[second], o.size[first]
    for i in range(o.count):
        operand = &o.operand[i]
        operand.stride[first], operand.stride[second] = (
            operand.stride[second], operand.stride[first]
        )
        if first < o.core_ndim and (operand.core >> first ^ operand.core >> second) & 1:
            operand.core ^= 1 << first | 1 << second
