"""Runs the blocks of an AlphaFold 2 model in sipblas, from within `jax.jit`."""

# `import sipblas` loads this file, so what needs JAX is imported only once the caller has it.

import functools
from collections.abc import Callable
from typing import Any

from sipblas._dropin import _events
from sipblas._dropin.jax._kinds import KINDS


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
        Once for each reason why a block's own code runs, and if there is no block that sipblas
        knows.
    """
    if not callable(apply):
        raise TypeError(f"apply must be callable, got {type(apply).__name__}")
    import jax

    # A jitted function would reuse its earlier trace, or keep ours for its other callers.
    while type(apply) is type(jax.jit(lambda: None)):
        apply = apply.__wrapped__  # type: ignore[attr-defined]
    return intercepted(apply, expects_a_block=True)


def intercepted(apply: Callable[..., Any], expects_a_block: bool) -> Callable[..., Any]:
    import haiku

    from sipblas._dropin.jax._private import MISSING

    if MISSING:
        reason = f"this version of JAX has no {MISSING[0]}"
        _events.listener.declined(f"the blocks run their own code, as {reason}")
        return apply
    from sipblas._dropin.jax._swap import Interceptor

    interceptor = Interceptor()

    @functools.wraps(apply)
    def accelerated(*args: Any, **kwargs: Any) -> Any:
        with haiku.intercept_methods(interceptor):
            result = apply(*args, **kwargs)
        if expects_a_block and not interceptor.met_a_block:
            interceptor.warn(
                "the model ran no block that sipblas knows, or only under an inner jax.jit; it "
                f"knows these of AlphaFold 2's alphafold.model.modules: {', '.join(KINDS)}"
            )
        return result

    return accelerated
