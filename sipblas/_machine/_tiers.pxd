from sipblas._kernels cimport Kernels


cdef const Kernels *kernels
cdef bint streams
