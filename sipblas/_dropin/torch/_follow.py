"""Keeps what is made from a block's weights for as long as they hold the same values.

A write through `.data` or a NumPy view changes no version counter, so only the values can tell.
They are compared where they lie with one kept copy, at the speed of memcmp.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch

# The key is the storage of the first weight, which outlives the aliases that compiled graphs pass.
_kept: WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, Any]] = WeakKeyDictionary()


def follow(make: Callable[..., Any], weights: Sequence[Any], description: str) -> Any:
    """Return make(weights, description), or its last result if nothing changed."""
    forms, values = [(each.shape, each.dtype) for each in weights], list(map(_bytes, weights))
    entries = _kept.setdefault(weights[0].untyped_storage(), {})
    entry = entries.get(key := (description, weights[0].storage_offset()))
    # A bytearray compares as one block; two memoryviews would go element by element.
    if entry is None or entry[:2] != (forms, values):
        entry = entries[key] = forms, list(map(bytearray, values)), make(weights, description)
    return entry[2]


def _bytes(tensor: torch.Tensor) -> memoryview:
    """This is a view, unless the tensor is not contiguous."""
    flat = tensor.detach().resolve_neg().contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8).numpy().data
