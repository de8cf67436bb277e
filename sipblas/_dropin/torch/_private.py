"""Every name of PyTorch's that the drop-in needs and that may go in a later version."""

import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch

_Function = TypeVar("_Function", bound=Callable[..., Any])

# While this lists a name, every module runs its own code.
MISSING: list[str] = []
# Earlier compilers crash as they trace a look at the attributes of a module.
HAS_OLD_COMPILER = torch.__version__ < "2.13.0.dev0"


def _found(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        MISSING.append(name.replace(":", "."))
        return object


FakeTensor = _found("torch._subclasses.fake_tensor:FakeTensor")
FakeTensorMode = _found("torch._subclasses.fake_tensor:FakeTensorMode")
FunctionalTensor = _found("torch._subclasses.functional_tensor:FunctionalTensor")
DeviceContext = _found("torch.utils._device:DeviceContext")
TorchDispatchMode = _found("torch.utils._python_dispatch:TorchDispatchMode")
tree_leaves = _found("torch.utils._pytree:tree_leaves")
tree_map_only = _found("torch.utils._pytree:tree_map_only")
tracing_state = _found("torch:_C._get_tracing_state")
set_tracing_state = _found("torch:_C._set_tracing_state")

# `torch.compile` must see these reached from `torch`, so the functions below spell them out.
for _name in (
    "torch.nn.modules.module:_global_forward_hooks",
    "torch.nn.modules.module:_global_forward_pre_hooks",
    "torch:_C._are_functorch_transforms_active",
    "torch:Tensor._version",
    "torch:_C._len_torch_dispatch_stack",
    "torch.autograd.forward_ad:_current_level",
    "torch.overrides:_get_current_function_mode_stack",
):
    _found(_name)


def has_global_hooks() -> bool:
    hooks = torch.nn.modules.module
    return len(hooks._global_forward_hooks) + len(hooks._global_forward_pre_hooks) > 0


def is_transformed() -> bool:
    if torch._C._are_functorch_transforms_active():
        return True
    return torch.autograd.forward_ad._current_level >= 0


def has_modes() -> bool:
    modes = torch.overrides._get_current_function_mode_stack()  # type: ignore[no-untyped-call]
    if any(type(mode) is not DeviceContext for mode in modes):
        return True
    return torch._C._len_torch_dispatch_stack() > 0


def is_recorded() -> bool:
    """Whether a compiler or the tracer makes a graph of this call."""
    return torch.compiler.is_compiling() or bool(torch.jit.is_tracing())  # type: ignore[attr-defined, no-untyped-call]


def version(tensor: torch.Tensor) -> object:
    """It changes with each write that PyTorch makes. One that has no counter never equals."""
    return object() if tensor.is_inference() else tensor._version


def written(func: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    """The arguments that an ATen operation writes to."""
    return [
        args[index] if index < len(args) else kwargs.get(each.name)
        for index, each in enumerate(func._schema.arguments)
        if each.alias_info is not None and each.alias_info.is_write
    ]


def constant(function: _Function) -> _Function:
    """Make `torch.compile` call it while it traces, instead of tracing it.

    This is torch.compiler.assume_constant_result, without the seconds that the compiler takes to
    load.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def is_open(length: Any) -> bool:
    """Whether a compiler keeps it as a symbol."""
    if not torch.compiler.is_dynamo_compiling():
        return isinstance(length, torch.SymInt)
    from torch.fx.experimental.symbolic_shapes import has_static_value  # slow to load

    return not has_static_value(length)


@contextmanager
def symbolic(lengths: Sequence[int | None], assumed: Sequence[Any]) -> Iterator[tuple[Any, ...]]:
    """Tensors have no values here, and each None becomes a symbol for any length from 2 on.

    A question about those that `assumed` does not answer raises an error, whose `cond` it is.
    """
    from torch.fx.experimental import proxy_tensor, symbolic_shapes  # slow to load

    symbols = symbolic_shapes.ShapeEnv()
    # An export would record these symbols, as its mode is common to all threads.
    with proxy_tensor.disable_proxy_modes_tracing(), FakeTensorMode(shape_env=symbols):
        made = tuple(n or symbols.create_unbacked_symint() for n in lengths)
        for length in made:
            if isinstance(length, torch.SymInt):
                torch._check(length >= 2)  # type: ignore[no-untyped-call]
        for condition in assumed:
            symbols.guard_or_defer_runtime_assert(condition, "assumed")
        yield made


def pinned(number: Any) -> Any:
    """Make a compiler keep the present value of what it would turn into a symbol."""
    from torch.fx.experimental.symbolic_shapes import guard_scalar  # slow to load

    return guard_scalar(number)
