"""The first call of a process is as safe as any other."""

import pytest

from tests.support import run_python

# Each goes to another library, which might load something on first use.
CALLS = """
import os, signal, sys, threading, numpy as np, sipblas
def inverse():
    return np.allclose(sipblas.inv_batched(2 * np.eye(300, dtype=complex)), np.eye(300) / 2)
def product():
    ones = np.ones((300, 300), np.complex64)
    return bool((sipblas.gemm_batched(ones, ones) == 300).all())
signal.alarm(120)
"""


def test_no_call_imports_anything():
    """Imports on first use can deadlock between threads, and their locks outlive a fork."""
    done = run_python("""
        import sys, numpy as np, sipblas
        loaded = set(sys.modules)
        for dtype in sipblas.complex32, complex:
            for n in 3, 300:
                a = np.eye(n, dtype=dtype)
                for function in (sipblas.mul, sipblas.gemm_batched, sipblas.gemv_batched,
                                 sipblas.vecdot, sipblas.solve_batched, sipblas.ridge_batched):
                    function(a, a)
                sipblas.inv_batched(a), sipblas.abs2(a), sipblas.cast(a, "complex64")
        sipblas.blas.get_blas_funcs("gemm", dtype="complex64")
        sipblas.from_iq(np.ones(2, "i2"))
        weights = sipblas.opm.Weights([[1]], [[1]], [[[1]]])
        sipblas.opm.outer_product_mean(np.ones((2, 2, 1), "f4"), np.eye(2), weights)
        print(*set(sys.modules) - loaded)
    """)
    assert done.stdout.split() == []


def test_from_several_threads_at_once():
    run_python(
        CALLS
        + """
barrier, results = threading.Barrier(4), []
def first(call):
    barrier.wait()
    results.append(call())
threads = [threading.Thread(target=first, args=[call]) for call in (inverse, product) * 2]
for thread in threads: thread.start()
for thread in threads: thread.join()
assert results == [True] * 4
"""
    )


@pytest.mark.parametrize("call", ["inverse", "product"])
def test_forks_while_another_thread_makes_it(call):
    run_python(
        CALLS
        + f"""
results = []
thread = threading.Thread(target=lambda: results.extend({call}() for _ in range(30)))
thread.start()
for _ in range(8):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(0 if inverse() and product() else 1)
    assert os.wait()[1] == 0
thread.join()
assert results == [True] * 30
""",
        OPENBLAS_NUM_THREADS="2",
    )
