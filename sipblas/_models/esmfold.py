"""ESMFold. Its triangle blocks are OpenFold's."""

from sipblas._models._model import Call, Layout, Model, Rows

_LAYOUTS = {
    "esmfold.transition": Layout(
        "Transition", {"hidden": "mlp.1", "out": "mlp.3"}, {"norm": "mlp.0"}, "hidden out"
    ),
    "esmfold.single_attention": Layout(
        "PairBiasAttention",
        {stem: Rows("proj", part, 3, in_each_head=True) for part, stem in enumerate("qkv")}
        | {"gate": "g_proj", "out": "o_proj"},
        {},
        "gate out",
        {"normalize": False},
    ),
}
_CALLS = {
    "esmfold.transition": Call("esmfold.transition", "x", endings=("adds",)),
}


MODEL = Model("ESMFold", _LAYOUTS, _CALLS)
