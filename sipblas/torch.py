"""PyTorch's own operators, run in sipblas. Importing this does not import PyTorch."""

from contextlib import AbstractContextManager

__all__ = ["backend"]


def backend() -> AbstractContextManager[None]:
    """Run PyTorch's operators on batches of small complex matrices, and its FFTs, in sipblas.

    Within this context they run here wherever that is faster, on every thread, with PyTorch's
    layouts, `info` and errors. Gradients work as before. ``torch.complex32`` gains these
    operators, which PyTorch lacks on the CPU. It needs PyTorch 2.9 or later.

    Examples
    --------
    >>> import torch
    >>> h = torch.ones(3276, 16, 4, dtype=torch.complex64, requires_grad=True)
    >>> with sipblas.torch.backend():
    ...     (h.mH @ h).real.sum().backward()
    >>> complex(h.grad[0, 0, 0])
    (8+0j)
    """
    from sipblas._aten._registry import replaced

    return replaced()
