"""The rule by which a trial on a small input vouches for a large one.

The model's code is traced at the call's own lengths, which takes no arithmetic. That gives a graph:
the steps that ran, and whose results each one read, with the turns of a loop counted once. A trial
vouches only for lengths that give the same graph as its own.
"""

from collections.abc import Callable, Hashable

Lengths = tuple[int, ...]


def for_trial(real: Lengths, short: Lengths, graph: Callable[[Lengths], Hashable]) -> Lengths:
    """Short lengths at which the code does what it does at the real ones, or at worst those."""
    wanted = graph(real)
    if graph(short) == wanted:
        return short
    found = real
    for axis, length in enumerate(real):
        # A loop over chunks of a power of two then has the remainder that it had.
        steps = [1 << power for power in range(2, length.bit_length() - 1)]
        for candidate in dict.fromkeys([short[axis], *(step + length % step for step in steps)]):
            shorter = (*found[:axis], candidate, *found[axis + 1 :])
            if candidate < length and graph(shorter) == wanted:
                found = shorter
                break
    return found
