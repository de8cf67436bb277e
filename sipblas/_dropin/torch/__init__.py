"""Runs blocks of a PyTorch model here, whenever that gives what their own code would."""

# `_swap` takes over a module's methods. At each call `_describe` reduces the module and the
# arguments to plain values, and `_trial` decides, once for each such description, which `_kind` of
# block the module's own code computes, if any. `_graph` shows what that code does at the call's
# lengths, and `_state` what else it reads. `_operator` then runs the block, and `_follow` keeps its
# packed weights in step with their tensors.
#
# The other modules here import PyTorch, so this one loads them only once the caller has it.

import sys
import warnings
from typing import Any

from sipblas._models import MODELS


def _has_operators() -> bool:
    """Whether a PyTorch is loaded in which Python can register one, which is so from 2.4 on."""
    return hasattr(sys.modules.get("torch.library"), "register_fake")


# A saved graph loads only if the operator is registered.
if _has_operators():
    from sipblas._dropin.torch import _operator  # noqa: F401


def find_blocks(model: Any, only: str | None = None, stacklevel: int = 3) -> dict[str, Any]:
    """Each block's module and kind, by its name. `only` picks one class of block."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    if not _has_operators():
        raise RuntimeError(f"sipblas needs PyTorch 2.4 or later for this, got {torch.__version__}")
    from sipblas._dropin.torch._swap import kind_of

    found = {
        name: (module, kind)
        for name, module in model.named_modules()
        if (kind := kind_of(module)) and only in (None, kind.block)
    }
    if not found:
        known = ", ".join(each.NAME for each in MODELS)
        message = f"the model has no {only or 'block'} that sipblas knows; it knows {known}"
        warnings.warn(message, stacklevel=stacklevel)
    return found


def swap_blocks(model: Any, only: str | None = None) -> None:
    found = find_blocks(model, only, stacklevel=4)
    from sipblas._dropin.torch._swap import swap

    for module, kind in found.values():
        swap(module, kind)


def _blank(own: type, kind_name: str) -> Any:
    """An accelerated module with no state yet."""
    from sipblas._dropin.torch._swap import subclass

    return object.__new__(subclass(own, kind_name))


# Pickles name that function by a module that never moves.
_blank.__module__ = "sipblas.trunk._torch"
