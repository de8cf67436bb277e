"""Keeps the tables of recent transforms.

Programs use a few long lengths or dozens of short ones, so the bound is on their sum. No lock is
taken, which makes a cache safe in threads and across a fork.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

_Table = TypeVar("_Table")

# Each point of a table takes 8 bytes, and a short table counts as one of the least length.
_MOST_POINTS, _LEAST_POINTS = 1 << 22, 1 << 12


def kept(points: Callable[..., int]) -> Callable[[Callable[..., _Table]], Callable[..., _Table]]:
    """`points` gives the size of the table for the same arguments. The oldest tables go first.

    Keywords only say how a table is made.
    """

    def decorate(make: Callable[..., _Table]) -> Callable[..., _Table]:
        tables: dict[tuple[Any, ...], _Table] = {}

        @wraps(make)
        def look_up(*key: Any, **how: Any) -> _Table:
            table = tables.get(key)
            if table is None:
                table = make(*key, **how)
                if points(*key) > _MOST_POINTS:
                    return table
                tables[key], left = table, _MOST_POINTS
                for each in reversed(tables.copy()):
                    left -= max(points(*each), _LEAST_POINTS)
                    if left < 0:
                        tables.pop(each, None)
            return table

        return look_up

    return decorate
