"""Where each model keeps its blocks' parameters, and how it calls them. Needs no framework."""

from sipblas._models import boltz, esmfold, fastfold, openfold, openfold3, protenix
from sipblas._models._model import Call, Layout

# A module is of the first call whose children it has.
MODELS = (openfold, openfold3, esmfold, boltz, protenix, fastfold)

# Saved graphs and pickles hold the names in these tables, so those never change.
LAYOUTS: dict[str, Layout] = {
    name: each for model in MODELS for name, each in model.LAYOUTS.items()
}
CALLS: dict[str, Call] = {name: each for model in MODELS for name, each in model.CALLS.items()}
