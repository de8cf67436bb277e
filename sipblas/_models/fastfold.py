"""FastFold, of which only the outer product mean is known."""

from sipblas._models._model import Model, OuterProduct

_OUTER_PRODUCT = OuterProduct("layernormM", "linear_a", "linear_b", "o_linear", adds=True)

MODEL = Model("FastFold's outer product mean", outer_products={"fastfold.opm": _OUTER_PRODUCT})
