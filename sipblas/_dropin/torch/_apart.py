"""Runs a model's code where the caller's tracer and compiler do not see it."""

import os
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeVar

import torch

from sipblas._dropin.torch._describe import DEVICES, Departure

_Result = TypeVar("_Result")

# PyTorch keeps a few process-wide flags about dispatch modes, which two trials would confuse.
_lock = threading.Lock()
os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.Lock()))


class _Thread(threading.Thread):
    pass


def is_apart() -> bool:
    return isinstance(threading.current_thread(), _Thread)


def apart(function: Callable[[], _Result], autocast: Any, has_gradients: bool) -> _Result | str:
    """Call it in a new thread with these of `_describe.modes`, and return as `or_reason` does."""
    # The trace of a stack waits for the trials of its blocks, and holds the lock for them.
    found, lock = [], nullcontext() if is_apart() else _lock

    def run() -> None:
        torch.set_grad_enabled(has_gradients)
        torch.set_autocast_cache_enabled(False)
        for device, dtype in zip(DEVICES, autocast, strict=True):
            if dtype is not None:
                torch.set_autocast_enabled(device, True)
                torch.set_autocast_dtype(device, dtype)
        with lock:
            found.append(or_reason(function))

    thread = _Thread(target=run)
    thread.start()
    thread.join()
    return found[0] if found else "a trial of its code ended its thread"


def or_reason(function: Callable[..., _Result], *args: Any) -> _Result | str:
    """Its result, or why the module's own code must run."""
    try:
        return function(*args)
    except Departure as departure:
        return str(departure)
    except Exception as error:
        return f"a trial of its code raised {type(error).__name__}: {error}"
