"""Puts our kernels in PyTorch's dispatcher, and hands to its own the calls that ours decline."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from sipblas._aten._operators import COMPOSITES, KERNELS
from sipblas._aten._tuning import LEAST_ELEMENTS
from sipblas._dropin import _events

_TYPES = frozenset([torch.complex64, torch.complex32])
# A subclass may have no memory, as when a compiler traces.
_PLAIN = frozenset([torch.Tensor, torch.nn.Parameter])
_NARROWER = {torch.complex64: torch.complex32, torch.float32: torch.float16}
# The dispatcher is the whole process's, so the first context fills it and the last clears it.
_shared = SimpleNamespace(lock=threading.Lock(), users=0, library=None)


@contextmanager
def replaced() -> Iterator[None]:
    if torch.__version__ < "2.9.0.dev0":
        raise RuntimeError(f"sipblas needs PyTorch 2.9 or later for this, got {torch.__version__}")
    with _shared.lock:
        _shared.library = _shared.library or _register()
        _shared.users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.users -= 1
            if not _shared.users:
                # A library takes its kernels back as it is freed.
                _shared.library = None


def _register() -> Any:
    library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for key, table in [("CPU", KERNELS), ("CompositeImplicitAutograd", COMPOSITES)]:
            for name, ours in table.items():
                own = torch.library.get_kernel(f"aten::{name}", "CPU").call_boxed
                library.impl(name, _kernel(name, ours, own), key, with_keyset=True)  # type: ignore[no-untyped-call]
    return library


def _kernel(name: str, ours: Callable[..., Any], own: Callable[..., Any]) -> Callable[..., Any]:
    label = f"torch's {name.strip('_')}"

    def kernel(keys: Any, first: Any, *args: Any, **kwargs: Any) -> Any:
        dtype = first.dtype
        if dtype not in _TYPES:
            return own(keys, first, *args, **kwargs)
        tensors = [first, *[each for each in args if isinstance(each, torch.Tensor)]]
        if any(each.dtype != dtype for each in tensors):
            return own(keys, first, *args, **kwargs)
        # After a ValueError PyTorch gives its own result, `info` or error.
        if all(type(each) in _PLAIN for each in tensors) and (
            sum(map(torch.numel, tensors)) >= LEAST_ELEMENTS
        ):
            with suppress(ValueError), np.errstate(all="ignore"), _events.running(label):
                return ours(first, *args, **kwargs)
        if dtype == torch.complex64:
            return own(keys, first, *args, **kwargs)
        wide = (
            each.to(torch.complex64) if torch.is_tensor(each) else each for each in (first, *args)
        )
        results = own(keys, *wide, **kwargs)
        return tuple(map(_narrowed, results)) if isinstance(results, tuple) else _narrowed(results)

    return kernel


def _narrowed(result: Any) -> Any:
    return result.to(_NARROWER.get(result.dtype, result.dtype))
