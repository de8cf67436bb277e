"""The host's side of a call from JAX: arrays in, and blocks whose weights are packed once."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sipblas._blocks._block import storage_type
from sipblas._blocks._checksums import checksums
from sipblas._blocks._ranks import RankError
from sipblas._blocks._workspace import shared_workspace
from sipblas._blocks.sharded._session import leader_for
from sipblas._call._dtypes import BFLOAT16, Array, DType
from sipblas._dropin import _events
from sipblas._dropin.jax._kinds import Kind

# AlphaFold 2's trunk has about 90 million. It visits its blocks in a cycle, so a cache that is
# a little too small would never hit.
MOST_PARAMETERS = 2**27
# A tiny block is mostly overhead, so it counts as this many parameters.
_LEAST_CHARGE = 2**14
_ALL_THREADS = 0


class Step(NamedTuple):
    """One block of a stack. The numbers are those of the stack's arrays."""

    kind: Kind
    options: Mapping[str, str]
    parameters: Mapping[str, int]
    operands: Sequence[int]
    target: int


def loaded(kind: Kind, options: Mapping[str, str], params: Mapping[str, Array]) -> Any:
    return kind.load({"block": params}, "block", **options)


def completed(operands: Sequence[Any]) -> list[Any]:
    """A block that ignores its mask is given none."""
    return [*operands, None][: max(len(operands), 2)]


def check_masks(warn: Callable[[], None], _context: Any, out: Any, masks: list[Any]) -> None:
    """Write to `out` whether they are all 0 and 1."""
    are_binary = all(((mask == 0) | (mask == 1)).all() for mask in map(np.asarray, masks))
    np.asarray(out[0])[...] = are_binary
    if not are_binary:
        warn()


def _name_the_rank(_: Any, error: BaseException | None, __: Any) -> None:
    """JAX passes on only the text of an exception, and not its cause."""
    if error is not None and isinstance(error.__cause__, RankError):
        raise error.__cause__


class Host:
    """Keeps the blocks that were used last. XLA reuses memory, so they are known by content.

    The arrays of a call are XLA's own buffers, which are valid only until it returns.
    """

    def __init__(self) -> None:
        self._blocks: OrderedDict[Any, tuple[Any, int]] = OrderedDict()
        self._parameters = 0
        self._lock = threading.Lock()

    def run(
        self,
        kind: Kind,
        options: Mapping[str, str],
        _context: Any,
        out: list[Any],
        params: Mapping[str, Any],
        operands: list[Any],
    ) -> None:
        result, arrays = np.asarray(out[0]), list(map(np.asarray, operands))
        block = self.block(kind, options, params, storage_type(arrays[0].dtype, result.dtype))
        with _events.running(block._title):
            block._evaluate(*completed(arrays), out=result, dtype=result.dtype)

    def run_stack(
        self, name: str, steps: list[Step], updated: list[int], _context: Any, out: Any, given: Any
    ) -> None:
        """`out` gets the last values of the arrays with the numbers in `updated`."""
        with shared_workspace(), _events.running(name) as run, ExitStack() as sharing:
            arrays = list(map(np.asarray, given))
            for number, result in zip(updated, map(np.asarray, out), strict=True):
                result[...], arrays[number] = arrays[number], result
            sharing.push(_name_the_rank)
            calls = [self._prepared(step, arrays) for step in steps]
            shapes = (arrays[step.operands[0]].shape for step in steps)
            blocks = (block for block, *_ in calls)
            if leader := sharing.enter_context(leader_for(zip(blocks, shapes, strict=True))):
                run.ranks = leader.ranks.size
            for done, (step, (block, whole, storage)) in enumerate(
                zip(steps, calls, strict=True), 1
            ):
                operands = completed([arrays[number] for number in step.operands])
                if leader is None:
                    block._add(operands, arrays[step.target], storage, _ALL_THREADS)
                else:
                    leader.add(block, whole, operands, arrays[step.target], storage)
                _events.listener.advanced(name, done, len(steps))

    def _prepared(self, step: Step, arrays: list[Array]) -> tuple[Any, Callable[[], Any], DType]:
        storage = storage_type(arrays[step.operands[0]].dtype, arrays[step.target].dtype)
        params = {key: arrays[number] for key, number in step.parameters.items()}
        block = self.block(step.kind, step.options, params, storage)
        return block, partial(loaded, step.kind, step.options, params), storage

    def block(
        self, kind: Kind, options: Mapping[str, str], given: Mapping[str, Any], storage: DType
    ) -> Any:
        params = {name: np.ascontiguousarray(each) for name, each in given.items()}
        key = kind.load, *options.items(), storage, fingerprint(params)
        with self._lock:
            if key not in self._blocks:
                size = max(sum(array.size for array in params.values()), _LEAST_CHARGE)
                block = loaded(kind, options, params)
                block._keep_only_packed(storage == BFLOAT16, _ALL_THREADS)
                self._blocks[key] = block, size
                self._parameters += size
            self._blocks.move_to_end(key)
            block, _ = self._blocks[key]
            while self._parameters > MOST_PARAMETERS:
                self._parameters -= self._blocks.popitem(last=False)[1][1]
        return block


def fingerprint(arrays: Mapping[str, Array]) -> Hashable:
    sums = checksums([(each.ctypes.data, each.nbytes) for each in arrays.values()], _ALL_THREADS)
    return *sums, *((name, array.dtype, array.shape) for name, array in arrays.items())
