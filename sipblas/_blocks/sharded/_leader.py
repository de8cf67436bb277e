"""Rank 0's side of a stack: it moves the program's arrays to the ranks, and back when needed."""

import weakref
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from sipblas._blocks._block import COLUMNS, ROWS, Block
from sipblas._blocks._ranks import Ranks
from sipblas._blocks.sharded._server import Server, View, turned
from sipblas._call._dtypes import Array, DType


@dataclass(eq=False)
class _Sharded:
    number: int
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
        operands: list[Any],
        target: Array,
        storage: DType,
    ) -> None:
        """Do what `Block._add` does. `whole` makes a block that still has its parameters."""
        x, mask, *pair = operands
        arrays, sharding = [x, *pair, target], block._sharding(ROWS)
        if mask is not None:
            self.fetch(mask)
        if sharding is None or not (block._PAYS_FOR_SHARDS or any(map(self.holds, arrays))):
            for each in arrays:
                self.fetch(each)
            self.release(target)
            block._add(operands, target, storage, self.workers)
            return
        if block not in self._sent:
            number = next(self._numbers)
            self._tell("load", number, whole(), storage)
            self._sent[block] = number
            weakref.finalize(block, self._spent_blocks.append, number)
        axes = sharding.x, *[ROWS for _ in pair], sharding.out
        views = [self._view(*each) for each in zip(arrays, axes, strict=True)]
        theirs = [each if isinstance(each, View) else each[..., :0, :] for each in views]
        first = self._sent[block], storage, block._completed(*operands)[1]
        self._tell("add", *first, *theirs)
        self._server.add(*first, *views, block=block)
        written = None if sharding.out is None else self._sharded[_place(_plain(target)[0])]
        self._drop([each for each in self._overlapping(target) if each is not written])
        if written:
            written.is_stale = True

    def holds(self, array: Array) -> bool:
        return array.ndim >= 3 and _place(_plain(array)[0]) in self._sharded

    def copy(self, source: Array, target: Array) -> None:
        """The ranks hold the source, and the target is new and contiguous."""
        array, _ = _plain(target)
        made = self._sharded[_place(array)] = _Sharded(next(self._numbers), array, is_stale=True)
        self._command("copy", made.number, self._view(source, ROWS), array.dtype)

    def fetch(self, array: Array) -> None:
        """Bring its values up to date, before other code reads it or writes to it."""
        self._fetch(self._overlapping(array))

    def release(self, array: Array) -> None:
        """The ranks drop all that overlaps it, as that is spent or is about to change."""
        self._drop(self._overlapping(array))

    def _view(self, given: Array, axis: int | None) -> Any:
        if axis is None:
            self.fetch(given)
            return given
        array, is_transposed = _plain(given)
        if (place := _place(array)) not in self._sharded:
            self.fetch(array)
            made = self._sharded[place] = _Sharded(next(self._numbers), array)
            axis = turned(axis, is_transposed)
            self._command("scatter", made.number, array.shape, array.dtype, axis, whole=array)
        return View(self._sharded[place].number, is_transposed, given.ndim)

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
