"""Reads a block's parameters from the `state_dict` of any model that is known."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from sipblas._models import LAYOUTS
from sipblas._models._checkpoints import flattened, joined, loaded, paths_with

_Block = TypeVar("_Block")

# Modules that differ in these have the same parameters, and their names mislead.
_UNSEEN = {
    "TriangleMultiplication": "direction",
    "TriangleAttention": "node",
    "ColumnAttention": "heads",
    "PairBiasAttention": "heads",
}


def read(
    make: Callable[..., _Block],
    class_name: str,
    state_dict: Any,
    prefix: str,
    options: Mapping[str, Any],
) -> _Block:
    """Call the constructor `make` with the parameters of the module at `prefix`."""
    loaders = dict(flattened("state_dict", state_dict, ".", prefix))
    path = joined(".", prefix)
    start = path and f"{path}."
    held = {key.removeprefix(start) for key in loaders if key.startswith(start)}
    layouts = [layout for layout in LAYOUTS.values() if layout.block == class_name]
    if not layouts:
        raise TypeError(f"from_torch needs one of sipblas.trunk's own classes, got {class_name}")
    layout = max(
        layouts, key=lambda each: (len(held & {*each.parameters()}), -len(each.parameters()))
    )
    forms = ({key for key in each.parameters() if key.endswith("weight")} for each in layouts)
    found = paths_with(loaders, ".", forms)

    # A model has all of a group or none. The biases are a group, unless the layout splits them.
    sources, optional = layout.sources(), set(layout.optional)
    biases = {key for name, (key, _) in sources.items() if name.endswith("_b")}
    groups = [optional] if optional & biases else [optional, biases]
    absent = {key for group in groups if not group & held for key in group}
    keys = {key: start + key for key in layout.parameters() if key not in absent}
    values = loaded("state_dict", loaders, keys, found)
    if extra := sorted(held.difference(keys)):
        raise ValueError(f"state_dict has {start + extra[0]!r}, which {class_name} has no use for")

    unseen = _UNSEEN.get(class_name)
    shown = unseen == "heads" and "bias" in layout.linears
    if unseen and not shown and unseen not in options:
        raise TypeError(f"{class_name}.from_torch needs {unseen}=, which no parameter shows")
    try:
        return make(**layout.arranged(values, options))
    except ValueError as error:
        # The constructor's message starts with the name of its own argument.
        if (name := str(error).partition(" ")[0]) not in sources:
            raise
        key = start + sources[name][0]
        raise ValueError(f"{key!r} does not fit: {error}; the prefixes found are {found}") from None
