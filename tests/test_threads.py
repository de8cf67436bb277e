import numpy as np
import pytest
import threadpoolctl

import sipblas
from sipblas._machine._quota import cpu_quota
from sipblas._machine._stalls import Stalls
from tests.support import bits, random, run_python
from tests.test_operands import every_operator

needs_openmp = pytest.mark.skipif(not sipblas.show_config("dicts")["openmp"], reason="serial build")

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


@every_operator
@pytest.mark.parametrize("shape", [(9001, 3, 3), (50, 7, 17, 17), (127, 127)])
def test_workers_do_not_change_a_bit(rng, operator, shape):
    x, y = random(rng, shape, np.complex64), random(rng, shape, np.complex64)
    serial = bits(operator(x, y, workers=1))
    for workers in (2, 3, 7, 97, 10**9, -1, None):
        assert bits(operator(x, y, workers=workers)) == serial


@pytest.mark.parametrize("workers", [2, 5, 97])
def test_no_task_is_lost_or_repeated_when_threads_help_each_other(workers):
    """With more threads than cores, some start late. In place, a second run would show."""
    x = np.ones(2**21, np.complex64)
    for _ in range(5):
        sipblas.mul(x, 2, out=x, workers=workers)
    assert (x == 32).all()


@pytest.mark.once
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


@pytest.mark.once
def test_small_work_stays_on_the_calling_thread():
    assert threads_started("started(sipblas.gemm_batched, (12, 4, 4), (4, 4), workers=8)") == 0


@pytest.mark.once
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
def test_threadpoolctl_limits_are_reported_and_undone():
    before = sipblas.show_config("dicts")["threads"]
    with threadpoolctl.threadpool_limits(before + 1, "openmp"):
        assert sipblas.show_config("dicts")["threads"] == before + 1
    assert sipblas.show_config("dicts")["threads"] == before


def test_short_calls_stay_alone_for_a_while_after_two_stalls_in_a_row():
    stalls, short, long = Stalls(), 1e5, 1e9
    for lost in (4e-3, 1e-4, 4e-3):
        stalls.record(100, lost)
        assert not stalls.favour_one_thread(100, short)
    stalls.record(100, 4e-3)
    assert stalls.favour_one_thread(100.05, short)
    assert not stalls.favour_one_thread(100.05, long)
    assert not stalls.favour_one_thread(100.2, short)
    stalls.record(200, 60)
    assert stalls.favour_one_thread(200.1, short)
    assert not stalls.favour_one_thread(200.1, long)
    assert not stalls.favour_one_thread(201, short)


def mock_cgroups(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "800000 100000"}, 2),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"}, 1),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, None),
        ("2:cpuset:/", {}, None),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, cpus):
    mock_cgroups(tmp_path, membership, files)
    assert cpu_quota(tmp_path) == cpus


@pytest.mark.once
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


@pytest.mark.once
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
