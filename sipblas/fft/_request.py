"""What a caller asks of a transform, once it is checked."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from sipblas._call._arguments import as_array, as_flag, as_index
from sipblas._call._axes import as_axes, as_axis, as_integers, collapsed
from sipblas._call._checks import one_of
from sipblas._call._convert import converted
from sipblas._call._dtypes import COMPLEX64, COMPLEX128, Array, Shape, is_double
from sipblas._call._scipy_signal import named_window
from sipblas._call._slices import blocks, part_of
from sipblas.fft._plans import PIECE

_MOST_POINTS, _LONGEST_WINDOW = 1 << 32, 1 << 27
_NORMS = "backward", "ortho", "forward", None


class Request(NamedTuple):
    axes: list[int]
    lengths: list[int]  # of the signal; a real one's spectrum is shorter
    inverse: bool
    norm: str | None
    real: bool = False
    window: Array | None = None
    shift: bool = False

    @property
    def scale(self) -> float:
        if (self.norm or "backward") == ("forward" if self.inverse else "backward"):
            return 1
        points = math.prod(map(float, self.lengths))
        return 1 / (math.sqrt(points) if self.norm == "ortho" else points)

    def pieces(self, x: Array, out: Array, points: int = PIECE) -> Iterator[tuple[Array, Array]]:
        """Yield whole transforms, about so many points at a time, with the x that they use."""
        for index in blocks(collapsed(out.shape, self.axes), points // math.prod(self.lengths)):
            read, written = list(index), list(index)
            for axis, n in zip(self.axes, self.lengths, strict=True):
                read[axis] = slice(None if self.shift and self.inverse else n)
                written[axis] = slice(None)
            yield part_of(x, read), part_of(out, written)

    def result_shape(self, shape: Shape) -> Shape:
        result = list(shape)
        for axis, n in zip(self.axes, self.lengths, strict=True):
            result[axis] = n // 2 + 1 if self.real and not self.inverse else n
        return tuple(result)


def length(given: Any, default: int, name: str = "n") -> int:
    n = default if given is None else as_index(name, given)
    if not 1 <= n <= _MOST_POINTS:
        source = ", from the shape of x" * (given is None)
        limit = "at least 1" if n < 1 else "at most 2**32"
        raise ValueError(f"{name} must be {limit}, got {n}{source}")
    return n


def one_axis(
    name: str, shape: Shape, n: Any, axis: Any, norm: Any, window: Any = None, shift: Any = False
) -> Request:
    inverse = name[0] == "i"
    axis = as_axis(axis, len(shape))
    points = shape[axis]
    lengths = [length(n, 2 * (points - 1) if name == "irfft" else points)]
    if window is not None and points > _LONGEST_WINDOW:
        raise ValueError(f"window must have at most 2**27 points, got {points}")
    if isinstance(window, float):
        window = "kaiser", window
    if isinstance(window, tuple | str) and isinstance(window[0] if window else "", str):
        window = named_window(window, points, periodic=True)
    if window is not None:
        window = as_array("window", window)
        if window.shape != (points,):
            raise ValueError(
                f"window must have shape ({points},), as x has along axis {axis}, "
                f"got {window.shape}"
            )
        # The window is copied, as `out` may overlap it.
        window = converted(window, COMPLEX128 if is_double(window.dtype) else COMPLEX64)
    shift, norm = as_flag("shift", shift), one_of("norm", norm, _NORMS)
    return Request([axis], lengths, inverse, norm, "r" in name, window, shift)


def several_axes(name: str, shape: Shape, s: Any, axes: Any, norm: Any) -> Request:
    sizes = None if s is None else as_integers("s", s)
    if axes is None:
        axes = range(-len(shape if sizes is None else sizes), 0)
    found = as_axes(axes, len(shape), "axes")
    if sizes is None:
        sizes = [-1] * len(found)
    if len(sizes) != len(found):
        raise ValueError(f"s must have a length for each of the axes {axes}, got {s}")
    pairs = zip(sizes, found, strict=True)
    lengths = [length(None if n == -1 else n, shape[axis], "s") for n, axis in pairs]
    return Request(found, lengths, name[0] == "i", one_of("norm", norm, _NORMS))


def refuse_plan(plan: None) -> None:
    if plan is not None:
        raise NotImplementedError("plan is not supported: plans are made and kept as needed")
