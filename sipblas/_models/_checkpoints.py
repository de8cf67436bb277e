"""Reads a block's parameters from among those of other libraries' models."""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from sipblas._call import _tensors
from sipblas._call._arguments import as_real_array
from sipblas._call._dtypes import Array, Shape
from sipblas._models import LAYOUTS, alphafold

_Block = TypeVar("_Block")
_Options = Mapping[str, Any]

# Blocks of every class have biases and norms, so those would tell none apart.
_COMMON = (".bias", "/bias", "/scale", "/offset")
_TAKE_HEADS = ("ColumnAttention", "PairBiasAttention")


class _Module:
    """The module at `prefix` in a checkpoint, and the layout that it has. Haiku's use "/"."""

    def __init__(self, mapping: Any, prefix: str, separator: str, layouts: Sequence[Any]) -> None:
        self._argument = "params" if separator == "/" else "state_dict"
        if not isinstance(mapping, Mapping):
            raise TypeError(f"{self._argument} must be a mapping, got {type(mapping).__name__}")
        if not isinstance(prefix, str):
            raise TypeError(f"prefix must be a string, got {prefix!r}")
        loaders = dict(_flattened(mapping, separator))
        forms = ({k for k in each.parameters() if not k.endswith(_COMMON)} for each in layouts)
        found = _paths_with(loaders, separator, forms)
        self.hint = f"; the prefixes found are {found}"
        self.path = _picked_path(found, prefix) if separator == "/" else _joined(".", prefix)
        self.start = start = self.path and self.path + separator
        self.held = {k.removeprefix(start): v for k, v in loaders.items() if k.startswith(start)}
        # The one that explains most wins, so AlphaFold 2 less a bias is not taken for AlphaFold 3.
        self.layout = max(
            sorted(layouts, key=lambda each: len(each.parameters())),
            key=lambda each: len(self.held.keys() & each.parameters()),
        )

    def load(self, keys: Iterable[str], name: str, stems: Any = "") -> dict[str, Array]:
        """The module must have no other keys that begin with one of `stems`."""
        arrays = {}
        for key in keys:
            if key not in self.held:
                raise ValueError(f"{self._argument} has no {self.start + key!r}{self.hint}")
            value = self.held[key]()
            value = value.detach() if _tensors.is_tensor(value) else value
            arrays[key] = as_real_array(self.start + key, value)
        if extra := sorted(key for key in self.held if key not in arrays and key.startswith(stems)):
            raise ValueError(f"{self.path!r} has parameters that a {name} lacks: {extra}")
        return arrays


def from_torch(
    make: Callable[..., _Block], name: str, state_dict: Any, prefix: str, options: _Options
) -> _Block:
    """Call `make`, the constructor of the block of that name."""
    layouts = [layout for layout in LAYOUTS.values() if layout.block == name]
    if not layouts:
        raise TypeError(f"from_torch needs one of sipblas.trunk's own classes, got {name}")
    module = _Module(state_dict, prefix, ".", layouts)
    layout, sources = module.layout, module.layout.sources()

    # A model has all of a group or none. The biases are a group, unless the layout splits them.
    optional = set(layout.optional)
    biases = {key for argument, (key, _) in sources.items() if argument.endswith("_b")}
    groups = [optional] if optional & biases else [optional, biases]
    absent = {key for group in groups if group.isdisjoint(module.held) for key in group}
    values = module.load([key for key in layout.parameters() if key not in absent], name)
    if name in _TAKE_HEADS and "bias" not in layout.children and "heads" not in options:
        raise TypeError("heads must be given: no parameter shows it")
    try:
        return make(**layout.arranged(values, options))
    except ValueError as error:
        # The constructor's message starts with the name of its own argument.
        if (argument := str(error).partition(" ")[0]) not in sources:
            raise
        key = module.start + sources[argument][0]
        raise ValueError(f"{key!r} does not fit: {error}{module.hint}") from None


