"""Matrix engines that are compiled for the tests, and put in the tier's place."""

import ctypes
import subprocess
from contextlib import contextmanager
from pathlib import Path

from sipblas._gemm._panels import use_engines
from tests.support import ROOT

KERNELS = ROOT / "sipblas/kernels"
AMX_MODEL = Path(__file__).with_name("amx_model.cpp")


def compiled(source, folder):
    path = folder / "engine.so"
    options = ["-std=c++17", "-O2", "-shared", "-fPIC", "-Wno-psabi", f"-I{KERNELS}"]
    # Without the optimiser's macro, the kernels leave inlining to the compiler, which is quicker.
    options += ["-U__OPTIMIZE__", f"-I{source.parent}"]
    tier = ["-DSIPBLAS_TIER=generic", '-DSIPBLAS_SIMD_HEADER="generic.h"']
    subprocess.run(["c++", *options, *tier, source, "-o", path], check=True)
    return ctypes.CDLL(str(path))


@contextmanager
def engines_of(library, table, use=use_engines):
    """Whatever was packed before must not be used within."""
    usual = use(ctypes.addressof(ctypes.c_char.in_dll(library, table)))
    try:
        yield
    finally:
        use(usual)
