"""AlphaFold 2's Haiku modules: which block each one is, and whether its class is untouched."""

import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from sipblas._blocks._multiplication import TriangleMultiplication
from sipblas._blocks._transition import Transition
from sipblas._blocks.attention import _classes
from sipblas._blocks.outer_product._weights import Weights

_MODULES = ".alphafold.model.modules"
_HOMES = (_MODULES, ".alphafold.model.common_modules")


class UnsupportedError(Exception):
    """Says why a module's own code must run."""


class Kind(NamedTuple):
    # It takes the arguments of `from_alphafold`, and gives the block.
    load: Callable[..., Any]
    # The module's arguments have these axes: sequences, residues, and two kinds of channels.
    axes: tuple[str, ...]
    # An option of the block, the entry of the config that decides it, and what its values mean.
    option: tuple[str, str, Mapping[str, str]] | None = None
    ignores_mask: bool = False
    # What the versions of AlphaFold do with a mask of other values differs.
    needs_binary_mask: bool = False
    # A trial cannot vouch for these steps of the stock module, which `_graph` names.
    steps: frozenset[str] = frozenset()

    def options(self, config: Any) -> dict[str, str]:
        if self.option is None:
            return {}
        name, entry, meanings = self.option
        value: Any = getattr(config, entry, None)
        if value not in meanings:
            raise UnsupportedError(f"its {entry} is {value!r}, not one of {list(meanings)}")
        return {name: meanings[value]}

    def used(self, operands: list[Any]) -> list[Any]:
        return operands[:1] if self.ignores_mask else operands


# A softmax subtracts a maximum. ColabFold's also clips the logits, and selects them by the mask.
_SOFTMAX = ["reduce_max", "max(-inf)", "max(-1e+08)", "min(1e+08)", "ne(0)", "select_n(-1e+09)"]
_attention = partial(Kind, needs_binary_mask=True, steps=frozenset(_SOFTMAX))

KINDS = {
    "MSARowAttentionWithPairBias": _attention(
        _classes.RowAttention.from_alphafold, ("snc", "sn", "nnz")
    ),
    "MSAColumnAttention": _attention(_classes.ColumnAttention.from_alphafold, ("snc", "sn")),
    "MSAColumnGlobalAttention": _attention(_classes.GlobalAttention.from_alphafold, ("snc", "sn")),
    "TriangleAttention": _attention(
        _classes.TriangleAttention.from_alphafold,
        ("nnc", "nn"),
        ("node", "orientation", {"per_row": "starting", "per_column": "ending"}),
    ),
    "TriangleMultiplication": Kind(
        TriangleMultiplication.from_alphafold,
        ("nnc", "nn"),
        ("direction", "equation", {"ikc,jkc->ijc": "outgoing", "kjc,kic->ijc": "incoming"}),
    ),
    "Transition": Kind(
        Transition.from_alphafold, ("snc", "sn"), ignores_mask=True, steps=frozenset(["max(0)"])
    ),
    "OuterProductMean": Kind(Weights.from_alphafold, ("snc", "sn")),
}


def kind_of(module: Any) -> Kind | None:
    """A subclass has its parent's kind, so that its user hears why it is left alone."""
    for cls in type(module).__mro__:
        if cls.__name__ in KINDS and f".{cls.__module__}".endswith(_MODULES):
            return KINDS[cls.__name__]
    return None


def is_stack(module: Any) -> bool:
    cls = type(module)
    return cls.__name__ == "EvoformerIteration" and f".{cls.__module__}".endswith(_MODULES)


def check_untouched(module: Any) -> None:
    """Its class and methods are AlphaFold's or Haiku's."""
    cls = type(module)
    if not (f".{cls.__module__}".endswith(_HOMES) or cls.__module__.startswith("haiku.")):
        raise UnsupportedError(f"{cls.__qualname__} is a subclass or a stand-in")
    for name, method in vars(cls).items():
        if callable(method) and (name in vars(module) or not _written_in(cls.__module__, method)):
            raise UnsupportedError(f"{cls.__name__}.{name} is patched")


def _written_in(home: str, method: Any) -> bool:
    # A wrapper can copy the name and module of what it wraps, but its globals stay its own.
    if not inspect.isfunction(method):
        return False
    origin = method.__globals__.get("__name__", "")
    if origin != home and not origin.startswith("haiku."):
        return False
    return not hasattr(method, "__wrapped__") or _written_in(home, method.__wrapped__)
