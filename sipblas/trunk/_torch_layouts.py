"""Where OpenFold, ESMFold, Boltz and Protenix keep each block's parameters. Needs no PyTorch."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from sipblas._call import _tensors
from sipblas._call._arguments import as_index, as_real_array
from sipblas.opm._checkpoints import _flattened, _joined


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


def _halves(projection: str, gate: str) -> dict[str, str | Rows]:
    return {
        f"{side}{suffix}": Rows(child, part, 2)
        for part, side in enumerate(["left", "right"])
        for suffix, child in [("", projection), ("_gate", gate)]
    }


def _heads(start: str) -> dict[str, str | Rows]:
    letters = {"q": "q", "k": "k", "v": "v", "gate": "g", "out": "o"}
    return {stem: start + letter for stem, letter in letters.items()}


_OPENFOLD_OUT = {"out": "linear_z", "out_gate": "linear_g"}
_OPENFOLD_NORMS = {"norm": "layer_norm_in", "center": "layer_norm_out"}
_ALL_SIX = "left left_gate right right_gate out out_gate"
_BOLTZ_SINGLE = _heads("proj_") | {"bias": "proj_z.1"}

# Saved graphs hold these names, so they never change. ESMFold and Protenix have OpenFold's
# triangle blocks, and Boltz has its triangle attention.
LAYOUTS = {
    "openfold.multiplication": Layout(
        "TriangleMultiplication",
        {"left": "linear_a_p", "left_gate": "linear_a_g"}
        | {"right": "linear_b_p", "right_gate": "linear_b_g"}
        | _OPENFOLD_OUT,
        _OPENFOLD_NORMS,
        _ALL_SIX,
    ),
    "openfold.fused_multiplication": Layout(
        "TriangleMultiplication",
        _halves("linear_ab_p", "linear_ab_g") | _OPENFOLD_OUT,
        _OPENFOLD_NORMS,
        _ALL_SIX,
    ),
    "boltz.multiplication": Layout(
        "TriangleMultiplication",
        _halves("p_in", "g_in") | {"out": "p_out", "out_gate": "g_out"},
        {"norm": "norm_in", "center": "norm_out"},
    ),
    "openfold.triangle_attention": Layout(
        "TriangleAttention",
        _heads("mha.linear_") | {"bias": "linear"},
        {"norm": "layer_norm"},
        "gate out",
    ),
    "openfold.row_attention": Layout(
        "RowAttention",
        _heads("mha.linear_") | {"bias": "linear_z"},
        {"norm": "layer_norm_m", "pair": "layer_norm_z"},
        "gate out",
    ),
    "openfold.column_attention": Layout(
        "ColumnAttention",
        _heads("_msa_att.mha.linear_"),
        {"norm": "_msa_att.layer_norm_m"},
        "gate out",
    ),
    "openfold.global_attention": Layout(
        "GlobalAttention",
        _heads("global_attention.linear_"),
        {"norm": "layer_norm_m"},
        "gate out",
        {"count_eps": 1e-8},
    ),
    "openfold.transition": Layout(
        "Transition",
        {"hidden": "linear_1", "out": "linear_2"},
        {"norm": "layer_norm"},
        "hidden out",
    ),
    "esmfold.transition": Layout(
        "Transition", {"hidden": "mlp.1", "out": "mlp.3"}, {"norm": "mlp.0"}, "hidden out"
    ),
    "boltz.transition": Layout(
        "Transition", {"hidden": "fc2", "gate": "fc1", "out": "fc3"}, {"norm": "norm"}
    ),
    "protenix.transition": Layout(
        "Transition",
        {"hidden": "linear_no_bias_b", "gate": "linear_no_bias_a", "out": "linear_no_bias"},
        {"norm": "layernorm1"},
    ),
    "boltz.averaging": Layout(
        "PairWeightedAveraging",
        {"v": "proj_m", "gate": "proj_g", "out": "proj_o", "bias": "proj_z"},
        {"norm": "norm_m", "pair": "norm_z"},
        defaults={"inf": 1e6},
    ),
    "protenix.averaging": Layout(
        "PairWeightedAveraging",
        {"v": "linear_no_bias_mv", "gate": "linear_no_bias_mg"}
        | {"out": "linear_no_bias_out", "bias": "linear_no_bias_z"},
        {"norm": "layernorm_m", "pair": "layernorm_z"},
    ),
    "boltz1.single_attention": Layout(
        "PairBiasAttention",
        _BOLTZ_SINGLE,
        {"norm": "norm_s", "pair": "proj_z.0"},
        "q",
        {"inf": 1e6},
    ),
    "boltz2.single_attention": Layout(
        "PairBiasAttention",
        _BOLTZ_SINGLE,
        {"pair": "proj_z.0"},
        "q",
        {"inf": 1e6, "normalize": False},
    ),
    "boltz2.given_bias_attention": Layout(
        "PairBiasAttention", _heads("proj_"), {}, "q", {"inf": 1e6, "normalize": False}
    ),
    "esmfold.single_attention": Layout(
        "PairBiasAttention",
        {stem: Rows("proj", part, 3, in_each_head=True) for part, stem in enumerate("qkv")}
        | {"gate": "g_proj", "out": "o_proj"},
        {},
        "gate out",
        {"normalize": False},
    ),
    "protenix.single_attention": Layout(
        "PairBiasAttention",
        _heads("attention.linear_") | {"bias": "linear_nobias_z"},
        {"norm": "layernorm_a", "pair": "layernorm_z"},
        "q",
        optional=("layernorm_z.bias",),
    ),
}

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
    loaders = dict(_flattened("state_dict", state_dict, ".", prefix))
    path = _joined(".", prefix)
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
        _joined(".", key.removesuffix(first)) for key in keys if f".{key}".endswith(f".{first}")
    ]
    return [path for path in paths if all(_joined(".", path, key) in keys for key in others)]
