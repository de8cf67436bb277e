import pickle
import tracemalloc

import numpy as np
import pytest

import sipblas
from sipblas import complex32
from tests.support import MOST_AXES, bits, random, relative_error, run_python, wide
from tests.support.factor import (
    FACTORISATIONS,
    assert_orthonormal,
    assert_phases_fixed,
    every_factorisation,
    exact_lmmse,
    parts_of,
    positive_matrices,
)

both_precisions = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


@pytest.mark.parametrize("name", ["eigh", "qr", "svd"])
def test_results_are_numpys_named_tuples(name):
    a = np.eye(3, dtype=np.complex64)
    assert type(getattr(sipblas, f"{name}_batched")(a)) is type(getattr(np.linalg, name)(a))


def test_the_receivers_result_pickles_by_its_public_name():
    result = sipblas.lmmse_batched(np.eye(2), np.ones(2), noise_var=1)
    assert b"_linalg" not in pickle.dumps(result)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(result)).symbols, [1, 1])


@pytest.mark.parametrize(
    ("m", "n", "dtype"), [(70, 65, "F"), (3, 1400, "F"), (5, 3, "D"), (3, 5, "D"), (150, 40, "D")]
)
def test_what_lapack_takes(rng, m, n, dtype):
    a, limit = random(rng, (3, m, n), dtype), 1e-6 if dtype == "F" else 1e-13
    (q, r), (u, s, vh) = sipblas.qr_batched(a), sipblas.svd_batched(a)
    assert q.dtype == r.dtype == u.dtype == vh.dtype == dtype
    assert relative_error(wide(q) @ r, a) < limit
    assert relative_error(wide(u) * s[:, None] @ vh, a) < limit
    for columns in (q, u, vh.swapaxes(-1, -2)):
        assert_orthonormal(columns, limit)
    assert_phases_fixed(vh.swapaxes(-1, -2))
    assert relative_error(sipblas.svd_batched(a, compute_uv=False), s) < limit
    assert relative_error(sipblas.pinv_batched(a), np.linalg.pinv(wide(a))) < limit

    square, y = positive_matrices(rng, (3,), m, dtype), random(rng, (3, m, 2), dtype)
    w, v = sipblas.eigh_batched(np.triu(square), lower=False)
    assert relative_error(wide(v) * w[:, None], wide(square) @ v) < limit
    upper = sipblas.cholesky_batched(square, upper=True)
    assert (
        relative_error(upper, np.linalg.cholesky(wide(square).swapaxes(-1, -2)).swapaxes(-1, -2))
        < limit
    )
    x = sipblas.solve_triangular_batched(upper, y, trans="C")
    assert relative_error(wide(upper).conj().swapaxes(-1, -2) @ x, y) < limit
    h = a[..., :80]
    for part, exact in zip(
        sipblas.lmmse_batched(h, y, noise_cov=square), exact_lmmse(h, y, square), strict=True
    ):
        assert relative_error(part, exact) < 50 * limit


@every_factorisation
@both_precisions
@pytest.mark.parametrize(
    ("batch", "n", "k"), [((0,), 3, 2), ((2,), 0, 2), ((2, 0), 0, 0), ((2,), 3, 0)]
)
def test_empty_operands(rng, factorise, dtype, batch, n, k):
    a, b = np.zeros((*batch, n, n), dtype) + np.eye(n, dtype=dtype), np.ones((*batch, n, k), dtype)
    for part in parts_of(factorise(a, b)):
        assert part.shape[: len(batch)] == batch
        assert np.isfinite(part).all()


def test_a_receiver_without_symbols_or_antennas():
    h = np.ones((4, 1), np.complex64)
    assert sipblas.lmmse_batched(h, h[:, :0], noise_var=2).variance == pytest.approx([0.5])
    for noise in ({"noise_var": 2}, {"noise_cov": np.eye(0)}):
        symbols, variance = sipblas.lmmse_batched(h[:0], h[:0], **noise)
        assert (symbols.tolist(), variance.tolist()) == ([[0]], [np.inf])


