"""Runs the blocks of an AlphaFold 2 model in sipblas, from within `jax.jit`."""

# Each module's own code is still traced, as before. That draws the same random keys, gives the
# result's type, and is there for a gradient. Where nothing uses its result, XLA drops it.

import functools
import importlib
import importlib.util
import inspect
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from sipblas._call._dtypes import BFLOAT16, FLOAT32
from sipblas._dropin.jax import _trial
from sipblas._dropin.jax._host import Host
from sipblas._dropin.jax._kinds import KINDS, Kind, UnsupportedError, check_untouched, kind_of

# It copies nothing. `jax.pure_callback` copies its arguments on the threads that it blocks, and so
# hangs when no other is free.
_CALLBACKS = "jax.experimental.buffer_callback"
# Within a block: the modules that have run there.
_PARTS: ContextVar[list[Any] | None] = ContextVar("parts", default=None)


def accelerate_haiku(apply: Callable[..., Any]) -> Callable[..., Any]:
    """Make the blocks of an AlphaFold 2 model run in sipblas, for inference on the CPU.

    The model computes what it did before, up to rounding, and draws the same random numbers.
    Whenever a block is not the stock one, or a call needs what sipblas lacks (a gradient, another
    device, a type other than float32 and bfloat16, an attention mask with other values than 0 and
    1), the block's own code runs.

    Parameters
    ----------
    apply : callable
        The ``apply`` of the Haiku-transformed model, or of any part of it. If it is already under
        ``jax.jit``, the function within is used.

    Returns
    -------
    callable
        With the same arguments, to be given to ``jax.jit``.

    Warns
    -----
    UserWarning
        When the result is traced: once for each reason why a block's own code runs, and if there
        is no block that sipblas knows.
    """
    if not callable(apply):
        raise TypeError(f"apply must be callable, got {type(apply).__name__}")
    jax, haiku = map(importlib.import_module, ("jax", "haiku"))
    # A jitted function would reuse its earlier trace, or keep ours for its other callers.
    while type(apply) is type(jax.jit(lambda: None)):
        apply = apply.__wrapped__  # type: ignore[attr-defined]
    interceptor = _Interceptor()

    @functools.wraps(apply)
    def accelerated(*args: Any, **kwargs: Any) -> Any:
        with haiku.intercept_methods(interceptor):
            result = apply(*args, **kwargs)
        if not interceptor.met_a_block:
            interceptor.warn(
                "the model ran no block that sipblas knows, or only under an inner jax.jit; it "
                f"knows these of AlphaFold 2's alphafold.model.modules: {', '.join(KINDS)}"
            )
        if interceptor.replaced_a_block:
            # A callback aborts a process that is ending. JAX waits at exit only for a program with
            # an effect, so this gives it one.
            effect = functools.partial(jax.debug.callback, lambda: None)
            jax.lax.platform_dependent(cpu=effect, default=lambda: None)
        return result

    return accelerated


class _Interceptor:
    """Haiku calls it in place of every method of every module."""

    def __init__(self) -> None:
        self.met_a_block = self.replaced_a_block = False
        self._host = Host()
        self._said: set[str] = set()

    def warn(self, message: str) -> None:
        if message not in self._said:
            warnings.warn(message, stacklevel=2)
            self._said.add(message)

    def __call__(self, method: Any, args: Any, kwargs: Any, context: Any) -> Any:
        haiku = importlib.import_module("haiku")
        module, kind = context.module, kind_of(context.module)
        self.met_a_block |= kind is not None
        if (parts := _PARTS.get()) is not None:
            parts.append(module)
            return method(*args, **kwargs)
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
        jax = importlib.import_module("jax")
        if reason := _obstacle(own):
            self.warn(f"the blocks run their own code, as {reason}")
            return own
        given = dict(inspect.signature(module.__call__).bind(*args, **kwargs).arguments)
        flags = {"is_training": given.pop("is_training")} if "is_training" in given else {}
        operands = list(given.values())
        _check_call(kind, own, operands, flags)
        options = kind.options(module.config)
        params = _trial.parameters(module, kind, operands)
        _trial.check_agreement(module, kind, options, params, operands, flags)

        self.replaced_a_block = True
        call_back = importlib.import_module(_CALLBACKS).buffer_callback(
            functools.partial(self._host.run, kind, options),
            jax.ShapeDtypeStruct(own.shape, own.dtype),
            vmap_method="sequential",
        )

        def run(*inputs: Any) -> Any:
            # Under shard_map, a type also says along which axes of the mesh the values differ.
            # These zeros give the result the axes of the inputs, and XLA drops them.
            zeros = (jax.numpy.zeros_like(each, own.dtype, ()) for each in jax.tree.leaves(inputs))
            return call_back(*inputs) + sum(zeros)

        traced = kind.needs_binary_mask and _trial.traced_call(module, flags, params, operands)

        def checked(params: Any, operands: list[Any]) -> Any:
            if not traced:
                return run(params, operands)
            is_binary = ((operands[1] == 0) | (operands[1] == 1)).all()
            own_code = functools.partial(_trial.evaluate, traced)
            return jax.lax.cond(is_binary, run, own_code, params, operands)

        def here(own: Any, *inputs: Any) -> Any:
            # Under vmap, a choice for each mask would otherwise run both codes.
            each = jax.custom_batching.sequential_vmap(checked)
            # The arguments can still take the program away from the default device.
            return jax.lax.platform_dependent(cpu=lambda: each(*inputs), default=lambda: own)

        def derivative(primals: Any, tangents: Any) -> Any:
            self.warn("the blocks run their own code, as the call needs a gradient")
            return primals[0], tangents[0]

        either = jax.custom_jvp(here)
        either.defjvp(derivative)
        return either(own, params, kind.used(operands))


def _obstacle(own: Any) -> str | None:
    """What holds for all blocks alike."""
    jax = importlib.import_module("jax")
    device = jax.config.jax_default_device or jax.default_backend()
    if (platform := getattr(device, "platform", device)) != "cpu":
        return f"the default device is {platform!r}, not the CPU"
    if importlib.util.find_spec(_CALLBACKS) is None:
        return f"this version of JAX has no {_CALLBACKS}"
    if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(own)):
        return "the call is not under jax.jit"
    return None


def _check_call(kind: Kind, own: Any, operands: list[Any], flags: dict[str, Any]) -> None:
    arrays = all(hasattr(each, "dtype") for each in (own, *operands))
    if not arrays or len(operands) != len(kind.axes):
        raise UnsupportedError("its arguments or its result are not the stock ones")
    if not all(isinstance(flag, int) for flag in flags.values()):
        raise UnsupportedError("is_training is not a Python bool")
    for array in (operands[0], *operands[2:], own):
        if array.dtype not in (FLOAT32, BFLOAT16):
            raise UnsupportedError(f"it works in {array.dtype}, not in float32 or bfloat16")
    lengths: dict[str, int] = {}
    for axes, operand in zip(kind.axes, operands, strict=True):
        if len(axes) != operand.ndim or any(
            lengths.setdefault(axis, n) != n or n == 0
            for axis, n in zip(axes, operand.shape, strict=True)
        ):
            shapes = ", ".join(str(each.shape) for each in operands)
            raise UnsupportedError(f"the shapes {shapes} are empty or do not match")
