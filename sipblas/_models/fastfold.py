"""FastFold, of which only the outer product mean is known."""

from sipblas._models._model import Call, outer_product_mean

NAME = "FastFold's outer product mean"
LAYOUTS = {"fastfold.opm": outer_product_mean("layernormM", "linear_a", "linear_b", "o_linear")}
CALLS = {
    "fastfold.opm": Call(
        "fastfold.opm",
        "x mask residual",
        endings=("adds a residual",),
        methods=("forward", "inplace"),
    )
}
