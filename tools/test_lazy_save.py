"""The SME engine keeps AAPCS64's rule for a caller that uses ZA. Part of `make test-arm`."""

import subprocess
from pathlib import Path


def test_a_pending_save_is_committed(tmp_path: Path) -> None:
    source, program = Path(__file__).with_name("lazy_save.cpp"), tmp_path / "program"
    flags = "-std=c++17 -O2 -static -march=armv8.2-a+sve+bf16 -msve-vector-bits=512"
    command = ["aarch64-linux-gnu-g++", *flags.split(), '-DSIPBLAS_SIMD_HEADER="sve.h"']
    subprocess.run([*command, source, "-o", program], check=True)
    cpu = "max,pauth=off,sve512=on,sme512=on,sme_fa64=off"
    assert subprocess.run(["qemu-aarch64", "-cpu", cpu, program]).returncode == 0
