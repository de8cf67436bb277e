"""Runs the outer product means of a PyTorch model in sipblas."""

# `import sipblas` loads this file, so what needs PyTorch is imported only once the caller has it.

import sys
import warnings
from typing import Any, TypeVar

__all__ = ["accelerate"]

_Model = TypeVar("_Model")

# A saved graph loads only if the operator is registered, which PyTorch allows from 2.4 on.
if hasattr(sys.modules.get("torch.library"), "register_fake"):
    from sipblas.opm import _torch_operator  # noqa: F401


def accelerate(model: _Model) -> _Model:
    """Make every outer-product-mean module of a model run in sipblas, for inference on the CPU.

    The model computes what it did before, up to rounding. The modules of OpenFold, Protenix,
    FastFold and Boltz are found by the names of their children. Each keeps its parameters, hooks
    and ``state_dict`` keys, takes the calls that it took, and follows any change to its weights.

    Whenever a module is not the stock one, or a call needs what sipblas lacks (a gradient,
    another device, float64), the module's own code runs.

    Parameters
    ----------
    model : torch.nn.Module
        Changed in place. It may itself be such a module.

    Returns
    -------
    torch.nn.Module
        `model`.

    Warns
    -----
    UserWarning
        If the model has no such module. Later, once for each module and reason, when a module
        runs its own code.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    from sipblas.opm._dropin._swap import find_blocks, swap
    from sipblas.opm._torch_kinds import OUTER_PRODUCT_MEANS

    blocks = find_blocks(model, OUTER_PRODUCT_MEANS)
    for _, module, kind in blocks:
        swap(module, kind, _blank)
    if not blocks:
        warnings.warn("the model has no outer-product-mean module that sipblas knows", stacklevel=2)
    return model


def _blank(own: type, kind_name: str) -> Any:
    """An accelerated module with no state yet. Pickles name this function, so it never moves."""
    from sipblas.opm._dropin._swap import subclass
    from sipblas.opm._torch_kinds import OUTER_PRODUCT_MEANS

    kinds = {kind.name: kind for kind in OUTER_PRODUCT_MEANS}
    return object.__new__(subclass(own, kinds[kind_name], _blank))
