"""Finds a block's parameters among those of other libraries' models, and checks their shapes."""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from sipblas._call import _tensors
from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import Array, Shape


def paths_with(keys: Collection[str], separator: str, forms: Iterable[set[str]]) -> list[str]:
    """The paths that hold all the names of some form, or all but one, which an error then names."""
    found: set[str] = set()
    for names in forms:
        ends, whole = tuple(separator + name for name in names), (separator + key for key in keys)
        held = [key for key in whole if key.endswith(ends)]
        counts = Counter(key[1 : -len(end)] for key in held for end in ends if key.endswith(end))
        found.update(path for path, count in counts.items() if count >= len(names) - 1)
    return sorted(found)


def picked_path(found: list[str], prefix: str) -> str:
    """The Haiku path that is `prefix`, or else the only one that ends with it."""
    wanted = joined("/", prefix)
    matches = [p for p in found if p == wanted] or [p for p in found if p.endswith(f"/{wanted}")]
    if len(matches) > 1:
        raise ValueError(f"prefix must pick one module, but {prefix!r} matches {matches}")
    return matches[0] if matches else wanted


def one_layer(
    arrays: dict[str, Array],
    path: str,
    shapes: Mapping[str, tuple[str, tuple[str, ...]]],
    found: list[str],
    block: int | None,
) -> dict[str, Array]:
    """Haiku's arrays, checked, without the axis that a stack of layers puts first.

    `shapes` has the key of each array, and the names of its axes.
    """
    first = next(iter(arrays))
    stacked = arrays[first].ndim == len(shapes[first][1]) + 1
    if stacked:
        count = len(arrays[first])
        if block is None or not -count <= operator.index(block) < count:
            raise ValueError(
                f"block must pick one of the {count} layers stacked in {path!r}, got {block}"
            )
    elif block is not None:
        raise ValueError(f"block must be None, as {path!r} is not stacked, got {block}")
    sizes: dict[str, int] = {}
    for name, array in arrays.items():
        key, axes = (
            repr(joined("/", path, shapes[name][0])),
            ("layers",) * stacked + shapes[name][1],
        )
        require_shape(key, array.shape, axes, sizes, f"; the prefixes found are {found}")
    return {name: array if block is None else array[block] for name, array in arrays.items()}


def joined(separator: str, *parts: str) -> str:
    """An .npz has "//" before a parameter's name, and a prefix may end in its separator."""
    return separator.join(name for part in parts for name in part.split(separator) if name)


def flattened(
    argument: str, mapping: Any, separator: str, prefix: object, path: str = ""
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each key with a call that gets its value, since an .npz reads a file for that."""
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{argument} must be a mapping, got {type(mapping).__name__}")
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be a string, got {prefix!r}")
    for key in mapping:
        full = joined(separator, path, str(key))
        if "//" not in str(key) and isinstance(mapping[key], Mapping):
            yield from flattened(argument, mapping[key], separator, prefix, full)
        else:
            yield full, partial(mapping.__getitem__, key)


def loaded(
    argument: str, loaders: Mapping[str, Callable[[], Any]], keys: dict[str, str], found: list[str]
) -> dict[str, Array]:
    arrays = {}
    for name, key in keys.items():
        if key not in loaders:
            raise ValueError(f"{argument} has no {key!r}; the prefixes found are {found}")
        value = loaders[key]()
        arrays[name] = as_real_array(key, value.detach() if _tensors.is_tensor(value) else value)
    return arrays


def require_shape(
    name: str, shape: Shape, axes: Sequence[str], sizes: dict[str, int], note: str = ""
) -> None:
    """Each axis must have the length that it had where it was first met. `sizes` keeps those."""
    known = ", ".join(f"{axis} = {sizes[axis]}" for axis in dict.fromkeys(axes) if axis in sizes)
    if len(shape) != len(axes) or any(
        n == 0 or sizes.setdefault(axis, n) != n for axis, n in zip(axes, shape, strict=True)
    ):
        wanted = (
            f"({', '.join(axes)}){known and f' with {known}'}{' and not be empty' * (0 in shape)}"
        )
        raise ValueError(f"{name} must have shape {wanted}, got {shape}{note}")
