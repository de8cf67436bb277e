"""Where AlphaFold 2 and 3 keep each block's parameters, and in what form."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sipblas._call._dtypes import Array
from sipblas._models._model import MEAN

_Axes = tuple[str, ...]


class _Source(NamedTuple):
    """A parameter. Its axes are `inputs` then `outputs`, or the reverse if it is transposed."""

    key: str
    outputs: _Axes
    inputs: _Axes = ()
    transposed: bool = False
    # Which of a fused layer's outputs, given their number.
    part: Callable[[int], slice] = slice

    @property
    def axes(self) -> _Axes:
        return self.outputs + self.inputs if self.transposed else self.inputs + self.outputs

    def converted(self, array: Array) -> Array:
        """As a vector, or a matrix of (outputs, inputs)."""
        if self.inputs:
            split = len(self.outputs if self.transposed else self.inputs)
            array = array.reshape(math.prod(array.shape[:split]), math.prod(array.shape[split:]))
            array = array if self.transposed else array.T
        else:
            array = array.ravel()
        return array[self.part(len(array))]


_Sources = dict[str, _Source]


class _Layout(NamedTuple):
    # The keys are the constructor's arguments.
    sources: _Sources
    defaults: Mapping[str, Any] = {}
    # How its keys begin, if other blocks have the same path.
    stems: tuple[str, ...] = ("",)

    def parameters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(source.key for source in self.sources.values()))


_C, _C_Z, _C_OUT, _HIDDEN, _FUSED = ("c",), ("c_z",), ("c_out",), ("hidden",), ("2 * hidden",)
_HEADS, _WIDTH, _BY_HEAD, _INNER = ("heads",), ("width",), ("heads", "width"), ("heads * width",)

_HALVES = (lambda n: slice(n // 2), lambda n: slice(n // 2, n))
_ALTERNATE = (lambda n: slice(0, n, 2), lambda n: slice(1, n, 2))


def _norm(name: str, module: str, axes: _Axes = _C) -> _Sources:
    return {f"{name}_{each}": _Source(f"{module}/{each}", axes) for each in ("scale", "offset")}


def _linear(
    name: str, module: str, inputs: _Axes, outputs: _Axes, bias: bool = False, **form: Any
) -> _Sources:
    sources = {f"{name}_w": _Source(f"{module}/weights", outputs, inputs, **form)}
    return sources | ({f"{name}_b": _Source(f"{module}/bias", outputs, **form)} if bias else {})


def _multiplication(parts: tuple[Callable[[int], slice], ...] | None, bias: bool) -> _Layout:
    """`parts` picks each side from the fused layers, if there are such."""
    sources: _Sources = {}
    for side, part in zip(("left", "right"), parts or (slice, slice), strict=True):
        stem, outputs = ("", _FUSED) if parts else (f"{side}_", _HIDDEN)
        sources |= _linear(f"{side}_gate", f"{stem}gate", _C, outputs, bias, part=part)
        sources |= _linear(side, f"{stem}projection", _C, outputs, bias, part=part)
    return _Layout(
        sources
        | _linear("out", "output_projection", _HIDDEN, _C_OUT, bias)
        | _linear("out_gate", "gating_linear", _C, _C_OUT, bias)
        | _norm("norm", "left_norm_input" if parts else "layer_norm_input")
        | _norm("center", "center_norm" if parts else "center_layer_norm", _HIDDEN)
    )


def _outer_product_mean(bias: bool) -> _Layout:
    return _Layout(
        _linear("left", "left_projection", _C, _HIDDEN, bias)
        | _linear("right", "right_projection", _C, _HIDDEN, bias)
        | {"outer_w": _Source("output_w", _C_Z, _HIDDEN * 2), "outer_b": _Source("output_b", _C_Z)}
        | _norm("norm", "layer_norm_input")
    )


# AlphaFold clips or replaces a masked logit, and adding this much is as good.
_REPLACING = {"inf": 1e30}


def _attention(own: _Sources, keys: _Axes = _BY_HEAD) -> _Layout:
    """AlphaFold 2's, with the parameters that its kind adds."""
    sources = {
        "q_w": _Source("attention/query_w", _BY_HEAD, _C),
        "k_w": _Source("attention/key_w", keys, _C),
        "v_w": _Source("attention/value_w", keys, _C),
        "gate_w": _Source("attention/gating_w", _BY_HEAD, _C),
        "gate_b": _Source("attention/gating_b", _BY_HEAD),
        "out_w": _Source("attention/output_w", _C_OUT, _BY_HEAD),
        "out_b": _Source("attention/output_b", _C_OUT),
    }
    return _Layout(sources | _norm("norm", "query_norm") | own, _REPLACING)


