"""Puts sipblas's block in the place of a Haiku module, while the model is traced."""

# Each module's own code is still traced, as before. That draws the same random keys, gives the
# result's type, and is there for a gradient.

import inspect
from contextvars import ContextVar
from functools import partial
from typing import Any

import haiku
import jax

from sipblas._call._dtypes import BFLOAT16, FLOAT32
from sipblas._dropin import _events
from sipblas._dropin.jax import _trial
from sipblas._dropin.jax._callbacks import by_masks, call_back
from sipblas._dropin.jax._host import Host
from sipblas._dropin.jax._kinds import Kind, UnsupportedError, check_untouched, is_stack, kind_of
from sipblas._dropin.jax._primitive import either
from sipblas._dropin.jax._stack import Replaced, stacked

# Within a block, this lists the modules that have run there.
_PARTS: ContextVar[list[Any] | None] = ContextVar("parts", default=None)


class Interceptor:
    """Haiku calls it in place of every method of every module."""

    def __init__(self) -> None:
        self.met_a_block = False
        self._host = Host()
        self._said: set[str] = set()

    def warn(self, message: str) -> None:
        if message not in self._said:
            _events.listener.declined(message)
            self._said.add(message)

    def _warn_of_all(self, reason: str) -> None:
        self.warn(f"the blocks run their own code, as {reason}")

    def __call__(self, method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        module, kind = context.module, kind_of(context.module)
        self.met_a_block |= kind is not None
        if (parts := _PARTS.get()) is not None:
            parts.append(module)
            return method(*args, **kwargs)
        if is_stack(module) and context.method_name == "__call__" and not haiku.running_init():
            call, split = partial(method, *args, **kwargs), _events.listener.split
            return stacked(type(module).__name__, call, self._host, self._warn_of_all, split)
        if kind is None or haiku.running_init():
            return method(*args, **kwargs)

        parts, states = [module], []

        def note_state(next_setter: Any, value: Any, context: Any) -> Any:
            states.append(context.full_name)
            return next_setter(value)

        token = _PARTS.set(parts)
        try:
            with haiku.custom_setter(note_state):
                result = method(*args, **kwargs)
            try:
                # After `__init__` too, since Haiku does not report a method that was replaced.
                for part in {id(part): part for part in parts}.values():
                    check_untouched(part)
                if states:
                    raise UnsupportedError("it sets Haiku state")
                if context.method_name == "__call__":
                    return self._replaced(result, module, kind, args, kwargs)
            except UnsupportedError as reason:
                self.warn(f"{type(module).__name__} runs its own code, as {reason}")
            return result
        finally:
            _PARTS.reset(token)

    def _replaced(self, own: Any, module: Any, kind: Kind, args: Any, kwargs: Any) -> Any:
        device = jax.config.jax_default_device or jax.default_backend()
        # The trial would run there, perhaps in less than float32.
        if (platform := getattr(device, "platform", device)) != "cpu":
            self._warn_of_all(f"the default device is {platform!r}, not the CPU")
            return own
        given = dict(inspect.signature(module.__call__).bind(*args, **kwargs).arguments)
        flags = {"is_training": given.pop("is_training")} if "is_training" in given else {}
        operands = list(given.values())
        _check_call(kind, own, operands, flags)
        options = kind.options(module.config)
        params = _trial.parameters(module, kind, operands)
        _trial.check_agreement(module, kind, options, params, operands, flags)

        spec = jax.ShapeDtypeStruct(own.shape, own.dtype)
        run = partial(call_back, partial(self._host.run, kind, options), [spec])
        if kind.needs_binary_mask:
            own_code = _trial.function_of(_trial.traced_call(module, flags, params, operands))
            message = f"{type(module).__name__} runs its own code, as its mask is not all 0 and 1"
            run = partial(_by_mask, run, own_code, partial(self.warn, message))
        block = Replaced(kind, options, tuple(sorted(params)), run)
        return either([own], run, (params, kind.used(operands)), self._warn_of_all, block)[0]


def _by_mask(ours: Any, own_code: Any, warn: Any, params: Any, operands: list[Any]) -> Any:
    return by_masks([operands[1]], warn, ours, lambda *given: [own_code(*given)], params, operands)


def _check_call(kind: Kind, own: Any, operands: list[Any], flags: dict[str, Any]) -> None:
    arrays = all(hasattr(each, "dtype") for each in (own, *operands))
    if not arrays or len(operands) != len(kind.axes):
        raise UnsupportedError("its arguments or its result are not the stock ones")
    if not all(isinstance(flag, int) for flag in flags.values()):
        raise UnsupportedError("is_training is not a Python bool")
    for array in (operands[0], *operands[2:], own):
        if array.dtype not in (FLOAT32, BFLOAT16):
            raise UnsupportedError(f"it works in {array.dtype}, not in float32 or bfloat16")
    if not all(isinstance(n, int) for operand in operands for n in operand.shape):
        raise UnsupportedError("its shapes are symbolic")
    lengths: dict[str, int] = {}
    for axes, operand in zip(kind.axes, operands, strict=True):
        if len(axes) != operand.ndim or any(
            lengths.setdefault(axis, n) != n or n == 0
            for axis, n in zip(axes, operand.shape, strict=True)
        ):
            shapes = ", ".join(str(each.shape) for each in operands)
            raise UnsupportedError(f"the shapes {shapes} are empty or do not match")
