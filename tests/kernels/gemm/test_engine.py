"""The tier's matrix engine: its tiles and edges, and its state under threads, signals and forks."""

import itertools

import numpy as np
import pytest

import sipblas
from sipblas import bfloat16, trunk
from sipblas._gemm._panels import Packed, product
from tests.support import EMULATED, REAL, every_side, guarded, random, relative_error, run_python
from tests.support.trunk import assert_close, exact, random_case, weights_of


def multiply(a, b, rounds):
    out = np.full((len(a), len(b)), np.nan, np.float32)
    product(*(Packed.of(x, right=x is b, bfloat16=rounds) for x in (a, b)), out, 2)
    return out


@pytest.mark.parametrize("rounds", [False, True])
@every_side
def test_small_integers_are_exact_at_every_edge(rng, rounds, side):
    sides, sums = (1, 16, 17, 32, 33, 70), (1, 2, 15, 16, 31, 32, 33, 65, 513, 1025)
    for index, (m, n) in enumerate(itertools.product(sides, sides)):
        k, dtype = sums[index % len(sums)], REAL[index % 3]
        a, b = (rng.integers(-8, 9, (rows, k)) for rows in (m, n))
        result = multiply(*(guarded(x.astype(dtype), side) for x in (a, b)), rounds)
        assert (result == a @ b.T).all(), (m, n, k)


def test_the_model_of_amx_is_in_use_when_asked_for(request):
    on_tiles = request.config.option.amx_model or sipblas.show_config("dicts")["engine"] != "vector"
    assert (Packed(1, 1, right=False, bfloat16=True).panel_rows == 32) == on_tiles


def test_float32_is_never_rounded_to_reach_an_engine():
    fine = np.float32(1 + 2**-20)
    assert (multiply(np.eye(40, dtype="f") * fine, np.eye(40, dtype="f"), False) == fine).any()
    a = np.eye(20, dtype=np.complex64)
    assert (sipblas.gemm_batched(a * fine, a) == a * fine).all()
    v = np.full((1, 1, 1, 4), fine)
    assert (trunk.triangle_attention(v, v, v, np.zeros((1, 1, 1, 1))) == fine).all()


def test_a_long_sum_of_positive_terms_stays_accurate(rng):
    a, b = rng.random((2, 2, 20_000 if EMULATED else 200_000), np.float32)
    assert relative_error(multiply(a, b, False), a.astype(float) @ b.T) < 1e-6


@pytest.mark.parametrize("dtype", [np.float32, bfloat16])
@pytest.mark.parametrize(
    ("queries", "keys", "width"), [(1, 97, 4), (17, 96, 24), (64, 31, 32), (81, 200, 70)]
)
def test_both_products_of_attention(rng, dtype, queries, keys, width):
    q, k, v = (random(rng, (1, 1, rows, width), dtype) for rows in (queries, keys, keys))
    bias = random(rng, (1, 1, queries, keys), np.float32)
    logits = q.astype(float) @ k.astype(float).swapaxes(-1, -2) / np.sqrt(width) + bias
    assert_close(
        trunk.triangle_attention(q, k, v, bias)[0],
        weights_of(logits, np.ones(keys, bool)) @ v.astype(float),
    )


@pytest.mark.parametrize("form", ["column", "averaging"])
def test_lines_of_several_blocks_in_bfloat16(rng, form):
    lengths = (105, 2) if form == "column" else (2, 105)
    block, operands = random_case(rng, form, bfloat16, *lengths, 32, 2, 16)
    assert_close(block(*operands), exact(block, *operands))


def test_an_engine_neither_invents_nor_hides_an_overflow():
    """Entering or leaving SME's streaming mode sets every flag, and its products set none."""
    a = np.ones((40, 16, 16), sipblas.complex32)
    with np.errstate(all="raise"):
        sipblas.gemm_batched(a, a)
        sipblas.gemm_batched(np.full((16, 16), np.inf, np.complex64), a)
        a[0] = 256
        for strong in (a, np.full((16, 16), 1e20, sipblas.bcomplex32)):
            with pytest.raises(FloatingPointError, match="overflow"):
                sipblas.gemm_batched(strong, strong, workers=1)


def test_products_survive_signals_threads_and_a_fork():
    done = run_python(f"""
        import os, signal, numpy as np, sipblas
        from concurrent.futures import ThreadPoolExecutor
        from sipblas._gemm._panels import Packed, product

        rng = np.random.default_rng(0)
        a, b = rng.integers(-8, 9, (2, 64, {400 if EMULATED else 40000})).astype("f")
        z = (a + 1j * b)[:16, :400]
        right = a @ b.T, z @ z.T

        def is_right(rounds):
            out = np.empty((64, 64), "f")
            product(*(Packed.of(x, right=x is b, bfloat16=rounds) for x in (a, b)), out, 2)
            return (out == right[0]).all() and (sipblas.gemm_batched(z, z.T) == right[1]).all()

        # The handler in C runs wherever the signal lands, which is mostly within a tile.
        pipe = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(pipe[1], warn_on_full_buffer=False)
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 1e-3, 1e-3)
        assert all(map(is_right, [False, True] * 4))
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(len(os.read(pipe[0], 9)))

        if os.fork() == 0:
            os._exit(0 if is_right(False) and is_right(True) else 1)
        assert os.wait()[1] == 0
        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(is_right, [False, True] * 3))
    """)
    assert int(done.stdout) >= 4
