from sipblas._call._operands cimport Operands

cdef enum:
    TO, FROM

cdef int convert(Operands *pair) except -1
