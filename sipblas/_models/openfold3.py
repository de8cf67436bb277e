"""OpenFold3. Its triangle multiplication and outer product mean are OpenFold's."""

from sipblas._models._model import (
    INF,
    Call,
    Layout,
    Stack,
    adaptive_norm,
    attention,
    diffusion_layer,
)

_ADAPTIVE = "layer_norm_s linear_g linear_s"
_FIRST, _SECOND = "attention_pair_bias", "conditioned_transition"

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
    "openfold3.token_layer": diffusion_layer(
        attention(f"{_FIRST}.mha.linear_", bias=f"{_FIRST}.linear_z")
        | adaptive_norm("first", f"{_FIRST}.layer_norm_a", _ADAPTIVE)
        | adaptive_norm("second", f"{_SECOND}.layer_norm", _ADAPTIVE)
        | dict(swish=f"{_SECOND}.swiglu.linear_a", hidden=f"{_SECOND}.swiglu.linear_b")
        | dict(out_gate=f"{_FIRST}.linear_ada_out", down_gate=f"{_SECOND}.linear_g")
        | dict(down=f"{_SECOND}.linear_out"),
        normalizes_pair=False,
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
    "openfold3.token_layer": Call(
        "openfold3.token_layer",
        "x condition pair mask",
        {"inf": f"{_FIRST}.inf"},
        settings=({"masks_transition": True}, {}),
    ),
}
STACKS = {
    "openfold3.pairformer_block": Stack("pair_stack.pair_transition.swiglu single_transition"),
    "openfold3.tokens": Stack(f"blocks.0.{_FIRST}.layer_norm_a blocks.0.{_SECOND}"),
    "openfold3.sampler": Stack("diffusion_module.diffusion_transformer.layer_norm_z", ("forward",)),
}
