from sipblas._call._operands cimport Operands

cdef enum:
    OUT, X, Y, OPERANDS

cdef enum Kind:
    MULTIPLY, SQUARE, SCALE, SCALE_AND_ADD

cdef struct Operation:
    Kind kind
    double complex alpha

cdef int apply(Operands *o, Operation operation) except -1
cdef int convert_pairs(Operands *o, double complex scale) except -1
