"""The lengths that SiP cannot transform. For most of them it would not say so."""

import math
from functools import lru_cache

MOST_POINTS = 2**27
_LARGEST_FACTOR = 199
_LARGEST_RADIX = 47
# Up to these lengths, complex and real, a transform is one kernel's product with a dense matrix.
_LONGEST_DENSE = 256, 1024
# SiP's transposition keeps a quarter of a side in 16 bits.
LONGEST_TRANSPOSED = 2**18


@lru_cache
def _prime_factors(n: int) -> list[int]:
    """In order. The last is all that is left of n, if that has no small factor."""
    factors = [1]
    for prime in range(2, _LARGEST_FACTOR + 1):
        while n % prime == 0:
            n //= prime
            factors.append(prime)
    return factors + [n] * (n > 1)


def table_bytes(n: int) -> int:
    """Enough for a plan's twiddles or matrices."""
    return 2**25 + 32 * n


def read_beyond(lengths: list[int]) -> int:
    """The elements after a complex result that are read, as a kernel loads rows in whole groups."""
    return 8192 - lengths[0] if lengths in ([512], [1024], [2048], [4096]) else 0


def is_one_kernel(chip: str, lengths: list[int]) -> bool:
    """Any other plan for two axes calls CANN's copy with less workspace than that may use."""
    return len(lengths) == 1 or chip.startswith("Ascend950") or {*lengths} <= {32, 64, 128}


def refusal(chip: str, lengths: list[int], real: bool, inverse: bool) -> str | None:
    """The limit that these lengths pass, if any."""
    if math.prod(lengths) > MOST_POINTS:
        return f"a transform has at most 2**27 points, got {math.prod(lengths)}"
    if min(lengths) > 1 and not is_one_kernel(chip, lengths) and max(lengths) > LONGEST_TRANSPOSED:
        return f"an image has sides of at most 2**18, got {max(lengths)}"
    # After SiP 9.1, such a plan calls CANN's copy with too little workspace.
    is_long = min(lengths) > 1 and len(lengths) == 2 and max(lengths) > 32768
    if chip.startswith("Ascend950") and is_long and math.prod(lengths).bit_count() == 1:
        return f"the 950 takes two powers of two only up to 32768, got {max(lengths)}"
    for n in lengths:
        largest = _prime_factors(n)[-1]
        if largest > _LARGEST_FACTOR:
            return f"no prime factor of a length may exceed {_LARGEST_FACTOR}, got {n}"
        # SiP would call CANN's matrix product, which writes past the workspace that it is given.
        if largest > _LARGEST_RADIX and n > _LONGEST_DENSE[real]:
            return f"a length over {_LONGEST_DENSE[real]} has no prime factor over 47, got {n}"
        if not chip.startswith("Ascend950"):
            if largest <= _LARGEST_RADIX and not _has_radices(n // 2 if real and n % 2 == 0 else n):
                return (
                    "a length, or half of an even real one, must be at least 32768 or a prime "
                    f"times two numbers to 128, got {n}"
                )
        elif real:
            if n > 1024 and 7 < largest <= _LARGEST_RADIX:
                return (
                    f"the 950 takes no real length over 1024 whose largest factor is {largest}, "
                    f"got {n}"
                )
            # They would share the tables of 2400 and 4374.
            if n in (2401, 4375) and not inverse:
                return f"the 950 takes no rfft of length {n}"
        # Its inverse by a dense matrix never copies that matrix to the device.
        elif largest > 19 and (inverse or not math.prod(lengths) == n <= 256):
            return f"the 950 takes factors over 19 only in an fft of at most 256 points, got {n}"
    return None


def _has_radices(n: int) -> bool:
    rests = {n // prime for prime in _prime_factors(n)}
    return n >= 32768 or any(r % a == 0 and r <= 128 * a for r in rests for a in range(1, 129))
