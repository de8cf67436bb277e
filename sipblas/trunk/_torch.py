"""Runs the blocks of a PyTorch model in sipblas."""

# `import sipblas` loads this file, so what needs PyTorch is imported only once the caller has it.

import warnings
from typing import Any, TypeVar

from sipblas._dropin.torch import has_operators, require_module
from sipblas._models import MODELS

_Model = TypeVar("_Model")

# A saved graph loads only if the operator is registered.
if has_operators():
    from sipblas._dropin.torch import _block_operator  # noqa: F401


def accelerate(model: _Model) -> _Model:
    """Make the blocks of a PyTorch model's trunk run in sipblas, for inference on the CPU.

    The model computes what it did before, up to rounding. The triangle, attention, transition and
    outer-product-mean modules of OpenFold, OpenFold3, ESMFold, Boltz and Protenix are found by the
    names of their children. Each keeps its parameters, hooks and ``state_dict`` keys, takes the
    calls that it took, and follows any change to its weights.

    Whenever a module is not the stock one, or a call needs what sipblas lacks (a gradient,
    another device, dropout), the module's own code runs.

    Parameters
    ----------
    model : torch.nn.Module
        Changed in place. It may itself be a block.

    Returns
    -------
    torch.nn.Module
        `model`.

    Warns
    -----
    UserWarning
        If the model has no such module. Later, once for each module and reason, when a module
        runs its own code.

    See Also
    --------
    explain
    """
    blocks = _blocks(model)
    from sipblas._dropin.torch._block_kinds import is_too_wide
    from sipblas._dropin.torch._swap import swap

    for _, module, kind in blocks:
        if not is_too_wide(module, kind):
            swap(module, kind, _blank)
    return model


def explain(model: Any) -> dict[str, str]:
    """Say whose code runs each block of a PyTorch model.

    Each module is judged as it is now, for a usual call without gradients. If it passes, but its
    latest call ran its own code, the reason for that is given.

    Parameters
    ----------
    model : torch.nn.Module
        It is neither run nor changed.

    Returns
    -------
    dict
        From each block's name in ``model.named_modules()`` to ``"sipblas"``, or to the reason
        why its own code runs. The model's other networks, which hold no block, are listed too.

    Warns
    -----
    UserWarning
        If the model has no block that sipblas knows.
    """
    blocks = _blocks(model)
    from sipblas._dropin.torch._block_kinds import is_too_wide
    from sipblas._dropin.torch._swap import obstacle, passed_over

    wide = "it is so wide that following its weights would cost more than sipblas saves"
    found = {
        name: wide if is_too_wide(module, kind) else obstacle(module) or "sipblas"
        for name, module, kind in blocks
    }
    others = passed_over(model, [module for _, module, _ in blocks])
    return found | {name: f"sipblas has no block for {type(m).__name__}" for name, m in others}


def _blocks(model: Any) -> list[tuple[str, Any, Any]]:
    require_module(model)
    from sipblas._dropin.torch._block_kinds import BLOCKS
    from sipblas._dropin.torch._swap import find_blocks

    blocks = find_blocks(model, BLOCKS)
    if not blocks:
        warnings.warn(
            "the model has no block that sipblas knows; it knows "
            + ", ".join(each.name for each in MODELS),
            stacklevel=3,
        )
    return blocks


def _blank(own: type, kind_name: str) -> Any:
    """An accelerated module with no state yet. Pickles name this function, so it never moves."""
    from sipblas._dropin.torch._block_kinds import BLOCKS
    from sipblas._dropin.torch._swap import subclass

    kinds = {kind.name: kind for kind in BLOCKS}
    return object.__new__(subclass(own, kinds[kind_name], _blank))
