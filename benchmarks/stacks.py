"""Boltz-2's stacks after `accelerate`, beside their own code, and their bound on many cores."""

import copy
import weakref
from collections.abc import Callable, Iterator
from contextvars import Context
from functools import partial
from itertools import cycle
from typing import Any
from unittest.mock import patch

import torch

import sipblas
from benchmarks import flops
from benchmarks.checks import error_from
from benchmarks.data import as_array, wide
from benchmarks.flops import C_ATOM, C_S, C_TOKEN, C_Z, HEADS
from benchmarks.harness import THREADS, Case, Contest
from benchmarks.pairformer import TOLERANCE, activations, pairs
from tools.programs.weights import randomized

# The weights of so many token layers are far larger than any cache.
TOKEN_LAYERS, ATOM_LAYERS = 8, 3


def pairformer(n: int, layers: int) -> tuple[Any, tuple[Any, ...], float]:
    from boltz.model.layers.pairformer import PairformerModule

    z, mask = pairs(n)
    module = PairformerModule(C_S, C_Z, layers, v2=True)
    return (
        module,
        (activations(n, C_S), z, torch.ones(1, n), mask),
        layers * flops.pairformer_layer(n),
    )


def tokens(n: int) -> tuple[Any, tuple[Any, ...], float]:
    from boltz.model.modules.transformersv2 import DiffusionTransformer

    a, s, bias = (
        activations(n, C_TOKEN),
        activations(n, C_TOKEN),
        activations(n, n, TOKEN_LAYERS * HEADS),
    )
    work = TOKEN_LAYERS * flops.token_layer(n)
    return DiffusionTransformer(TOKEN_LAYERS, HEADS, C_TOKEN), (a, s, bias, torch.ones(1, n)), work


def atoms(n: int) -> tuple[Any, tuple[Any, ...], float]:
    from boltz.model.modules.encodersv2 import get_indexing_matrix, single_to_keys
    from boltz.model.modules.transformersv2 import AtomTransformer

    m, windows = 8 * n, n // 4
    matrix = get_indexing_matrix(windows, 32, 128, "cpu")
    to_keys = partial(single_to_keys, indexing_matrix=matrix, W=32, H=128)
    q, c, bias = (
        activations(m, C_ATOM),
        activations(m, C_ATOM),
        activations(windows, 32, 128, 4 * ATOM_LAYERS),
    )
    module = AtomTransformer(32, 128, depth=ATOM_LAYERS, heads=4, dim=C_ATOM)
    return module, (q, c, bias, to_keys, torch.ones(1, m)), ATOM_LAYERS * flops.atom_layer(n)


def in_a_sampler(module: Any, arguments: tuple[Any, ...], varying: int) -> Callable[[], Any]:
    """So many first arguments are other tensors at each call, as they are at each step."""
    from sipblas._dropin.torch._follow import outermost

    context, scope = Context(), outermost()
    context.run(scope.__enter__)
    turns = cycle([arguments, (*(t.clone() for t in arguments[:varying]), *arguments[varying:])])

    def call() -> Any:
        return context.run(module, *next(turns))

    weakref.finalize(call, context.run, scope.__exit__, None, None, None)
    return call


def in_chunks(stack: Any, size: int, s: Any, z: Any, *masks: Any) -> Any:
    for layer in stack.layers:
        s, z = layer(s, z, *masks, size)
    return s, z


def contest(build: Callable[[], Any], varying: int | None, bfloat16: bool) -> Contest:
    stock, arguments, work = build()
    ours = sipblas.trunk.accelerate(copy.deepcopy(randomized(stock)))

    def run(call: Callable[[], Any], autocast: bool = bfloat16) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=autocast):
            result = call()
        return result[-1] if isinstance(result, tuple) else result

    def corner(result: Any) -> Any:
        return wide(result[0, -8:])

    if varying is None:
        call, own = partial(ours, *arguments), partial(in_chunks, stock, 16, *arguments)
    else:
        call, own = in_a_sampler(ours, arguments, varying), partial(stock, *arguments)
    error = error_from(corner(as_array(run(own, False))), corner)
    peers = {"own code": partial(run, own)}
    tolerance = TOLERANCE[bfloat16]
    return Contest(partial(run, call), lambda: peers, error, tolerance, work, bfloat16=bfloat16)


def cases() -> Iterator[Case]:
    for dtype in ["float32"] + ["bfloat16"] * torch.ops.mkldnn._is_mkldnn_bf16_supported():
        half = dtype == "bfloat16"
        for n, layers in [(120, 8), (400, 2)]:
            for name, build, varying, share in [
                (
                    f"of {layers} pairformer",
                    partial(pairformer, n, layers),
                    None,
                    0.6 if half else 0.75,
                ),
                (f"of {TOKEN_LAYERS} token", partial(tokens, n), 2, 0.8 * (n == 120 and not half)),
                (f"of {ATOM_LAYERS} atom", partial(atoms, n), 1, 0),
            ]:
                race = partial(contest, build, varying, half)
                yield Case(f"stack {name} layers {dtype} n={n}", None, race, least_share=share)


def bound_report() -> Iterator[str]:
    """What PyTorch does between the blocks counts as serial."""
    from benchmarks.replay import record

    module, arguments, _ = pairformer(270, 8)
    call = partial(sipblas.trunk.accelerate(randomized(module)), *arguments)
    torch.set_num_threads(1)
    alone = record(call, 1).cpu_seconds()
    with patch.object(torch, "get_num_threads", lambda: 64):
        recording = record(call, 64)
    torch.set_num_threads(THREADS)
    bound = float(alone / recording.seconds())
    yield (
        f"\nOn 64 cores, 8 Pairformer layers at 270 residues have [a bound](threads.md#many-cores) "
        f"of {bound:.0f}x (target 45x{', missed' * (bound < 45)}); "
        f"{recording.serial_seconds() / recording.cpu_seconds():.2%} of their time is serial."
    )
