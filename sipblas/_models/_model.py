"""The records in which a PyTorch model is described."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from sipblas._call._arguments import as_index

# This block alone has a name that is not its class's, which is `sipblas.opm.Weights`.
MEAN = "OuterProductMean"
# These stems name layer norms, and the others linear layers.
NORMS = ("norm", "center", "pair", "first", "keys", "second")
LAYER = "DiffusionLayer"


class Rows(NamedTuple):
    """One of `parts` equal runs of a child's rows, or of the rows of each of its heads."""

    child: str
    part: int = 0
    parts: int = 1
    in_each_head: bool = False


class Layout(NamedTuple):
    """One model's form of one block."""

    block: str
    # This maps the stem of a constructor's argument, such as "left" or "norm", to a child.
    children: Mapping[str, str | Rows]
    # These linear layers have a bias, in the models that have any.
    biased: str = ""
    defaults: Mapping[str, Any] = {}
    # A model may leave out these keys, all together.
    optional: tuple[str, ...] = ()
    # The module holds these parameters under a second name, which its code does not use.
    aliases: tuple[str, ...] = ()

    def sources(self) -> dict[str, tuple[str, Rows]]:
        """The key of each of the constructor's arrays, and its rows there."""
        found = {}
        for stem, child in self.children.items():
            rows = Rows(child) if isinstance(child, str) else child
            weight, bias = ("scale", "offset") if stem in NORMS else ("w", "b")
            found[f"{stem}_{weight}"] = f"{rows.child}.weight", rows
            if stem in NORMS or stem in self.biased.split():
                found[f"{stem}_{bias}"] = f"{rows.child}.bias", rows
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
        if self.block in ("PairBiasAttention", LAYER) and "bias_w" in named:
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


def halves(projection: str, gate: str) -> dict[str, Any]:
    """The linear layers of a triangle multiplication whose two sides are fused."""
    return {
        f"{side}{suffix}": Rows(child, part, 2)
        for part, side in enumerate(["left", "right"])
        for suffix, child in [("", projection), ("_gate", gate)]
    }


def attention(start: str, **others: str) -> dict[str, str]:
    """The five layers whose names differ in their last letter, and the other children."""
    letters = {"q": "q", "k": "k", "v": "v", "gate": "g", "out": "o"}
    return {stem: start + letter for stem, letter in letters.items()} | others


def adaptive_norm(stem: str, path: str, children: str) -> dict[str, str]:
    """`children` names the norm of the condition, and the layers of the scale and of the shift."""
    stems = stem, f"{stem}_times", f"{stem}_plus"
    return {key: f"{path}.{child}" for key, child in zip(stems, children.split(), strict=True)}


def diffusion_layer(children: Mapping[str, Any], *aliases: str, **defaults: Any) -> Layout:
    biased = "q first_times keys_times second_times out_gate down_gate"
    return Layout(LAYER, children, biased, defaults, aliases=aliases)


def outer_product_mean(norm: str, left: str, right: str, outer: str, **defaults: str) -> Layout:
    """The arguments name its children. Some models have no biases in the projections."""
    children = dict(left=left, right=right, outer=outer, norm=norm)
    return Layout(MEAN, children, "left right outer", defaults, (f"{left}.bias", f"{right}.bias"))


class Call(NamedTuple):
    """A module's forward."""

    layout: str
    # These are its first arguments. "keys" is the input again, as the source of keys and values;
    # "residual" is what the update is added to; and "nothing" is None. A diffusion layer has a
    # "condition", and may have a function to "gather" each window's keys.
    operands: str
    # This maps an option of the block to the attribute that holds it.
    numbers: Mapping[str, str] = {}
    # It does one of these with the update, depending on its flags.
    endings: tuple[str, ...] = ("returns",)
    # This tells the module from others with the same children.
    claims: Callable[[Any], bool] | None = None
    # Its flags may ask for these options of the block, besides the usual ones.
    settings: tuple[Mapping[str, Any], ...] = ({},)
    # These methods all take those operands.
    methods: tuple[str, ...] = ("forward",)


class Stack(NamedTuple):
    """A module that calls blocks. A trace of its code shows their order, and what lies between."""

    # It has these descendants.
    children: str
    # These methods call a stack again and again, as a sampler does. They are not traced.
    loops: tuple[str, ...] = ()


# The usual `numbers` of an attention.
INF = {"inf": "inf"}
