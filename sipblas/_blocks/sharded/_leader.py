"""Rank 0's side of a stack: it moves the program's arrays to the ranks, and back when needed."""

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from sipblas._blocks._block import COLUMNS, ROWS, Block
from sipblas._blocks._ranks import Ranks
from sipblas._blocks.sharded._server import Server, View, turned
from sipblas._call._dtypes import Array, DType


class Operand(NamedTuple):
    """An array of the program. Those that may overlap name the same memory."""

    memory: Hashable
    array: Array


@dataclass(eq=False)
class _Sharded:
    number: int
    memory: Hashable
    array: Array
    # The shards then have newer values than the array. No other that overlaps it is sharded.
    is_stale: bool = False


def _plain(array: Array) -> tuple[Array, bool]:
    """The array without its first axes of length 1, and transposed if its columns lie apart."""
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    is_transposed = array.strides[ROWS] < array.strides[COLUMNS] and not array.flags.c_contiguous
    return array.swapaxes(ROWS, COLUMNS) if is_transposed else array, is_transposed


def _place(array: Array) -> Hashable:
    return array.ctypes.data, array.shape, array.strides, array.dtype


class Leader:
    def __init__(self, ranks: Ranks, workers: int) -> None:
        self.ranks, self.workers, self._server = ranks, workers, Server(ranks, workers)
        self._numbers, self._sharded = count(), dict[Hashable, _Sharded]()
        self._sent: weakref.WeakKeyDictionary[Block, int] = weakref.WeakKeyDictionary()
        # The next command tells the ranks to drop these.
        self._spent_shards: list[int] = []
        self._spent_blocks: list[int] = []

    @contextmanager
    def stack(self) -> Iterator[None]:
        """At its end, the arrays that have not been released get their newest values."""
        try:
            with self.ranks.telling():
                yield
                self._fetch(list(self._sharded.values()))
                self._command("end")
        except BaseException:
            # After a failure, the other ranks forget their blocks too.
            self._sent.clear()
            raise
        finally:
            self._server.end()
            self._sharded.clear()
            self._spent_shards.clear()

    def add(
        self,
        block: Block,
        whole: Callable[[], Block],
        operands: Sequence[Operand | None],
        target: Operand,
        storage: DType,
    ) -> None:
        """Do what `Block._add` does. `whole` makes a block that still has its parameters."""
        x, mask, *pair = operands
        assert x is not None
        arrays, sharding = [x, *filter(None, pair), target], block._sharding(ROWS)
        given = [None if each is None else each.array for each in operands]
        if mask is not None:
            self.fetch(mask.memory)
        if sharding is None or not (block._PAYS_FOR_SHARDS or any(map(self.holds, arrays))):
            for each in arrays:
                self.fetch(each.memory, writes=each is target)
            block._add(given, target.array, storage, self.workers)
            return
        if block not in self._sent:
            number = next(self._numbers)
            self._tell("load", number, whole(), storage)
            self._sent[block] = number
            weakref.finalize(block, self._spent_blocks.append, number)
        axes = sharding.x, *[ROWS for _ in pair], sharding.out
        views = [self._view(*each) for each in zip(arrays, axes, strict=True)]
        if sharding.out is None:
            self.fetch(target.memory, writes=True)
        theirs = [each if isinstance(each, View) else each[..., :0, :] for each in views]
        first = self._sent[block], storage, block._completed(*given)[1]
        self._tell("add", *first, *theirs)
        self._server.add(*first, *views, block=block)
        if sharding.out is not None:
            self._written(target)

    def holds(self, operand: Operand) -> bool:
        return operand.array.ndim >= 3 and _place(_plain(operand.array)[0]) in self._sharded

    def copy(self, source: Operand, target: Operand) -> None:
        """The ranks hold the source, and the target is new and contiguous."""
        array, _ = _plain(target.array)
        made = self._sharded[_place(array)] = _Sharded(
            next(self._numbers), target.memory, array, True
        )
        self._command("copy", made.number, self._view(source, ROWS), array.dtype)

    def fetch(self, memory: Hashable, writes: bool = False) -> None:
        """Call this before other code reads that memory, or writes to it."""
        self._fetch([each for each in self._sharded.values() if each.memory == memory])
        if writes:
            self.release(memory)

    def release(self, memory: Hashable) -> None:
        """What the ranks hold of that memory is no longer wanted."""
        self._drop([each for each in self._sharded.values() if each.memory == memory])

    def _view(self, operand: Operand, axis: int | None) -> Any:
        if axis is None:
            self.fetch(operand.memory)
            return operand.array
        array, is_transposed = _plain(operand.array)
        if (place := _place(array)) not in self._sharded:
            self._fetch(self._overlapping(array))
            made = self._sharded[place] = _Sharded(next(self._numbers), operand.memory, array)
            axis = turned(axis, is_transposed)
            self._command("scatter", made.number, array.shape, array.dtype, axis, whole=array)
        return View(self._sharded[place].number, is_transposed, operand.array.ndim)

    def _written(self, target: Operand) -> None:
        written = self._sharded[_place(_plain(target.array)[0])]
        written.is_stale = True
        self._drop([each for each in self._overlapping(target.array) if each is not written])

    def _overlapping(self, array: Array) -> list[_Sharded]:
        return [each for each in self._sharded.values() if np.may_share_memory(each.array, array)]

    def _fetch(self, arrays: list[_Sharded]) -> None:
        for each in arrays:
            if each.is_stale:
                self._command("gather", each.number, whole=each.array)
                each.is_stale = False

    def _drop(self, arrays: list[_Sharded]) -> None:
        self._spent_shards += [self._sharded.pop(_place(each.array)).number for each in arrays]

    def _command(self, name: str, *arguments: Any, **only_here: Any) -> None:
        self._tell(name, *arguments)
        getattr(self._server, name)(*arguments, **only_here)

    def _tell(self, name: str, *arguments: Any) -> None:
        # A finalizer may add a block at any time.
        blocks = [self._spent_blocks.pop() for _ in range(len(self._spent_blocks))]
        shards, self._spent_shards = self._spent_shards, []
        self.ranks.exchange((name, arguments, shards, blocks))
        self._server.drop(shards, [])
