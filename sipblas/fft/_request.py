"""What a caller asks of a transform, once it is checked."""

import math
from typing import Any, NamedTuple

from sipblas._call._arguments import as_array, as_flag, as_index
from sipblas._call._axes import as_axes, as_axis, as_integers
from sipblas._call._convert import converted
from sipblas._call._dtypes import COMPLEX64, COMPLEX128, Array, Shape, promote


class Request(NamedTuple):
    axes: list[int]
    lengths: list[int]  # of the signal; a real one's spectrum is shorter
    inverse: bool
    scale: float
    real: bool = False
    window: Array | None = None
    shift: bool = False

    def result_shape(self, shape: Shape) -> Shape:
        result = list(shape)
        for axis, n in zip(self.axes, self.lengths, strict=True):
            result[axis] = n // 2 + 1 if self.real and not self.inverse else n
        return tuple(result)


def length(given: Any, default: int, name: str = "n") -> int:
    n = default if given is None else as_index(name, given)
    if n < 1:
        source = ", from the shape of x" * (given is None)
        raise ValueError(f"{name} must be at least 1, got {n}{source}")
    return n


def axes_and_lengths(s: Any, axes: Any, shape: Shape) -> tuple[list[int], list[int]]:
    sizes = None if s is None else as_integers("s", s)
    if axes is None:
        axes = range(-len(shape if sizes is None else sizes), 0)
    found = as_axes(axes, len(shape), "axes")
    if sizes is None:
        sizes = [-1] * len(found)
    if len(sizes) != len(found):
        raise ValueError(f"s must have a length for each of the axes {axes}, got {s}")
    pairs = zip(sizes, found, strict=True)
    return found, [length(None if n == -1 else n, shape[axis], "s") for n, axis in pairs]


def scale(norm: Any, lengths: list[int], inverse: bool) -> float:
    if norm is None:
        norm = "backward"
    if not isinstance(norm, str) or norm not in ("backward", "ortho", "forward"):
        raise ValueError(f'norm must be "backward", "ortho", "forward" or None, got {norm!r}')
    points = math.prod(map(float, lengths))
    if norm == "ortho":
        return 1 / math.sqrt(points)
    return 1 / points if inverse == (norm == "backward") else 1


def one_axis(
    name: str,
    shape: Shape,
    plan: None,
    n: Any,
    axis: Any,
    norm: Any,
    window: Any = None,
    shift: Any = False,
) -> Request:
    _refuse_plan(plan)
    inverse = name[0] == "i"
    axis = as_axis(axis, len(shape))
    points = shape[axis]
    lengths = [length(n, 2 * (points - 1) if name == "irfft" else points)]
    if window is not None:
        window = as_array("window", window)
        if window.shape != (points,):
            raise ValueError(
                f"window must have shape ({points},), as x has along axis {axis}, "
                f"got {window.shape}"
            )
        # A copy, as `out` may overlap it.
        exact = promote(COMPLEX64, window.dtype) == COMPLEX64
        window = converted(window, COMPLEX64 if exact else COMPLEX128)
    factor = scale(norm, lengths, inverse)
    return Request([axis], lengths, inverse, factor, "r" in name, window, as_flag("shift", shift))


def several_axes(name: str, shape: Shape, plan: None, s: Any, axes: Any, norm: Any) -> Request:
    _refuse_plan(plan)
    inverse, (axes, lengths) = name[0] == "i", axes_and_lengths(s, axes, shape)
    return Request(axes, lengths, inverse, scale(norm, lengths, inverse))


def _refuse_plan(plan: None) -> None:
    if plan is not None:
        raise NotImplementedError("plan is not supported: plans are made and kept as needed")
