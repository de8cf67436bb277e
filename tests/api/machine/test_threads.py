import numpy as np
import pytest
import threadpoolctl

import sipblas
from sipblas._machine._quota import cpu_quota
from sipblas._machine._stalls import Stalls
from tests.support.machine import mock_cgroups, needs_openmp


@pytest.mark.parametrize("workers", [2, 5, 97])
def test_no_task_is_lost_or_repeated_when_threads_help_each_other(workers):
    """With more threads than cores, some start late. In place, a second run would show."""
    x = np.ones(2**21, np.complex64)
    for _ in range(5):
        sipblas.mul(x, 2, out=x, workers=workers)
    assert (x == 32).all()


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
