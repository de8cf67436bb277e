"""The ways in which a module may compute a block. A trial finds which one it does."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from sipblas._dropin.torch import _operator
from sipblas._dropin.torch._describe import FLOATS, Departure
from sipblas._dropin.torch._formulas import ATTENDING, COUNT_EPS, NORM_EPS
from sipblas._dropin.torch._tuning import LEAST_INF, MOST_INF
from sipblas._models import CALLS, LAYOUTS
from sipblas._models._model import LAYER, MEAN, NORMS, Layout

# These are the last axes of the positions of each block's input, mask and pair or residual.
# s counts sequences, and n residues.
_AXES = {
    MEAN: ("sn", "sn", "nn"),
    LAYER: ("n", "n", "nn"),
    "Transition": ("n", "n", ""),
    "TriangleMultiplication": ("nn", "nn", ""),
    "TriangleAttention": ("nn", "nn", ""),
    "RowAttention": ("sn", "sn", "nn"),
    "ColumnAttention": ("sn", "sn", ""),
    "GlobalAttention": ("sn", "sn", ""),
    "PairBiasAttention": ("n", "n", "nn"),
    "PairWeightedAveraging": ("sn", "nn", "nn"),
}
# At the models' values `inf` rounds the logits away and `count_eps` is rounded away itself, so
# a trial with them would not show how the code uses them.
IN_TRIALS = {"inf": 2.0, "count_eps": 0.5}
# Most of these steps are smooth, so that agreement at a random point vouches for them. OpenFold's
# low-memory softmax subtracts a maximum. Protenix takes a standard deviation for use on a GPU.
_GATES_AND_SOFTMAX = (
    "sigmoid silu _softmax _safe_softmax exp max std _scaled_dot_product_flash_attention_for_cpu"
)


def _with_residual(compute: Callable[..., Any], x: Any, mask: Any, residual: Any) -> Any:
    """FastFold's `inplace` passes a list of one tensor, and gets it back."""
    if not isinstance(residual, list):
        return compute(x, mask).add_(residual)
    residual[0] += compute(x, mask)
    return residual


# Each does what a model's method does around the arithmetic, as ending(compute, *operands).
_ENDINGS: Mapping[str, Any] = {
    "returns": lambda compute, *operands: compute(*operands),
    "returns its operands too": lambda compute, x, *rest: (compute(x, *rest), *rest),
    "adds": lambda compute, x: compute(x).add_(x),
    "adds in place": lambda compute, x, mask: x.add_(compute(x, mask)),
    "writes in place": lambda compute, x, mask: x.copy_(compute(x, mask)),
    "adds a residual": _with_residual,
}


