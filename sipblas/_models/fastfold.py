"""FastFold, of which only the outer product mean is known."""

from sipblas._models._model import Call, Model, outer_product_mean

_LAYOUT = outer_product_mean("layernormM", "linear_a", "linear_b", "o_linear")
_CALL = Call(
    "fastfold.opm", "x mask residual", endings=("adds a residual",), methods=("forward", "inplace")
)

MODEL = Model("FastFold's outer product mean", {"fastfold.opm": _LAYOUT}, {"fastfold.opm": _CALL})
