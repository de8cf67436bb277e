"""Each model's call of each block, as a kind for the drop-in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from sipblas._dropin.torch import _block_operator
from sipblas._dropin.torch._departure import Departure
from sipblas._dropin.torch._formulas import ATTENDING, NORM_EPS
from sipblas._dropin.torch._kind import FLOATS, Kind
from sipblas._dropin.torch._outer_product_kinds import OUTER_PRODUCT_MEANS
from sipblas._models import CALLS, LAYOUTS
from sipblas._models._model import Call

# The last axes of the positions of each block's input, mask and pair: s sequences, n residues.
_AXES = {
    "Transition": ("n", "n", ""),
    "TriangleMultiplication": ("nn", "nn", ""),
    "TriangleAttention": ("nn", "nn", ""),
    "RowAttention": ("sn", "sn", "nn"),
    "ColumnAttention": ("sn", "sn", ""),
    "GlobalAttention": ("sn", "sn", ""),
    "PairBiasAttention": ("n", "n", "nn"),
    "PairWeightedAveraging": ("sn", "nn", "nn"),
}
# Only the trial can tell these apart: in Boltz not even an attribute does.
_SETTINGS = {
    "TriangleMultiplication": [(("direction", "outgoing"),), (("direction", "incoming"),)],
    "TriangleAttention": [(("node", "starting"),), (("node", "ending"),)],
}
# At the models' values `inf` rounds the logits away and `count_eps` is rounded away itself, so
# a trial with them would not show how the code uses them.
_IN_TRIALS = {"inf": 2.0, "count_eps": 0.5, "heads": None}
# The kernels drop a masked key, which is the same only if its weight would underflow.
_LEAST_INF = 1e4
# Most are smooth, so that agreement at a random point vouches for them. OpenFold's low-memory
# softmax subtracts a maximum. Protenix takes a standard deviation that it uses only on a GPU.
_STEPS = frozenset(
    [
        f"native_layer_norm({NORM_EPS:g})",
        *("sigmoid", "silu", "_softmax", "_safe_softmax", "exp", "max", "std"),
        "_scaled_dot_product_flash_attention_for_cpu",
    ]
)
# A wider block of the single representation has few positions for its weights. Comparing and
# copying those would cost more than sipblas saves.
_MOST_WEIGHTS = 2**20


def _update(compute: Callable[..., Any], *operands: Any) -> Any:
    return compute(*operands)


def _added(compute: Callable[..., Any], x: Any) -> Any:
    return compute(x).add_(x)


def _added_in_place(compute: Callable[..., Any], x: Any, mask: Any) -> Any:
    return x.add_(compute(x, mask))


def _written_in_place(compute: Callable[..., Any], x: Any, mask: Any) -> Any:
    return x.copy_(compute(x, mask))


_ENDINGS: Mapping[str, Callable[..., Any]] = {
    "returns": _update,
    "adds": _added,
    "adds in place": _added_in_place,
    "writes in place": _written_in_place,
}


class _Form:
    """A kind's functions. Their `weights` end with the module's numbers."""

    def __init__(self, call: Call, setting: tuple[tuple[str, str], ...]) -> None:
        layout = LAYOUTS[call.layout]
        self.layout, self.setting = call.layout, setting
        self.keys, self.numbers = layout.parameters(), tuple(call.numbers)
        self.roles = tuple(call.operands.split())
        self.axes = dict(zip(("x", "mask", "pair"), _AXES[layout.block], strict=True))
        self.free = "sn" if "s" in self.axes["x"] else "n"
        self.matrices = {
            name: self.keys.index(key)
            for name, (key, _) in layout.sources().items()
            if name.endswith("_w")
        }

    def formula(self, weights: Sequence[Any], *operands: Any) -> Any:
        return _block_operator.formula(*self._block(weights), *self._ordered(operands))

    def operator(self, weights: Sequence[Any], dtype: torch.dtype, *operands: Any) -> Any:
        block, tensors = self._block(weights)
        return _block_operator.operator(block, tensors, dtype, *self._ordered(operands))

    def fits(self, weights: Sequence[Any], *operands: Any) -> bool:
        """Models broadcast in different ways, so a mask and a pair must have their full shapes."""
        for name, value in self._options(weights):
            if name == "inf" and not _LEAST_INF <= value < 3e38:
                raise Departure(f"its inf is {value}, and sipblas takes 1e4 to 3e38")
        if len(operands) != len(self.roles) or not self._has_matrices(weights):
            return False
        x, mask, pair = self._ordered(operands)
        if "keys" in self.roles and operands[self.roles.index("keys")] is not x:
            raise Departure("its keys come from another tensor than its queries")
        if "nothing" in self.roles and operands[self.roles.index("nothing")] is not None:
            return False
        rank = len(self.axes["x"]) + 1
        if not isinstance(x, torch.Tensor) or x.dtype not in FLOATS or x.dim() < rank:
            return False
        lengths = {"s": x.shape[-min(rank, 3)], "n": x.shape[-2]}
        shapes = self._shapes(weights, tuple(x.shape[:-rank]), lengths)
        if x.shape != shapes["x"] or x.numel() == 0:
            return False
        if mask is not None and (
            getattr(mask, "shape", None) != shapes["mask"] or mask.is_complex()
        ):
            return False
        return "pair" not in self.roles or (
            getattr(pair, "shape", None) == shapes["pair"] and pair.dtype in FLOATS
        )

    def short(self, rank: int) -> tuple[int, ...]:
        batch = (2, 3, 2, *(1,) * rank)[: rank - len(self.axes["x"]) - 1]
        return (*batch, *[{"s": 4, "n": 5}[axis] for axis in self.free])

    def sample(
        self, generator: torch.Generator, weights: Sequence[Any], lengths: tuple[int, ...]
    ) -> tuple[Any, ...]:
        batch, own = lengths[: -len(self.free)], lengths[-len(self.free) :]
        shapes = self._shapes(weights, batch, dict(zip(self.free, own, strict=True)))
        made = {role: torch.randn(shape, generator=generator) for role, shape in shapes.items()}
        # Soft values, which become zeros and ones in a mask of integers.
        mask = 0.9 + 0.9 * torch.rand(shapes["mask"], generator=generator)
        mask *= torch.rand(shapes["mask"], generator=generator) < 0.8
        mask[..., 2:3] = 0
        if len(self.axes["mask"]) == 2:
            mask[..., 1:2, :] = 0
        made.update(mask=mask, keys=made["x"])
        return tuple(made.get(role) for role in self.roles)

    def _has_matrices(self, weights: Sequence[Any]) -> bool:
        found = [weights[index] for index in self.matrices.values()]
        return all([each is not None and each.dim() == 2 for each in found])

    def _shapes(
        self, weights: Sequence[Any], batch: tuple[int, ...], lengths: Mapping[str, int]
    ) -> dict[str, tuple[int, ...]]:
        channels = {"x": (weights[0].shape[1],), "mask": (), "pair": (1,)}
        if "bias_w" in self.matrices:
            channels["pair"] = (weights[self.matrices["bias_w"]].shape[1],)
        elif "pair" in self.roles:
            channels["pair"] = (dict(self._options(weights))["heads"],)
        return {
            role: (*batch, *[lengths[axis] for axis in axes], *channels[role])
            for role, axes in self.axes.items()
        }

    def _ordered(self, operands: Sequence[Any]) -> tuple[Any, Any, Any]:
        named = dict(zip(self.roles, operands, strict=True))
        return named["x"], named.get("mask"), named.get("pair")

    def _options(self, weights: Sequence[Any]) -> tuple[tuple[str, Any], ...]:
        return (*self.setting, *zip(self.numbers, weights[len(self.keys) :], strict=True))

    def _block(self, weights: Sequence[Any]) -> tuple[str, list[Any]]:
        held = [pair for pair in zip(self.keys, weights, strict=False) if pair[1] is not None]
        keys = tuple([key for key, _ in held])
        block = _block_operator.describe(self.layout, keys, self._options(weights))
        return block, [tensor for _, tensor in held]


def _kind(name: str, call: Call) -> Kind:
    layout = LAYOUTS[call.layout]
    attends = layout.block in ATTENDING
    relu = layout.block == "Transition" and "gate" not in layout.linears
    forms = [
        _Form(call, (*usual, *own.items()))
        for own in call.settings
        for usual in _SETTINGS.get(layout.block, [()])
    ]
    kinds = [
        Kind(
            name=f"{name} {ending} {form.setting}",
            weights=form.keys,
            methods={"forward": _ENDINGS[ending]},
            operand_count=len(form.roles),
            formula=form.formula,
            operator=form.operator,
            fits=form.fits,
            short=form.short,
            sample=form.sample,
            steps=_STEPS | {"relu"} if relu else _STEPS,
            constants={f"{norm}.eps": NORM_EPS for norm in layout.norms.values()},
            numbers={path: _IN_TRIALS[option] for option, path in call.numbers.items()},
            binary=form.roles.index("mask") if attends and "mask" in form.roles else None,
            usual_rank=3 if layout.block == "PairBiasAttention" else 4,
            claims=call.claims,
        )
        for ending in call.endings
        for form in forms
    ]
    return replace(kinds[0], name=name, alternatives=tuple(kinds[1:]))


# An outer product mean has all the children of OpenFold's transition, so it comes first.
BLOCKS = (*OUTER_PRODUCT_MEANS, *(_kind(name, call) for name, call in CALLS.items()))


def is_too_wide(module: Any, kind: Kind) -> bool:
    call = CALLS.get(kind.name)
    if call is None or LAYOUTS[call.layout].block not in ("Transition", "PairBiasAttention"):
        return False
    return bool(sum(each.numel() for each in module.parameters()) > _MOST_WEIGHTS)
