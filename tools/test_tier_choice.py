"""The tiers that emulated CPUs get. Part of `make test-arm`."""

import os
import subprocess
from pathlib import Path

import pytest

ARM_PYTHON = Path(__file__).with_name("arm-python")
# The package's own __init__ is skipped: SciPy takes long to import under emulation.
CODE = """
import importlib.util, sys
sys.modules["sipblas"] = importlib.util.module_from_spec(importlib.util.find_spec("sipblas"))
import numpy as np
from sipblas._gemm._panels import Packed, product
from sipblas._machine import _tiers
for rounds in False, True:
    a, out = np.ones((2, 2), "f"), np.zeros((2, 2), "f")
    product(*(Packed.of(a, right=right, bfloat16=rounds) for right in (False, True)), out, 1)
    assert (out == 2).all()
print(_tiers.ACTIVE, *_tiers.RUNNABLE)
"""


def run(cpu: str, forced: str = "") -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "SIPBLAS_TIER": forced}
    command = [ARM_PYTHON, cpu, "-c", CODE]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("cpu", "tiers"),
    [
        pytest.param("cortex-a72", [], id="Armv8.0"),
        pytest.param("neoverse-n1", [], id="no FCMA"),
        pytest.param("max,pauth=off,sve=off", ["neon_fcma"], id="no SVE"),
        pytest.param("a64fx", ["neon_fcma"], id="SVE without BF16"),
        pytest.param("max,pauth=off,sve128=on,sme=off", ["neon_fcma"], id="128 bits"),
        pytest.param("max,pauth=off,sve256=on,sme=off", ["neon_fcma", "sve256"], id="256 bits"),
        pytest.param("max,pauth=off,sve512=on,sme=off", ["neon_fcma", "sve512"], id="512 bits"),
        pytest.param(
            "max,pauth=off,sve-default-vector-length=128,sme=off", ["neon_fcma"], id="1024 bits"
        ),
        pytest.param("max,pauth=off,sme512=on", ["neon_fcma", "sve512", "sme"], id="SME"),
        pytest.param("max,pauth=off,sme256=on", ["neon_fcma", "sve512"], id="SME of 256 bits"),
        pytest.param(
            "max,pauth=off,sve256=on,sme512=on", ["neon_fcma", "sve256"], id="SME wider than SVE"
        ),
    ],
)
def test_a_cpu_gets_the_best_tier_that_it_can_run(cpu: str, tiers: list[str]) -> None:
    done, runnable = run(cpu), ["generic", "neon", *tiers]
    assert done.stdout.split() == [runnable[-1], *runnable], done.stderr


def test_forcing_another_vector_length_is_an_error() -> None:
    assert (
        "ImportError: SIPBLAS_TIER is 'sve512'"
        in run("max,pauth=off,sve256=on,sme=off", "sve512").stderr
    )
