"""Ctrl-C reaches every loop. `make bench ARGS=Ctrl-C` shows how soon."""

import pytest

from tests.support import run_python

# Each would run for hours, on broadcast operands that take no memory.
ENDLESS = [
    "gemm_batched(ones(2**20, 1, 2**25), ones(2**25, 1))",
    "gemm_batched(ones(1, 2**45), ones(2**45, 1), dtype=complex)",
    "gemm_batched(ones(300, 2**30), ones(2**30, 300))",
    "vecdot(ones(2**45), ones(2**45))",
    "vecdot(ones(2**45, dtype='i1'), ones(2**45))",
    "mean(ones(2**45))",
    "vector_norm(ones(2**40, 64, dtype=complex), axis=0)",
    "upfirdn(np.ones(2**20), ones(2**40), down=2**18)",
    "blas.hcnrm2(ones(2**45, dtype=complex32))",
    "ridge_batched(ones(2**20, 2**16, 1), ones(2**16, 1), reg=np.arange(2**20))",
    "ridge_batched(ones(2**20, 2**16, 1), ones(2**16, 1), reg=np.arange(2**20), dtype=complex)",
    "svd_batched(windows(2**20, 64), compute_uv=False)",
    "eigh_batched(windows(2**18, 100), eigvals_only=True)",
    "solve_batched(windows(2**14, 900), ones(900), errors='nan')",
    "solve_batched(windows(2**20, 200), ones(200), errors='nan', dtype=complex)",
]


@pytest.mark.parametrize("call", ENDLESS)
def test_an_endless_call_ends_and_the_next_one_works(call):
    done = run_python(f"""
        import signal, numpy as np
        from sipblas import *
        from sipblas.signal import upfirdn

        def ones(*shape, dtype="c8"):
            return np.broadcast_to(np.ones((), dtype), shape)

        def windows(count, n):
            values = np.random.default_rng(0).random(count + n * n).astype("c8")
            return np.lib.stride_tricks.sliding_window_view(values, n * n).reshape(-1, n, n)

        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.3)
        try:
            {call}
        except KeyboardInterrupt:
            print(vecdot(ones(99999), ones(99999)).real)
    """)
    assert done.stdout == "99999.0\n"
