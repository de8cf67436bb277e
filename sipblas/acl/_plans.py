"""SiP's two kinds of plan, whose lifecycles differ."""

from collections.abc import Callable
from typing import NamedTuple

from sipblas.acl import _binding


class Family(NamedTuple):
    workspace_size: Callable[[int], int]
    attach: Callable[[int, int, int], None]  # a stream and a workspace
    destroy: Callable[[int], None]


# There are few of these, and SiP leaks memory with each that it destroys, so all are kept.
BLAS = Family(_binding.workspace_size, _binding.attach_plan, _binding.destroy_plan)
FFT = Family(
    _binding.transform_workspace_size, _binding.attach_transform, _binding.destroy_transform
)
# On one stream.
MOST_TRANSFORMS = 16


class Recipe(NamedTuple):
    family: Family
    make: Callable[..., int]
    arguments: tuple[int, ...]
    # More than the plan's own tables take.
    room: int = 2**21
    # Bytes of workspace beyond those that it asks for.
    slack: int = 0
