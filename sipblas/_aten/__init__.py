"""Takes the place of PyTorch's CPU kernels for some operators. Its modules import PyTorch."""
