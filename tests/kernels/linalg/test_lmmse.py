import numpy as np
import pytest

from sipblas import lmmse_batched
from tests.support import EMULATED, bits, random, relative_error, wide
from tests.support.factor import adjoint, exact_lmmse, positive_matrices

SIZES = [(1, 1, 1), (2, 2, 1), (4, 2, 14), (3, 5, 2), (16, 4, 12), (9, 7, 5)]
SIZES += [] if EMULATED else [(64, 16, 14), (64, 64, 70)]


def assert_equalised(result, exact, limit=2e-5):
    assert relative_error(result.symbols, exact[0]) < limit
    np.testing.assert_allclose(
        result.variance, np.broadcast_to(exact[1], result.variance.shape), rtol=5 * limit
    )


@pytest.mark.parametrize(("m", "streams", "k"), SIZES)
@pytest.mark.parametrize("noise", [3, 1e3, 1e8])
def test_white_and_coloured_noise(rng, in_lanes_only, m, streams, k, noise):
    h, y = (random(rng, (19, m, cols), np.complex64) for cols in (streams, k))
    covariance = positive_matrices(rng, (19,), m) * np.float32(noise)
    assert_equalised(
        lmmse_batched(h, y, noise_cov=np.tril(covariance)), exact_lmmse(h, y, covariance)
    )
    variances = noise * (1 + rng.random(19))
    exact = exact_lmmse(h, y, variances[:, None, None] * np.eye(m))
    assert_equalised(lmmse_batched(h, y, noise_var=variances), exact)


@pytest.mark.parametrize(
    ("of_h", "of_y", "of_cov", "k"),
    [
        ((19, 12), (19, 12), (19, 1), 3),
        ((2, 12), (2, 12), (2, 1), 3),
        ((12, 19), (12, 19), (19,), 3),
        ((70,), (70,), (), 3),
        ((19, 3, 1), (19, 3, 5), (19, 1, 1), 1),
        ((), (21,), (21,), 2),
        ((21,), (), (4, 1), 2),
        ((), (), (), 2000),
        ((17,), (17,), (17,), 600),
    ],
)
def test_broadcast_operands_give_the_bits_of_copies(rng, in_lanes_only, of_h, of_y, of_cov, k):
    given = (
        random(rng, (*of_h, 8, 3), "F"),
        random(rng, (*of_y, 8, k), "F"),
        positive_matrices(rng, of_cov, 8),
    )
    batch = np.broadcast_shapes(of_h, of_y, of_cov)
    h, y, covariance = (np.broadcast_to(x, batch + x.shape[-2:]).copy() for x in given)
    copies = lmmse_batched(h, y, noise_cov=covariance)
    assert_equalised(copies, exact_lmmse(h, y, covariance))
    for workers in (1, 3):
        result = lmmse_batched(*given[:2], noise_cov=given[2], workers=workers)
        assert list(map(bits, result)) == list(map(bits, copies))


def test_no_noise_is_zero_forcing(rng, in_lanes_only):
    h, sent = random(rng, (20, 8, 3), "F"), random(rng, (20, 3, 2), "F")
    symbols, variance = lmmse_batched(h, h @ sent, noise_var=0)
    assert relative_error(symbols, wide(sent)) < 1e-6
    assert not variance.any()


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_stream_without_a_channel(rng, in_lanes_only, dtype):
    h, y = random(rng, (20, 8, 3), dtype), random(rng, (20, 8, 2), dtype)
    h[..., 1] = y[..., 1] = 0
    symbols, variance = result = lmmse_batched(h, y, noise_var=0.5)
    assert not symbols[:, 1].any()
    assert np.isposinf(variance[:, 1]).all()
    others = result._make([symbols[:, ::2], variance[:, ::2]])
    assert_equalised(others, exact_lmmse(h[..., ::2], y, 0.5 * np.eye(8)))


