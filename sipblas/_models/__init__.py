"""Where each model keeps its blocks' parameters, and how it calls them. Needs no framework."""

from sipblas._models import boltz, esmfold, fastfold, openfold, openfold3, protenix
from sipblas._models._model import Call, Layout, Stack

# A module is of the first call whose children it has.
MODELS = (openfold, openfold3, esmfold, boltz, protenix, fastfold)

# Saved graphs and pickles hold the names in these tables, so those never change.
LAYOUTS: dict[str, Layout] = {
    name: each for model in MODELS for name, each in model.LAYOUTS.items()
}
# A stack runs any wide linear layer here. It has no children, so its keys start with a dot.
LAYOUTS["linear"] = Layout("Linear", {"out": ""}, "out")
STACKS: dict[str, Stack] = {
    name: each for model in MODELS for name, each in getattr(model, "STACKS", {}).items()
}
CALLS: dict[str, Call] = {name: each for model in MODELS for name, each in model.CALLS.items()}
