"""The records in which a PyTorch model is described."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sipblas._call._arguments import as_index


class Rows(NamedTuple):
    """One of `parts` equal runs of a child's rows, or of the rows of each of its heads."""

    child: str
    part: int = 0
    parts: int = 1
    in_each_head: bool = False


class Layout(NamedTuple):
    """One model's form of one block."""

    block: str
    # The stem of the constructor's arguments, such as "left" or "norm" -> the module's child.
    linears: Mapping[str, str | Rows]
    norms: Mapping[str, str]
    # The linear layers that have a bias in the models that have any.
    biased: str = ""
    defaults: Mapping[str, Any] = {}
    # Keys that a model's settings may leave out.
    optional: tuple[str, ...] = ()

    def sources(self) -> dict[str, tuple[str, Rows]]:
        """Each of the constructor's arrays -> its key, and its rows there."""
        found = {}
        for stem, child in self.linears.items():
            rows = Rows(child) if isinstance(child, str) else child
            found[f"{stem}_w"] = f"{rows.child}.weight", rows
            if stem in self.biased.split():
                found[f"{stem}_b"] = f"{rows.child}.bias", rows
        for stem, norm in self.norms.items():
            found[f"{stem}_scale"] = f"{norm}.weight", Rows(norm)
            found[f"{stem}_offset"] = f"{norm}.bias", Rows(norm)
        return found

    def parameters(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key for key, _ in self.sources().values()))

    def arranged(self, values: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
        """The constructor's arguments, from arrays or tensors by key."""
        named = {
            name: _split(key, values[key], rows, options)
            for name, (key, rows) in self.sources().items()
            if values.get(key) is not None
        }
        if self.block == "PairBiasAttention" and "bias_w" in named:
            named["heads"] = math.prod(named["bias_w"].shape[:1])
        return {**self.defaults, **named, **options}


def _split(key: str, value: Any, rows: Rows, options: Mapping[str, Any]) -> Any:
    if rows.parts == 1:
        return value
    groups = as_index("heads", options["heads"]) if rows.in_each_head else 1
    if groups < 1 or not value.ndim or len(value) % (groups * rows.parts):
        raise ValueError(
            f"{key!r} must have {groups} x {rows.parts} equal runs of rows, "
            f"got the shape {tuple(value.shape)}"
        )
    rest = value.shape[1:]
    return value.reshape(groups, rows.parts, -1, *rest)[:, rows.part].reshape(-1, *rest)


def halves(projection: str, gate: str) -> dict[str, str | Rows]:
    """The linear layers of a triangle multiplication whose two sides are fused."""
    return {
        f"{side}{suffix}": Rows(child, part, 2)
        for part, side in enumerate(["left", "right"])
        for suffix, child in [("", projection), ("_gate", gate)]
    }


def heads(start: str) -> dict[str, str | Rows]:
    """The linear layers of an attention, whose names differ in their last letter."""
    letters = {"q": "q", "k": "k", "v": "v", "gate": "g", "out": "o"}
    return {stem: start + letter for stem, letter in letters.items()}


class Call(NamedTuple):
    """A module's forward."""

    layout: str
    # What its first arguments are. "keys" is the input again, as the source of keys and values.
    # "nothing" is None.
    operands: str
    # An option of the block -> the attribute that holds it.
    numbers: Mapping[str, str] = {}
    # What it may do with the update, depending on its flags.
    endings: tuple[str, ...] = ("returns",)
    # Tells the module from others with the same children.
    claims: Callable[[Any], bool] | None = None
    # Options of the block that its flags may ask for, besides the usual ones.
    settings: tuple[Mapping[str, str], ...] = ({},)


class OuterProduct(NamedTuple):
    """An outer product mean: the names of its children, and its variant."""

    norm: str
    left: str
    right: str
    output: str
    variant: str = "alphafold"
    # Whether it adds the update to a third argument, and has a method `inplace` too.
    adds: bool = False


class Model(NamedTuple):
    name: str
    layouts: Mapping[str, Layout] = {}
    calls: Mapping[str, Call] = {}
    outer_products: Mapping[str, OuterProduct] = {}


# The usual `numbers` of an attention.
INF = {"inf": "inf"}
