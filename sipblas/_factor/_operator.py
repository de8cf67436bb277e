"""The course of every factorisation: the kernels, double precision for the rest, and errors."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from sipblas._call import _dtypes, _grammar
from sipblas._call._axes import with_rank
from sipblas._call._convert import as_type, store
from sipblas._call._dtypes import COMPLEX128, FLOAT32, FLOAT64, Array, Shape
from sipblas._call._overflow import is_finite, noting_overflow
from sipblas._call._signature import Signature
from sipblas._call._slices import block_of, blocks, part_of
from sipblas._factor._double import Outcome
from sipblas._factor._loop import Kernel, Run
from sipblas._machine._threads import note_flags

# Of all the operands of one piece in double precision. It bounds memory, and Ctrl-C's wait.
_PIECE_ELEMENTS = 1 << 15

_doubted = 0


def doubted_so_far() -> int:
    """How many matrices single precision has passed on to double. Results would not show it."""
    return _doubted


class Operator:
    """`trouble` says what is wrong with a matrix that has no result; {} stands for its index."""

    def __init__(self, name: str, text: str, trouble: str, **mismatches: Any) -> None:
        self.start = Kernel(Signature(name, text, **mismatches)).start
        self._inputs, self._results = _grammar.parse(text)
        self._trouble = trouble

    def finish(
        self,
        run: Run,
        errors: Any,
        in_double: Callable[..., Outcome],
        lower: bool = True,
        as_given: Callable[..., Outcome | None] | None = None,
    ) -> Any:
        """`as_given` has the first try at what no kernel takes, in the call's own precision."""
        if not isinstance(errors, str) or errors not in ("raise", "nan"):
            raise ValueError(f'errors must be "raise" or "nan", got {errors!r}')
        run.call.answers_nan = True
        try:
            doubts = run.in_single(lower)
            if doubts:
                self._redo(run, doubts, errors == "raise", in_double, as_given)
            for result in run.call.results if run.repeats else ():
                _spread(result, run.shape)
        except BaseException:
            run.call.mark_written()
            raise
        return run.call.finish()

    def _redo(
        self,
        run: Run,
        doubts: bytearray | bool,
        raises: bool,
        in_double: Callable[..., Outcome],
        as_given: Callable[..., Outcome | None] | None,
    ) -> None:
        global _doubted
        inputs, results = self._stacks(run)
        if not any(result.size for result in results):
            return
        shape = tuple(n for n in run.shape if n != 1)
        operands = [each for each in (*inputs, *results) if each is not None]
        for index, where in _pieces(shape, doubts, operands):
            _doubted += (
                0
                if doubts is True
                else len(where[0])
                if where
                else math.prod(part_of(results[0], index).shape[: len(shape)])
            )
            for columns in self._column_cuts(inputs):
                cuts: list[Any] = [
                    columns if each.last_is_optional else () for each in self._inputs
                ]
                taken = [
                    None if each is None else _take(each[(..., *cut)], index, where)
                    for each, cut in zip(inputs, cuts, strict=True)
                ]
                with noting_overflow():
                    outcome = None
                    if as_given and doubts is True:
                        outcome = as_given(*taken, FLOAT64 if run.call.wide else FLOAT32)
                    sound, *values = outcome or in_double(*self._widened(taken))
                    _mark_overflow(values[0], sound, taken)
                    for result, value, each in zip(results, values, self._results, strict=True):
                        cut: Any = (..., *columns * each.last_is_optional)
                        target = part_of(result, index)[cut]
                        _put(target, where, value, sound)
                if raises and not sound.all():
                    raise np.linalg.LinAlgError(self._message(run.shape, index, where, sound))

    def _stacks(self, run: Run) -> tuple[list[Any], list[Array]]:
        """The inputs and the results, with any axis that a vector lacks, and the batch axes that
        are longer than 1. Broadcast ones have length 1."""
        inputs, results = run.call.inputs, run.call.results
        if self._results[0].last_is_optional and np.ndim(inputs[1]) == 1:
            inputs[1], results[0] = inputs[1][:, None], results[0][..., None]
        rank, computed = len(run.shape), tuple(map(slice, run.shape))
        units = tuple(axis for axis, n in enumerate(run.shape) if n == 1)

        def stack(array: Array, core: int) -> Array:
            array = part_of(with_rank(array, rank + core), computed)
            single = (slice(None if stride else 1) for stride in array.strides[:rank])
            return part_of(array, single).squeeze(units)

        return [
            None if array is None else stack(array, len(each.axes))
            for array, each in zip(inputs, self._inputs, strict=True)
        ], [part_of(result, computed).squeeze(units) for result in results]

    def _column_cuts(self, inputs: list[Any]) -> Iterator[tuple[slice, ...]]:
        """Each piece of columns factors the matrix again, so it is several times as large."""
        if not self._results[0].last_is_optional:
            return iter([()])
        side = max(*inputs[0].shape[-2:], 1)
        return blocks((max(inputs[1].shape[-1], 1),), max(_PIECE_ELEMENTS // side, 4 * side))

    def _widened(self, inputs: list[Any]) -> Iterator[Array | None]:
        for array, each in zip(inputs, self._inputs, strict=True):
            wide = FLOAT64 if "real" in each.qualifiers else COMPLEX128
            yield None if array is None else as_type(array, wide)

    def _message(
        self, shape: Shape, index: tuple[slice, ...], where: tuple[Array, ...], sound: Array
    ) -> str:
        first = np.argwhere(~sound)[0]
        offsets = [axis[first[0]] for axis in where] if where else first
        found = (int(cut.start + at) for cut, at in zip(index, offsets, strict=True))
        place = tuple(next(found) if n != 1 else 0 for n in shape)
        shown = f" at index {place[0] if len(place) == 1 else place}" if place else ""
        return f'{self._trouble.format(shown)}; errors="nan" gives NaN for it'


def _pieces(
    shape: Shape, doubts: bytearray | bool, operands: list[Array]
) -> Iterator[tuple[tuple[slice, ...], tuple[Array, ...]]]:
    """Blocks of the batch in order, with the places of their doubtful matrices unless all are.

    A matrix that a block shares is factored once for it, so the block outweighs that.
    """

    def elements(count: int) -> int:
        index = next(blocks(shape, count))
        return sum(block_of(operand, index).size for operand in operands)

    each, limit = max(elements(1), 1), 1
    while limit < math.prod(shape) and elements(2 * limit) <= max(_PIECE_ELEMENTS, 2 * each):
        limit *= 2
    statuses = None if isinstance(doubts, bool) else np.frombuffer(doubts, np.uint8).reshape(shape)
    step = max(_PIECE_ELEMENTS // each, 1)
    for index in blocks(shape, limit):
        if statuses is None or statuses[index].all():
            yield index, ()
            continue
        places = statuses[index].nonzero()
        for start in range(0, len(places[0]), step):
            yield index, tuple(axis[start : start + step] for axis in places)


def _take(array: Array, index: tuple[slice, ...], where: tuple[Array, ...]) -> Array:
    block = block_of(array, index)
    if not where:
        return block
    gathered: Array = block[tuple(at * (n > 1) for at, n in zip(where, block.shape, strict=False))]
    return gathered


def _mark_overflow(values: Array, sound: Array, inputs: list[Array | None]) -> None:
    """Put infinities where finite operands have left NaN, which would mean a singular matrix."""
    if is_finite(values) or values.dtype.kind != "c":
        return
    overflowed = sound & ~np.isfinite(values).all((-2, -1))
    if inputs[1:] and inputs[1] is not None and inputs[1].ndim == values.ndim:
        overflowed = overflowed & np.isfinite(as_type(inputs[1], COMPLEX128)).all((-2, -1))
    if overflowed.any():
        values[overflowed[..., None, None] & np.isnan(values)] = complex(np.inf, np.nan)
        note_flags(True, False)


def _put(target: Array, where: tuple[Array, ...], value: Array, sound: Array) -> None:
    shape = (len(where[0]), *target.shape[len(where) :]) if where else target.shape
    if not sound.all():
        missing = np.nan if _dtypes.is_real(value.dtype) else complex(np.nan, np.nan)
        value = np.where(
            sound.reshape(sound.shape + (1,) * (value.ndim - sound.ndim)), value, missing
        )
    rounded = np.empty(shape, target.dtype) if where else target
    store(rounded, np.ascontiguousarray(np.broadcast_to(value, shape)))
    if where:
        target[where] = rounded


def _spread(result: Array, computed: Shape) -> None:
    """Copy the results of broadcast matrices along their axes."""
    copies = np.broadcast_to(part_of(result, map(slice, computed)), result.shape)
    for index in blocks(result.shape, 1 << 16):
        result[index] = copies[index]
