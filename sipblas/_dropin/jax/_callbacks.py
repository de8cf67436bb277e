"""Calls from a compiled program to the host."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

from sipblas._dropin.jax._host import check_masks
from sipblas._dropin.jax._private import buffer_callback


def call_back(function: Callable[..., None], like: list[Any], *inputs: Any) -> list[Any]:
    """The function fills arrays that have the shapes and types of those in `like`."""
    specs = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in like]
    # Under shard_map, a type also says along which axes of the mesh the values differ.
    # These empty sums give the results the axes of the inputs, and XLA drops them.
    nothing = [each.ravel()[:0].sum() for each in jax.tree.leaves(inputs)]
    results = buffer_callback(function, specs)(*inputs)
    return [sum((each.astype(result.dtype) for each in nothing), result) for result in results]


def by_masks(
    masks: list[Any], warn: Callable[[], None], ours: Any, other: Any, *inputs: Any
) -> Any:
    """`ours` if the masks are all 0 and 1, and else `other`."""
    if not masks:
        return ours(*inputs)
    [are_binary] = call_back(partial(check_masks, warn), [jax.ShapeDtypeStruct((), bool)], masks)
    return jax.lax.cond(are_binary, ours, other, *inputs)
