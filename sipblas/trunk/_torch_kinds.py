"""How OpenFold, ESMFold, Boltz and Protenix call each block, as kinds for the drop-in."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch

from sipblas.opm._dropin._describe import Departure
from sipblas.opm._dropin._kind import FLOATS, Kind
from sipblas.opm._torch_kinds import OUTER_PRODUCT_MEANS
from sipblas.trunk import _torch_operator
from sipblas.trunk._torch_formulas import NORM_EPS
from sipblas.trunk._torch_layouts import LAYOUTS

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


class _Call(NamedTuple):
    """A module's forward."""

    layout: str
    # What its first arguments are. "keys" is the input again, as the source of keys and values.
    # "nothing" is None.
    operands: str
    # An option of the block -> the attribute that holds it.
    numbers: Mapping[str, str] = {}
    # What it may do with the update, depending on its flags.
    endings: tuple[Callable[..., Any], ...] = (_update,)
    claims: Callable[[Any], bool] | None = None


class _Form:
    """A kind's functions. Their `weights` end with the module's numbers."""

    def __init__(self, call: _Call, setting: tuple[tuple[str, str], ...]) -> None:
        layout = LAYOUTS[call.layout]
        self.layout, self.setting = call.layout, setting
        self.keys, self.numbers = layout.parameters(), tuple(call.numbers)
        self.roles = tuple(call.operands.split())
        self.axes = dict(zip(("x", "mask", "pair"), _AXES[layout.block], strict=True))
        self.matrices = {
            name: self.keys.index(key)
            for name, (key, _) in layout.sources().items()
            if name.endswith("_w")
        }

    def formula(self, weights: Sequence[Any], *operands: Any) -> Any:
        return _torch_operator.formula(*self._block(weights), *self._ordered(operands))

    def operator(self, weights: Sequence[Any], dtype: torch.dtype, *operands: Any) -> Any:
        block, tensors = self._block(weights)
        return _torch_operator.operator(block, tensors, dtype, *self._ordered(operands))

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

    def sample(
        self, generator: torch.Generator, weights: Sequence[Any], rank: int, length: None
    ) -> tuple[Any, ...]:
        batch = (2, 3, 2, *(1,) * rank)[: rank - len(self.axes["x"]) - 1]
        shapes = self._shapes(weights, batch, {"s": 4, "n": 5})
        made = {role: torch.randn(shape, generator=generator) for role, shape in shapes.items()}
        # Soft values, which become zeros and ones in a mask of integers.
        mask = 0.9 + 0.9 * torch.rand(shapes["mask"], generator=generator)
        mask *= torch.rand(shapes["mask"], generator=generator) < 0.8
        mask[..., 2] = 0
        if len(self.axes["mask"]) == 2:
            mask[..., 1, :] = 0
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
        block = _torch_operator.describe(self.layout, keys, self._options(weights))
        return block, [tensor for _, tensor in held]


def _kind(name: str, call: _Call) -> Kind:
    layout = LAYOUTS[call.layout]
    relu = layout.block == "Transition" and "gate" not in layout.linears
    forms = [_Form(call, setting) for setting in _SETTINGS.get(layout.block, [()])]
    kinds = [
        Kind(
            name=f"{name} {ending.__name__} {form.setting}",
            weights=form.keys,
            methods={"forward": ending},
            operand_count=len(form.roles),
            formula=form.formula,
            operator=form.operator,
            fits=form.fits,
            long_axis=None,
            sample=form.sample,
            steps=_STEPS | {"relu"} if relu else _STEPS,
            constants={f"{norm}.eps": NORM_EPS for norm in layout.norms.values()},
            numbers={path: _IN_TRIALS[option] for option, path in call.numbers.items()},
            usual_rank=3 if layout.block == "PairBiasAttention" else 4,
            claims=call.claims,
        )
        for ending in call.endings
        for form in forms
    ]
    return replace(kinds[0], name=name, alternatives=tuple(kinds[1:]))


def _takes(argument: str, module: Any) -> bool:
    return argument in inspect.signature(type(module).forward).parameters


def _has_two_layers(module: Any) -> bool:
    """OpenFold's confidence head has the children of a transition, and this one."""
    return "linear_3" not in module._modules


def _has_a_plain_norm(module: Any) -> bool:
    """Protenix's diffusion stage has the same class, with a norm that is itself a network."""
    return not module.layernorm_a._modules


_INF = {"inf": "inf"}
_IN_PLACE = (_update, _added_in_place, _written_in_place)
_BOLTZ_2 = partial(_takes, "k_in")

# Pickles hold these names. A module is of the first kind whose children it has.
_CALLS = {
    "openfold.multiplication": _Call("openfold.multiplication", "x mask", endings=_IN_PLACE),
    "openfold.fused": _Call("openfold.fused_multiplication", "x mask", endings=_IN_PLACE),
    "boltz.multiplication": _Call("boltz.multiplication", "x mask"),
    "openfold.triangle": _Call("openfold.triangle_attention", "x mask", _INF),
    "openfold.row": _Call("openfold.row_attention", "x pair mask", _INF),
    "openfold.column": _Call(
        "openfold.column_attention",
        "x mask",
        {"inf": "_msa_att.inf", "heads": "_msa_att.mha.no_heads"},
    ),
    "openfold.global": _Call(
        "openfold.global_attention",
        "x mask",
        {"inf": "global_attention.inf", "count_eps": "global_attention.eps"},
    ),
    "openfold.transition": _Call("openfold.transition", "x mask", claims=_has_two_layers),
    "esmfold.transition": _Call("esmfold.transition", "x", endings=(_added,)),
    "boltz.transition": _Call("boltz.transition", "x"),
    "protenix.transition": _Call("protenix.transition", "x"),
    "boltz.averaging": _Call("boltz.averaging", "x pair mask", _INF),
    "protenix.averaging": _Call("protenix.averaging", "x pair"),
    "boltz1.single": _Call("boltz1.single_attention", "x pair mask", _INF),
    "boltz2.single": _Call("boltz2.single_attention", "x pair mask keys", _INF, claims=_BOLTZ_2),
    "boltz1.without_norm": _Call("boltz2.single_attention", "x pair mask", _INF),
    "boltz2.given_bias": _Call(
        "boltz2.given_bias_attention",
        "x pair mask keys",
        {"inf": "inf", "heads": "num_heads"},
        claims=_BOLTZ_2,
    ),
    "protenix.single": _Call(
        "protenix.single_attention", "x nothing pair", claims=_has_a_plain_norm
    ),
}

# An outer product mean has all the children of OpenFold's transition, so it comes first.
BLOCKS = (*OUTER_PRODUCT_MEANS, *(_kind(name, call) for name, call in _CALLS.items()))


def is_too_wide(module: Any, kind: Kind) -> bool:
    call = _CALLS.get(kind.name)
    if call is None or LAYOUTS[call.layout].block not in ("Transition", "PairBiasAttention"):
        return False
    return bool(sum(each.numel() for each in module.parameters()) > _MOST_WEIGHTS)
