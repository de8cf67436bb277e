"""ESMFold. Its triangle blocks are OpenFold's."""

from sipblas._models._model import Call, Layout, Rows, Stack

_QKV = {stem: Rows("proj", part, 3, in_each_head=True) for part, stem in enumerate("qkv")}

NAME = "ESMFold"
LAYOUTS = {
    "esmfold.transition": Layout(
        "Transition", dict(hidden="mlp.1", out="mlp.3", norm="mlp.0"), "hidden out"
    ),
    "esmfold.single_attention": Layout(
        "PairBiasAttention",
        dict(_QKV, gate="g_proj", out="o_proj"),
        "gate out",
        {"normalize": False},
    ),
}
CALLS = {"esmfold.transition": Call("esmfold.transition", "x", endings=("adds",))}
STACKS = {"esmfold.block": Stack("seq_attention mlp_seq tri_mul_out")}
