import tracemalloc

import numpy as np
import pytest

import sipblas
from sipblas import complex32, inv_batched, ridge_batched, solve_batched
from sipblas._linalg._driver import retried_so_far
from tests.support import bits, random, relative_error
from tests.support.linalg import conditioned, every_solver, exact_ridge


@pytest.mark.parametrize("dtype", [np.float16, ">c8", np.complex128], ids=str)
def test_the_first_singular_matrix_of_a_batch_that_is_cut_into_blocks(dtype):
    a = np.ones((3, 100_000, 1, 1), dtype)
    a[2, [99_998, 99_999]] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"index \(2, 99998\)"):
        inv_batched(a)


def test_double_precision_is_kept(rng):
    a, b = conditioned(rng, 5, 4, 4, 1e9), random(rng, 4, complex)
    assert relative_error(solve_batched(a, b), np.linalg.solve(a, b[None, :, None])[..., 0]) < 1e-6
    a = random(rng, (5, 3, 6), complex)
    assert relative_error(ridge_batched(a), np.linalg.pinv(a)) < 1e-13


def test_empty_operands():
    assert inv_batched(np.zeros((3, 0, 0), complex32)).shape == (3, 0, 0)
    assert solve_batched(np.zeros((0, 2, 2), complex32), [1, 2]).shape == (0, 2)
    assert ridge_batched(np.zeros((0, 2), np.complex64), np.zeros(0), reg=1).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: inv_batched(a[0]), ValueError, r"a must have shape \(\.\.\., n, n\)"),
        (lambda a: inv_batched(a[:1]), ValueError, r"square matrices, got shape \(1, 2\)"),
        (lambda a: inv_batched(a, errors="skip"), ValueError, "errors must be .* got 'skip'"),
        (lambda a: solve_batched(a, 1), ValueError, r"b must have shape .* got \(\)"),
        (lambda a: solve_batched(a, np.ones((3, 2))), ValueError, r"b must have shape .*\(3, 2\)"),
        (lambda a: solve_batched(a, None), TypeError, "b must hold numbers"),
        (lambda a: ridge_batched(a, reg=[np.nan, -1]), ValueError, "reg must not be negative"),
        (lambda a: ridge_batched(a, reg=1j), TypeError, "reg must be real"),
        (lambda a: ridge_batched([a, a], reg=[1, 2, 3]), ValueError, r"reg has \(3,\)"),
    ],
)
def test_refused_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(np.eye(2, dtype=np.complex64))


@every_solver
@pytest.mark.parametrize(
    ("count", "n", "scale"), [(3_000_000, 1, 1), (200, 64, 1), (200, 64, 1e30), (100_000, 1, 1e30)]
)
def test_memory(solver, count, n, scale):
    a = np.broadcast_to(scale * np.eye(n, dtype=np.complex64), (count, n, n))
    b, out = a.copy(), np.zeros(a.shape, np.complex64)
    sipblas.release_scratch()
    tracemalloc.start()
    solver(a, b, out=out, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20


@every_solver
def test_tensors(torch, rng, solver):
    a, b = (random(rng, (9, 3, 3), np.complex64) for _ in range(2))
    result = solver(torch.from_numpy(a).conj(), torch.from_numpy(b))
    assert bits(result.numpy()) == bits(solver(a.conj(), b))


@pytest.mark.parametrize("k", [None, 1, 70])
@pytest.mark.parametrize("shape", [(210, 19), (19, 210), (1000, 17), (17, 1000), (257, 260)])
@pytest.mark.parametrize("count", [1, 9])
def test_long_ridge_in_double_precision(rng, count, shape, k):
    a = conditioned(rng, count, *shape, 3)
    b = k and random(rng, (1, shape[0], k), np.complex128)
    error = relative_error(ridge_batched(a, b, reg=0.5), exact_ridge(a, b, 0.5))
    assert error < 20 * np.finfo(np.complex128).eps


@pytest.mark.parametrize("solver", [solve_batched, ridge_batched])
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("batch", [(7, 1), (1, 50), (1, 1)])
def test_a_broadcast_matrix_is_factored_once(rng, solver, dtype, batch):
    """A doubted matrix is counted each time that it is factored again."""
    a, b = (
        conditioned(rng, np.prod(batch), 9, 9, 3).astype(dtype),
        random(rng, (7, 50, 9, 1), dtype),
    )
    a = a.reshape(*batch, 9, 9)
    assert relative_error(solver(a, b), np.linalg.solve(a.astype(complex), b)) < 1e-5
    a[-1, -1] = 0
    before = retried_so_far()
    with pytest.raises(np.linalg.LinAlgError, match=rf"index \({batch[0] - 1}, {batch[1] - 1}\)"):
        solver(a, b)
    assert retried_so_far() - before == (dtype == np.complex64)
