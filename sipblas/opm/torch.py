"""Runs the outer product means of a PyTorch model in sipblas."""

# `import sipblas` loads this file, so what needs PyTorch is imported only once the caller has it.

import warnings
from typing import Any, TypeVar

from sipblas._dropin.torch import has_operators, require_module

__all__ = ["accelerate"]

_Model = TypeVar("_Model")

# A saved graph loads only if the operator is registered.
if has_operators():
    from sipblas._dropin.torch import _outer_product_operator  # noqa: F401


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
    require_module(model)
    from sipblas._dropin.torch._outer_product_kinds import OUTER_PRODUCT_MEANS
    from sipblas._dropin.torch._swap import find_blocks, swap

    blocks = find_blocks(model, OUTER_PRODUCT_MEANS)
    for _, module, kind in blocks:
        swap(module, kind, _blank)
    if not blocks:
        warnings.warn("the model has no outer-product-mean module that sipblas knows", stacklevel=2)
    return model


def _blank(own: type, kind_name: str) -> Any:
    """An accelerated module with no state yet. Pickles name this function, so it never moves."""
    from sipblas._dropin.torch._outer_product_kinds import OUTER_PRODUCT_MEANS
    from sipblas._dropin.torch._swap import subclass

    kinds = {kind.name: kind for kind in OUTER_PRODUCT_MEANS}
    return object.__new__(subclass(own, kinds[kind_name], _blank))
