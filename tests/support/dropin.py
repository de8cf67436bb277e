"""Boltz's own layer, and ways to see whose code ran. Needs PyTorch."""

import copy

import pytest
import torch

from sipblas._dropin.torch._private import HAS_OLD_COMPILER
from sipblas.opm.torch import accelerate
from tests.support.trunk_dropin import blocks_run


def boltz_class():
    return pytest.importorskip("boltz.model.layers.outer_product_mean").OuterProductMean


def layers(cls=None):
    """The layer with random weights: accelerated, and as it was."""
    torch.manual_seed(0)
    theirs = (cls or boltz_class())(4, 2, 3).eval()
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return accelerate(copy.deepcopy(theirs)), theirs


def inputs(n_seq=5, n_res=6):
    return torch.randn(2, n_seq, n_res, 4), (torch.rand(2, n_seq, n_res) < 0.8).float()


def assert_runs_here(ours, theirs, *args, **tolerances):
    with blocks_run() as calls:
        torch.testing.assert_close(ours(*args), theirs(*args), **tolerances)
    assert len(calls) == 1


def assert_runs_its_own_code(ours, theirs, reason, *args):
    """Bit for bit, with the same random numbers, and with one warning in two calls."""
    with blocks_run() as calls, pytest.warns(UserWarning, match=reason) as caught:
        for _ in range(2):
            results = []
            for module in (ours, theirs):
                torch.manual_seed(1)
                results.append(module(*args))
            torch.testing.assert_close(*results, rtol=0, atol=0)
    assert sum("runs its own code" in str(each.message) for each in caught) == 1
    assert not calls


needs_a_new_compiler = pytest.mark.skipif(HAS_OLD_COMPILER, reason="needs PyTorch 2.13")
