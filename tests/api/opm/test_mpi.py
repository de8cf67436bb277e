import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(not find_spec("mpi4py"), reason="needs mpi4py")


@pytest.mark.parametrize(
    ("ranks", "checks"), [(2, "shards failures"), (3, "shards failures"), (2, "large_message")]
)
def test_real_ranks(ranks, checks):
    script = [sys.executable, "-m", "mpi4py", "-m", "tests.api.opm.mpi_ranks", *checks.split()]
    command = ["mpiexec", "-n", str(ranks), *script]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert done.stdout == f"{ranks} ranks passed\n", done.stderr
