"""What the parallel loop keeps between calls, and how it fares at exit and under a cap."""

import numpy as np
import pytest

import sipblas
from sipblas._machine._threads import record_loops
from tests.support import needs_plain_malloc, random, run_python
from tests.support.machine import needs_openmp


@needs_openmp
def test_large_and_small_calls_in_turn_make_no_thread():
    done = run_python("""
        import os, numpy as np, sipblas
        signals = [np.ones((rows, 1024), np.complex64) for rows in (8192, 64)]
        teams = set()
        for x in 3 * signals:
            sipblas.fft.fft(x, workers=40)
            teams.add(frozenset(os.listdir("/proc/self/task")))
        print(len(teams), len(teams.pop()) >= 40)
    """)
    assert done.stdout == "1 True\n"


@needs_plain_malloc
def test_scratch_takes_page_faults_only_once_until_it_is_released():
    done = run_python(
        """
        import resource, numpy as np, sipblas
        a = np.ones((64, 1, 1), np.complex64) * np.eye(64, dtype="f")
        out = np.ones_like(a)
        def faults():
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            sipblas.inv_batched(a, out=out, workers=1)
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        print(faults(), faults(), sipblas.release_scratch(), faults())
        """,
        MALLOC_MMAP_THRESHOLD_="4096",
    )
    _, kept, released, again = map(int, done.stdout.split())
    assert released > 2**18
    assert kept < 4 <= again


def test_the_scratch_of_a_large_matrix_is_not_kept():
    sipblas.solve_batched(np.eye(1100), np.ones(1100))
    assert sipblas.release_scratch() <= 2**24


@pytest.mark.parametrize(
    "call",
    [
        "sum(np.broadcast_to(np.complex64(1), 2**45), workers=2)",
        "fft.fft(np.ones((1000, 4096), np.float64), workers=1)",
        "fft.fft(np.ones((1000, 4096), np.int8), dtype='F', workers=2)",
        "inv_batched(np.ones((8, 1, 1)) * np.eye(200), workers=2)",
    ],
)
def test_the_interpreter_exits_while_a_daemon_thread_is_in_a_call(call):
    run_python(f"""
        import threading, time, numpy as np, sipblas
        def work():
            while True:
                sipblas.{call}
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.3)
        class Slow:
            def __del__(self, sleep=time.sleep):
                sleep(0.5)
        keeps_the_exit_waiting = Slow()
    """)


CAPPED = """
import resource, numpy as np, sipblas
x = np.ones(1 << 22, np.complex64)
out = np.empty_like(x)
def cap(mebibytes):
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (mebibytes << 20), -1))
def double(workers):
    assert sipblas.add(x, x, out=out, workers=workers)[-1] == 2
"""


@needs_plain_malloc
def test_threads_that_have_ended_may_not_fit_again():
    run_python(CAPPED + "import time; double(64); double(2); time.sleep(0.2); cap(50); double(64)")


@needs_plain_malloc
@pytest.mark.parametrize("size", ["64M", "65536", "1 g"])
def test_threads_with_large_stacks_may_not_fit(size):
    run_python(CAPPED + "cap(600); double(32); double(32)", OMP_STACKSIZE=size)


def test_blas_is_held_during_a_batch_and_gets_its_threads_back():
    done = run_python(
        """
        import signal, numpy as np, sipblas, threadpoolctl
        from concurrent.futures import ThreadPoolExecutor
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        blas.limit(limits=2)
        def least():
            return min(each["num_threads"] for each in blas.info())
        def interrupt(*_):
            print(least())
            raise KeyboardInterrupt

        a = np.random.default_rng(0).random(2**20)
        windows = np.lib.stride_tricks.sliding_window_view(a, 900).reshape(-1, 30, 30)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(sipblas.svd_batched, 6 * [windows[:64]]))
        print(least())
        signal.signal(signal.SIGALRM, interrupt)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            sipblas.svd_batched(windows, compute_uv=False)
        except KeyboardInterrupt:
            print(least())
        """
    )
    assert done.stdout.split() == ["2", "1", "2"]


def test_threads_change_no_bit_of_what_blas_computes():
    """CI keeps BLAS on one thread, which would hide the difference."""
    run_python("""
        import numpy as np, sipblas, threadpoolctl
        from tests.support import bits, random
        threadpoolctl.threadpool_limits(2, "blas")
        rng = np.random.default_rng(0)
        tiny_column = np.where(np.arange(3000) == 2900, 1e-30, 1).astype("f")
        for function, *operands in [
            (sipblas.pinv_batched, random(rng, (6, 70, 70), "D")),
            (sipblas.inv_batched, random(rng, (4, 170, 170), "D")),
            (sipblas.gemm_batched, *random(rng, (2, 6, 70, 70), "D")),
            (sipblas.ridge_batched, random(rng, (4, 1200, 270), "F")),
            (sipblas.ridge_batched, random(rng, (400, 100), "F"),
             random(rng, (400, 3000), "F") * tiny_column),
        ]:
            assert len({bits(function(*operands, workers=n)) for n in (1, 2, 3)}) == 1, function
    """)


def test_a_signal_handler_hides_no_overflow():
    done = run_python("""
        import signal, numpy as np, sipblas
        a = np.ones((40, 1, 1)) * np.eye(300)
        a[0] *= 1e-310
        signal.signal(signal.SIGALRM, lambda *_: np.ones(3) * 2.0)
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        sipblas.inv_batched(a, workers=1)
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)
    assert "overflow encountered in inv_batched" in done.stderr


BY_BLAS = {
    "eigh": (sipblas.eigh_batched, (640, 12, 12), "D"),
    "svd": (sipblas.svd_batched, (64, 70, 70), "F"),
    "inv": (sipblas.inv_batched, (64, 170, 170), "D"),
    "gemm": (lambda a: sipblas.gemm_batched(a, a), (640, 32, 32), "D"),
}


@pytest.mark.parametrize(("function", "shape", "dtype"), BY_BLAS.values(), ids=BY_BLAS)
def test_a_batch_for_blas_runs_on_our_threads(rng, function, shape, dtype):
    a = random(rng, shape, dtype)
    [(threads, _, tasks, _)] = record_loops(lambda: function(a), 304)
    assert len(tasks) >= threads == 64


def test_a_lone_large_matrix_is_left_to_the_threads_of_blas():
    [(threads, *_)] = record_loops(lambda: sipblas.inv_batched(np.eye(600)), 304)
    assert threads == 1
