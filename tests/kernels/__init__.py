"""Tests whose outcome can depend on the tier's machine code. They run on every tier."""
