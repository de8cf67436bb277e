from sipblas._call._operands cimport Operands


cdef int sum_products(Operands *o) except -1
