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


def test_lmmse_equaliser_in_coloured_noise(rng, dtype, limit, antennas, layers):
    h, y = random(rng, (3, 50, antennas, layers), dtype), random(rng, (3, 50, antennas), dtype)
    interference = random(rng, (50, antennas, 2), complex)
    noise = (interference @ interference.conj().mT + antennas * np.eye(antennas)).astype(dtype)

    # G = (H^H S^-1 H + I)^-1 H^H S^-1
    weighted = sipblas.solve_batched(noise, h, dtype=np.complex64)
    gram = sipblas.gemm_batched(weighted, h, trans_a="C", beta=1, c=np.eye(layers, dtype=dtype))
    g = sipblas.gemm_batched(sipblas.inv_batched(gram), weighted, trans_b="C")
    gain = sipblas.gemm_batched(g, h).diagonal(0, -2, -1)
    symbols = sipblas.mul(sipblas.gemv_batched(g, y), 1 / gain, dtype=dtype)

    expected, variance = in_sionna("lmmse_equalizer", wide(y), wide(h), wide(noise))
    assert relative_error(symbols, expected.numpy()) < limit
    assert relative_error((1 / gain - 1).real, variance.numpy()) < 1e-5


def test_lmmse_equaliser_in_white_noise(rng, dtype, limit, antennas, layers):
    h, y = random(rng, (50, antennas, layers), dtype), random(rng, (50, antennas), dtype)
    noise = 0.1 + rng.random(50)
    g = sipblas.ridge_batched(h, reg=noise)
    gain = sipblas.gemm_batched(g, h, dtype=np.complex64).diagonal(0, -2, -1)
    symbols = sipblas.mul(sipblas.gemv_batched(g, y), 1 / gain)

    covariance = wide(noise[:, None, None] * np.eye(antennas))
    expected, _ = in_sionna("lmmse_equalizer", wide(y), wide(h), covariance)
    assert relative_error(symbols, expected.numpy()) < limit


def test_rzf_precoder(rng, dtype, limit, antennas, layers):
    h, alpha = random(rng, (50, layers, antennas), dtype), rng.random(50)
    g = sipblas.ridge_batched(h, reg=alpha)
    power = sipblas.gemm_batched(g, g, trans_a="C", dtype=np.complex64).diagonal(0, -2, -1).real
    precoder = sipblas.colwise_mul(g.mT, power**-0.5).mT

    assert (
        relative_error(precoder, in_sionna("rzf_precoding_matrix", wide(h), alpha).numpy()) < limit
    )
