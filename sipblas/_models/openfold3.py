"""OpenFold3. Its triangle multiplication and outer product mean are OpenFold's."""

from sipblas._models._model import INF, Call, Layout, attention

NAME = "OpenFold3"
LAYOUTS = {
    "openfold3.triangle_attention": Layout(
        "TriangleAttention", attention("mha.linear_", bias="linear_z", norm="layer_norm")
    ),
    "openfold3.transition": Layout(
        "Transition",
        dict(hidden="swiglu.linear_b", gate="swiglu.linear_a", out="linear_out", norm="layer_norm"),
    ),
    "openfold3.averaging": Layout(
        "PairWeightedAveraging",
        dict(v="linear_v", gate="linear_g", out="linear_o", bias="linear_z")
        | dict(norm="layer_norm_m", pair="layer_norm_z"),
    ),
    "openfold3.single_attention": Layout(
        "PairBiasAttention",
        attention("mha.linear_", bias="linear_z", norm="layer_norm_a", pair="layer_norm_z"),
        "q",
        optional=("layer_norm_z.bias",),
    ),
}
CALLS = {
    # The second variant is what `transpose_bias=True` computes.
    "openfold3.triangle": Call(
        "openfold3.triangle_attention", "x mask", INF, settings=({}, {"variant": "openfold3"})
    ),
    "openfold3.transition": Call("openfold3.transition", "x mask"),
    "openfold3.averaging": Call("openfold3.averaging", "x pair mask", INF),
    # The diffusion stage has the same children, with a norm that is itself a network.
    "openfold3.single": Call(
        "openfold3.single_attention",
        "x pair mask",
        INF,
        claims=lambda module: not module.layer_norm_a._modules,
    ),
}
