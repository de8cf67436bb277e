"""The ways in which a module may compute a layer of a diffusion transformer."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from sipblas._call._tensors import to_array
from sipblas._dropin import _events
from sipblas._dropin.torch import _operator
from sipblas._dropin.torch._describe import Departure
from sipblas._dropin.torch._follow import Wanted
from sipblas._dropin.torch._formulas import in_windows
from sipblas._dropin.torch._kind import Kind, is_floats, require_binary

# A trial has so many tokens, or whole windows. Then some windows reach neither end of the atoms.
_TOKENS, _WINDOWS = 5, 6
# bfloat16 holds the whole numbers below this.
_EXACT = 256


class Shaping(NamedTuple):
    """The shapes of a call, but for its length. The first four are the operands' batch axes."""

    batch: tuple[int, ...] = (1,)
    condition: tuple[int, ...] = (1,)
    pair: tuple[int, ...] = (1,)
    mask: tuple[int, ...] = (1,)
    # Each window has so many queries and keys.
    window: tuple[int, int] | None = None
    # Boltz cuts the atoms of all samples into one batch of windows, whose keys a function gathers.
    is_cut: bool = False


class LayerKind(Kind):
    """Its one length counts tokens, atoms or windows."""

    shaping = Shaping()
    has_operator = False

    def shaped(self, shaping: Shaping) -> "LayerKind":
        kind = copy.copy(self)
        kind.shaping = shaping
        return kind

    def lengths(self, x: Any) -> Any:
        return (x.shape[0 if self.shaping.is_cut else -2],)

    def short(self, rank: int) -> tuple[int, ...]:
        if self.shaping.window is None:
            return (_TOKENS,)
        return (_WINDOWS if self.shaping.is_cut else _WINDOWS * self.shaping.window[0] + 3,)

    def sample(
        self, generator: torch.Generator | None, weights: Sequence[Any], lengths: Sequence[int]
    ) -> tuple[Any, ...]:
        samples = super().sample(generator, weights, lengths)
        gather = (lambda x: _gathered(x, 1, self.shaping.window)) if self.shaping.is_cut else None
        return tuple(
            gather if r == "gather" else t for r, t in zip(self.roles, samples, strict=True)
        )

    def formula(self, weights: Sequence[Any], *operands: Any) -> Any:
        x, mask, pair, s = self._ordered(operands)
        lines = 1 if self.shaping.is_cut else math.prod(self.shaping.batch)
        arranged = (
            x.reshape(lines, -1, x.shape[-1]),
            _by_line(mask, x, lines),
            _by_window(pair, self._window(x), self._windows(x, lines)),
            s.reshape(-1, x.numel() // x.shape[-1] // lines, s.shape[-1]),
        )
        return _operator.formula(*self._described(weights), *arranged).reshape(x.shape)

    def operator(self, weights: Sequence[Any], dtype: torch.dtype, *operands: Any) -> Any:
        with torch.no_grad(), _events.running(self.block):
            return self.record(_AtOnce(), weights, dtype, *operands)

    def record(self, tape: Any, weights: Sequence[Any], dtype: torch.dtype, *operands: Any) -> Any:
        x, mask, pair, s = self._ordered(operands)
        window, autocast = self._window(x), torch.is_autocast_enabled("cpu")
        rounded = torch.get_autocast_dtype("cpu") if autocast else x.dtype
        bfloat16 = rounded == torch.bfloat16
        # Only the values that the function gathers show where one sample ends.
        lines = math.prod(self.shaping.batch)
        if self.shaping.is_cut:
            gather = operands[self.roles.index("gather")]
            probes = [
                tape.call(_probe, (*x.shape[:2], c), like=((*x.shape[:2], c), torch.float32))
                for c in (x.shape[2], 1)
            ]
            lines = tape.guard(_lines, window, probes, tape.rational(gather, probes))
        if mask is not None:
            tape.guard(require_binary, mask)
        block = tape.block(*self._described(weights), bfloat16)
        positions = x.numel() // x.shape[-1]
        conditioning = tape.call(_conditioning, block, s, positions, lines, bfloat16)
        if self._has_channels_first():
            pair = pair.contiguous()
        bias = tape.call(_bias, block, pair, window, positions, lines, bfloat16)
        out = tape.copy(x, dtype)
        tape.call(
            apply_layer, out, block, conditioning, bias, mask, window, lines, bfloat16, writes=out
        )
        return out

    def _shaping(self, weights: Sequence[Any], named: Mapping[str, Any], in_stack: bool) -> Any:
        x, s, pair, mask = named["x"], named["condition"], named["pair"], named.get("mask")
        is_mask = mask is None or (torch.is_tensor(mask) and not mask.is_complex())
        if not (self._takes(weights, x) and is_floats(s) and is_floats(pair) and is_mask):
            return None
        is_cut = named.get("gather") is not None
        if is_cut and not in_stack:
            raise Departure("a function gathers its keys, which sipblas follows only in a stack")
        has_windows = is_cut or pair.dim() == x.dim() + 2
        window = tuple(pair.shape[-3:-1]) if has_windows and pair.dim() > 3 else None
        if window and not (0 < window[0] <= window[1] and sum(window) % 2 == 0):
            return None
        masked = x.shape[:-2] if mask is None else mask.shape[:-1]
        batches = x.shape[:-2], s.shape[:-2], pair.shape[: -3 - has_windows], masked
        shaping = Shaping._make(
            [*(() if is_cut else tuple(each) for each in batches), window, is_cut]
        )
        lines, conditions, *shared = map(math.prod, shaping[:4])
        kind = self.shaped(shaping)
        shapes = kind._shapes(weights, kind.lengths(x))
        fits = all(named.get(r) is None or named[r].shape == shape for r, shape in shapes.items())
        divides = conditions in (1, lines) and all(n and lines % n == 0 for n in shared)
        return fits and divides and shaping

    def _shapes(self, weights: Sequence[Any], lengths: Sequence[int]) -> dict[str, tuple[int, ...]]:
        (n,), (batch, condition, pair, mask, window, is_cut) = lengths, self.shaping
        c, c_s = weights[self._matrices["out_gate_w"]].shape
        c_z = dict(self._options(weights)).get("heads", 1)
        if "bias_w" in self._matrices:
            c_z = weights[self._matrices["bias_w"]].shape[1]
        positions, pairs = [n], [c_z, n, n] if self._has_channels_first() else [n, n, c_z]
        if window is not None:
            positions = [n, window[0]] if is_cut else [n]
            pairs = [n if is_cut else -(-n // window[0]), *window, c_z]
        return {
            "x": (*batch, *positions, c),
            "mask": (*mask, *positions),
            "condition": (*condition, *positions, c_s),
            "pair": (*pair, *pairs),
        }

    def _has_channels_first(self) -> bool:
        return ("normalizes_pair", False) in self._setting and self.shaping.window is None

    def _ordered(self, operands: Sequence[Any]) -> Any:
        x, mask, pair = super()._ordered(operands)
        pair = pair.movedim(-3, -1) if self._has_channels_first() else pair
        return x, mask, pair, operands[self.roles.index("condition")]

    def _window(self, x: Any) -> tuple[int, int]:
        return self.shaping.window or (x.shape[-2], x.shape[-2])

    def _windows(self, x: Any, lines: int) -> int:
        return _count_windows(x.numel() // x.shape[-1], lines, self._window(x))


class _AtOnce:
    """It takes the steps that a stack's tape would record."""

    def block(self, description: str, weights: Sequence[Any], bfloat16: bool) -> Any:
        return _operator.packed([Wanted(description, weights, bfloat16)])[0]

    def call(self, function: Callable[..., Any], *args: Any, writes: Any = None) -> Any:
        return function(*args)

    guard = call
    copy = staticmethod(_operator.copied)


def _count_windows(positions: int, lines: int, window: tuple[int, int]) -> int:
    return -(-(positions // lines) // window[0])


def _by_line(mask: Any, x: Any, lines: int) -> Any:
    if mask is None:
        return None
    rows = mask.reshape(-1, x.numel() // x.shape[-1] // lines)
    return rows if len(rows) == lines else rows.repeat_interleave(lines // len(rows), 0)


def _by_window(pair: Any, window: tuple[int, int], windows: int) -> Any:
    return pair.reshape(-1, windows, *window, pair.shape[-1])


def _gathered(x: Any, lines: int, window: Any) -> Any:
    return in_windows(x.reshape(lines, -1, x.shape[-1]), *window).flatten(0, 1)


def _probe(shape: tuple[int, ...]) -> Any:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(1, _EXACT, shape, generator=generator, dtype=torch.float32)


def _lines(window: tuple[int, int], probes: list[Any], keys: list[Any]) -> int:
    """The number of samples, if `keys` are the windows of `probes`."""
    count = len(probes[0])
    for lines in [each for each in range(1, count + 1) if count % each == 0]:
        pairs = zip(probes[::-1], keys[::-1], strict=True)
        if all(
            torch.equal(_gathered(probe, lines, window), found.float()) for probe, found in pairs
        ):
            return lines
    raise Departure("its keys are not the windows around its queries")


def _conditioning(block: Any, s: Any, positions: int, lines: int, bfloat16: bool) -> Any:
    array = to_array("s", s).reshape(-1, positions // lines, s.shape[-1])
    return block.conditioning(array, bfloat16, torch.get_num_threads())


def _bias(block: Any, pair: Any, window: Any, positions: int, lines: int, bfloat16: bool) -> Any:
    array = _by_window(to_array("pair", pair), window, _count_windows(positions, lines, window))
    return block.bias(array, bfloat16, torch.get_num_threads())


def apply_layer(
    x: Any,
    block: Any,
    conditioning: Any,
    bias: Any,
    mask: Any,
    window: Any,
    lines: int,
    bfloat16: bool,
) -> None:
    array = to_array("x", x).reshape(lines, -1, x.shape[-1])
    kept = None if mask is None else to_array("mask", _by_line(mask, x, lines))
    block.apply(array, conditioning, bias, kept, window, bfloat16, torch.get_num_threads())
