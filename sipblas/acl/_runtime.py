"""The vendor's runtime in this process: started on first use, and shut down in order at exit."""

import atexit
import os
import threading
from contextlib import suppress

from sipblas.acl import _binding, _libraries, _torch_state
from sipblas.acl._context import Context
from sipblas.acl._errors import REPEAT_INITIALIZE, AclError
from sipblas.acl._signals import Uninterrupted

_FORKED = (
    "the Ascend runtime cannot be used in a child that was forked after it started: "
    'use the "spawn" start method of multiprocessing'
)


class Runtime:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads_inside: set[int] = set()
        self._started = self._first_user = self._ends_before_torch = False
        self._contexts: dict[int, Context] = {}
        self._transforms_on: list[Context] = []
        # Why nothing works any more.
        self._refusal: str | None = None
        os.register_at_fork(after_in_child=self._after_fork)

    def device_count(self) -> int:
        """At least 1, or an AclError that says why not."""
        with self._locked():
            self._start()
            count = _binding.device_count()
        if count == 0:
            raise AclError(
                "the Ascend runtime sees no device: check npu-smi info and "
                "ASCEND_RT_VISIBLE_DEVICES"
            )
        return count

    def context(self, index: int) -> Context:
        if self._refusal or index not in self._contexts:
            count = self.device_count()
            if not 0 <= index < count:
                raise ValueError(f"index must be a device from 0 to {count - 1}, got {index}")
            with self._locked():
                if index not in self._contexts:
                    self._contexts[index] = Context(index)
        return self._contexts[index]

    def claim_transforms(self, context: Context) -> bool:
        """SiP shares twiddles between plans on any device, so the first device keeps all."""
        if not self._transforms_on:
            self._transforms_on.append(context)
        return self._transforms_on[0] is context

    def _locked(self) -> Uninterrupted:
        return Uninterrupted(self._lock, self._threads_inside)

    def _start(self) -> None:
        if _torch_state.was_forked():
            self._refuse(_FORKED)
        if self._refusal:
            raise AclError(self._refusal)
        if self._started:
            return
        _libraries.load()
        # Only the runtime's first user can configure it, and torch_npu has settings of its own.
        if _torch_state.is_imported():
            self._ends_before_torch = True
            _torch_state.start()
        try:
            _binding.initialize()
            self._first_user = True
        except AclError as error:
            if error.code != REPEAT_INITIALIZE:
                raise
        self._started = True
        atexit.register(self._shut_down)

    def _refuse(self, reason: str) -> None:
        self._refusal = reason
        for context in self._contexts.values():
            context.refusal = reason

    def _after_fork(self) -> None:
        if self._started or self._lock.locked() or _torch_state.has_started():
            self._lock, self._threads_inside = threading.Lock(), set()
            self._refuse(_FORKED)

    def _shut_down(self) -> None:
        if self._refusal:
            return
        for context in self._contexts.values():
            if self._ends_before_torch and any(each.is_shared for each in context.pool.buffers):
                with suppress(RuntimeError), context.entered():
                    context.wait_for_torch()
        with self._locked():
            self._refuse("the Ascend runtime has been shut down, because Python is exiting")
            for context in self._contexts.values():
                with suppress(AclError):
                    context.close()
            # If torch_npu came second, it has ended by now, and left its reference to us.
            is_left = (
                self._first_user and not self._ends_before_torch and _torch_state.has_started()
            )
            with suppress(AclError):
                _binding.finalize(self._first_user, 2 if is_left else 1)


RUNTIME = Runtime()