@pytest.mark.parametrize("interference", [1e1, 1e3, 1e7])
def test_strong_interference(rng, interference):
    """Float32 loses a digit for each 10 dB, until double precision takes over."""
    h, sent, g = (random(rng, (20, *shape), "F") for shape in [(8, 2), (2, 9), (8, 2)])
    covariance = interference * wide(g) @ adjoint(g) + np.eye(8)
    y = (h @ sent + interference**0.5 * g @ sent[:, ::-1, ::-1]).astype("F")
    limit = 1e-6 * (interference if interference < 1e5 else 1)
    assert_equalised(
        lmmse_batched(h, y, noise_cov=covariance), exact_lmmse(h, y, covariance), limit
    )


@pytest.mark.parametrize("of_h", [1e-30, 1e-12, 1, 1e25])
@pytest.mark.parametrize("of_y", [1e-7, 1e7])
def test_any_scale(rng, of_h, of_y):
    h, y = random(rng, (9, 6, 3), "F"), random(rng, (9, 6, 2), "F")
    symbols, variance = exact_lmmse(h, y, np.eye(6))
    h, y = h * np.float32(of_h), y * np.float32(of_h * of_y)
    for noise in ({"noise_var": of_h**2}, {"noise_cov": of_h**2 * np.eye(6)}):
        assert_equalised(lmmse_batched(h, y, **noise), (symbols * of_y, variance))


def test_a_bad_covariance_spoils_its_own_block_alone(rng):
    h, y = random(rng, (20, 12, 4, 2), "F"), random(rng, (20, 12, 4, 3), "F")
    covariance = positive_matrices(rng, (20, 1), 4)
    covariance[13] *= -1
    for part in lmmse_batched(h, y, noise_cov=covariance, errors="nan"):
        assert ((np.arange(20) == 13) == np.isnan(part).reshape(20, -1).T).all()
    with pytest.raises(np.linalg.LinAlgError, match=r"index \(13, 0\).*noise_cov"):
        lmmse_batched(h, y, noise_cov=covariance)


@pytest.mark.parametrize(("m", "streams", "noise"), [(2, 4, 1e-4), (3, 3, 1e-6), (8, 6, 1e-5)])
def test_weak_streams_beside_strong_ones(rng, m, streams, noise):
    h = (random(rng, (500, m, streams), "F") * 10 ** rng.uniform(-4, 0, (500, 1, streams))).astype(
        "F"
    )
    y = random(rng, (500, m, 1), "F")
    exact = lmmse_batched(wide(h), y, noise_var=noise)
    np.testing.assert_allclose(
        lmmse_batched(h, y, noise_var=noise).variance, exact.variance, rtol=0.02
    )
    h = np.array([[6, 5, 0.001], [9, 7, 0.008], [4, 3, 0.005]], "F")
    symbols, variance = lmmse_batched(h, np.ones(3, "F"), noise_var=1e-6)
    np.testing.assert_allclose([symbols[2], variance[2]], [4.90, 3448], rtol=0.02)


def test_many_strong_interferers(rng):
    h, y, g = (random(rng, (300, 16, cols), "F") for cols in (2, 1, 15))
    covariance = (1e6 * wide(g) @ adjoint(g) + np.eye(16)).astype("F")
    variance = lmmse_batched(h, y, noise_cov=covariance, errors="nan").variance
    exact = lmmse_batched(wide(h), y, noise_cov=covariance, errors="nan").variance
    np.testing.assert_allclose(variance, exact, rtol=0.02)


def test_what_underflows_is_not_taken_for_zero():
    h, covariance = (
        np.eye(2, dtype="F") * np.float32(1e-30),
        np.eye(2, dtype="F") * np.float32(1e36),
    )
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(lmmse_batched(h, h, noise_cov=covariance).symbols, np.eye(2))
        np.testing.assert_allclose(
            lmmse_batched(*[1e-155 * np.eye(2)] * 2, noise_var=1).symbols, np.eye(2)
        )


@pytest.mark.parametrize("k", [2051, 4099])
def test_a_second_pass_serves_every_tile_of_a_long_y(rng, k):
    h, y = (random(rng, (16, 4, cols), np.complex64) for cols in (4, k))
    result = lmmse_batched(h, y, noise_var=0.01, workers=1)
    assert_equalised(result, exact_lmmse(h, y, 0.01 * np.eye(4)))
