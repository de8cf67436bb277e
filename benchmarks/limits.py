"""What the machine could do: its multiply-add peak, and the speed of its memory."""

import ctypes
import math
import os
import platform
import runpy
import shlex
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, wraps
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.harness import THREADS, Contest
from benchmarks.timing import CORES, ROUNDS, pinned, timed_round
from sipblas._machine._tiers import ACTIVE, ENGINE, VECTOR_TIERS

ROOT = Path(__file__).parent.parent


@cache
def peak_kernel() -> Callable[[int, bool], float]:
    """Compile peak.cpp as setup.py compiles the kernels of the tier in use."""
    setup, tier = runpy.run_path(str(ROOT / "setup.py")), VECTOR_TIERS.get(ACTIVE, ACTIVE)
    header, flags = setup["TIERS"].get(platform.machine(), {}).get(tier, ("generic.h", ""))
    command = shlex.split(f"{os.environ.get('CXX', 'c++')} {setup['KERNEL_FLAGS']} {flags}")
    command += [f"-DENGINE_{ENGINE}", f'-DSIPBLAS_SIMD_HEADER="{header}"', "-shared", "-fPIC"]
    command += ["-Wno-unused-function", f"-I{ROOT}/sipblas/kernels", f"{ROOT}/benchmarks/peak.cpp"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "-o", f"{folder}/peak.so"], check=True)
        kernel = ctypes.CDLL(f"{folder}/peak.so").run_at_peak
    kernel.argtypes, kernel.restype = [ctypes.c_ssize_t, ctypes.c_bool], ctypes.c_double
    return kernel


def best_so_far(measure: Callable[[Any, int], float]) -> Callable[[Any], float]:
    """A limit that was measured once, in a noisy spell, would flatter every later row."""
    best: dict[Any, float] = {}

    @wraps(measure)
    def measure_again(key: Any) -> float:
        best[key] = max(best.get(key, 0), measure(key, 1 if key in best else 10 * ROUNDS))
        return best[key]

    return measure_again


@best_so_far
def peak_flops(bfloat16: bool, rounds: int) -> float:
    spin = peak_kernel()

    def spin_on(core: int) -> float:
        # Two threads that have just woken may otherwise share a core, and halve the peak.
        with pinned(core):
            return spin(2_000_000, bfloat16)

    with ThreadPoolExecutor(THREADS) as pool:

        def spin_all() -> float:
            return sum(pool.map(spin_on, islice(cycle(CORES), THREADS)))

        return spin_all() / min(timed_round(spin_all) for _ in range(rounds))


def torch_flops() -> float:
    """The rate of PyTorch's float32 product. On AMD's cores MKL may reach only half of the peak."""
    a, out = torch.ones(2048, 2048), torch.empty(2048, 2048)
    return 2 * 2048**3 / min(timed_round(lambda: torch.mm(a, a, out=out)) for _ in range(ROUNDS))


@best_so_far
def bandwidth(log2_bytes: int, rounds: int) -> float:
    """Bytes a second that a float32 addition streams, over a working set of this size."""
    x, y, out = (torch.from_numpy(np.ones(2**log2_bytes // 12, np.float32)) for _ in range(3))
    seconds = min(timed_round(lambda: torch.add(x, y, out=out)) for _ in range(rounds))
    return 2**log2_bytes / seconds


def share_of_limit(contest: Contest, seconds: float) -> tuple[float, str]:
    """The share reached of the tighter limit, and its name. Above the peak, the share is NaN."""
    shares = [(contest.flops and contest.flops / peak_flops(contest.bfloat16) / seconds, "peak")]
    if shares[0][0] > 1:
        return math.nan, "peak"
    if contest.traffic > 2**16:
        size = min(round(np.log2(contest.traffic)), 29)
        shares.append((contest.traffic / bandwidth(size) / seconds, "memory"))
    return max(shares)
