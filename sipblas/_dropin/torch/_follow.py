"""Keeps what is made from a block's weights for as long as they hold the same values.

A write through `.data` or a NumPy view changes no version counter, so only the values can tell.
They are compared where they lie with one kept copy, at the speed of memcmp.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch

_Made = TypeVar("_Made")

# By the storage of the first weight, which outlives the aliases that compiled graphs pass.
_kept: WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, Any]] = WeakKeyDictionary()


def follow(make: Callable[..., _Made], weights: Sequence[Any], *options: Hashable) -> _Made:
    """make(weights, *options), or its last result if nothing changed. weights[0] is not None."""
    forms = [None if each is None else (each.shape, each.dtype) for each in weights]
    values = [_bytes(each) for each in weights if each is not None]
    entries = _kept.setdefault(weights[0].untyped_storage(), {})
    key = make, options, weights[0].storage_offset()
    entry = entries.get(key)
    # A bytearray compares as one block; two memoryviews would go element by element.
    if entry is None or entry[:2] != (forms, values):
        entry = entries[key] = forms, [bytearray(each) for each in values], make(weights, *options)
    made: _Made = entry[2]
    return made


def _bytes(tensor: torch.Tensor) -> memoryview:
    """A view, unless the tensor is not contiguous."""
    flat = tensor.detach().resolve_neg().contiguous().as_strided((tensor.numel(),), (1,))
    return flat.view(torch.uint8).numpy().data