@every_factorisation
@both_precisions
def test_broadcast_matrices_and_out_in_place(rng, factorise, dtype):
    a, b = positive_matrices(rng, (3, 1), 4, dtype), random(rng, (3, 1, 4, 4), dtype)
    views = [np.broadcast_to(x, (2, 3, 5, 4, 4)) for x in (a, b)]
    copies = [x.copy() for x in views]
    expected = parts_of(factorise(*copies))
    assert list(map(bits, parts_of(factorise(*views)))) == list(map(bits, expected))
    spare = iter(copies)
    out = tuple(next(spare) if part.ndim == 5 else np.zeros_like(part) for part in expected)
    result = factorise(*copies, out=out if len(out) > 1 else out[0])
    assert all(part is each for part, each in zip(parts_of(result), out, strict=True))
    assert list(map(bits, out)) == list(map(bits, expected))


@both_precisions
def test_a_vector_on_the_right(rng, dtype):
    a, b = positive_matrices(rng, (5,), 3, dtype), random(rng, 3, dtype)
    for name in ("triangular", "lmmse"):
        vectors, columns = (parts_of(FACTORISATIONS[name](a, x))[0] for x in (b, b[:, None]))
        np.testing.assert_array_equal(vectors, columns[..., 0], strict=True)


@every_factorisation
def test_tensors(rng, factorise):
    torch = pytest.importorskip("torch")
    a, b = positive_matrices(rng, (5,), 3), random(rng, (5, 3, 2), "F")
    tensors = parts_of(factorise(torch.from_numpy(a), b))
    assert [bits(part.numpy()) for part in tensors] == list(map(bits, parts_of(factorise(a, b))))


def test_types():
    h = np.eye(2).astype(complex32)
    result = sipblas.lmmse_batched(h, h, noise_cov=np.eye(2, dtype=complex))
    assert [part.dtype for part in result] == [complex32, np.float32]
    assert [part.dtype for part in sipblas.svd_batched(h, dtype=complex)] == ["D", "d", "D"]
    assert sipblas.eigh_batched([[2]], eigvals_only=True).dtype == np.float64
    assert sipblas.pinv_batched(h, rtol=np.float64(0.1)).dtype == complex32


@pytest.mark.parametrize("n", [2, 70])
def test_overflow_is_reported(n):
    with pytest.warns(RuntimeWarning, match="overflow encountered in pinv_batched") as caught:
        sipblas.pinv_batched((1e-6 * np.eye(n)).astype(complex32))
    assert len(caught) == 1
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="eigh_batched"):
        sipblas.eigh_batched(np.full((n, n), 3e38, np.complex64))


@pytest.mark.parametrize("name", [name for name in FACTORISATIONS if name != "qr"])
@both_precisions
@pytest.mark.parametrize("batch", [(), (3, 20000)])
def test_the_error_names_the_first_bad_matrix(name, dtype, batch):
    a = np.zeros((*batch, 2, 2), dtype) + np.eye(2, dtype=dtype)
    a[(slice(1, None), slice(19000, None, 7)) if batch else ()] = np.nan
    with pytest.raises(
        np.linalg.LinAlgError,
        match=r"at index \(1, 19000\) is" if batch else "the (matrix|system) is",
    ):
        FACTORISATIONS[name](a, np.ones((2, 1), dtype))


def with_watched_lapack(routine, arguments, script):
    """The script defines `after`, which gets the addresses of each call's arguments."""
    return run_python(f"""
        import ctypes, numpy as np
        from scipy.linalg.cython_lapack import __pyx_capi__ as capsules

        api, address = ctypes.pythonapi, ctypes.c_void_p
        api.PyCapsule_GetName.restype = api.PyCapsule_GetPointer.restype = address
        capsule = ctypes.py_object(capsules["{routine}"])
        kind = ctypes.CFUNCTYPE(None, *[address] * {arguments})
        real = kind(api.PyCapsule_GetPointer(capsule, address(api.PyCapsule_GetName(capsule))))
        watched = kind(lambda *given: (real(*given), after(*given))[0])
        api.PyCapsule_SetPointer(capsule, watched)
        import sipblas
        {script}
    """).stdout


