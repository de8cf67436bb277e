"""What every rank runs for test_distributed.py, with the models' own code on rank 0."""

import copy
import os
import sys
from collections import Counter
from contextlib import contextmanager
from functools import partial
from unittest import mock

import numpy as np
import pytest
from mpi4py.MPI import COMM_WORLD as WORLD

from sipblas import trunk
from sipblas._blocks.sharded import _session
from sipblas._blocks.sharded._leader import Leader
from tests.support import random, relative_error
from tests.support.ranks import run_checks

os.environ["LAYERNORM_TYPE"] = "torch"


@contextmanager
def commands(least=1):
    told, tell = Counter(), Leader._tell
    spy = mock.patch.object(Leader, "_tell", lambda *a: told.update([a[1]]) or tell(*a))
    with spy, mock.patch.object(_session, "LEAST_RESIDUES", least):
        yield told


def assert_agrees(call, moves=None, tolerance=1e-5):
    """`moves` counts the arrays that are scattered, and those that are gathered."""
    with commands(2**20) as told:
        right = call()
    assert not told
    with commands() as told:
        found = call()
    assert (told["add"] > 0) == (WORLD.size > 1)
    assert WORLD.size == 1 or moves in (None, (told["scatter"], told["gather"])), told
    for ours, theirs in zip(found, right, strict=True):
        assert relative_error(ours, theirs.astype(float)) <= tolerance


def on_rank_0(check):
    def run():
        with trunk.distributed() as leads:
            if leads:
                check()
        assert leads or not {"torch", "jax"} & set(sys.modules)

    return run


def torch_call(module, *args, autocast=False, **options):
    """Its results, its arguments afterwards, and the next random numbers."""
    import torch
    from torch.utils._pytree import tree_leaves

    from tests.support.trunk_dropin import both

    torch.set_grad_enabled(False)
    ours, _ = both(module)

    def call():
        given = copy.deepcopy(args)
        torch.manual_seed(1)
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            leaves = tree_leaves((ours(*given, **options), given, torch.rand(3)))
        return [each.float().numpy() for each in leaves if each is not None]

    call.module = ours
    return call


@on_rank_0
def boltz():
    import torch
    from boltz.model.layers.pairformer import PairformerModule
    from boltz.model.modules.trunkv2 import MSAModule

    from tests.support.trunk_dropin import C_S, C_Z, B, N, pairs, ragged, singles

    torch.manual_seed(0)
    stack = PairformerModule(C_S, C_Z, 3, 3, 0.25, 8, 2, v2=True)
    args = singles(), pairs(), ragged(N), ragged(N, N)
    assert_agrees(call := torch_call(stack, *args), (2, 1))
    assert_agrees(torch_call(stack, *args, autocast=True), (2, 1), 2**-8)
    assert_agrees(torch_call(stack, args[0], args[1].transpose(1, 2), *args[2:]))
    call.module.layers[1].tri_mul_in.p_out.weight.data *= 2
    assert_agrees(call, (2, 1))
    # Dropout, and a hook, need the whole tensor on rank 0.
    call.module.train()
    assert_agrees(call)
    call.module.eval().layers[1].register_forward_hook(lambda _, __, out: (out[0], -out[1]))
    assert_agrees(call, (6, 3))

    features = {
        name: torch.rand(B, 4, N) for name in ("has_deletion", "deletion_value", "msa_paired")
    }
    features |= {"msa": torch.randint(33, (B, 4, N)), "msa_mask": ragged(4, N)}
    features["token_pad_mask"] = ragged(N)
    module = MSAModule(20, C_Z, C_S, 2, 0.1, 0.1, 8, 2)
    assert_agrees(torch_call(module, pairs(), singles(), features), (2, 1))


@on_rank_0
def protenix():
    from protenix.model.modules.pairformer import MSABlock, PairformerStack

    from tests.support.trunk_dropin import C_M, C_S, C_Z, N, msa, pairs, ragged, singles

    stack, args = PairformerStack(2, 3, C_Z, C_S), (singles(), pairs(), ragged(N, N))
    for in_place, moves in [(True, (1, 2)), (False, (2, 1))]:
        assert_agrees(torch_call(stack, *args, inplace_safe=in_place), moves)
    for chunk, moves in [(2048, (2, 2)), (3, (5, 4))]:
        block, args = MSABlock(C_M, C_Z, 4, msa_chunk_size=chunk), (msa()[0], pairs()[0], None)
        assert_agrees(torch_call(block, *args, inplace_safe=True), moves)


def after_two_blocks(code, mask, self, z, other):
    """The ranks then hold the newest values of both tensors."""
    other += self.tri_mul_out(other, mask)
    return code(self, z + self.tri_mul_out(z, mask), other)


def writes_to_both(mask, self, z, other):
    z += self.tri_mul_out(z, mask)
    other *= 2
    z += self.tri_mul_out(z, mask)
    return other + 1


@on_rank_0
def any_code_between_the_blocks():
    import torch

    from tests.api.trunk.test_torch_stacks import TRACED, Glue
    from tests.support.trunk_dropin import N, events, pairs, ragged

    for code in TRACED:
        module = Glue(partial(after_two_blocks, code, ragged(N, N)))
        with events() as log:
            assert_agrees(torch_call(module, pairs(), pairs()))
        assert log == ["Glue"] * 2

    # The two arguments overlap, and yet have different storages.
    module, z = torch_call(Glue(partial(writes_to_both, ragged(N, N)))).module, pairs().numpy()

    def call():
        given = z.copy()
        return module(torch.from_numpy(given), torch.from_numpy(given[1:])).numpy(), given

    assert_agrees(call)


@on_rank_0
def alphafold():
    from tests.api.trunk import test_haiku as haiku

    rng = np.random.default_rng(0)
    m, z = (random(rng, shape, "f") for shape in [(4, 9, 16), (9, 9, 8)])
    masks = {"msa": rng.random((4, 9)) < 0.8, "pair": rng.random((9, 9)) < 0.8}
    masks = {name: (mask & (np.arange(9) < 8)).astype("f") for name, mask in masks.items()}
    evoformer, overall = haiku.settings(subbatch_size=None)

    def function(m, z, masks):
        module = haiku.modules.EvoformerIteration(evoformer, overall, is_extra_msa=False)
        return module({"msa": m, "pair": z}, masks, is_training=False)

    apply, arguments = haiku.transformed(function, rng, m, z, masks)
    compiled = haiku.jit(trunk.accelerate_haiku(apply))
    assert_agrees(lambda: list(map(np.asarray, compiled(*arguments).values())), (2, 2))
    # The other ranks have no block of this number.
    with commands(), pytest.raises(Exception, match=r"(?s)rank 1 failed.*KeyError"):
        _session._leader._sent.update(dict.fromkeys(_session._leader._sent, -1))
        haiku.jax.block_until_ready(compiled(*arguments))


if __name__ == "__main__":
    run_checks(globals())
