"""One step of a jaxpr that stands for either code of a block, until the program is lowered.

JAX reuses a trace, so only then is it known where the program will run. The step's first input is
the result of the model's own code, which XLA drops if nothing uses it.
"""

from collections.abc import Callable
from typing import Any

import jax

from sipblas._dropin.jax import _private

_Warn = Callable[[str], None]
_EITHER = _private.Primitive("sipblas_block")


def either(own: Any, ours: Callable[..., Any], inputs: Any, warn: _Warn) -> Any:
    """`ours(*inputs)` where it can run. Elsewhere it is `own`, and `warn` gets the reason."""
    leaves, tree = jax.tree.flatten(inputs)
    # Under vmap, a choice for each mask would otherwise run both codes.
    each = jax.custom_batching.sequential_vmap(ours)
    return _EITHER.bind(own, *leaves, ours=lambda _, *flat: each(*tree.unflatten(flat)), warn=warn)


def _evaluate(own: Any, *_: Any, ours: Any, warn: _Warn) -> Any:
    warn("the call is not under jax.jit")
    return own


def _differentiate(primals: Any, tangents: Any, *, ours: Any, warn: _Warn) -> Any:
    warn("the call needs a gradient")
    return primals[0], tangents[0]


def _batch(inputs: Any, axes: Any, *, ours: Any, warn: _Warn) -> Any:
    own = jax.vmap(lambda own, *_: own, tuple(axes))(*inputs)
    return _EITHER.bind(own, *inputs[1:], ours=jax.vmap(ours, (0, *axes[1:])), warn=warn), 0


def _lower(context: Any, *inputs: Any, ours: Any, warn: _Warn) -> Any:
    if reason := _private.obstacle(context):
        warn(reason)
        return inputs[:1]
    return _private.lower_fun(ours, multiple_results=False)(context, *inputs)


# A callback aborts a process that is ending. JAX waits at exit only for a program with an effect.
_EITHER.def_effectful_abstract_eval(lambda own, *_, **__: (own, {_private.IDLE_EFFECT}))
for _allowed in _private.EFFECT_LISTS:
    _allowed.add_type(type(_private.IDLE_EFFECT))
_EITHER.def_impl(_evaluate)
_private.JVP_RULES[_EITHER] = _differentiate
_private.VMAP_RULES[_EITHER] = _batch
_private.register_lowering(_EITHER, _lower)
