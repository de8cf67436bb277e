"""Queues a checked operation, in as many of SiP's calls as its size needs."""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from sipblas._call._dtypes import COMPLEX32
from sipblas.acl import _binding
from sipblas.acl._array import DeviceArray
from sipblas.acl._handles import current
from sipblas.acl._lengths import table_bytes
from sipblas.acl._queue import Recipe

# SiP's kernels count real numbers in 32 bits.
MOST_ELEMENTS = 2**30
MOST_GEMMS = 26208
MOST_GEMVS = 314496
MOST_SIGNALS = 768
# A transform's workspace grows with its batch. Past so many points, the kernel for images also
# starts a second round, whose staging may overwrite what a cube core is still loading.
MOST_TRANSFORMED = 500 * 8192
# The smallest chips have these. Where a kernel deals out its batch, it makes no more shares.
_CUBE_CORES, _VECTOR_CORES = 20, 40
# In a round of GEMM, each vector core takes at most this many bytes of b.
_ROUND_BYTES = 48128
# Tensors start on 32-byte boundaries, and the smallest item takes 4 bytes.
ITEMS_TO_ALIGN = 8
# A plan's rows only set how many matrices a core takes at once. For some counts the complex32 GEMV
# overruns a buffer on the chip, so we plan for more rows. The second table is for "T" and "C".
_SAFE_ROWS = (
    {1: 2, 11: 12, 16: 18, 17: 18, **dict.fromkeys(range(27, 32), 32)},
    {5: 6, 19: 21, 25: 32, 29: 32},
)


