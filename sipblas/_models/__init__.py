"""Where each model keeps its blocks' parameters, and how it calls them. Needs no framework."""

from sipblas._models import boltz, esmfold, fastfold, openfold, openfold3, protenix
from sipblas._models._model import Model

# A module is of the first call whose children it has.
MODELS: list[Model] = [
    each.MODEL for each in (openfold, openfold3, esmfold, boltz, protenix, fastfold)
]

# Saved graphs and pickles hold the names in these tables, so those never change.
LAYOUTS = {name: each for model in MODELS for name, each in model.layouts.items()}
CALLS = {name: each for model in MODELS for name, each in model.calls.items()}
