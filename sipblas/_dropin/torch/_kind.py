"""What a kind of block tells the shared machinery."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch

FLOATS = (torch.float32, torch.bfloat16, torch.float16)


# Compared by identity, so that a kind can be part of a cache's key.
@dataclass(frozen=True, eq=False)
class Kind:
    """One model's form of one block.

    "Weights" are the tensors at the paths in `weights`, in that order, with None for any that a
    module lacks, and then the values of `numbers`. "Operands" are the first arguments of a method,
    with None for any left out.
    """

    # Pickles hold this name, so it never changes.
    name: str
    # Such as "norm.weight". A module with the descendants on these paths is a candidate.
    weights: tuple[str, ...]
    # The methods to take over, each as method(compute, *operands). It does what the model's
    # method does around the arithmetic, such as adding a residual.
    methods: Mapping[str, Callable[..., Any]]
    operand_count: int
    # The arithmetic in plain PyTorch, as formula(weights, *tensors).
    formula: Callable[..., torch.Tensor]
    # The same in sipblas, as operator(weights, result_type, *tensors).
    operator: Callable[..., torch.Tensor]
    # Whether the operator takes these shapes, as fits(weights, *operands).
    fits: Callable[..., bool]
    # The lengths for a usual trial, as short(rank) for that of the first operand. They are those of
    # its first axes, and decide the shapes of all the operands.
    short: Callable[[int], tuple[int, ...]]
    # Operands that exercise the whole formula, as sample(generator, weights, lengths).
    sample: Callable[..., tuple[Any, ...]]
    # The steps that the formula needs beyond sums and products, as `_steps` names them.
    steps: frozenset[str]
    # Attributes, by path, whose values the operator has built in.
    constants: Mapping[str, float]
    # Attributes, by path, whose values the operator is given. Each has the value that stands in
    # for it in a trial, or None to keep its own.
    numbers: Mapping[str, float | None] = field(default_factory=dict)
    # Kinds with the same weights and operands, to try in turn if the code fails this one's trial.
    alternatives: tuple["Kind", ...] = ()
    # The operand that must hold only 0 and 1, if any. With other values, the rounding of the
    # model's own code decides which keys count.
    binary: int | None = None
    # Of the first operand, in the call that is supposed when there is none.
    usual_rank: int = 4
    # Tells a candidate from other modules with the same children, as claims(module).
    claims: Callable[[Any], bool] | None = None

    def __post_init__(self) -> None:
        KINDS[self.name] = self


KINDS: dict[str, Kind] = {}


def is_binary(mask: torch.Tensor | None) -> bool:
    return mask is None or mask.dtype == torch.bool or bool(((mask == 0) | (mask == 1)).all())
