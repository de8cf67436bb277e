"""Peak resident memory of the outer product mean, each contender in a process of its own."""

import ctypes
import multiprocessing
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import layer
from benchmarks.data import FLOAT32
from sipblas import opm

N_SEQ, C_M, CHUNK = 128, 256, 16
CONTENDERS = ("sipblas", "torch", "jax")


def resident_mib(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def free_kept_pages() -> None:
    ctypes.CDLL(None).malloc_trim(0)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """It has the usual allocator: one that keeps its pages would swell a model's own peak."""
    free_kept_pages()
    usual = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    spawn = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, usual, clear=True), ProcessPoolExecutor(1, spawn) as pool:
        return pool.submit(function, *arguments).result()


def peak_mib(call: Callable[[], object]) -> float:
    # The call could use freed pages unseen.
    free_kept_pages()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_mib("VmRSS")
    call()
    return resident_mib("VmHWM") - before


def growth(contender: str, n_res: int) -> float:
    arguments = layer.inputs((N_SEQ, n_res, C_M), FLOAT32, N_SEQ)
    peer = {"torch": layer.torch_layer, "jax": layer.alphafold_layer}.get(contender)
    call = peer(*arguments, CHUNK) if peer else partial(opm.outer_product_mean, *arguments)
    return peak_mib(call)


def report() -> Iterator[str]:
    yield (
        f"\nMiB at the peak of the float32 layer, beyond its input and result; {N_SEQ} sequences, "
        f"peers in chunks of {CHUNK} residues.\n\n"
        f"| residues | two projections | {' | '.join(CONTENDERS)} |\n|---|---|---|---|---|"
    )
    for n_res in (256, 1024):
        result = 4 * n_res * n_res * layer.C_Z / 2**20
        sizes = [8 * N_SEQ * n_res * layer.C_I / 2**20]
        sizes += [in_new_process(growth, name, n_res) - result for name in CONTENDERS]
        yield f"| {n_res} | {' | '.join(f'{size:.0f}' for size in sizes)} |"
