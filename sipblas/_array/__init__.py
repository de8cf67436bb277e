"""`sipblas.Array`: a complex array whose NumPy expressions run in the kernels."""
