"""Modules with random weights, padded inputs, and ways to see whose code ran. Needs PyTorch."""

import copy
from contextlib import contextmanager
from unittest import mock

import pytest
import torch

from sipblas import trunk
from sipblas._blocks._block import Block
from sipblas._blocks._diffusion import DiffusionLayer
from sipblas._dropin import _events
from tests.support.opm import TOLERANCE

# Batch, sequences, residues; channels of the MSA, pair and single; heads and their width.
B, S, N, C_M, C_Z, C_S, HEADS, WIDTH = 2, 7, 19, 20, 16, 24, 3, 8


def randomized(module):
    """Models start with zeros in their gates and outputs, which would hide any fault."""
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            if parameter.dim() > 1:
                parameter.normal_(std=parameter.shape[-1] ** -0.5)
            else:
                parameter.normal_(mean=float(name.endswith("weight")), std=0.3)
    return module.eval()


def both(module):
    """With random weights: accelerated, and as it was."""
    return trunk.accelerate(copy.deepcopy(randomized(module))), module


def ragged(*shape):
    """A mask with no symmetry. In the last of the batch, the last 3 residues are padding."""
    mask = (torch.rand(B, *shape) < 0.8).float()
    mask[-1, ..., -3:] = 0
    if shape == (N, N):
        mask[-1, -3:] = 0
    return mask


def pairs():
    return torch.randn(B, N, N, C_Z)


def msa():
    return torch.randn(B, S, N, C_M)


def singles():
    return torch.randn(B, N, C_S)


@contextmanager
def blocks_run():
    """Lists the block of each call that reaches the kernels."""
    calls = []

    def spy(cls, name):
        method = getattr(cls, name)
        return mock.patch.object(
            cls, name, lambda b, *a, **k: calls.append(b) or method(b, *a, **k)
        )

    with spy(Block, "_evaluate"), spy(Block, "_add"), spy(DiffusionLayer, "apply"):
        yield calls


def assert_same(ours, theirs):
    if isinstance(theirs, tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
        return
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    error = (ours.double() - theirs.double()).norm() / theirs.double().norm()
    assert error <= TOLERANCE[str(theirs.dtype).removeprefix("torch.")]


def assert_runs_here(ours, theirs, *args, count=1, **options):
    """Each gets its own copy of the arguments, and must leave the same in it."""
    our_args, their_args = copy.deepcopy(args), copy.deepcopy(args)
    with blocks_run() as calls:
        result = ours(*our_args, **options)
    expected = theirs(*their_args, **options)
    assert len(calls) == count
    assert_same(result, expected)
    assert_same(our_args[0], their_args[0])
    assert (result is our_args[0]) == (expected is their_args[0])


def assert_runs_its_own_code(ours, theirs, reason, *args, **options):
    """Bit for bit, with the same random numbers, and with one warning in two calls."""
    with blocks_run() as calls, pytest.warns(UserWarning, match=reason) as caught:
        for _ in range(2):
            results = []
            for module in (ours, theirs):
                torch.manual_seed(1)
                results.append(module(*args, **options))
            assert torch.equal(*results)
    assert len(caught) == 1
    assert not calls


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@contextmanager
def events():
    """Lists the name of each stack or lone block that runs, and why a stack does not."""
    log, listener = [], _events.Listener()
    listener.ran, listener.split = lambda name, *_: log.append(name), log.append
    with mock.patch.object(_events, "listener", listener):
        yield log
