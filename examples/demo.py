"""Beamform a 5G slot in complex32 and project an AlphaFold alignment, each beside NumPy."""

import timeit
from collections.abc import Callable

import numpy as np

import sipblas
from sipblas import complex32, opm

SUBCARRIERS, SYMBOLS, ANTENNAS, LAYERS = 3276, 14, 32, 16
SEQUENCES, RESIDUES, C_M, C_I = 512, 256, 256, 32

rng = np.random.default_rng(0)


def gaussian(*shape: int) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def half_complex(*shape: int) -> np.ndarray:
    return gaussian(*shape, 2).view(np.complex64)[..., 0].astype(complex32)


def report(name: str, ours: Callable, in_numpy: Callable, exact: np.ndarray, limit: float) -> None:
    error = np.linalg.norm(ours().astype(exact.dtype) - exact) / np.linalg.norm(exact)
    if not error < limit:
        raise SystemExit(f"{name}: the error is {error:.1e}, above {limit}")
    fast = min(timeit.repeat(ours, number=1, repeat=20))
    slow = min(timeit.repeat(in_numpy, number=1, repeat=3))
    print(
        f"{name}\n  error {error:.1e} against double precision; "
        f"sipblas {fast * 1e3:.1f} ms, NumPy {slow * 1e3:.1f} ms: {slow / fast:.1f} times faster"
    )


def beamform() -> None:
    received = half_complex(SUBCARRIERS, ANTENNAS, SYMBOLS)
    calibration = half_complex(SUBCARRIERS, ANTENNAS)
    beams = half_complex(SUBCARRIERS, ANTENNAS, LAYERS)
    phase = np.exp(2j * np.pi * rng.random(SYMBOLS)).astype(complex32)

    def with_sipblas() -> np.ndarray:
        calibrated = sipblas.colwise_mul(received, calibration)
        layers = sipblas.gemm_batched(beams, calibrated, trans_a="C")
        return sipblas.mul(layers, phase, conj=True, out=layers)

    def with_numpy(dtype: type) -> np.ndarray:
        y, gains, w, turn = (x.astype(dtype) for x in (received, calibration, beams, phase))
        return w.conj().mT @ (y * gains[..., None]) * turn.conj()

    report(
        f"5G slot in complex32: {SUBCARRIERS} subcarriers, {SYMBOLS} symbols, "
        f"{ANTENNAS} antennas, {LAYERS} layers",
        with_sipblas,
        lambda: with_numpy(np.complex64).astype(complex32),
        with_numpy(np.complex128),
        1e-3,
    )


def project() -> None:
    act, mask = gaussian(SEQUENCES, RESIDUES, C_M), rng.random((SEQUENCES, RESIDUES)) < 0.9
    both = gaussian(2 * C_I, C_M) / 16
    weights = opm.Weights(both[:C_I], both[C_I:], norm_scale=np.ones(C_M))

    def with_numpy(dtype: type) -> np.ndarray:
        x = act - act.mean(-1, dtype, keepdims=True)
        scale = mask / np.sqrt(np.einsum("src,src->sr", x, x) / C_M + 1e-5)
        projected = (x.reshape(-1, C_M) @ both.T).reshape(SEQUENCES, RESIDUES, -1)
        projected *= scale[..., None]
        return np.ascontiguousarray(projected.transpose(1, 2, 0))[:, :C_I]

    report(
        f"AlphaFold projections in float32: {SEQUENCES} sequences, {RESIDUES} residues, "
        f"{C_M} channels",
        lambda: opm.projections(act, mask, weights).left,
        lambda: with_numpy(np.float32),
        with_numpy(np.float64),
        1e-5,
    )


if __name__ == "__main__":
    config = sipblas.show_config("dicts")
    print(f"sipblas {sipblas.__version__}, tier {config['tier']}, {config['threads']} threads")
    beamform()
    project()
