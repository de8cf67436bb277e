"""OpenFold. Several other models have copies of some of its modules."""

from typing import Any

from sipblas._models._model import INF, Call, Layout, attention, halves, outer_product_mean

_SIDES = dict(
    left="linear_a_p", left_gate="linear_a_g", right="linear_b_p", right_gate="linear_b_g"
)
_REST = dict(out="linear_z", out_gate="linear_g", norm="layer_norm_in", center="layer_norm_out")
_ALL_SIX = "left left_gate right right_gate out out_gate"
_IN_PLACE = ("returns", "adds in place", "writes in place")


def _has_two_layers(module: Any) -> bool:
    """The confidence head has the children of a transition, and this one."""
    return "linear_3" not in module._modules


NAME = "OpenFold"
LAYOUTS = {
    "openfold.opm": outer_product_mean("layer_norm", "linear_1", "linear_2", "linear_out"),
    "openfold.multiplication": Layout("TriangleMultiplication", _SIDES | _REST, _ALL_SIX),
    "openfold.fused_multiplication": Layout(
        "TriangleMultiplication", halves("linear_ab_p", "linear_ab_g") | _REST, _ALL_SIX
    ),
    "openfold.triangle_attention": Layout(
        "TriangleAttention", attention("mha.linear_", bias="linear", norm="layer_norm"), "gate out"
    ),
    "openfold.row_attention": Layout(
        "RowAttention",
        attention("mha.linear_", bias="linear_z", norm="layer_norm_m", pair="layer_norm_z"),
        "gate out",
    ),
    "openfold.column_attention": Layout(
        "ColumnAttention",
        attention("_msa_att.mha.linear_", norm="_msa_att.layer_norm_m"),
        "gate out",
    ),
    "openfold.global_attention": Layout(
        "GlobalAttention",
        attention("global_attention.linear_", norm="layer_norm_m"),
        "gate out",
        {"count_eps": 1e-8},
    ),
    "openfold.transition": Layout(
        "Transition", dict(hidden="linear_1", out="linear_2", norm="layer_norm"), "hidden out"
    ),
}
CALLS = {
    # This has all the children of a transition, so it comes first.
    "openfold.opm": Call("openfold.opm", "x mask"),
    "openfold.multiplication": Call("openfold.multiplication", "x mask", endings=_IN_PLACE),
    "openfold.fused": Call("openfold.fused_multiplication", "x mask", endings=_IN_PLACE),
    "openfold.triangle": Call("openfold.triangle_attention", "x mask", INF),
    "openfold.row": Call("openfold.row_attention", "x pair mask", INF),
    "openfold.column": Call(
        "openfold.column_attention",
        "x mask",
        {"inf": "_msa_att.inf", "heads": "_msa_att.mha.no_heads"},
    ),
    "openfold.global": Call(
        "openfold.global_attention",
        "x mask",
        {"inf": "global_attention.inf", "count_eps": "global_attention.eps"},
    ),
    "openfold.transition": Call("openfold.transition", "x mask", claims=_has_two_layers),
}
