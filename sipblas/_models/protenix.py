"""Protenix. Its triangle blocks and outer product mean are OpenFold's."""

from functools import partial
from typing import Any

from sipblas._models._model import Call, Layout, Stack, adaptive_norm, attention, diffusion_layer

_ADAPTIVE = "layernorm_s linear_s linear_nobias_s"
_FIRST, _SECOND = "attention_pair_bias", "conditioned_transition_block"
_LAYER = (
    attention(f"{_FIRST}.attention.linear_", out_gate=f"{_FIRST}.linear_a_last")
    | dict(bias=f"{_FIRST}.linear_nobias_z", pair=f"{_FIRST}.layernorm_z")
    | adaptive_norm("first", f"{_FIRST}.layernorm_a", _ADAPTIVE)
    | adaptive_norm("second", f"{_SECOND}.adaln", _ADAPTIVE)
    | dict(swish=f"{_SECOND}.linear_nobias_a1", hidden=f"{_SECOND}.linear_nobias_a2")
    | dict(down=f"{_SECOND}.linear_nobias_b", down_gate=f"{_SECOND}.linear_s")
)
_layer_call = partial(Call, operands="x condition pair", endings=("returns its operands too",))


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
    "protenix.atom_layer": diffusion_layer(
        _LAYER | adaptive_norm("keys", f"{_FIRST}.layernorm_kv", _ADAPTIVE), inf=1e10
    ),
    "protenix.token_layer": diffusion_layer(_LAYER),
}
CALLS = {
    "protenix.transition": Call("protenix.transition", "x"),
    "protenix.averaging": Call("protenix.averaging", "x pair"),
    "protenix.single": Call(
        "protenix.single_attention", "x nothing pair", claims=_has_a_plain_norm
    ),
    "protenix.atom_layer": _layer_call("protenix.atom_layer"),
    # With `enable_efficient_fusion`, the pair comes normalised, and with its channels first.
    "protenix.token_layer": _layer_call(
        "protenix.token_layer", settings=({}, {"normalizes_pair": False})
    ),
}
STACKS = {
    "protenix.pairformer": Stack("blocks.0.pair_transition.layernorm1"),
    "protenix.pairformer_block": Stack("pair_transition.layernorm1 tri_mul_out"),
    "protenix.msa_block": Stack("outer_product_mean_msa pair_stack"),
    "protenix.transformer": Stack(f"blocks.0.{_SECOND}"),
    "protenix.step": Stack(f"diffusion_conditioning diffusion_transformer.blocks.0.{_SECOND}"),
    "protenix.sampler": Stack("diffusion_module pairformer_stack", ("sample_diffusion",)),
}
