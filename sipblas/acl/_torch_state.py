"""What torch_npu has done with the runtime in this process. sipblas never imports it."""

import os
import sys
from contextlib import suppress
from typing import Any


def _part(name: str) -> Any:
    return getattr(sys.modules.get("torch_npu"), name, None)


def is_imported() -> bool:
    return _part("npu") is not None


def has_started() -> bool:
    # In its release 7.3, `set_device` starts the runtime and tells only the C++ side.
    device = getattr(_part("_C"), "_npu_getLocalDevice", lambda: -1)
    return is_imported() and (_part("npu").is_initialized() or device() >= 0)


def was_forked() -> bool:
    """sipblas sees no fork that came before its import."""
    return getattr(_part("npu"), "_original_pid", False) not in (False, os.getpid())


def start() -> None:
    # If this fails, it will fail again at torch_npu's own first use.
    with suppress(Exception):
        _part("npu").init()


def synchronize() -> None:
    """Wait for its work in the thread's context.

    The public function also switches devices, by notes that need not match the thread's context.
    """
    _part("_C")._npu_synchronize()
