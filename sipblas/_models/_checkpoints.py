"""Finds the layer's parameters among those of other libraries' models."""

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from sipblas._call import _tensors
from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import Array
from sipblas._models import OUTER_PRODUCTS
from sipblas._models._model import OuterProduct

# Argument of Weights -> key, and the names of its axes.
Layout = dict[str, tuple[str, tuple[str, ...]]]

_HAIKU: Layout = {
    "left_w": ("left_projection/weights", ("c_m", "c_i")),
    "right_w": ("right_projection/weights", ("c_m", "c_i")),
    "outer_w": ("output_w", ("c_i", "c_i", "c_z")),
    "left_b": ("left_projection/bias", ("c_i",)),
    "right_b": ("right_projection/bias", ("c_i",)),
    "outer_b": ("output_b", ("c_z",)),
    "norm_scale": ("layer_norm_input/scale", ("c_m",)),
    "norm_offset": ("layer_norm_input/offset", ("c_m",)),
}


def _torch_layout(family: OuterProduct) -> Layout:
    return {
        "left_w": (f"{family.left}.weight", ("c_i", "c_m")),
        "right_w": (f"{family.right}.weight", ("c_i", "c_m")),
        "outer_w": (f"{family.output}.weight", ("c_z", "c_i * c_i")),
        "left_b": (f"{family.left}.bias", ("c_i",)),
        "right_b": (f"{family.right}.bias", ("c_i",)),
        "outer_b": (f"{family.output}.bias", ("c_z",)),
        "norm_scale": (f"{family.norm}.weight", ("c_m",)),
        "norm_offset": (f"{family.norm}.bias", ("c_m",)),
    }


def alphafold_arguments(params: Any, prefix: str, block: int | None) -> dict[str, Any]:
    loaders = dict(flattened("params", params, "/", prefix))
    # Triangle multiplications have left and right projections too, and a gate.
    found = _prefixes(loaders, "/", [key for key, _ in _HAIKU.values()])
    found = [path for path in found if f"{path}/gating_linear/weights" not in loaders]
    path = picked_path(found, prefix)
    arrays = _read("params", loaders, "/", path, _HAIKU, found)
    arrays = one_layer(arrays, path, _HAIKU, found, block)
    arrays["left_w"], arrays["right_w"] = arrays["left_w"].T, arrays["right_w"].T
    arrays["outer_w"] = arrays["outer_w"].transpose(2, 0, 1)
    return arrays


def torch_arguments(state_dict: Any, prefix: str) -> dict[str, Any]:
    loaders = dict(flattened("state_dict", state_dict, ".", prefix))
    path = joined(".", prefix)
    layouts = {family: _torch_layout(family) for family in OUTER_PRODUCTS.values()}
    keys = {family: [key for key, _ in layouts[family].values()] for family in layouts}
    found = [p for names in keys.values() for p in _prefixes(loaders, ".", names)]
    family = max(keys, key=lambda f: sum(joined(".", path, key) in loaders for key in keys[f]))
    arrays = _read("state_dict", loaders, ".", path, layouts[family], found)
    _check_shapes(arrays, ".", path, layouts[family], found)
    return {**arrays, "variant": family.variant}


def picked_path(found: list[str], prefix: str) -> str:
    """The Haiku path that is `prefix`, or else the only one that ends with it."""
    wanted = joined("/", prefix)
    matches = [p for p in found if p == wanted] or [p for p in found if p.endswith(f"/{wanted}")]
    if len(matches) > 1:
        raise ValueError(f"prefix must pick one module, but {prefix!r} matches {matches}")
    return matches[0] if matches else wanted


def one_layer(
    arrays: dict[str, Array], path: str, layout: Layout, found: list[str], block: int | None
) -> dict[str, Array]:
    """Haiku's arrays, checked, without the axis that a stack of layers puts first."""
    first = next(iter(arrays))
    if arrays[first].ndim == len(layout[first][1]) + 1:
        count = len(arrays[first])
        if block is None or not -count <= operator.index(block) < count:
            raise ValueError(
                f"block must pick one of the {count} layers stacked in {path!r}, got {block}"
            )
        _check_shapes(arrays, "/", path, layout, found, ("layers",))
        arrays = {name: array[block] for name, array in arrays.items()}
    elif block is not None:
        raise ValueError(f"block must be None, as {path!r} is not stacked, got {block}")
    _check_shapes(arrays, "/", path, layout, found)
    return arrays


def joined(separator: str, *parts: str) -> str:
    """An .npz has "//" before a parameter's name, and a prefix may end in its separator."""
    return separator.join(name for part in parts for name in part.split(separator) if name)


def flattened(
    argument: str, mapping: Any, separator: str, prefix: object, path: str = ""
) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each key with a call that gets its value, since an .npz reads a file for that."""
    if not isinstance(mapping, Mapping):
        raise TypeError(f"{argument} must be a mapping, got {type(mapping).__name__}")
    if not isinstance(prefix, str):
        raise TypeError(f"prefix must be a string, got {prefix!r}")
    for key in mapping:
        full = joined(separator, path, str(key))
        if "//" not in str(key) and isinstance(mapping[key], Mapping):
            yield from flattened(argument, mapping[key], separator, prefix, full)
        else:
            yield full, partial(mapping.__getitem__, key)


def _prefixes(keys: Iterable[str], separator: str, names: list[str]) -> list[str]:
    """Paths that hold two of the layer's three matrices, which `names` lists first."""
    paths = [
        f"{separator}{key}".removesuffix(f"{separator}{name}").removeprefix(separator)
        for key in keys
        for name in names[:3]
        if f"{separator}{key}".endswith(f"{separator}{name}")
    ]
    return [path for path in dict.fromkeys(paths) if paths.count(path) >= 2]


def _read(
    argument: str,
    loaders: Mapping[str, Callable[[], Any]],
    separator: str,
    path: str,
    layout: Layout,
    found: list[str],
) -> dict[str, Array]:
    keys = {name: joined(separator, path, key) for name, (key, _) in layout.items()}
    # Some models have no projection biases, but none has just one.
    if keys["left_b"] not in loaders and keys["right_b"] not in loaders:
        del keys["left_b"], keys["right_b"]
    return loaded(argument, loaders, keys, found)


def loaded(
    argument: str, loaders: Mapping[str, Callable[[], Any]], keys: dict[str, str], found: list[str]
) -> dict[str, Array]:
    arrays = {}
    for name, key in keys.items():
        if key not in loaders:
            raise ValueError(f"{argument} has no {key!r}; the prefixes found are {found}")
        value = loaders[key]()
        arrays[name] = as_real_array(key, value.detach() if _tensors.is_tensor(value) else value)
    return arrays


def _check_shapes(
    arrays: dict[str, Array],
    separator: str,
    path: str,
    layout: Layout,
    found: list[str],
    leading: tuple[str, ...] = (),
) -> None:
    """Each axis has the length that it had where it was first met."""
    lengths: dict[str, int] = {}
    for name, array in arrays.items():
        key, axes = layout[name][0], leading + layout[name][1]
        if "c_i" in lengths:
            lengths["c_i * c_i"] = lengths["c_i"] ** 2
        known = ", ".join(
            f"{axis} = {lengths[axis]}" for axis in dict.fromkeys(axes) if axis in lengths
        )
        if array.ndim != len(axes) or any(
            lengths.setdefault(axis, n) != n for axis, n in zip(axes, array.shape, strict=True)
        ):
            raise ValueError(
                f"{joined(separator, path, key)!r} must have shape ({', '.join(axes)})"
                f"{known and f' with {known}'}, got {array.shape}; the prefixes found are {found}"
            )
