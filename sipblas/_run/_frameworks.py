"""Turns every drop-in on: that of a framework once the program has imported it itself."""

import functools
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import scipy.fft
from wrapt import register_post_import_hook

from sipblas import fft
from sipblas._dropin import _events
from sipblas._dropin.jax._intercept import intercepted
from sipblas._dropin.torch import has_operators
from sipblas.fft._backend import run as run_in_backend
from sipblas.torch import backend

# SciPy's own transform of fewer points is over before ours has begun. Measured on a Zen 3.
_LEAST_POINTS = 1 << 15
# Our real transforms cost as much as complex ones, and SciPy's half.
_COMPLEX = {"fft", "ifft", "fft2", "ifft2", "fftn", "ifftn"}
_for_ever = ExitStack()


class _LargeTransforms:
    __ua_domain__ = fft.__ua_domain__

    @staticmethod
    def __ua_function__(method: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        x = arguments[0] if arguments else keywords.get("x")
        if isinstance(x, np.ndarray) and x.size >= _LEAST_POINTS and method.__name__ in _COMPLEX:
            start = time.perf_counter()
            result = run_in_backend(method, arguments, keywords)
            if result is not NotImplemented:
                _events.listener.ran(f"SciPy's {method.__name__}", time.perf_counter() - start, 1)
                return result
        return NotImplemented


def accelerate_when_imported() -> None:
    scipy.fft.register_backend("scipy")
    scipy.fft.set_global_backend(_LargeTransforms)
    register_post_import_hook(_replace_operators, "torch")
    register_post_import_hook(_watch_torch, "torch")
    register_post_import_hook(_watch_haiku, "haiku")


def _replace_operators(torch: Any) -> None:
    # A protein program that pins an older PyTorch has no use for them, and needs no message.
    if hasattr(torch.library, "get_kernel"):
        _for_ever.enter_context(backend())


def _watch_torch(torch: Any) -> None:
    """A global hook would do, but it slows every module, and makes `torch.compile` warn."""
    if not has_operators():
        _events.listener.declined(f"sipblas needs PyTorch 2.4 or later, got {torch.__version__}")
        return
    from sipblas._dropin.torch._apart import is_apart
    from sipblas._dropin.torch._kinds import name_of
    from sipblas._dropin.torch._swap import swap

    call = torch.nn.Module.__call__
    seen: WeakValueDictionary[int, Any] = WeakValueDictionary()

    @functools.wraps(call)
    def call_accelerated(model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and id(model) not in seen and not is_apart():
            for module in model.modules():
                seen[id(module)] = module
                if name := name_of(module):
                    swap(module, name, is_asked=False)
        return call(model, *args, **kwargs)

    torch.nn.Module.__call__ = call_accelerated


def _watch_haiku(haiku: Any) -> None:
    for name in ("transform", "transform_with_state"):
        setattr(haiku, name, _accelerating(getattr(haiku, name)))


def _accelerating(transform: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(transform)
    def accelerated(*args: Any, **kwargs: Any) -> Any:
        transformed = transform(*args, **kwargs)
        return transformed._replace(apply=intercepted(transformed.apply, expects_a_block=False))

    return accelerated
