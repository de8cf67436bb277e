"""The threads that a new process starts, and forking."""

import pytest

from tests.support import run_python
from tests.support.machine import mock_cgroups, needs_openmp

# Prints how many threads a call starts. OpenMP keeps them for the next call.
COUNT_THREADS = """
import os, numpy as np, sipblas
def started(operator, *shapes, **options):
    operands = [np.ones(shape, np.complex64) for shape in shapes]
    before = len(os.listdir("/proc/self/task"))
    operator(*operands, **options)
    print(len(os.listdir("/proc/self/task")) - before)
"""


def threads_started(call, **environment):
    return int(run_python(COUNT_THREADS + call, **{"OMP_NUM_THREADS": None, **environment}).stdout)


@needs_openmp
@pytest.mark.parametrize(
    "call",
    [
        "started(sipblas.mul, 1 << 20, 1 << 20, workers=24)",
        "started(sipblas.colwise_mul, (1, 1 << 20), 1, workers=24)",
        "started(sipblas.gemm_batched, (3000, 8, 8), (8, 8), workers=24)",
        "started(sipblas.gemm_batched, (2400, 100), (100, 16), workers=24)",
        "started(sipblas.gemm_batched, (1, 100), (100, 9000), workers=24)",
    ],
)
def test_one_matrix_or_one_row_feeds_many_threads(call):
    assert threads_started(call) == 23


def test_small_work_stays_on_the_calling_thread():
    assert threads_started("started(sipblas.gemm_batched, (12, 4, 4), (4, 4), workers=8)") == 0


@needs_openmp
@pytest.mark.parametrize(
    ("setup", "variable", "threads"),
    [
        ("", "3", 3),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", None, 1),
        ("import threadpoolctl; threadpoolctl.threadpool_limits(1, 'openmp')", None, 1),
        ("import threadpoolctl; threadpoolctl.threadpool_limits(5, 'openmp')", "3", 5),
    ],
)
def test_the_default_follows_the_users_settings(setup, variable, threads):
    call = f"{setup}\nstarted(sipblas.mul, 1 << 20, 1 << 20)"
    assert threads_started(call, OMP_NUM_THREADS=variable) == threads - 1


@needs_openmp
@pytest.mark.parametrize(
    ("variable", "workers", "threads"),
    [(None, None, 1), (None, -1, 1), ("3", None, 3), (None, 2, 2)],
)
def test_a_quota_sets_the_default_and_an_explicit_setting_wins(
    tmp_path, variable, workers, threads
):
    mock_cgroups(tmp_path, "0::/", {"cpu.max": "100000 100000"})
    mocked = f"""
import pathlib
read_text = pathlib.Path.read_text
def mocked(path, *args, **options):
    if str(path).startswith(("/proc/self/cgroup", "/sys/fs/cgroup")):
        path = pathlib.Path({str(tmp_path)!r} + str(path))
    return read_text(path, *args, **options)
pathlib.Path.read_text = mocked
"""
    call = f"started(sipblas.mul, 1 << 20, 1 << 20, workers={workers})"
    done = run_python(mocked + COUNT_THREADS + call, OMP_NUM_THREADS=variable)
    assert int(done.stdout) == threads - 1


def test_a_forked_child_computes_and_so_does_its_parent():
    run_python("""
        import os, signal, numpy as np, sipblas
        ones = np.ones((4000, 8, 8), np.complex64)
        def all_eights():
            return bool((sipblas.gemm_batched(ones, ones, workers=2) == 8).all())
        assert all_eights()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if all_eights() else 1)
        assert os.wait()[1] == 0
        assert all_eights()
    """)
