"""Every name of JAX's and Haiku's that the drop-in needs and that may go in a later version."""

import pkgutil
from contextlib import suppress
from typing import Any

from sipblas._dropin.jax._kinds import UnsupportedError

# While there is one, the model runs its own code.
MISSING: list[str] = []


def _found(*names: str) -> Any:
    """The first of them that exists."""
    for name in names:
        with suppress(ImportError, AttributeError):
            return pkgutil.resolve_name(name)
    MISSING.append(names[0].replace(":", "."))


# It copies nothing. `jax.pure_callback` copies its arguments on the threads that it blocks, and so
# hangs when no other is free.
buffer_callback = _found("jax.experimental.buffer_callback:buffer_callback")
Tracer = _found("jax.core:Tracer")
eval_jaxpr = _found("jax.core:eval_jaxpr")
Primitive = _found("jax.extend.core:Primitive")
JVP_RULES = _found("jax.interpreters.ad:primitive_jvps")
VMAP_RULES = _found("jax.interpreters.batching:primitive_batchers")
lower_fun = _found("jax.interpreters.mlir:lower_fun")
register_lowering = _found("jax.interpreters.mlir:register_lowering")
# Neither effect does anything itself. JAX can save an exported program only with the first.
IDLE_EFFECT = _found("jax._src.lax.lax:no_dce_effect", "jax._src.debugging:debug_effect")
EFFECT_LISTS = [
    _found(f"jax._src.effects:{name}_allowed_effects") for name in ("remat", "custom_derivatives")
]
# It lets a transformation of JAX's work within a model, as with `haiku.remat`.
with_haiku_state = _found("haiku._src.stateful:thread_hk_state_in_kwargs")
_found("jax.interpreters.mlir:LoweringParameters.for_export")


def obstacle(context: Any) -> str | None:
    """Why the step that is being lowered cannot be a callback, if it cannot."""
    module = context.module_context
    if module.lowering_parameters.for_export:
        return "the program is exported"
    if list(module.platforms) != ["cpu"]:
        return f"the program is for {', '.join(module.platforms)}"
    if any(any(aval.sharding.spec) for aval in context.avals_in):
        return "their arrays are split over explicit axes of a mesh"
    return None


def body_of(equation: Any) -> tuple[Any, int, int]:
    """The jaxpr of a call, and how many of a loop's first inputs are fixed and then carried."""
    params, name = equation.params, equation.primitive.name
    try:
        fixed, carried = (params["num_consts"], params["num_carry"]) if name == "scan" else (0, 0)
        return params.get("jaxpr") or params["call_jaxpr"], fixed, carried
    except KeyError as key:
        raise UnsupportedError(f"this version of JAX has no {key} in its {name}") from None
