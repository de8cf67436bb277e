"""Large work is cut into enough tasks for the largest Kunpeng, and the cuts change no bit."""

import numpy as np
import pytest

import sipblas
from sipblas import complex32, fft, opm
from sipblas._machine._threads import record_loops
from tests.support import random, run_python
from tests.support.calls import NAMES, PROTEIN, in_double, result_bits, valid_calls, with_arrays
from tests.support.machine import on_several_threads
from tests.support.opm import random_weights
from tests.support.trunk import FORMS, random_case

CORES = 304
# So many threads may call SciPy's BLAS or NumPy at once.
CALLERS = 64
BATCH = 11


def cuts(function, **keywords):
    """The threads and tasks of each loop on so many cores."""
    alone = keywords | ({"workers": 1} if "workers" in keywords else {})
    results = [result_bits(function, with_arrays(np.copy, alone))]
    loops = record_loops(lambda: results.append(result_bits(function, keywords)), CORES)
    assert len({tuple(each) for each in results}) == 1
    return [(threads, len(tasks)) for threads, _, tasks, _ in loops]


def repeated(name, times):
    function, keywords = valid_calls(BATCH)[name]
    keywords.pop("out", None)

    def longer(array):
        return array if len(array) % BATCH else np.tile(array, (times, *[1] * (array.ndim - 1)))

    return function, with_arrays(longer, keywords)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in PROTEIN])
def test_a_large_batch_has_a_task_for_every_core(name):
    function, keywords = repeated(name, 100_000)
    assert max(cuts(function, **keywords))[0] == CORES


@pytest.mark.parametrize("name", ["mul", "abs2", "gemm_batched", "inv_batched", "eigh_batched"])
def test_so_has_one_in_double_precision(name):
    function, keywords = repeated(name, 2_000 if name == "eigh_batched" else 50_000)
    assert max(cuts(function, **in_double(keywords)))[0] >= CALLERS


def test_conversions_are_tasks(rng):
    x = random(rng, (2**11, 2**11), "i2")
    [(threads, _), *_] = cuts(sipblas.mul, x=x, y=x, dtype=np.complex64, workers=None)
    assert threads == CALLERS


def test_the_first_singular_matrix_is_named_whichever_thread_meets_one():
    a = np.tile(np.eye(4, dtype="i2"), (100_000, 1, 1))
    a[30_001:] = 0
    with on_several_threads(), pytest.raises(np.linalg.LinAlgError, match="index 30001"):
        sipblas.inv_batched(a, dtype=np.complex64, workers=7)


@pytest.mark.parametrize(
    ("function", "shape"), [(fft.fft, (2**25,)), (fft.fft, (32, 2**18)), (fft.fft2, (5000, 5000))]
)
def test_one_large_transform_has_tasks_for_every_core_in_each_pass(rng, function, shape):
    x = np.resize(random(rng, 100_003, complex32), shape)
    loops = cuts(function, x=x, norm="ortho", workers=None)
    assert len(loops) >= 2
    assert min(loops)[0] >= 0.7 * CORES


@pytest.mark.parametrize("form", sorted(set(FORMS) - {"single", "given bias", "global"}))
def test_a_block_of_256_residues_has_several_tasks_for_every_core(rng, form):
    block, operands = random_case(rng, form, s=128, n=256, c=128, heads=4, width=32)
    named = dict(zip(("x", "mask", "pair"), operands, strict=False))
    # Attention's bias and its softmax are the only small loops.
    large = [tasks for threads, tasks in cuts(block, **named, workers=None) if threads == CORES]
    assert len(large) >= (1 if form in ("relu", "swiglu") else 2)
    assert min(large) >= 1.5 * CORES


def test_so_has_the_outer_product_mean(rng):
    weights = random_weights(rng, 256, 32)
    act = random(rng, (128, 256, 256), np.float32)
    loops = cuts(opm.outer_product_mean, act=act, mask=None, weights=weights, workers=None)
    assert loops[0][0] == loops[-1][0] == CORES
    assert loops[-1][1] >= 2 * CORES


@pytest.mark.parametrize("form", ["single", "given bias"])
def test_threads_share_a_lone_line(rng, form):
    block, operands = random_case(rng, form, n=256, c=384, heads=16, width=24)
    named = dict(zip(("x", "mask", "pair"), operands, strict=True))
    *_, (projecting, _), (attending, _) = cuts(block, **named, workers=None)
    assert min(projecting, attending) >= 16


def test_pieces_that_are_sized_for_all_threads_do_not_run_side_by_side(rng):
    a, b = (random(rng, (64, 400, n), np.complex64) for n in (200, 1))
    loops = record_loops(lambda: sipblas.ridge_batched(a, b, reg=np.float32(1), workers=2), CORES)
    assert loops
    assert not any(is_dealt for _, is_dealt, _, _ in loops)


def test_a_destructor_may_compute_at_exit():
    code = """
        import numpy as np, os, sipblas

        class Late:
            def __del__(self, mul=sipblas.mul, x=np.ones(10**6, complex), write=os.write):
                write(1, b"%d" % mul(x, x, workers=2)[-1].real)

        late = Late()
    """
    assert run_python(code).stdout == "1"
