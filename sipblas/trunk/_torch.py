"""Runs the blocks of a PyTorch model in sipblas."""

# `import sipblas` loads this file, so what needs PyTorch is imported only once the caller has it.

import sys
import warnings
from typing import Any, TypeVar

_Model = TypeVar("_Model")

# A saved graph loads only if the operator is registered, which PyTorch allows from 2.4 on.
if hasattr(sys.modules.get("torch.library"), "register_fake"):
    from sipblas.trunk import _torch_operator  # noqa: F401


def accelerate(model: _Model) -> _Model:
    """Make the blocks of a PyTorch model's trunk run in sipblas, for inference on the CPU.

    The model computes what it did before, up to rounding. The triangle, attention, transition and
    outer-product-mean modules of OpenFold, ESMFold, Boltz and Protenix are found by the names of
    their children. Each keeps its parameters, hooks and ``state_dict`` keys, takes the calls that
    it took, and follows any change to its weights.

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
    from sipblas.opm._dropin._swap import swap
    from sipblas.trunk._torch_kinds import is_too_wide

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
        why its own code runs.

    Warns
    -----
    UserWarning
        If the model has no block that sipblas knows.
    """
    blocks = _blocks(model)
    from sipblas.opm._dropin._swap import obstacle
    from sipblas.trunk._torch_kinds import is_too_wide

    wide = "it is so wide that following its weights would cost more than sipblas saves"
    return {
        name: wide if is_too_wide(module, kind) else obstacle(module) or "sipblas"
        for name, module, kind in blocks
    }


def _blocks(model: Any) -> list[tuple[str, Any, Any]]:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    from sipblas.opm._dropin._swap import find_blocks
    from sipblas.trunk._torch_kinds import BLOCKS

    blocks = find_blocks(model, BLOCKS)
    if not blocks:
        warnings.warn(
            "the model has no block that sipblas knows; it knows those of OpenFold, ESMFold, "
            "Boltz 1 and 2 and Protenix, and FastFold's outer product mean",
            stacklevel=3,
        )
    return blocks


def _blank(own: type, kind_name: str) -> Any:
    """An accelerated module with no state yet. Pickles name this function, so it never moves."""
    from sipblas.opm._dropin._swap import subclass
    from sipblas.trunk._torch_kinds import BLOCKS

    kinds = {kind.name: kind for kind in BLOCKS}
    return object.__new__(subclass(own, kinds[kind_name], _blank))