def test_an_iteration_that_does_not_converge_follows_errors():
    script = """
        def after(job, triangle, n, a, lda, values, *rest):
            info = ctypes.c_int.from_address(rest[-1])
            info.value = ctypes.c_double.from_address(values).value > 1

        a = np.stack([np.eye(2), 2 * np.eye(2)])
        print(np.isnan(sipblas.eigh_batched(a, errors="nan").eigenvalues).tolist())
        try:
            sipblas.eigh_batched(a)
        except np.linalg.LinAlgError as error:
            print(error)
    """
    missing, message = with_watched_lapack("zheevd", 13, script).splitlines()
    assert missing == "[[False, False], [True, True]]"
    assert "index 1 is not finite, or its iteration did not converge" in message


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: sipblas.eigh_batched(a[:1]), ValueError, "square matrices"),
        (lambda a: sipblas.svd_batched(a[0]), ValueError, r"a must have shape \(\.\.\., m, n\)"),
        (lambda a: sipblas.qr_batched(a, out=a), TypeError, "tuple of arrays for Q, R"),
        (lambda a: sipblas.cholesky_batched(a, errors="skip"), ValueError, "errors must be"),
        (
            lambda a: sipblas.solve_triangular_batched(a, np.ones((5, 2))),
            ValueError,
            r"b\[\.\.\., None\]",
        ),
        (lambda a: sipblas.pinv_batched(a, rtol=np.nan), ValueError, "rtol must be"),
        (lambda a: sipblas.lmmse_batched(a, a), ValueError, "exactly one of"),
        (
            lambda a: sipblas.lmmse_batched(a, a, noise_var=1, noise_cov=a),
            ValueError,
            "exactly one",
        ),
        (lambda a: sipblas.lmmse_batched(a, a, noise_var=[1, -2]), ValueError, "negative, got -2"),
        (lambda a: sipblas.lmmse_batched(a, a, noise_cov=np.eye(3)), ValueError, "noise_cov must"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(np.eye(2, dtype=np.complex64))


@every_factorisation
@pytest.mark.parametrize(
    ("count", "n", "dtype"), [(40, 64, "F"), (20000, 4, "D"), (20000, 4, ">F")]
)
def test_scratch_is_bounded(rng, factorise, count, n, dtype):
    a, b = positive_matrices(rng, (count,), n, dtype), random(rng, (count, n, n), dtype)
    sipblas.release_scratch()
    tracemalloc.start()
    results = parts_of(factorise(a, b, workers=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - sum(part.nbytes for part in results) < 4 * 2**20


def test_the_top_of_double_precision():
    a = np.array([[1, 1], [1, 0.99]])
    np.testing.assert_allclose(sipblas.pinv_batched(a * 1e308) * 1e308, np.linalg.inv(a))
    np.testing.assert_allclose(sipblas.qr_batched(a * 1e308).R / 1e308, sipblas.qr_batched(a).R)


@every_factorisation
@both_precisions
def test_as_many_axes_as_numpy_allows(factorise, dtype):
    a = np.eye(2, dtype=dtype).reshape((1,) * (MOST_AXES - 2) + (2, 2))
    for part, plain in zip(
        parts_of(factorise(a, a)), parts_of(factorise(*[a.squeeze()] * 2)), strict=True
    ):
        assert bits(part) == bits(plain)


@pytest.mark.parametrize(("m", "dtype"), [(128, "F"), (4, "D")])
def test_a_covariance_is_shared_in_double_precision(m, dtype):
    script = f"""
        def after(*_):
            print("factored")

        h = np.random.default_rng(0).random((3, 12, 2, {m}, 2)).astype("{dtype}")
        covariances = np.arange(1, 4).reshape(3, 1, 1, 1, 1) * np.eye({m})
        sipblas.lmmse_batched(h[:, :, :1], h, noise_cov=covariances, workers=1)
    """
    assert with_watched_lapack("zpotrf", 5, script).count("factored") == 3


def test_a_vector_with_no_large_element_gets_a_phase():
    row = np.full((1, 1 << 21), 1j, np.complex64)
    row[0, 0] = 0
    u, s, vh = sipblas.svd_batched(row)
    assert relative_error(wide(u) * s @ vh, row) < 1e-6


@pytest.mark.parametrize(("shape", "message"), [((1 << 30, 1), "2..29"), ((30000, 30000), "20000")])
def test_a_matrix_too_large_for_lapack_is_refused(shape, message):
    a = np.broadcast_to(np.complex64(1), shape)
    with pytest.raises(ValueError, match=f"at most {message}"):
        sipblas.svd_batched(a, compute_uv=False)
