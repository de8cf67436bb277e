"""Protenix. Its triangle blocks and outer product mean are OpenFold's."""

from typing import Any

from sipblas._models._model import Call, Layout, attention


def _has_a_plain_norm(module: Any) -> bool:
    """The diffusion stage has the same class, with a norm that is itself a network."""
    return not module.layernorm_a._modules


NAME = "Protenix"
LAYOUTS = {
    "protenix.transition": Layout(
        "Transition",
        dict(hidden="linear_no_bias_b", gate="linear_no_bias_a", out="linear_no_bias")
        | dict(norm="layernorm1"),
    ),
    "protenix.averaging": Layout(
        "PairWeightedAveraging",
        dict(v="linear_no_bias_mv", gate="linear_no_bias_mg", out="linear_no_bias_out")
        | dict(bias="linear_no_bias_z", norm="layernorm_m", pair="layernorm_z"),
    ),
    "protenix.single_attention": Layout(
        "PairBiasAttention",
        attention(
            "attention.linear_", bias="linear_nobias_z", norm="layernorm_a", pair="layernorm_z"
        ),
        "q",
        optional=("layernorm_z.bias",),
    ),
}
CALLS = {
    "protenix.transition": Call("protenix.transition", "x"),
    "protenix.averaging": Call("protenix.averaging", "x pair"),
    "protenix.single": Call(
        "protenix.single_attention", "x nothing pair", claims=_has_a_plain_norm
    ),
}
