"""Whole predictions: models from features to coordinates, and the commands that people type."""

import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch

import sipblas
from benchmarks import networks
from benchmarks.harness import Target
from benchmarks.limits import peak_flops
from benchmarks.markdown import duration, heading, row
from benchmarks.networks import STEPS
from benchmarks.resident import free_kept_pages
from tools.programs import commands

SHORT_STEPS = 6
# The target is a ratio, or else a share of the peak.
MODELS: dict[str, tuple[Callable[[int], networks.Network], Target]] = {
    "Boltz-2 float32": (networks.boltz, Target(2.5, 0.7)),
    "Boltz-2 bfloat16": (partial(networks.boltz, bfloat16=True), Target(1.8)),
    "Protenix, 5 samples": (networks.protenix, Target(2.5, 0.7)),
}
# A row has so many residues, and runs so many passes through the trunk.
SIZES = {120: 2, 400: 1}
MODEL_COLUMNS = {"case": 36, "pass": 18, "step": 18, "first pass": 10, "scaled to defaults": 18}
MODEL_COLUMNS |= {"ratio": 6, "of peak": 7, "target": 18, "distance": 8}
COMMAND_COLUMNS = {"case": 24, "stock": 7, "sipblas run": 11, "ratio": 6, "peak GiB": 10}


def timed(network: networks.Network, passes: int) -> tuple[torch.Tensor, list[float]]:
    """The coordinates, and the seconds of a later pass, a step, the first pass, and the whole."""
    (*trunk, step), marks = network.parts.split(), defaultdict(list)
    hooks = [
        register(lambda *_, path=path: marks[path].append(time.perf_counter()))
        for path in (*trunk, step)
        for module in [network.model.get_submodule(path)]
        for register in (module.register_forward_pre_hook, module.register_forward_hook)
    ]
    start = time.perf_counter()
    coordinates = network.predict(network.model, passes, SHORT_STEPS)
    taken = time.perf_counter() - start
    for hook in hooks:
        hook.remove()
    one_pass = sum(marks[path][-1] - marks[path][-2] for path in trunk)
    # The last three steps are timed from end to end, with the sampler's own work between them.
    one_step = (marks[step][-1] - marks[step][-7]) / 3
    first, *_, last = [b - a for a, b in zip(*[iter(marks[trunk[-1]])] * 2, strict=True)] * 2
    whole = taken + (network.passes - passes) * one_pass + (STEPS - SHORT_STEPS) * one_step
    return coordinates, [one_pass, one_step, first / last, whole]


def model_row(name: str, n: int) -> str:
    free_kept_pages()
    (build, target), passes = MODELS[name], SIZES[n]
    network = build(n)
    right, stock = timed(network, passes)
    sipblas.trunk.accelerate(network.model)
    found, ours = timed(network, passes)
    both = [f"{duration(a)}, {duration(b)}" for a, b in zip(stock, ours, strict=True)]
    ratio, distance = stock[-1] / ours[-1], (found - right).norm() / right.norm()
    if distance > (0.05 if "bfloat16" in name else 1e-4):
        raise ValueError(f"the coordinates differ by {distance:.2g}")
    cells = *both[:2], f"{ours[2]:.2f}" * (passes > 1), both[-1], f"{ratio:.2f}x"
    share = network.flops / ours[-1] / peak_flops("bfloat16" in name)
    judged = f"{share:.0%}", target.verdict(ratio, share), f"{distance:.0e}"
    return row(MODEL_COLUMNS, f"model {name} n={n}", *cells, *judged)


def command_row(program: str) -> str:
    free_kept_pages()
    # The commands get the usual allocator, as people run them.
    usual = {k: v for k, v in commands.variables(program).items() if not k.startswith("MALLOC_")}
    seconds, peaks = [], []
    with tempfile.TemporaryDirectory() as folder:
        commands.write_files(program, Path(folder), 120, networks.ALIGNMENT_ROWS)
        for accelerated in (False, True):
            start, words = time.perf_counter(), commands.command(program, accelerated)
            with subprocess.Popen(words, cwd=folder, env=usual, stdout=2) as process:
                _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), words)
            seconds.append(time.perf_counter() - start)
            peaks.append(f"{usage.ru_maxrss / 2**20:.2f}")
    ratio = f"{seconds[0] / seconds[1]:.2f}x"
    return row(
        COMMAND_COLUMNS, f"command {program}", *map(duration, seconds), ratio, ", ".join(peaks)
    )


# `boltz predict` works in bfloat16, which takes the stock program too long without such products.
HAS_BFLOAT16 = torch.ops.mkldnn._is_mkldnn_bf16_supported()
ROWS: dict[str, Callable[[], str]] = {
    f"command {program}": partial(command_row, program)
    for program in commands.COMMANDS
    if program != "boltz" or HAS_BFLOAT16
} | {
    f"model {name} n={n}": partial(model_row, name, n)
    for name in MODELS
    for n in SIZES
    if "bfloat16" not in name or HAS_BFLOAT16
}


def report(names: list[str], failures: list[str]) -> Iterator[str]:
    for kind, columns in [("command", COMMAND_COLUMNS), ("model", MODEL_COLUMNS)]:
        for index, name in enumerate(each for each in names if each.startswith(kind)):
            if index == 0:
                yield f"\n{heading(columns)}"
            try:
                yield ROWS[name]()
            except Exception as error:
                failures.append(f"{name}: {error!r}")
                yield row(columns, name, "failed")
