"""Reduces a module and a call to plain values: all that decides which arithmetic would run.

This runs at every call. `torch.compile` traces it, and so compiles again when a value that is
read here changes. That limits the code to simple Python, with tuples for records.
"""

import itertools
from collections.abc import Collection
from types import FunctionType
from typing import Any

import torch
from torch import nn

from sipblas._dropin.torch import _private
from sipblas._dropin.torch._private import constant

# A part is a module's path, class, forward, revision, attributes, parameters and children's names.
Part = tuple[Any, ...]

FLOATS = (torch.float32, torch.bfloat16, torch.float16)
# Models ask about autocast on a GPU even when they run on the CPU.
DEVICES = ("cpu", "cuda")
PLAIN = (type(None), bool, int, float, str, torch.dtype, torch.device)
BOOKKEEPING = frozenset(vars(nn.Module())) - {"training"} | {"_compiled_call_impl"}
_revisions: dict[tuple[Any, ...], int] = {}
_numbers = itertools.count()


class Departure(Exception):
    """The module's own code must run. The argument says why."""


def check_context() -> None:
    """Refuse what watches or alters every module or operation."""
    if _private.MISSING:
        raise Departure("this version of PyTorch has no " + _private.MISSING[0])
    if _private.has_global_hooks():
        raise Departure("a global module hook is registered")
    if _private.is_transformed():
        raise Departure("it is called under a torch.func transform or forward-mode autograd")
    # Compilers record through modes of their own, which take the registered operator.
    if not torch.compiler.is_compiling() and _private.has_modes():
        raise Departure("a torch function or dispatch mode is active")


def modes() -> tuple[Any, ...]:
    """Autocast's type on each device, or None; whether gradients are on; and the default type."""
    autocast = [
        torch.get_autocast_dtype(d) if torch.is_autocast_enabled(d) else None for d in DEVICES
    ]
    return tuple(autocast), torch.is_grad_enabled(), torch.get_default_dtype()


def parts(
    module: Any, cls: Any, weights: Collection[str], revise: Any, path: str = ""
) -> tuple[Part, ...]:
    """The module, taken to be a `cls`, and then its descendants. `revise` is `revision`."""
    name, prefix = (path, path + ".") if path else ("it", "")
    # The block's own hooks run around its forward, whoever computes that.
    if path and (module._forward_hooks or module._forward_pre_hooks):
        raise Departure(f"{name} has a hook")
    parameters = []
    for held in (module._parameters, module._buffers):
        for key, value in held.items():
            if value is not None and prefix + key not in weights:
                raise Departure(f"{prefix}{key} is not a weight of the stock module")
            form = None if value is None else _weight(prefix + key, value)
            parameters.append((key, form))
    # These are dictionaries, which einops derives from its other attributes.
    derived = ("axes_lengths", "_multirecipe") if is_rearrange(cls) else ()
    attributes = tuple(
        [
            (key, plain(prefix + key, value))
            for key, value in module.__dict__.items()
            if key not in BOOKKEEPING and key not in derived
        ]
    )
    children = [(key, child) for key, child in module._modules.items() if child is not None]
    names = tuple([key for key, _ in children])
    found: tuple[Part, ...] = (
        (path, cls, cls.forward, revise(cls), attributes, tuple(parameters), names),
    )
    for key, child in children:
        found += parts(child, type(child), weights, revise, prefix + key)
    return found


@constant
def is_rearrange(cls: type) -> bool:
    return (cls.__module__, cls.__name__) == ("einops.layers.torch", "Rearrange")


def number(described: tuple[Part, ...], name: str) -> Any:
    """The attribute at that path."""
    for path, _, _, _, attributes, _, _ in described:
        for key, value in attributes:
            if (path + "." + key if path else key) == name and isinstance(value, (int, float)):
                return value
    raise Departure(f"{name} is not a number, as it is in the stock module")


def own_class(cls: type) -> type:
    """The class that an accelerated module had."""
    own: type = vars(cls).get("_sipblas", [cls])[0]
    return own


def operand(name: str, value: Any, in_stack: bool) -> Any:
    """None, `callable`, (rank, dtype) for a tensor, or a 1-tuple of that for a list of one."""
    if value is None:
        return None
    if type(value) is list and len(value) == 1:
        return (operand(name, value[0], in_stack),)
    if isinstance(value, FunctionType):
        return callable
    if not (in_stack and type(value) is _private.FakeTensor):
        check_tensor(name, value)
    return value.dim(), value.dtype


def lengths(sizes: Any) -> tuple[int | None, ...]:
    """None for each that a compiler keeps open, so that one graph may serve every length."""
    if not torch.compiler.is_compiling():
        return tuple(sizes)
    return tuple([None if _private.is_open(size) else _private.pinned(size) for size in sizes])


def plain(name: str, value: Any) -> Any:
    """Anything but an immutable value could change, or act, unseen."""
    if isinstance(value, (tuple, torch.Size)):
        return tuple([plain(name, item) for item in value])
    if not isinstance(value, PLAIN):
        raise Departure(f"{name} is set to a {type(value).__name__}, which sipblas cannot follow")
    if torch.compiler.is_compiling() and isinstance(value, (int, float)):
        return _private.pinned(value)
    return value


def _weight(name: str, tensor: Any) -> tuple[Any, torch.dtype, bool]:
    check_tensor(name, tensor)
    if tensor.dtype not in FLOATS:
        raise Departure(f"{name} is {tensor.dtype}")
    return tuple(tensor.shape), tensor.dtype, tensor.requires_grad


def check_tensor(name: str, value: Any) -> None:
    cls = type(value)
    stand_in = torch.compiler.is_compiling() and cls in (
        _private.FakeTensor,
        _private.FunctionalTensor,
    )
    if not (cls is torch.Tensor or cls is nn.Parameter or stand_in):
        raise Departure(f"{name} is a {cls.__name__}, not a plain tensor")
    if not value.is_cpu:
        raise Departure(f"{name} is on the device {value.device}")
    if value.layout != torch.strided or value.is_nested:
        raise Departure(f"{name} is not dense")
    if value.requires_grad and torch.is_grad_enabled():
        raise Departure("the call needs a gradient; for inference, use torch.no_grad()")


@constant
def revision(cls: type) -> int:
    """A number that changes when a method or class attribute is patched."""
    members = tuple(
        value if isinstance(value, (*PLAIN, FunctionType)) else id(value)
        for base in cls.__mro__[:-1]
        if base is not nn.Module
        for key, value in vars(base).items()
        if key == "__call__" or key[:2] != "__"
    )
    return _revisions.setdefault(members, next(_numbers))
