"""Boltz 1 and 2, and BoltzGen. Their triangle attention is OpenFold's."""

import inspect
from typing import Any

from sipblas._models._model import (
    INF,
    Call,
    Layout,
    Rows,
    Stack,
    adaptive_norm,
    attention,
    diffusion_layer,
    halves,
    outer_product_mean,
)

_SINGLE = attention("proj_", bias="proj_z.1", pair="proj_z.0")
_WITHOUT_NORM = {"inf": 1e6, "normalize": False}
_ADAPTIVE = "s_norm s_scale s_bias"


def _takes_keys(module: Any) -> bool:
    """Boltz 2's attention does, and has the same children as that of Boltz 1."""
    return "k_in" in inspect.signature(type(module).forward).parameters


NAME = "Boltz 1 and 2, BoltzGen"
LAYOUTS = {
    "boltz.opm": outer_product_mean("norm", "proj_a", "proj_b", "proj_o", variant="boltz"),
    "boltz.multiplication": Layout(
        "TriangleMultiplication",
        halves("p_in", "g_in")
        | dict(out="p_out", out_gate="g_out", norm="norm_in", center="norm_out"),
    ),
    "boltz.transition": Layout(
        "Transition", dict(hidden="fc2", gate="fc1", out="fc3", norm="norm")
    ),
    "boltz.averaging": Layout(
        "PairWeightedAveraging",
        dict(v="proj_m", gate="proj_g", out="proj_o", bias="proj_z", norm="norm_m", pair="norm_z"),
        defaults={"inf": 1e6},
    ),
    "boltz1.single_attention": Layout(
        "PairBiasAttention", _SINGLE | dict(norm="norm_s"), "q", {"inf": 1e6}
    ),
    "boltz2.single_attention": Layout("PairBiasAttention", _SINGLE, "q", _WITHOUT_NORM),
    "boltz2.given_bias_attention": Layout(
        "PairBiasAttention", attention("proj_"), "q", _WITHOUT_NORM
    ),
    "boltz2.diffusion_layer": diffusion_layer(
        attention("pair_bias_attn.proj_", out_gate="output_projection.0")
        | adaptive_norm("first", "adaln", _ADAPTIVE)
        | adaptive_norm("second", "transition.adaln", _ADAPTIVE)
        | dict(hidden=Rows("transition.swish_gate.0", 0, 2), factor="transition.a_to_b")
        | dict(swish=Rows("transition.swish_gate.0", 1, 2), down="transition.b_to_a")
        | dict(down_gate="transition.output_projection.0"),
        "output_projection_linear.weight",
        "output_projection_linear.bias",
    ),
}
CALLS = {
    "boltz.opm": Call("boltz.opm", "x mask"),
    "boltz.multiplication": Call("boltz.multiplication", "x mask"),
    "boltz.transition": Call("boltz.transition", "x"),
    "boltz.averaging": Call("boltz.averaging", "x pair mask", INF),
    "boltz1.single": Call("boltz1.single_attention", "x pair mask", INF),
    "boltz2.single": Call("boltz2.single_attention", "x pair mask keys", INF, claims=_takes_keys),
    "boltz1.without_norm": Call("boltz2.single_attention", "x pair mask", INF),
    "boltz2.given_bias": Call(
        "boltz2.given_bias_attention",
        "x pair mask keys",
        {"inf": "inf", "heads": "num_heads"},
        claims=_takes_keys,
    ),
    "boltz2.diffusion_layer": Call(
        "boltz2.diffusion_layer",
        "x condition pair mask gather",
        {"inf": "pair_bias_attn.inf", "heads": "pair_bias_attn.num_heads"},
        claims=lambda module: _takes_keys(module.pair_bias_attn),
    ),
}
STACKS = {
    "boltz.pairformer": Stack("layers.0.tri_mul_out.p_in"),
    "boltz.pairformer_layer": Stack("tri_mul_out.p_in transition_z"),
    "boltz.msa": Stack("layers.0.pair_weighted_averaging.proj_m"),
    "boltz.msa_layer": Stack("pair_weighted_averaging.proj_m msa_transition"),
    "boltz2.atoms": Stack("diffusion_transformer.layers.0.adaln"),
    "boltz2.tokens": Stack("layers.0.adaln"),
    "boltz2.step": Stack("single_conditioner token_transformer"),
    "boltz2.sampler": Stack("score_model.token_transformer", ("sample",)),
}
