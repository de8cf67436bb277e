"""An LMMSE equaliser and an RZF precoder built from sipblas, against Sionna's."""

import numpy as np
import pytest

import sipblas
from tests.support import random, relative_error, wide

pytestmark = [
    pytest.mark.parametrize(("dtype", "limit"), [(np.complex64, 1e-5), (sipblas.complex32, 2e-3)]),
    pytest.mark.parametrize(("antennas", "layers"), [(4, 2), (64, 16)]),
]


def in_sionna(name, *arrays):
    mimo, torch = pytest.importorskip("sionna.phy.mimo"), pytest.importorskip("torch")
    return getattr(mimo, name)(*map(torch.from_numpy, arrays), precision="double")


@pytest.mark.parametrize("counts", [3, 300, 8000])
def test_lmmse_equaliser_in_coloured_noise(rng, dtype, limit, antennas, layers, counts):
    """At the levels of int16 samples, from a few counts to clipping."""

    def converted(values):
        return sipblas.from_iq(sipblas.to_iq(values * (counts / 32768)), dtype)

    h = converted(random(rng, (5, 12, antennas, layers), complex))
    y = converted(random(rng, (5, 12, antennas, 3), complex))
    interference = random(rng, (5, 1, antennas, 2), complex) @ random(rng, (2, 200), complex)
    noise = converted(interference / 2 + random(rng, interference.shape, complex) / 2)
    covariance = sipblas.gemm_batched(noise, noise, trans_b="C", alpha=1 / 200, dtype=np.complex64)
    symbols, variance = sipblas.lmmse_batched(h, y, noise_cov=covariance)

    expected = in_sionna(
        "lmmse_equalizer", wide(y).transpose(3, 0, 1, 2), wide(h), wide(covariance)
    )
    assert relative_error(symbols.transpose(3, 0, 1, 2), expected[0].numpy()) < limit
    assert relative_error(variance, expected[1].numpy()) < 1e-5


def test_lmmse_equaliser_in_white_noise(rng, dtype, limit, antennas, layers):
    h, y = random(rng, (50, antennas, layers), dtype), random(rng, (50, antennas), dtype)
    noise = 0.1 + rng.random(50)
    g = sipblas.ridge_batched(h, reg=noise)
    gain = sipblas.gemm_batched(g, h, dtype=np.complex64).diagonal(0, -2, -1)
    symbols = sipblas.mul(sipblas.gemv_batched(g, y), 1 / gain)

    covariance = wide(noise[:, None, None] * np.eye(antennas))
    expected, variance = in_sionna("lmmse_equalizer", wide(y), wide(h), covariance)
    direct = sipblas.lmmse_batched(h, y[..., None], noise_var=noise)
    assert relative_error(direct.symbols[..., 0], expected.numpy()) < limit
    assert relative_error(direct.variance, variance.numpy()) < 1e-5
    assert relative_error(symbols, expected.numpy()) < limit


def test_rzf_precoder(rng, dtype, limit, antennas, layers):
    h, alpha = random(rng, (50, layers, antennas), dtype), rng.random(50)
    g = sipblas.ridge_batched(h, reg=alpha)
    power = sipblas.gemm_batched(g, g, trans_a="C", dtype=np.complex64).diagonal(0, -2, -1).real
    precoder = sipblas.colwise_mul(g.swapaxes(-1, -2), power**-0.5).swapaxes(-1, -2)

    assert (
        relative_error(precoder, in_sionna("rzf_precoding_matrix", wide(h), alpha).numpy()) < limit
    )
