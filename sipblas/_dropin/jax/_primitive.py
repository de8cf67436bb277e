"""One step of a jaxpr that stands for either code of a block, until the program is lowered.

JAX reuses a trace, so only then is it known where the program will run. The step's first inputs are
the results of the model's own code, which XLA drops if nothing uses them.
"""

from collections.abc import Callable
from typing import Any

import jax

from sipblas._dropin.jax import _private

_Warn = Callable[[str], None]
EITHER = _private.Primitive("sipblas_block")
EITHER.multiple_results = True


def either(
    own: list[Any], ours: Callable[..., list[Any]], inputs: Any, warn: _Warn, block: Any = None
) -> Any:
    """`ours(*inputs)` where it can run. Elsewhere it is `own`, and `warn` gets the reason.

    A stack finds `block` among the step's parameters.
    """
    (leaves, tree), count = jax.tree.flatten(inputs), len(own)
    # Under vmap, a choice for each mask would otherwise run both codes.
    each = jax.custom_batching.sequential_vmap(ours)

    def flat(*given: Any) -> Any:
        return each(*tree.unflatten(given[count:]))

    return EITHER.bind(*own, *leaves, count=count, ours=flat, warn=warn, block=block)


def _evaluate(*inputs: Any, count: int, warn: _Warn, **_: Any) -> Any:
    warn("the call is not under jax.jit")
    return inputs[:count]


def _differentiate(primals: Any, tangents: Any, *, count: int, warn: _Warn, **_: Any) -> Any:
    warn("the call needs a gradient")
    return primals[:count], tangents[:count]


def _batch(inputs: Any, axes: Any, *, count: int, ours: Any, warn: _Warn, block: Any) -> Any:
    own = jax.vmap(lambda *given: given[:count], tuple(axes))(*inputs)
    batched = jax.vmap(ours, (*[0] * count, *axes[count:]))
    results = EITHER.bind(*own, *inputs[count:], count=count, ours=batched, warn=warn, block=None)
    return results, [0] * count


def _lower(context: Any, *inputs: Any, count: int, ours: Any, warn: _Warn, block: Any) -> Any:
    if reason := _private.obstacle(context):
        warn(reason)
        return inputs[:count]
    return _private.lower_fun(ours, multiple_results=True)(context, *inputs)


# A callback aborts a process that is ending. JAX waits at exit only for a program with an effect.
EITHER.def_effectful_abstract_eval(
    lambda *given, count, **_: (given[:count], {_private.IDLE_EFFECT})
)
for _allowed in _private.EFFECT_LISTS:
    _allowed.add_type(type(_private.IDLE_EFFECT))
EITHER.def_impl(_evaluate)
_private.JVP_RULES[EITHER] = _differentiate
_private.VMAP_RULES[EITHER] = _batch
_private.register_lowering(EITHER, _lower)