# For each class, AlphaFold 2's layouts and then AlphaFold 3's.
LAYOUTS = {
    MEAN: [_outer_product_mean(bias=True), _outer_product_mean(bias=False)],
    "TriangleMultiplication": [
        _multiplication(None, bias=True),
        _multiplication(_HALVES, bias=True),
        _multiplication(_ALTERNATE, bias=False),
    ],
    "TriangleAttention": [
        _attention({"bias_w": _Source("feat_2d_weights", _HEADS, _C)}),
        _Layout(
            _linear("bias", "pair_bias_projection", _C, _HEADS)
            | _linear("q", "q_projection", _C, _BY_HEAD, transposed=True)
            | _linear("k", "k_projection", _C, _BY_HEAD, transposed=True)
            | _linear("v", "v_projection", _C, _BY_HEAD)
            | _linear("gate", "gating_query", _C, _INNER, transposed=True)
            | _linear("out", "output_projection", _INNER, _C_OUT)
            | _norm("norm", "act_norm"),
            _REPLACING | {"variant": "alphafold3"},
        ),
    ],
    "RowAttention": [
        _attention(
            {"bias_w": _Source("feat_2d_weights", _HEADS, _C_Z)}
            | _norm("pair", "feat_2d_norm", _C_Z)
        )
    ],
    "ColumnAttention": [_attention({})],
    "GlobalAttention": [_attention({}, keys=_WIDTH)],
    "Transition": [
        _Layout(
            _linear("hidden", "transition1", _C, _HIDDEN, True)
            | _linear("out", "transition2", _HIDDEN, _C_OUT, True)
            | _norm("norm", "input_layer_norm")
        ),
        _Layout(
            _linear("gate", "transition1", _C, _FUSED, part=_HALVES[0])
            | _linear("hidden", "transition1", _C, _FUSED, part=_HALVES[1])
            | _linear("out", "transition2", _HIDDEN, _C_OUT)
            | _norm("norm", "input_layer_norm")
        ),
    ],
    "PairWeightedAveraging": [
        _Layout(
            _linear("bias", "pair_logits", _C_Z, _HEADS)
            | _linear("v", "v_projection", _C, _BY_HEAD)
            | _linear("gate", "gating_query", _C, _INNER)
            | _linear("out", "output_projection", _INNER, _C_OUT)
            | _norm("norm", "act_norm")
            | _norm("pair", "pair_norm", _C_Z)
        )
    ],
    "PairBiasAttention": [
        _Layout(
            _linear("q", "single_attention_q_projection", _C, _BY_HEAD, True)
            | _linear("k", "single_attention_k_projection", _C, _BY_HEAD)
            | _linear("v", "single_attention_v_projection", _C, _BY_HEAD)
            | _linear("gate", "single_attention_gating_query", _C, _INNER)
            | _linear("out", "single_attention_transition2", _INNER, _C_OUT)
            | _linear("bias", "single_pair_logits_projection", _C_Z, _HEADS)
            | _norm("norm", "single_attention_layer_norm")
            | _norm("pair", "single_pair_logits_norm", _C_Z),
            stems=("single_attention_", "single_pair_logits_"),
        )
    ],
}


def when_incoming(argument: str) -> str:
    """Both models have the right projection as the first factor of the incoming update."""
    side, _, rest = argument.partition("_")
    return {"left": "right", "right": "left"}.get(side, side) + f"_{rest}"
