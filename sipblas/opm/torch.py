"""Runs the outer product means of a PyTorch model in sipblas."""

from typing import TypeVar

from sipblas._dropin.torch import _blank, swap_all  # noqa: F401 (pickles name `_blank` here)
from sipblas._models._model import MEAN

__all__ = ["accelerate"]

_Model = TypeVar("_Model")


def accelerate(model: _Model) -> _Model:
    """Make every outer-product-mean module of a model run in sipblas, for inference on the CPU.

    This is `sipblas.trunk.accelerate` for that block alone, with the same promise and warnings. It
    knows the modules of OpenFold, Protenix, FastFold and Boltz.

    Parameters
    ----------
    model : torch.nn.Module
        Changed in place. It may itself be such a module.

    Returns
    -------
    torch.nn.Module
        `model`.
    """
    swap_all(model, only=MEAN)
    return model
