"""An operator's gradients. A graph recorded for inference has no module to fall back on."""

from collections.abc import Callable, Sequence
from typing import Any

import torch


def gradients(
    formula: Callable[..., Any], inputs: Sequence[Any], needed: Sequence[bool], gradient: Any
) -> list[Any]:
    """Of formula(*inputs), computed in float32, with None for each that is not needed."""
    higher_order = torch.is_grad_enabled()
    with torch.enable_grad():
        # A view of each keeps the gradients apart if one tensor is given twice.
        tensors: list[Any] = [t if t is None else t.float().view_as(t) for t in inputs]
        result = formula(*tensors)
    wanted = [t for t, need in zip(tensors, needed, strict=False) if need]
    found = iter(torch.autograd.grad(result, wanted, gradient, create_graph=higher_order))
    return [next(found) if need else None for need in needed]
