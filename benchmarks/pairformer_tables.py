"""Where the time of Boltz's Pairformer layer goes, and its memory for a long protein."""

import copy
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import torch
from torch import nn

import sipblas
from benchmarks.markdown import duration
from benchmarks.pairformer import pairformer_layer, randomized
from benchmarks.resident import in_new_process, peak_mib
from benchmarks.timing import ROUNDS

PARTS = {
    "triangle multiplication": ("tri_mul_out", "tri_mul_in"),
    "triangle attention": ("tri_att_start", "tri_att_end"),
    "transitions": ("transition_z", "transition_s"),
    "single attention": ("attention",),
}
CHUNK = 4


def seconds_by_part(layer: nn.Module, arguments: tuple[torch.Tensor, ...]) -> dict[str, float]:
    """With these hooks the blocks run one by one, and the residuals are among the rest."""
    seconds: dict[str, float] = defaultdict(float)

    def clock(part: str, sign: int, *_: object) -> None:
        seconds[part] += sign * time.perf_counter()

    hooks = []
    for part, children in PARTS.items():
        for child in map(layer.get_submodule, children):
            hooks.append(child.register_forward_pre_hook(partial(clock, part, -1)))
            hooks.append(child.register_forward_hook(partial(clock, part, 1)))
    start = time.perf_counter()
    layer(*arguments, CHUNK)
    seconds["the rest"] = time.perf_counter() - start - sum(seconds.values())
    for hook in hooks:
        hook.remove()
    return seconds


def time_report() -> Iterator[str]:
    stock, arguments, *_ = pairformer_layer(256)
    layers = randomized(stock), sipblas.trunk.accelerate(copy.deepcopy(stock))
    rounds = [[seconds_by_part(layer, arguments) for layer in layers] for _ in range(ROUNDS)]
    before, after = (min(each, key=lambda s: sum(s.values())) for each in zip(*rounds, strict=True))
    yield "\nA Pairformer layer in float32, at 256 residues.\n"
    yield "| part | Boltz, ms | with sipblas, ms |\n|---|---|---|"
    for part in before:
        yield f"| {part} | {1e3 * before[part]:.0f} | {1e3 * after[part]:.0f} |"


def long_layer(accelerated: bool) -> str:
    layer, arguments, *_ = pairformer_layer(1024)
    randomized(layer)
    if accelerated:
        sipblas.trunk.accelerate(layer)
    start = time.perf_counter()
    peak = peak_mib(partial(layer, *arguments, CHUNK))
    return f"{peak:.0f} | {duration(time.perf_counter() - start)}"


def memory_report() -> Iterator[str]:
    yield (
        "\nOne call of that layer at 1024 residues, where the pair tensor is 512 MiB; Boltz's "
        f"attention in chunks of {CHUNK}.\n\n"
        "| code | peak MiB beyond the input | time |\n|---|---|---|"
    )
    for name, accelerated in [("Boltz", False), ("with sipblas", True)]:
        yield f"| {name} | {in_new_process(long_layer, accelerated)} |"