@dataclass
class Launch:
    """Work on independent items, which lie one after another in every operand."""

    items: int
    most_items: int
    # It takes the plan, or else the stream and any workspace; then `arguments`, a count of items,
    # and their addresses.
    call: Callable[..., None]
    arguments: tuple[int, ...]
    # It takes a count of items.
    plan: Callable[[int], Recipe] | None = None
    workspace: Callable[[], int] | None = None
    # Whether SiP's documented batches start at 2.
    needs_two: bool = False
    # Whether each call reads the last input from its start, and so takes `most_items` if it can.
    shares_last: bool = False
    # Whether its cores wait for each other. Two such kernels on two streams may deadlock.
    has_barrier: bool = False

    @property
    def can_be_split(self) -> bool:
        """A piece is whole groups of aligned items, and a last item joins the group before it."""
        fewest = max(self.items, 2 * self.needs_two)
        return self.most_items >= min(fewest, ITEMS_TO_ALIGN + self.needs_two)

    def queue(self, inputs: list[DeviceArray], out: DeviceArray) -> DeviceArray:
        if out.size == 0:
            return out
        context, queue = current()
        reads, target = [array._lease.buffer for array in inputs], out._lease.buffer
        steps = [array.nbytes // self.items for array in (*inputs, out)]
        steps[-2] *= not self.shares_last
        pieces = self._pieces()
        with context.entered():
            context.limit_markers()
            if inputs[0].size == 0:
                with context.queueing(queue, [], target):
                    _binding.queue_zeros(queue.handle, target.address, out.nbytes)
                return out
            # A lone item is computed twice. SiP also promises nothing in place.
            doubles = self.needs_two and self.items == 1
            pairs = [context.allocate(2 * step, queue) for step in steps[:-1] if doubles]
            needs_spare = doubles or any(map(target.overlaps, reads))
            spare = context.allocate(out.nbytes << doubles, queue) if needs_spare else None
            for i, pair in enumerate(pairs):
                twice = [(0, 0, steps[i]), (steps[i], 0, steps[i])]
                context.copy(queue, pair.buffer, reads[i], twice)
                reads[i] = pair.buffer
            # Nothing may wait between here and the launch, or another thread could take the plans.
            recipes = {count: self.plan(count) for _, count in pieces} if self.plan else {}
            plans, workspace = context.prepare(queue, recipes, self.workspace)
            written = spare.buffer if spare else target
            unplanned = (queue.handle, workspace.buffer.address) if workspace else (queue.handle,)
            scratch = [workspace.buffer] if workspace else []
            with ExitStack() as stack:
                for each in scratch + [context.all_cores] * self.has_barrier:
                    stack.enter_context(context.queueing(queue, [], each))
                stack.enter_context(context.queueing(queue, reads, written))
                for first, count in pieces:
                    buffers = zip([*reads, written], steps, strict=True)
                    starts = (buffer.address + step * first for buffer, step in buffers)
                    handles = (plans[count],) if plans else unplanned
                    self.call(*handles, *self.arguments, count, *starts)
            if spare:
                context.copy(queue, target, written, [(0, 0, out.nbytes)])
        return out

    def _pieces(self) -> list[tuple[int, int]]:
        """Even pieces where they may be, since SiP's smallest batches are its least tested."""
        if self.items <= self.most_items:
            return [(0, max(self.items, 2 * self.needs_two))]
        groups = -(-self.items // ITEMS_TO_ALIGN)
        number = -(-groups // (self.most_items // ITEMS_TO_ALIGN))
        step = self.most_items if self.shares_last else -(-groups // number) * ITEMS_TO_ALIGN
        pieces = [(first, min(step, self.items - first)) for first in range(0, self.items, step)]
        if self.needs_two and pieces[-1][1] == 1:
            pieces[-1] = self.items - 1 - ITEMS_TO_ALIGN, 1 + ITEMS_TO_ALIGN
        return pieces


def _blas(*arguments: int | str) -> Callable[[int], Recipe]:
    return lambda count: Recipe(_binding.plan_product, arguments)


def _cores() -> tuple[int, int]:
    """The cube and the vector cores that this thread may use now."""
    with current()[0].entered():
        cubes = _binding.cores(_binding.CUBE_CORES, _CUBE_CORES)
        return cubes, _binding.cores(_binding.VECTOR_CORES, _VECTOR_CORES)


def mul(x: DeviceArray, y: DeviceArray) -> Launch:
    return Launch(x.size, MOST_ELEMENTS, _binding.mul, (x.dtype == COMPLEX32,))


def mul_cyclic(x: DeviceArray, table: DeviceArray) -> Launch:
    return Launch(x.size, table.size, _binding.mul, (False,), shares_last=True)


def colwise_mul(mat: DeviceArray, vec: DeviceArray) -> Launch:
    n, plan = mat.shape[-1], _blas("colwise_mul")
    most, (cubes, vectors) = MOST_ELEMENTS // max(n, 1), _cores()
    # There is a share for each vector core, but only two are computed for each cube core.
    if 2 * cubes < min(vectors, _VECTOR_CORES):
        most = min(most, 2 * cubes)
    return Launch(vec.size, most, _binding.colwise_mul, (n,), plan)


def gemm(a: DeviceArray, b: DeviceArray) -> Launch:
    half, (m, k), n = a.dtype == COMPLEX32, a.shape[-2:], b.shape[-1]
    count, plan = math.prod(a.shape[:-2]), _blas("gemm", half)
    # A second round leaves signals between the cores unread, which may mislead the next launch.
    most = min(MOST_GEMMS, 2 * _cores()[0] * (_ROUND_BYTES // max(k * n * b.dtype.itemsize, 1)))
    return Launch(count, most, _binding.gemm, (half, m, n, k), plan, needs_two=True)


def gemv(a: DeviceArray, x: DeviceArray, trans: int) -> Launch:
    half, (m, n), count = a.dtype == COMPLEX32, a.shape[-2:], math.prod(a.shape[:-2])
    plan = _blas("gemv", half, trans, _SAFE_ROWS[trans > 0].get(m, m) if half else m)
    # There are always 40 shares, and one is computed for each vector core.
    most = vectors if (vectors := _cores()[1]) < _VECTOR_CORES else MOST_GEMVS
    return Launch(count, most, _binding.gemv, (half, trans, m, n), plan, needs_two=True)


def transform(kind: int, inverse: bool, batch: int, *lengths: int) -> Launch:
    def plan(count: int) -> Recipe:
        tables = sum(map(table_bytes, lengths))
        return Recipe(_binding.plan_transform, (kind, inverse, count, *lengths), tables)

    most = max(MOST_TRANSFORMED // math.prod(lengths), ITEMS_TO_ALIGN)
    arguments = kind, *(0, *lengths)[-2:]
    return Launch(batch, most, _binding.transform, arguments, plan, has_barrier=True)


def convolve(x: DeviceArray, h: DeviceArray) -> DeviceArray:
    n = x.shape[-1]
    call = _binding.convolve, (x.dtype == COMPLEX32, n, h.size)
    workspace = partial(_binding.convolve_workspace_size, n, h.size)
    launch = Launch(x.size // n, MOST_SIGNALS, *call, workspace=workspace, shares_last=True)
    return launch.queue([x, h], DeviceArray(x.shape, x.dtype))


def transpose(x: DeviceArray) -> Launch:
    batch, rows, cols = x.shape
    most = max(MOST_ELEMENTS // (rows * cols), ITEMS_TO_ALIGN)
    workspace = _binding.transpose_workspace_size
    return Launch(batch, most, _binding.transpose, (rows, cols), workspace=workspace)
