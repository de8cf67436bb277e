"""The real GEMM of kernels/gemm, as the loops of other families use it."""
