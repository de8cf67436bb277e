"""Attention. Each of `_classes` runs the loop of `_lines`, in one of its kinds."""
