"""Finds the models of a program, once it has imported their framework itself."""

import functools
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

from wrapt import register_post_import_hook

from sipblas._dropin import _events
from sipblas._dropin.jax._intercept import intercepted
from sipblas._dropin.torch import has_operators


def accelerate_when_imported() -> None:
    register_post_import_hook(_watch_torch, "torch")
    register_post_import_hook(_watch_haiku, "haiku")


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
