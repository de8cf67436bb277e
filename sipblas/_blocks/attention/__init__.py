"""Attention. The classes are in `_msa`, `_triangle` and `_single`.

Each runs the loop of `_lines`, in one of its kinds: `_self`, `_pooled` or `_averaging`.
"""