def from_alphafold(
    make: Callable[..., _Block], name: str, params: Any, prefix: str, block: Any, options: _Options
) -> _Block:
    """As `from_torch`. `block` picks a layer from a stack."""
    if name not in alphafold.LAYOUTS:
        raise TypeError(f"from_alphafold knows {', '.join(alphafold.LAYOUTS)}, got {name}")
    module = _Module(params, prefix, "/", alphafold.LAYOUTS[name])
    layout, sources = module.layout, module.layout.sources
    arrays = _one_layer(module, module.load(layout.parameters(), name, layout.stems), block)
    shown = {argument: each.converted(arrays[each.key]) for argument, each in sources.items()}
    if repeated := sorted(shown.keys() & options):
        raise TypeError(f"{', '.join(repeated)} must not be given: params has that")
    if options.get("direction") == "incoming":
        shown = {alphafold.when_incoming(argument): array for argument, array in shown.items()}
    if name in _TAKE_HEADS:
        shown["heads"] = heads = arrays[sources["q_w"].key].shape[1]
        if (given := options.get("heads", heads)) != heads:
            raise ValueError(f"heads must be the {heads} of {module.path!r}, got {given!r}")
    return make(**{**layout.defaults, **shown, **options})


def _one_layer(module: _Module, arrays: dict[str, Array], block: Any) -> dict[str, Array]:
    """Haiku's arrays, checked, without the axis that a stack of layers puts first."""
    path, axes = module.path, {each.key: each.axes for each in module.layout.sources.values()}
    first = next(iter(arrays))
    if stacked := arrays[first].ndim == len(axes[first]) + 1:
        count = len(arrays[first])
        if block is None or not -count <= operator.index(block) < count:
            raise ValueError(
                f"block must pick one of the {count} layers stacked in {path!r}, got {block}"
            )
    elif block is not None:
        raise ValueError(f"block must be None, as {path!r} is not stacked, got {block}")
    sizes: dict[str, int] = {}
    for key, array in arrays.items():
        whole = ("layers",) * stacked + axes[key]
        require_shape(repr(module.start + key), array.shape, whole, sizes, module.hint)
    return {key: array if block is None else array[block] for key, array in arrays.items()}


def _paths_with(keys: Collection[str], separator: str, forms: Iterable[set[str]]) -> list[str]:
    """The paths that hold all the names of some form, or all but one, which an error then names."""
    found: set[str] = set()
    for names in forms:
        ends, whole = tuple(separator + name for name in names), (separator + key for key in keys)
        held = [key for key in whole if key.endswith(ends)]
        counts = Counter(key[1 : -len(end)] for key in held for end in ends if key.endswith(end))
        found.update(path for path, count in counts.items() if count >= len(names) - 1)
    return sorted(found)


def _picked_path(found: list[str], prefix: str) -> str:
    """The Haiku path that is `prefix`, or else the only one that ends with it."""
    wanted = _joined("/", prefix)
    matches = [p for p in found if p == wanted] or [p for p in found if p.endswith(f"/{wanted}")]
    if len(matches) > 1:
        raise ValueError(f"prefix must pick one module, but {prefix!r} matches {matches}")
    return matches[0] if matches else wanted


def _joined(separator: str, *parts: str) -> str:
    """An .npz has "//" before a parameter's name, and a prefix may end in its separator."""
    return separator.join(name for part in parts for name in part.split(separator) if name)


def _flattened(mapping: Any, separator: str, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each key with a call that gets its value, since an .npz reads a file for that."""
    for key in mapping:
        full = _joined(separator, path, str(key))
        if "//" not in str(key) and isinstance(mapping[key], Mapping):
            yield from _flattened(mapping[key], separator, full)
        else:
            yield full, partial(mapping.__getitem__, key)


def require_shape(
    name: str, shape: Shape, axes: Sequence[str], sizes: dict[str, int], note: str = ""
) -> None:
    """Each axis must have the length that it had where it was first met. `sizes` keeps those."""
    known = ", ".join(f"{axis} = {sizes[axis]}" for axis in dict.fromkeys(axes) if axis in sizes)
    if len(shape) != len(axes) or any(
        n == 0 or sizes.setdefault(axis, n) != n for axis, n in zip(axes, shape, strict=True)
    ):
        wanted = (
            f"({', '.join(axes)}){known and f' with {known}'}{' and not be empty' * (0 in shape)}"
        )
        raise ValueError(f"{name} must have shape {wanted}, got {shape}{note}")
