"""How a transform is factored, by a model of its cost, and the tables that it then needs.

The choice depends on shapes alone, so neither strides nor threads change a bit of a result.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.fft import next_fast_len

from sipblas._call._arrays import empty
from sipblas._call._dtypes import COMPLEX64, FLOAT32, Array
from sipblas.fft._cache import kept
from sipblas.fft._loop import LANES, LARGEST_RADIX, Plan

LONGEST = 1 << 27
# A longer transform makes its twiddles as it goes.
LONGEST_TABLED = 1 << 16

# The transforms' tuning. The cycles are estimates. On a Zen 3, other plans than they choose were no
# faster for 64 to 4096 points, for 65536, or for Bluestein's 839.
# A pass takes these for each point of a group of lanes, by its radix. An odd one has a formula.
_PASS_CYCLES = {2: 2.5, 4: 3.2, 8: 4.1, 16: 5.3}
_ODD_PASS_CYCLES, _ODD_RADIX_CYCLES = 1.2, 0.55
# Such a point takes these to move in and out, with a transposition or without; to pass between the
# stages of a split transform; and for a convolution's product.
_ROW_CYCLES, _COLUMN_CYCLES, _MIDDLE_CYCLES, _PRODUCT_CYCLES = 12, 8, 10, 4
# Each stage of a group takes the first, and each scattered point of a split transform the second.
_STAGE_CYCLES, _GATHER_CYCLES = 100, 2
# In a larger batch, the idle lanes of the last group hardly count.
FULL_BATCH = 4 * LANES
# A thread converts so many points at once, or holds them between two axes.
PIECE = 1 << 17
# A group of lanes near this size crowds the L2 cache, and a larger one takes too much scratch.
_GROUP_BYTES = 1 << 20


class Choice(NamedTuple):
    cycles: float  # of one transform or convolution
    lengths: tuple[int, ...]  # of its one or two stages


def roots(turns: Array, n: int) -> Array:
    """exp(-2 pi i turns / n) in double precision. Those on the axes are exact."""
    values: Array = np.exp(-2j * np.pi / n * (turns % n).astype(complex)).round(15)
    return values


def _outer(a: Array, b: Array) -> Array:
    """A ufunc that casts or broadcasts needs a buffer, and crashes if there is no room for one."""
    products: Array = a[..., None] @ b[..., None, :]
    return products


def radices(n: int) -> list[int] | None:
    """Return them in the order of the passes, or None if a factor is too large.

    The last has no twiddles, so it is a large one. Only that one may be 16: earlier, so many points
    a power of two apart would share the sets of the L1 cache.
    """
    twos = (n & -n).bit_length() - 1
    found, n = [8] * (twos // 3), n >> twos
    if twos % 3 == 1 and found:
        found[-1] = 16
    elif twos % 3:
        found.append(1 << twos % 3)
    for radix in range(3, LARGEST_RADIX + 1, 2):
        while n % radix == 0:
            found.append(radix)
            n //= radix
    return sorted(found, key=lambda radix: (radix == 16, radix)) if n == 1 else None


def _stage_cycles(n: int, ways: int, ends: float) -> float:
    each = radices(n) or ()
    passes = sum(_PASS_CYCLES.get(r, _ODD_PASS_CYCLES + _ODD_RADIX_CYCLES * r) for r in each)
    slowdown = 1 + 8 * LANES * n / _GROUP_BYTES
    return n * (ways * passes + ends) * slowdown + ways * _STAGE_CYCLES


@lru_cache(1024)
def choose(n: int, batch: int, last_axis: bool, convolves: bool = False) -> Choice | None:
    """`batch` is at most `FULL_BATCH`. Return None if `n` has a large prime factor."""
    if radices(n) is None:
        return None
    choices, ways, product = [], 1 + convolves, convolves * _PRODUCT_CYCLES
    if 8 * LANES * n <= _GROUP_BYTES:
        cycles = _stage_cycles(n, ways, product + (_ROW_CYCLES if last_axis else _COLUMN_CYCLES))
        choices.append(Choice(cycles * -(-batch // LANES) / batch, (n,)))
    small = [divisor for divisor in range(2, math.isqrt(n) + 1) if n % divisor == 0]
    for rows in [*small, *(n // divisor for divisor in small)]:
        columns, ends = n // rows, _COLUMN_CYCLES / 2
        cycles = -(-columns // LANES) * _stage_cycles(rows, ways, ways * (ends + _MIDDLE_CYCLES))
        cycles += -(-rows // LANES) * _stage_cycles(columns, ways, 2 * product or ends)
        choices.append(Choice(cycles + (0 if last_axis else _GATHER_CYCLES * n), (rows, columns)))
    return min(choices)


def quick_lengths(least: int, most: int) -> list[int]:
    """Return the lengths that are worth trying where any would serve."""
    lengths = (odd << twos for odd in (1, 3, 5, 7, 9) for twos in range(most.bit_length()))
    return [n for n in {next_fast_len(least), *lengths} if least <= n <= most]


def _stage(n: int) -> tuple[list[tuple[Array, Array]], Array]:
    """Return the roots and twiddles of each pass, and the index at which each frequency ends up."""
    passes, order, size = [], np.zeros(1, np.int32), n
    for radix in radices(n) or ():
        m, digits = size // radix, np.arange(radix, dtype=np.int32)
        twiddles = roots(_outer(np.arange(m), digits[1:]), size)
        passes.append((roots(digits, radix).astype(COMPLEX64), twiddles.astype(COMPLEX64)))
        order, size = np.concatenate([order + m * j for j in range(radix)]), m
    return passes, order


@kept(lambda choice: min(math.prod(choice.lengths), LONGEST_TABLED))
def plan_for(choice: Choice) -> Plan:
    twiddles = _twiddles(*choice.lengths) if len(choice.lengths) == 2 else None
    return Plan([_stage(n) for n in choice.lengths], twiddles, choice.cycles)


def _twiddles(rows: int, columns: int) -> Array:
    n, each_row, starts = rows * columns, np.arange(rows), np.arange(0, columns, LANES)
    if n > LONGEST_TABLED:
        values = roots(np.arange(len(starts) * LANES), n).reshape(-1, LANES)
        return np.stack([values.real, values.imag], 1)
    # A product of two roots from small tables is far quicker than an exponential.
    of_group, of_lane = (roots(_outer(each_row, at), n) for at in (starts, np.arange(LANES)))
    values = _outer(of_group, of_lane).round(15).swapaxes(0, 1)
    # Only a large array is aligned.
    twiddles = empty((max(2 * values.size, 1024),), FLOAT32)[: 2 * values.size]
    np.stack([values.real, values.imag], 2, out=twiddles.reshape(-1, rows, 2, LANES))
    return twiddles
