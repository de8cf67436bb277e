"""Runs blocks of a PyTorch model here, whenever that gives what their own code would."""

# `_swap` takes over a module's methods. At each call of a block, `_choice` has `_describe` reduce
# the module and the arguments to plain values, and `_trial` decides, once for each description,
# which `_kind` of block the module's own code computes, if any. `_graph` shows what that code does
# at the call's lengths, and `_state` what else it reads. `_operator` then runs the block, and
# `_follow` keeps its packed weights in step with their tensors. `stack` runs many blocks as one.
#
# The other modules here import PyTorch, so this one loads them only once the caller has it.

import sys
import warnings
from typing import Any

from sipblas._models import MODELS


def has_operators() -> bool:
    """Whether a PyTorch is loaded in which Python can register one, which is so from 2.4 on."""
    return hasattr(sys.modules.get("torch.library"), "register_fake")


# A saved graph loads only if the operator is registered.
if has_operators():
    from sipblas._dropin.torch import _operator  # noqa: F401


def find(model: Any, only: str | None = None, stacklevel: int = 3) -> dict[str, tuple[Any, str]]:
    """By its path, each block's or stack's module and name. `only` picks one class of block."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    if not has_operators():
        raise RuntimeError(f"sipblas needs PyTorch 2.4 or later for this, got {torch.__version__}")
    from sipblas._dropin.torch._kinds import KINDS, name_of

    found = {
        path: (module, name)
        for path, module in model.named_modules()
        if (name := name_of(module))
        and (not only or (name in KINDS and KINDS[name][0].block == only))
    }
    if not found:
        known = ", ".join(each.NAME for each in MODELS)
        message = f"the model has no {only or 'block'} that sipblas knows; it knows {known}"
        warnings.warn(message, stacklevel=stacklevel)
    return found


def swap_all(model: Any, only: str | None = None) -> None:
    found = find(model, only, stacklevel=4)
    from sipblas._dropin.torch._swap import swap

    for module, name in found.values():
        swap(module, name)


def _blank(own: type, kind_name: str) -> Any:
    """An accelerated module with no state yet."""
    from sipblas._dropin.torch._swap import subclass

    return object.__new__(subclass(own, kind_name))


# Pickles name that function by a module that never moves.
_blank.__module__ = "sipblas.trunk._torch"
