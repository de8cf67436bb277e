"""Keeps the blocks that are packed from a model's weights, for as long as those stay the same.

A write through `.data` or a NumPy view changes no version counter, so only the values can tell.
Their checksums are taken once in each outermost call, and within it the counters suffice.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch

from sipblas._blocks._checksums import checksums
from sipblas._blocks._workspace import shared_workspace
from sipblas._dropin.torch._private import version


class Wanted(NamedTuple):
    description: str
    weights: Sequence[Any]
    bfloat16: bool


# The key is the storage of the first weight, which outlives the aliases that compiled graphs pass.
_kept: WeakKeyDictionary[torch.UntypedStorage, dict[Hashable, Any]] = WeakKeyDictionary()
_notes: ContextVar[dict[Any, Any] | None] = ContextVar("notes", default=None)


@contextmanager
def outermost() -> Iterator[dict[Any, Any] | None]:
    """Within another such call, it yields the notes that last until that one ends."""
    if (notes := _notes.get()) is not None:
        yield notes
        return
    token = _notes.set({})
    try:
        with shared_workspace():
            yield None
    finally:
        _notes.reset(token)


def follow(make: Callable[[Wanted], Any], blocks: Sequence[Wanted]) -> list[Any]:
    """For each, make(wanted), or its last result if nothing has changed."""
    found: list[Any] = []
    notes, doubted = _notes.get(), []
    for wanted in blocks:
        stamp = None if notes is None else [(*place(w), version(w)) for w in wanted.weights]
        key = wanted.description, wanted.bfloat16, wanted.weights[0].data_ptr()
        noted, block, _ = (notes or {}).get(key, (False, None, None))
        if noted != stamp:
            doubted.append((len(found), wanted, key, stamp))
        found.append(block)
    sums = iter(checksums_of([each for _, wanted, *_ in doubted for each in wanted.weights]))
    for index, wanted, key, stamp in doubted:
        description, weights, bfloat16 = wanted
        values = [(w.shape, w.dtype) for w in weights], list(islice(sums, len(weights)))
        entries = _kept.setdefault(weights[0].untyped_storage(), {})
        entry = entries.get(name := (description, bfloat16, weights[0].storage_offset()))
        if entry is None or entry[0] != values:
            entry = entries[name] = values, make(wanted)
        found[index] = entry[1]
        if notes is not None:
            # While the memory is held, no other weight can get its address.
            notes[key] = stamp, entry[1], [each.untyped_storage() for each in weights]
    return found


def place(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype


def checksums_of(tensors: Sequence[torch.Tensor]) -> list[int]:
    dense = [each.resolve_conj().resolve_neg().contiguous() for each in tensors]
    return checksums([(each.data_ptr(), each.nbytes) for each in dense], torch.get_num_threads())
