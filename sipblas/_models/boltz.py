"""Boltz 1 and 2, and BoltzGen. Their triangle attention is OpenFold's."""

import inspect
from typing import Any

from sipblas._models._model import INF, Call, Layout, attention, halves, outer_product_mean

_SINGLE = attention("proj_", bias="proj_z.1", pair="proj_z.0")
_WITHOUT_NORM = {"inf": 1e6, "normalize": False}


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
}
