"""SiP's two kinds of plan, whose lifecycles differ."""

from collections.abc import Callable
from typing import NamedTuple

from sipblas.acl import _binding as b


class Family(NamedTuple):
    make: Callable[..., int]
    workspace_size: Callable[[int], int]
    attach: Callable[[int, int, int], None]  # it takes a plan, a stream and a workspace
    destroy: Callable[[int], None]


# There are few of these, and SiP leaks memory with each that it destroys, so all are kept.
BLAS = Family(b.plan_product, b.workspace_size, b.attach_plan, b.destroy_plan)
FFT = Family(b.plan_transform, b.transform_workspace_size, b.attach_transform, b.destroy_transform)
# One stream keeps at most this many plans of transforms.
MOST_TRANSFORMS = 16


class Recipe(NamedTuple):
    family: Family
    arguments: tuple[int | str, ...]
    # The plan's own tables take less than this.
    table_bytes: int = 2**21
    # It gets this many bytes of workspace beyond those that it asks for.
    slack: int = 0
