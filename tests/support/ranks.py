"""Starts real MPI ranks."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT

needs_mpi = pytest.mark.skipif(not find_spec("mpi4py"), reason="needs mpi4py")


def assert_ranks_pass(ranks, module, checks):
    """The module runs its functions of those names on each rank."""
    command = ["mpiexec", "-n", str(ranks), sys.executable, "-m", "mpi4py", "-m", module]
    done = subprocess.run(
        [*command, *checks.split()], cwd=ROOT, capture_output=True, text=True, timeout=600
    )
    assert done.stdout == f"{ranks} ranks passed\n", done.stderr


def run_checks(functions):
    from mpi4py.MPI import COMM_WORLD

    for name in sys.argv[1:]:
        functions[name]()
    if COMM_WORLD.reduce(1) == COMM_WORLD.size:
        print(f"{COMM_WORLD.size} ranks passed")
