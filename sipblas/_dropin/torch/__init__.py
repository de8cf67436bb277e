"""Runs blocks of a PyTorch model here, whenever that gives what their own code would."""

# Nothing in this package knows any block's arithmetic: a `_kind.Kind` brings that. `_swap` takes
# over a module's methods. At each call `_describe` reduces the module and the arguments to plain
# values, and `_trial` decides, once for each such description, whether the module's own code
# computes the kind's formula. `_graph` shows what that code does at the call's lengths, and
# `_globals` what else it reads. `_follow` keeps packed weights in step with their tensors.
#
# The modules here import PyTorch, so `import sipblas` must not reach them unless it is loaded.

import sys
from typing import Any


def has_operators() -> bool:
    """Whether a PyTorch is loaded in which Python can register one, which is so from 2.4 on."""
    return hasattr(sys.modules.get("torch.library"), "register_fake")


def require_module(model: Any) -> None:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    if not has_operators():
        raise RuntimeError(f"sipblas needs PyTorch 2.4 or later for this, got {torch.__version__}")
