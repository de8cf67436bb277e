"""Lets an operator take memory that torch_npu uses too."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar, cast

from sipblas.acl._array import DeviceArray, borrowed
from sipblas.acl._dlpack import is_npu_tensor
from sipblas.acl._handles import current
from sipblas.acl._queue import pending
from sipblas.acl._signals import Uninterrupted

_Operator = TypeVar("_Operator", bound=Callable[..., Any])


def takes_tensors(operator: _Operator) -> _Operator:
    """The runtime refuses a wait across contexts. So on shared memory the two take turns: the
    operator waits for torch_npu's work before it starts, and for its own before it returns."""
    signature = inspect.signature(operator)
    first = next(iter(signature.parameters))

    @functools.wraps(operator)
    def call(*arguments: Any, **keywords: Any) -> Any:
        if not any(map(_is_shared, (*arguments, *keywords.values()))):
            return operator(*arguments, **keywords)
        given = signature.bind(*arguments, **keywords).arguments
        taken = {name: borrowed(name, x) if is_npu_tensor(x) else x for name, x in given.items()}
        context, queue = current()
        # After Ctrl-C too, no work may be left queued on the other library's memory.
        with Uninterrupted(nullcontext(), set()):
            with context.entered():
                context.wait_for_torch()
            try:
                result = operator(**taken)
            finally:
                # A finalizer may have ended a `with` block, and so changed the stream.
                shared = filter(_is_shared, taken.values())
                uses = [x._lease.buffer.uses for x in shared if x._context is context]
                with context.entered():
                    context.synchronize({queue}.union(*map(pending, uses)))
        if _is_shared(result):
            # PyTorch would read spoilt values without a word.
            result._wait(result._lease.buffer.sources)
        if is_npu_tensor(out := given.get("out")):
            sys.modules["torch"].autograd.graph.increment_version(out)
            return out
        if out is None and is_npu_tensor(given[first]):
            return sys.modules["torch"].utils.dlpack.from_dlpack(result)
        return result

    return cast(_Operator, call)


def _is_shared(x: Any) -> bool:
    return x._lease.buffer.is_shared if isinstance(x, DeviceArray) else is_npu_tensor(x)
