"""Solvers and factorisations of batches of matrices.

`_driver` takes each call through the rule of kernels/linalg/rule.h, with the method that `_tuning`
chooses. `_loop` runs one kernel over a batch.
"""
