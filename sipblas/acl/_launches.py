"""Queues a checked product, in as many of SiP's calls as its size needs."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from sipblas._call._dtypes import COMPLEX32
from sipblas.acl import _binding
from sipblas.acl._array import DeviceArray
from sipblas.acl._handles import current
from sipblas.acl._queue import PlanKey

# SiP's kernels count real numbers in 32 bits.
MOST_ELEMENTS = 2**30
MOST_GEMMS = 26208
MOST_GEMVS = 314496
# Tensors start on 32-byte boundaries, and the smallest item takes 4 bytes.
ITEMS_TO_ALIGN = 8
# A plan's rows only set how many matrices a core takes at once. Where that count is 4k + 1, the
# complex32 GEMV overruns a buffer on the chip (PrepareRealImagForHalf), so we plan for more rows.
_SAFE_ROWS = {1: 2, 11: 12, 16: 18, 17: 18, **dict.fromkeys(range(27, 32), 32)}


@dataclass
class Launch:
    """A product over independent items, which lie one after another in every operand."""

    items: int
    most_items: int
    # Takes the plan, or without one the stream; then `arguments`, a count of items, and their
    # addresses.
    call: Callable[..., None]
    arguments: tuple[int, ...]
    plan: PlanKey | None = None

    def queue(self, inputs: list[DeviceArray], out: DeviceArray) -> None:
        if out.size == 0:
            return
        context, queue = current()
        reads, target = [array._lease.block for array in inputs], out._lease.block
        with context.entered():
            context.limit_markers()
            if inputs[0].size == 0:
                with context.queueing(queue, [], target):
                    return _binding.queue_zeros(queue.handle, target.address, out.nbytes)
            handle = queue.handle if self.plan is None else context.plan(queue, self.plan)
            # SiP promises nothing in place.
            spare = context.allocate(out.nbytes, queue) if target in reads else None
            written = spare.block if spare else target
            operands = list(zip([*inputs, out], [*reads, written], strict=True))
            with context.queueing(queue, reads, written):
                for first, count in self._pieces():
                    starts = (b.address + a.nbytes // self.items * first for a, b in operands)
                    self.call(handle, *self.arguments, count, *starts)
            if spare:
                with context.queueing(queue, [written], target):
                    _binding.queue_copy(queue.handle, target.address, written.address, out.nbytes)

    def _pieces(self) -> list[tuple[int, int]]:
        """Even pieces, since SiP's smallest batches are its least tested."""
        if self.items <= self.most_items:
            return [(0, self.items)]
        groups = -(-self.items // ITEMS_TO_ALIGN)
        pieces = -(-groups // (self.most_items // ITEMS_TO_ALIGN))
        step = -(-groups // pieces) * ITEMS_TO_ALIGN
        return [(first, min(step, self.items - first)) for first in range(0, self.items, step)]


def mul(x: DeviceArray, y: DeviceArray) -> Launch:
    return Launch(x.size, MOST_ELEMENTS, _binding.mul, (x.dtype == COMPLEX32,))


def colwise_mul(mat: DeviceArray, vec: DeviceArray) -> Launch:
    n, plan = mat.shape[-1], (_binding.plan_colwise_mul, ())
    return Launch(vec.size, MOST_ELEMENTS // max(n, 1), _binding.colwise_mul, (n,), plan)


def gemm(a: DeviceArray, b: DeviceArray) -> Launch:
    half, (m, k), n = a.dtype == COMPLEX32, a.shape[-2:], b.shape[-1]
    plan = _binding.plan_gemm, (half,)
    return Launch(math.prod(a.shape[:-2]), MOST_GEMMS, _binding.gemm, (half, m, n, k), plan)


def gemv(a: DeviceArray, x: DeviceArray, trans: int) -> Launch:
    half, (m, n) = a.dtype == COMPLEX32, a.shape[-2:]
    plan = _binding.plan_gemv, (half, trans, _SAFE_ROWS.get(m, m) if half and not trans else m)
    return Launch(math.prod(a.shape[:-2]), MOST_GEMVS, _binding.gemv, (half, trans, m, n), plan)
