"""Marks functions that `torch.compile` must call while it traces, instead of tracing them."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])


def constant(function: _Function) -> _Function:
    """torch.compiler.assume_constant_result, without the seconds it takes to load the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function