class Kind:
    """A model's call of a block, with one of its endings and settings.

    "Weights" are the tensors at the paths in `keys`, with None for any that a module lacks, and
    then the values of the call's numbers. "Operands" are the first arguments of a method, with None
    for any left out. "Lengths" are those of the input's batch axes, sequences and residues.
    """

    # Whether a graph can hold it.
    has_operator = True

    def __init__(self, name: str, ending: str, setting: Mapping[str, Any]) -> None:
        self.name, self.call = name, CALLS[name]
        layout = LAYOUTS[self.call.layout]
        self.block, self.keys, self.steps = layout.block, layout.parameters(), _steps(layout)
        self.known = self.keys + layout.aliases
        self.ending, self.roles = _ENDINGS[ending], tuple(self.call.operands.split())
        # The operator has the values of these attributes built in.
        self.constants = {f"{v}.eps": NORM_EPS for k, v in layout.children.items() if k in NORMS}
        if self.block == MEAN and layout.defaults.get("variant") != "boltz":
            self.constants["eps"] = COUNT_EPS
        self._setting, self._axes = tuple(setting.items()), _AXES[self.block]
        self._free = "sn" if "s" in self._axes[0] else "n"
        self._matrices = {
            name: self.keys.index(key)
            for name, (key, _) in layout.sources().items()
            if name.endswith("_w")
        }

    def formula(self, weights: Sequence[Any], *operands: Any) -> Any:
        """The arithmetic in plain PyTorch."""
        return _operator.formula(*self._described(weights), *self._ordered(operands))

    def operator(self, weights: Sequence[Any], dtype: torch.dtype, *operands: Any) -> Any:
        """The arithmetic in sipblas."""
        return _operator.operator(*self._described(weights), dtype, *self._ordered(operands))

    def record(self, tape: Any, weights: Sequence[Any], dtype: torch.dtype, *operands: Any) -> Any:
        """The same, as steps of a stack."""
        x, mask, pair = self._ordered(operands)
        if self.block in ATTENDING and mask is not None:
            tape.guard(require_binary, mask)
        shape = _operator.result_shape(*self._described(weights), x)
        return tape.update(*self._described(weights), x, mask, pair, shape, dtype)

    def shaped(self, shaping: Any) -> "Kind":
        """The kind for calls of which `check` returned that."""
        return self

    def check(self, weights: Sequence[Any], operands: Sequence[Any], in_stack: bool) -> Any:
        """Raise Departure unless the operator takes them. Return what a trial must copy of their
        shapes, besides their ranks."""
        for name, value in self._options(weights):
            if name == "inf" and not LEAST_INF <= value < MOST_INF:
                raise Departure(f"its inf is {value}, and sipblas takes 1e4 to 3e38")
        named = dict(zip(self.roles, operands, strict=False))
        shaping = len(operands) == len(self.roles) and self._shaping(weights, named, in_stack)
        if not shaping:
            raise Departure("sipblas does not take these shapes or types")
        if "keys" in named and named["keys"] is not named["x"]:
            raise Departure("its keys come from another tensor than its queries")
        # With other values, the rounding of the model's own code decides which keys count. A
        # compiler has no values, so in its graph the operator looks at them.
        if self.block in ATTENDING and not (in_stack or torch.compiler.is_compiling()):
            require_binary(named.get("mask"))
        return shaping

    def lengths(self, x: Any) -> Any:
        return x.shape[: len(self.short(x.dim()))]

    def short(self, rank: int) -> tuple[int, ...]:
        """The lengths of a usual trial, for an input of that rank. No two neighbours are equal."""
        batch = (2, 3, 2, *(1,) * rank)[: rank - len(self._axes[0]) - 1]
        return (*batch, *[{"s": 4, "n": 5}[axis] for axis in self._free])

    def sample(
        self, generator: torch.Generator | None, weights: Sequence[Any], lengths: Sequence[int]
    ) -> tuple[Any, ...]:
        """Operands that exercise the whole formula. Without a generator they have no values."""
        shapes = self._shapes(weights, lengths)
        made: dict[str, Any] = {role: torch.empty(shape) for role, shape in shapes.items()}
        if generator is not None:
            for tensor in made.values():
                tensor.normal_(generator=generator)
            # A layer norm's epsilon shows only where the variance is as small.
            made["x"] *= torch.logspace(0, -3, shapes["x"][-2])[:, None]
            # These soft values become zeros and ones in a mask of integers.
            mask = made["mask"].uniform_(0.9, 1.8, generator=generator)
            mask *= torch.rand(mask.shape, generator=generator) < 0.8
            # One residue and one line are hidden, and another residue has counts below 1.
            mask[..., 2:3] = 0
            mask[..., 1:2] /= 16
            if len(self._axes[1]) == 2:
                mask[..., 1:2, :] = 0
        made.update(keys=made["x"], residual=made["pair"])
        return tuple(made.get(role) for role in self.roles)

    def _shaping(self, weights: Sequence[Any], named: Mapping[str, Any], in_stack: bool) -> Any:
        """Models broadcast in different ways, so a mask and a pair must have their full shapes."""
        x, mask = named["x"], named.get("mask")
        if not self._takes(weights, x):
            return False
        shapes = self._shapes(weights, self.lengths(x))
        if x.shape != shapes["x"] or named.get("nothing") is not None:
            return False
        is_mask = isinstance(mask, torch.Tensor) and mask.shape == shapes["mask"]
        pairs = [named[role] for role in ("pair", "residual") if role in named]
        pairs = [each[0] if type(each) is list and self.block == MEAN else each for each in pairs]
        are_pairs = all([is_floats(each) and each.shape == shapes["pair"] for each in pairs])
        return bool((mask is None or (is_mask and not mask.is_complex())) and are_pairs)

    def _takes(self, weights: Sequence[Any], x: Any) -> bool:
        matrices = [weights[index] for index in self._matrices.values()]
        if any([each is None or each.dim() != 2 for each in matrices]):
            return False
        return is_floats(x) and x.dim() > len(self._axes[0]) and x.numel() > 0

    def _shapes(self, weights: Sequence[Any], lengths: Sequence[int]) -> dict[str, tuple[int, ...]]:
        c_z = dict(self._options(weights)).get("heads", 1)
        if "bias_w" in self._matrices:
            c_z = weights[self._matrices["bias_w"]].shape[1]
        elif self.block == MEAN:
            c_z = weights[self._matrices["outer_w"]].shape[0]
        batch, own = lengths[: -len(self._free)], {"s": lengths[-len(self._free)], "n": lengths[-1]}
        x, mask, pair = [(*batch, *[own[axis] for axis in axes]) for axes in self._axes]
        return {"x": (*x, weights[0].shape[1]), "mask": mask, "pair": (*pair, c_z)}

    def _ordered(self, operands: Sequence[Any]) -> tuple[Any, Any, Any]:
        named = dict(zip(self.roles, operands, strict=False))
        return named["x"], named.get("mask"), named.get("pair")

    def _options(self, weights: Sequence[Any]) -> tuple[tuple[str, Any], ...]:
        return (*self._setting, *zip(self.call.numbers, weights[len(self.keys) :], strict=True))

    def _described(self, weights: Sequence[Any]) -> tuple[str, list[Any]]:
        held = [pair for pair in zip(self.keys, weights, strict=False) if pair[1] is not None]
        keys = tuple([key for key, _ in held])
        description = _operator.describe(self.call.layout, keys, self._options(weights))
        return description, [tensor for _, tensor in held]


def require_binary(mask: Any) -> None:
    if not _operator.is_binary(mask):
        raise Departure("its mask holds other values than 0 and 1")


def is_floats(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype in FLOATS


def _steps(layout: Layout) -> frozenset[str]:
    """What the formula needs beyond sums and products, as `_steps.py` names it."""
    if layout.block == MEAN:
        own = "clamp(1) clamp_min(1)" * (layout.defaults.get("variant") == "boltz")
    else:
        has_relu = layout.block == "Transition" and "gate" not in layout.children
        own = _GATES_AND_SOFTMAX + " relu" * has_relu
    return frozenset([f"native_layer_norm({NORM_EPS:g})", *own.split()])
