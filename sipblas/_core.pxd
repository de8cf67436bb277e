from sipblas._call._operands cimport Operands

cdef enum:
    OUT, X, Y, Z, OPERANDS

cdef enum Kind:
    MULTIPLY  # x * y
    MULTIPLY_THREE  # x * (y * z)
    SQUARE  # |x|^2
    ANGLE  # of x
    SCALE  # alpha * x
    SCALE_AND_ADD  # alpha * x + y
    CENTRE  # alpha * (x - offset)
    QUANTIZE  # x / alpha + offset, rounded and saturated

cdef struct Operation:
    Kind kind
    double complex alpha, offset

cdef int apply(Operands *o, Operation operation) except -1
cdef int from_pairs(Operands *o, double complex scale, double complex offset) except -1
cdef int to_pairs(Operands *o, double complex scale, double complex offset) except -1
