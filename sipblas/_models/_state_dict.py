"""Reads a block's parameters from the `state_dict` of any model that is known."""

from collections.abc import Mapping
from typing import Any

from sipblas._call import _tensors
from sipblas._call._arguments import as_real_array
from sipblas._models import LAYOUTS
from sipblas._models._checkpoints import flattened, joined
from sipblas._models._model import Layout

# Modules that differ in these have the same parameters, and their names mislead.
_UNSEEN = {
    "TriangleMultiplication": "direction",
    "TriangleAttention": "node",
    "ColumnAttention": "heads",
    "PairBiasAttention": "heads",
}


def arguments(
    class_name: str, state_dict: Any, prefix: str, options: Mapping[str, Any]
) -> dict[str, Any]:
    """For the constructor of that class, from the module at `prefix`."""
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

    # Some models have no biases, but none has only some.
    biases = {key for name, (key, _) in layout.sources().items() if name.endswith("_b")}
    absent = {*layout.optional} - held | (set() if held & biases else biases)
    keys = [key for key in layout.parameters() if key not in absent]
    for key in keys:
        if key not in held:
            found = [each for layout in layouts for each in _paths(loaders, layout)]
            raise ValueError(
                f"state_dict has no {start + key!r}; the prefixes found are {sorted({*found})}"
            )
    if extra := sorted(held.difference(keys)):
        raise ValueError(f"state_dict has {start + extra[0]!r}, which {class_name} has no use for")

    unseen = _UNSEEN.get(class_name)
    shown = unseen == "heads" and "bias" in layout.linears
    if unseen and not shown and unseen not in options:
        raise TypeError(f"{class_name}.from_torch needs {unseen}=, which no parameter shows")
    values = {}
    for key in keys:
        value = loaders[start + key]()
        values[key] = as_real_array(key, value.detach() if _tensors.is_tensor(value) else value)
    return layout.arranged(values, options)


def _paths(keys: Mapping[str, Any], layout: Layout) -> list[str]:
    """Those that hold all of the layout's matrices."""
    first, *others = (key for name, (key, _) in layout.sources().items() if name.endswith("_w"))
    paths = [
        joined(".", key.removesuffix(first)) for key in keys if f".{key}".endswith(f".{first}")
    ]
    return [path for path in paths if all(joined(".", path, key) in keys for key in others)]
