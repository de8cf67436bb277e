"""`trunk.distributed` and `sipblas run --mpi`, on real ranks."""

import os
import signal
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest

from tests.support.ranks import assert_ranks_pass, needs_mpi

pytestmark = needs_mpi
RUN = [sys.executable, "-m", "sipblas", "run", "--mpi", "program.py"]
# It is in a sharded stack, or between two, until something stops it.
LOOP = """
    from tests.api.trunk.mpi_blocks import _session, arrays, every_block, run

    steps, given = every_block(), arrays((), 7, 30)
    run(steps, given)
    print(_session._leader.ranks.size, flush=True)
    while True:
        run(steps, given)
"""


@pytest.mark.parametrize(
    ("ranks", "checks"),
    [
        (1, "values"),
        (2, "values failures endings cores waiting_ranks_sleep"),
        (3, "values weights_go_once_and_are_dropped endings cores"),
        (5, "values"),
        (2, "large_messages"),
    ],
)
def test_blocks(ranks, checks):
    assert_ranks_pass(ranks, "tests.api.trunk.mpi_blocks", checks)


@pytest.mark.skipif(
    not all(map(find_spec, ["boltz", "protenix", "alphafold"])), reason="needs the models"
)
@pytest.mark.parametrize(
    ("ranks", "checks"), [(3, "boltz protenix alphafold any_code_between_the_blocks"), (5, "boltz")]
)
def test_models(ranks, checks):
    assert_ranks_pass(ranks, "tests.api.trunk.mpi_models", checks)


@pytest.fixture
def start(tmp_path):
    """A shell around each rank writes down its status.

    Rank 0 ends first, so mpiexec kills the other shells if it takes that for a crash.
    """
    started = []

    def start(code):
        (tmp_path / "program.py").write_text(textwrap.dedent(code))
        script = 'trap : INT; "$@"; s=$?; [ "$PMI_RANK" = 0 ] || sleep 1; echo $s >> statuses'
        command = ["mpiexec", "-n", "3", "sh", "-c", script, "sh", *RUN]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
        return started[0]

    yield start
    with started[0]:
        started[0].terminate()


@pytest.mark.parametrize(
    ("ending", "status", "text"),
    [
        ("", 0, "nothing ran here"),
        ("class Status(int): pass\nsys.exit(Status(7))", 7, "nothing ran here"),
        (
            "from mpi4py import MPI\nsys.exit(4 * MPI.COMM_WORLD.allreduce(1))",
            4,
            "nothing ran here",
        ),
        ("sys.exit(sum('MPI_LOCAL' in name for name in os.environ))", 0, "nothing ran here"),
        ("sys.exit('no input')", 1, "no input"),
        ("class Own(Exception): pass\nraise Own('bad')", 1, "Own: bad"),
        (
            "if not os.fork(): sys.exit(5)\nsys.exit(os.waitstatus_to_exitcode(os.wait()[1]) + 1)",
            6,
            "nothing ran here",
        ),
    ],
)
def test_the_program_runs_once_and_every_rank_has_its_status(start, tmp_path, ending, status, text):
    output, errors = start(f"import os, sys\nprint('once', flush=True)\n{ending}").communicate(
        timeout=120
    )
    assert (output, errors.count(text)) == ("once\n", 1), errors
    assert (tmp_path / "statuses").read_text().split() == [str(status)] * 3


def test_ctrl_c_ends_every_rank(start, tmp_path):
    launcher = start(LOOP)
    assert launcher.stdout.readline() == "3\n"
    launcher.send_signal(signal.SIGINT)
    assert launcher.communicate(timeout=120)[1].count("KeyboardInterrupt") == 1
    assert (tmp_path / "statuses").read_text().split() == ["130"] * 3


def test_another_library_s_launcher_is_refused(tmp_path):
    (tmp_path / "program.py").write_text("print('ran')")
    variables = os.environ | {"OMPI_COMM_WORLD_SIZE": "4"}
    done = subprocess.run(RUN, cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "each rank would run the whole program" in done.stderr
