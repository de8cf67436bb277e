"""The blocks and layers of Boltz and ESMFold after `accelerate`, beside their own code."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

import sipblas
from benchmarks.checks import error_from
from benchmarks.data import FLOAT32, as_array, random, rng, tensor, wide
from benchmarks.flops import C_M, C_S, C_Z, pair_layer
from benchmarks.flops import msa_layer as msa_flops
from benchmarks.harness import Case, Contest

N_SEQ = 512
# Against the model's own code in float32, as it cannot run in double precision.
TOLERANCE = {False: 1e-5, True: 2e-2}


class Subject(NamedTuple):
    module: nn.Module
    arguments: tuple[torch.Tensor, ...]
    # The keywords of each form of the model's own code.
    forms: list[dict[str, Any]]
    flops: float


def activations(*shape: int) -> torch.Tensor:
    return tensor(random(shape, FLOAT32))[None]


def pairs(n: int) -> tuple[torch.Tensor, torch.Tensor]:
    """No key is masked, as sipblas would skip it."""
    return activations(n, n, C_Z), torch.ones(1, n, n)


def multiplication(n: int) -> Subject:
    from boltz.model.layers.triangular_mult import TriangleMultiplicationOutgoing

    flops = 2 * n * n * C_Z * (6 * C_Z + n)
    return Subject(TriangleMultiplicationOutgoing(C_Z), pairs(n), [{}], flops)


def attention(n: int) -> Subject:
    from boltz.model.layers.triangular_attention.attention import TriangleAttentionEndingNode

    forms = [{"chunk_size": size} for size in (1, 4, 16)]
    flops = 2 * n * n * C_Z * (5 * C_Z + 2 * n)
    return Subject(TriangleAttentionEndingNode(C_Z, 32, 4), pairs(n), forms, flops)


def transition(n: int) -> Subject:
    from boltz.model.layers.transition import Transition

    forms = [{"chunk_size": size} for size in (None, 64)]
    return Subject(Transition(C_Z, 4 * C_Z), pairs(n)[:1], forms, 24 * n * n * C_Z**2)


def pairformer_layer(n: int) -> Subject:
    from boltz.model.layers.pairformer import PairformerLayer

    z, mask = pairs(n)
    arguments = activations(n, C_S), z, torch.ones(1, n), mask
    forms = [{"chunk_size_tri_attn": size} for size in (4, 16)]
    return Subject(PairformerLayer(C_S, C_Z, v2=True), arguments, forms, pair_layer(n))


def msa_layer(n: int) -> Subject:
    from boltz.model.modules.trunkv2 import MSALayer

    z, mask = pairs(n)
    arguments = z, activations(N_SEQ, n, C_M), mask, torch.ones(1, N_SEQ, n)
    forms = [
        {"chunk_size_tri_attn": 4, "chunk_size_outer_product": size, "chunk_heads_pwa": bool(size)}
        for size in (None, 4)
    ]
    return Subject(MSALayer(C_M, C_Z, 0, 0), arguments, forms, msa_flops(n, N_SEQ))


def esmfold_block(n: int) -> Subject:
    from transformers.models.esm.configuration_esm import TrunkConfig
    from transformers.models.esm.modeling_esmfold import EsmFoldTriangularSelfAttentionBlock

    module = EsmFoldTriangularSelfAttentionBlock(TrunkConfig())
    arguments = activations(n, 1024), pairs(n)[0], torch.ones(1, n, dtype=torch.long)
    forms = [{"chunk_size": size} for size in (4, 16)]
    return Subject(module, arguments, forms, pair_layer(n) - 8 * n * n * C_Z**2)


def randomized(module: nn.Module) -> nn.Module:
    for parameter in module.eval().requires_grad_(False).parameters():
        values = rng.standard_normal(parameter.shape) / parameter[0].numel() ** 0.5
        parameter.copy_(torch.tensor(values))
    return module


def contest(build: Callable[[int], Subject], n: int, bfloat16: bool, compiled: bool) -> Contest:
    stock, arguments, forms, flops = build(n)
    randomized(stock)
    ours = sipblas.trunk.accelerate(copy.deepcopy(stock))

    def run(module: Any, autocast: bool, **keywords: Any) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            result = module(*arguments, **keywords)
        results = result if isinstance(result, tuple) else [result]
        return next(each for each in results if each.shape[1:] == (n, n, C_Z))

    def corner(result: Any) -> Any:
        return wide(result[0, -8:])

    peer = torch.compile(stock, dynamic=False) if compiled else stock
    return Contest(
        partial(run, ours, bfloat16),
        lambda: {f"own code: {form}": partial(run, peer, bfloat16, **form) for form in forms},
        error_from(corner(as_array(run(stock, False, **forms[-1]))), corner),
        TOLERANCE[bfloat16],
        flops=flops,
        bfloat16=bfloat16,
    )


def cases() -> Iterator[Case]:
    # Without oneDNN's bfloat16, a model under autocast is ten times slower than in float32.
    dtypes = ["float32"] + ["bfloat16"] * torch.ops.mkldnn._is_mkldnn_bf16_supported()
    for name, build, target in [
        ("triangle multiplication", multiplication, 2.5),
        ("triangle multiplication, compiled peer,", multiplication, 1.4),
        ("triangle attention", attention, 1.5),
        ("transition", transition, None),
        ("pairformer layer", pairformer_layer, 1.7),
        ("msa layer", msa_layer, 2),
        ("esmfold block", esmfold_block, 1.5),
    ]:
        for dtype in dtypes:
            for n in (128, 256, 384):
                race = partial(contest, build, n, dtype == "bfloat16", "compiled" in name)
                yield Case(f"trunk {name} {dtype} n={n}", target, race, None if target else 0.8)
