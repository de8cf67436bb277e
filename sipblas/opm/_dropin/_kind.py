"""What a kind of block tells the shared machinery."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

FLOATS = (torch.float32, torch.bfloat16, torch.float16)


# Compared by identity, so that a kind can be part of a cache's key.
@dataclass(frozen=True, eq=False)
class Kind:
    """One model's form of one block.

    "Weights" are the tensors at the paths in `weights`, in that order, with None for any that a
    module lacks. "Operands" are the first arguments of a method, with None for any left out.
    """

    # Pickles hold this name, so it never changes.
    name: str
    # Such as "norm.weight". A module with the children that these paths start with is a candidate.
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
    # The axis of the first operand along which a trial can afford the call's own length.
    long_axis: int
    # Small operands that exercise the whole formula, as sample(generator, weights, rank, length).
    # `rank` is the first operand's, and `length`, unless None, that of its long axis.
    sample: Callable[..., tuple[torch.Tensor, ...]]
    # The steps that the formula needs beyond sums and products, as `_steps` names them.
    steps: frozenset[str]
    # Attributes, by path, whose values the operator has built in.
    constants: Mapping[str, float]

    def __post_init__(self) -> None:
        KINDS[self.name] = self


KINDS: dict[str, Kind] = {}
