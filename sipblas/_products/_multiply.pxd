from sipblas._call._signature cimport Call


cdef Call fill_gemm(a, b, alpha, beta, c, trans_a, trans_b, out, dtype, workers)
