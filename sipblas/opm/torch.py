"""Runs the outer product means of a PyTorch model in sipblas."""

import sys
import warnings
from functools import cache
from typing import Any, TypeVar

import numpy as np

from sipblas._call import _tensors
from sipblas.opm import _checkpoints, _layer
from sipblas.opm._checkpoints import BOLTZ, FASTFOLD, OPENFOLD, TorchFamily
from sipblas.opm._weights import Weights

__all__ = ["accelerate"]

_Model = TypeVar("_Model")


def accelerate(model: _Model) -> _Model:
    """Make every outer-product-mean module of a model run in sipblas, for inference on the CPU.

    The modules of OpenFold, Protenix, FastFold and Boltz are known by the names of their
    children. Each keeps its parameters, hooks and ``state_dict`` keys, takes the calls that it
    took, and follows any later change to its weights. A call that would need a gradient is an
    error.

    Parameters
    ----------
    model : torch.nn.Module
        Changed in place. It may itself be such a module.

    Returns
    -------
    torch.nn.Module
        `model`.

    Raises
    ------
    ValueError
        If a module has an epsilon that sipblas does not compute with. No module is then changed.

    Warns
    -----
    UserWarning
        If the model has no such module.
    """
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, got {type(model).__name__}")
    found = [
        (name, module, family)
        for name, module in model.named_modules()
        for family in _checkpoints.TORCH_FAMILIES
        if set(family) == {child for child, _ in module.named_children()}
    ]
    if not found:
        warnings.warn("the model has no outer-product-mean module that sipblas knows", stacklevel=2)
    for name, module, family in found:
        for owner, expected in [(module, 1e-3), (getattr(module, family.norm), 1e-5)]:
            if getattr(owner, "eps", expected) != expected:
                raise ValueError(
                    f"{type(owner).__name__} in {name or 'the model'} must have eps={expected}, "
                    f"got {owner.eps}"
                )
    for _, module, family in found:
        if not isinstance(module, _Accelerated):
            module.__class__ = _subclass(module.__class__, family)
    return model


class _Accelerated:
    """Goes before a module's own class, and replaces its arithmetic."""

    def _mean(self: Any, act: Any, mask: Any) -> Any:
        torch = sys.modules["torch"]
        if torch.is_grad_enabled() and any(p.requires_grad for p in self.parameters()):
            raise ValueError(
                "this outer product mean runs in sipblas, which computes no gradients: "
                "call the model under torch.no_grad() or torch.inference_mode()"
            )
        autocast = torch.is_autocast_enabled("cpu")
        dtype = torch.get_autocast_dtype("cpu") if autocast else None
        weights, workers = self._current_weights(), torch.get_num_threads()
        return _layer.evaluate(act, mask, weights, dtype=dtype, workers=workers, autocast=autocast)

    def _current_weights(self: Any) -> Weights:
        # Compares values, as a write through .data leaves no other trace.
        state = self.state_dict()
        values = [np.asarray(_tensors.to_array(*item)).tobytes() for item in state.items()]
        known, weights = vars(self).get("_sipblas", (None, None))
        if values != known:
            weights = Weights.from_torch(state)
            vars(self)["_sipblas"] = values, weights
        return weights  # type: ignore[no-any-return]

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        """A pickle holds the module in its own class, and accelerates it again on loading."""
        plain: Any = object.__new__(type(self).__bases__[1])
        vars(plain).update({key: value for key, value in vars(self).items() if key != "_sipblas"})
        return accelerate, (plain,)


class _OpenFold(_Accelerated):
    def forward(
        self, m: Any, mask: Any = None, chunk_size: int | None = None, inplace_safe: bool = False
    ) -> Any:
        return self._mean(m, mask)


class _Boltz(_Accelerated):
    def forward(self, m: Any, mask: Any, chunk_size: int | None = None) -> Any:
        return self._mean(m, mask)


class _FastFold(_Accelerated):
    def forward(self, M: Any, M_mask: Any, Z_raw: Any) -> Any:
        return self._mean(M, M_mask).add_(Z_raw)

    def inplace(self, M: Any, M_mask: Any, Z_raw: list[Any]) -> list[Any]:
        Z_raw[0] += self._mean(M, M_mask)
        return Z_raw


@cache
def _subclass(original: type, family: TorchFamily) -> type:
    calls = {OPENFOLD: _OpenFold, BOLTZ: _Boltz, FASTFOLD: _FastFold}[family]
    return type(f"Accelerated{original.__name__}", (calls, original), {"__module__": __name__})
