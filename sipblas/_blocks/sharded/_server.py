"""One rank's shards and blocks.

All ranks call the same methods alike. Rank 0 adds the `whole` array, or its own `block`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sipblas._blocks._block import COLUMNS, ROWS, Block, Run
from sipblas._blocks._ranks import Ranks
from sipblas._call._arrays import empty
from sipblas._call._dtypes import BFLOAT16, Array, DType, Shape
from sipblas._call._overflow import noting_overflow
from sipblas._machine._each import for_each


class View(NamedTuple):
    """A sharded array, perhaps transposed, and with axes of length 1 before it up to `ndim`."""

    number: int
    is_transposed: bool
    ndim: int


@dataclass
class _Shard:
    shape: Shape
    axis: int
    own: Array
    # It has room for the shard along either axis.
    memory: Array


def turned(axis: int, is_transposed: bool) -> int:
    return ROWS + COLUMNS - axis if is_transposed else axis


class Server:
    def __init__(self, ranks: Ranks, workers: int) -> None:
        self._ranks, self._workers = ranks, workers
        self._blocks: dict[int, Block] = {}
        self._shards: dict[int, _Shard] = {}
        # New memory would take page faults in every transposition.
        self._spare: list[Array] = []

    def load(self, number: int, block: Block, storage: DType) -> None:
        block._keep_only_packed(storage == BFLOAT16, self._workers)
        self._blocks[number] = block

    def scatter(
        self, number: int, shape: Shape, dtype: DType, axis: int, whole: Any = None
    ) -> None:
        shard = self._shards[number] = self._new(shape, dtype, axis)
        self._ranks.all_to_all([] if whole is None else self._parts(whole, axis), [shard.own])

    def gather(self, number: int, whole: Any = None) -> None:
        shard = self._shards[number]
        self._ranks.all_to_all([shard.own], [] if whole is None else self._parts(whole, shard.axis))

    def copy(self, number: int, view: View, dtype: DType) -> None:
        old = self._shards[view.number]
        *batch, rows, columns, channels = old.shape
        shape = (*batch, columns, rows, channels) if view.is_transposed else old.shape
        new = self._shards[number] = self._new(shape, dtype, turned(old.axis, view.is_transposed))
        source = old.own.swapaxes(ROWS, COLUMNS) if view.is_transposed else old.own

        def copy_part(part: tuple[Array, Array]) -> None:
            with noting_overflow():
                part[0][...] = part[1]

        parts = (np.array_split(each, self._workers, ROWS) for each in (new.own, source))
        for_each(copy_part, zip(*parts, strict=True), self._workers)

    def add(
        self, number: int, storage: DType, mask: Any, *operands: Any, block: Any = None
    ) -> None:
        """The operands are the input, any pair, and the target. Only the sharded ones are views."""
        block, (_, *pair, target) = block or self._blocks[number], operands
        sharding = block._sharding(self._axis(target) if isinstance(target, View) else ROWS)
        if mask is not None and sharding.mask is not None:
            # A mask has no axis of channels.
            mask = self._parts(mask, sharding.mask + 1)[self._ranks.rank]
        axes = sharding.x, *[ROWS for _ in pair], sharding.out
        # One array may be needed along both axes, so no memory is spare until the block is done.
        left: list[Array] = []
        own = [
            each if axis is None else self._along(each, axis, left)
            for each, axis in zip(operands, axes, strict=True)
        ]
        run = Run(block._layers(storage == BFLOAT16), storage, self._workers, True, self._ranks)
        block._fill([own[0], mask, *own[1:]], run)
        self._spare += left

    def drop(self, shards: list[int], blocks: list[int]) -> None:
        self._spare += [self._shards.pop(number).memory for number in shards]
        for number in blocks:
            self._blocks.pop(number, None)

    def end(self) -> None:
        self._shards.clear()
        self._spare.clear()

    def _parts(self, array: Array, axis: int) -> list[Array]:
        return np.array_split(array, self._ranks.size, axis)

    def _axis(self, view: View) -> int:
        return turned(self._shards[view.number].axis, view.is_transposed)

    def _along(self, view: View, axis: int, left: list[Array]) -> Array:
        """This rank's part of it. The memory that a transposition leaves is added to `left`."""
        old = self._shards[view.number]
        if self._axis(view) != axis:
            new = self._new(old.shape, old.own.dtype, turned(old.axis, True))
            self._ranks.all_to_all(self._parts(old.own, new.axis), self._parts(new.own, old.axis))
            self._shards[view.number] = new
            left.append(old.memory)
        own = self._shards[view.number].own
        own = own.swapaxes(ROWS, COLUMNS) if view.is_transposed else own
        return own[(None,) * (view.ndim - own.ndim)]

    def _new(self, shape: Shape, dtype: DType, axis: int) -> _Shard:
        whole = np.broadcast_to(np.zeros((), dtype), shape)
        size = max(self._parts(whole, each)[0].nbytes for each in (ROWS, COLUMNS))
        fitting = [index for index, each in enumerate(self._spare) if len(each) == size]
        memory = self._spare.pop(fitting[0]) if fitting else empty((size,), np.dtype(np.uint8))
        own = self._parts(whole, axis)[self._ranks.rank].shape
        return _Shard(shape, axis, np.ndarray(own, dtype, memory), memory)
