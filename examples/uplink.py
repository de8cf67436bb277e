"""A 5G uplink receiver that rejects a neighbouring cell: int16 samples in, 64-QAM symbols out.

Plots the constellation, and the symbol error rate beside double precision and plain MMSE.
"""

import argparse

import numpy as np

import sipblas

ANTENNAS, LAYERS, INTERFERERS = 16, 4, 2
POINTS, PREFIX, SYMBOLS, BLOCKS, WIDTH = 4096, 288, 14, 273, 12
CARRIERS = slice((POINTS - BLOCKS * WIDTH) // 2, (POINTS + BLOCKS * WIDTH) // 2)
LEVELS = np.arange(-7, 8, 2) / np.sqrt(42)

# The first two symbols are pilots. Each layer has its own code over those of a resource block.
PILOTS = 2
CODES = np.exp(2j * np.pi * np.outer(range(LAYERS), range(WIDTH * PILOTS)) / LAYERS)
# Without scrambling, the pilots would add up to one pulse in time, and clip.
SCRAMBLER = 1j ** np.random.default_rng(1).integers(4, size=(BLOCKS, WIDTH, 1, PILOTS))
SCRAMBLER = SCRAMBLER.astype(np.complex64)
# Within a block the channel is fitted with a straight line. What no line explains is noise.
LINES = np.stack([np.ones(WIDTH), np.linspace(-1, 1, WIDTH)])
MODEL = (LINES.repeat(PILOTS, 1)[:, None] * CODES).reshape(2 * LAYERS, -1)
FIT = np.einsum("pjl,jc->clp", np.linalg.pinv(MODEL).reshape(-1, 2, LAYERS), LINES)
FIT = np.ascontiguousarray(FIT.mT, np.complex64)
REST = np.linalg.svd(MODEL)[2][2 * LAYERS :].conj().T.astype(np.complex64) / 4


def receive(samples: np.ndarray, noise: float, rejects: bool = True) -> np.ndarray:
    """From (antenna, symbol, I and Q in time) to (block, subcarrier, layer, symbol)."""
    time = sipblas.from_iq(samples[..., 2 * PREFIX :], sipblas.complex32)
    grid = sipblas.fft.fft(time, norm="ortho", shift=True, out=time)[..., CARRIERS]
    grid = grid.reshape(ANTENNAS, SYMBOLS, BLOCKS, WIDTH).transpose(2, 3, 0, 1)
    pilots = sipblas.mul(grid[..., :PILOTS].swapaxes(1, 2), SCRAMBLER.swapaxes(1, 2), conj=True)
    pilots = pilots.reshape(BLOCKS, 1, ANTENNAS, -1)
    channel, data = sipblas.gemm_batched(pilots, FIT), grid[..., PILOTS:]
    if not rejects:
        return sipblas.lmmse_batched(channel, data, noise_var=noise, dtype=time.dtype).symbols
    # There are few residuals, so the known noise is added to keep the estimate regular.
    rest, floor = sipblas.gemm_batched(pilots, REST), np.eye(ANTENNAS, dtype=np.float32)
    covariance = sipblas.gemm_batched(rest, rest, trans_b="C", beta=2 * noise, c=floor)
    return sipblas.lmmse_batched(channel, data, noise_cov=covariance, dtype=time.dtype).symbols


def receive_in_numpy(samples: np.ndarray, noise: float, real: type = np.float64) -> np.ndarray:
    """The same, in that precision."""
    time = (samples[..., 2 * PREFIX :] * real(2**-15)).view(np.result_type(real, np.complex64))
    grid = np.fft.fftshift(np.fft.fft(time, norm="ortho"), -1)[..., CARRIERS]
    grid = grid.reshape(ANTENNAS, SYMBOLS, BLOCKS, WIDTH).transpose(2, 3, 0, 1)
    pilots = (grid[..., :PILOTS] * SCRAMBLER.conj()).swapaxes(1, 2).reshape(BLOCKS, 1, ANTENNAS, -1)
    channel, rest = pilots @ FIT, pilots @ REST
    covariance = rest @ rest.conj().mT + 2 * noise * np.eye(ANTENNAS, dtype=real)
    weighted = np.linalg.solve(covariance, channel).conj().mT
    weights = np.linalg.solve(weighted @ channel + np.eye(LAYERS, dtype=real), weighted)
    return weights @ grid[..., PILOTS:] / (weights @ channel).diagonal(0, -2, -1)[..., None].real


def transmit(rng: np.random.Generator, snr_db: float) -> tuple[np.ndarray, float, np.ndarray]:
    """Returns the samples, the variance of their thermal noise, and the symbols that were sent.

    The SNR is that of all layers at one antenna. The interferers are as strong as the layers.
    """

    def gaussian(variance: float, *shape: int) -> np.ndarray:
        return rng.normal(0, np.sqrt(variance / 2), (*shape, 2)).view(complex)[..., 0]

    # The converter's gain leaves 18 dB of headroom.
    sources, power, paths = LAYERS + INTERFERERS, 1 / 64, 6
    sent = rng.choice(LEVELS, (BLOCKS, WIDTH, sources, SYMBOLS, 2)).view(complex)[..., 0]
    sent[:, :, :LAYERS, :PILOTS] = CODES.reshape(LAYERS, WIDTH, PILOTS).swapaxes(0, 1) * SCRAMBLER
    turns = np.outer(range(BLOCKS * WIDTH), rng.uniform(-12, 12, paths)) / POINTS
    channel = np.exp(2j * np.pi * turns) @ gaussian(
        power / sources / paths, paths, ANTENNAS * sources
    )
    received = channel.reshape(BLOCKS, WIDTH, ANTENNAS, sources) @ sent
    grid = np.zeros((ANTENNAS, SYMBOLS, POINTS), complex)
    grid[..., CARRIERS] = received.transpose(2, 3, 0, 1).reshape(ANTENNAS, SYMBOLS, -1)
    time = np.fft.ifft(np.fft.ifftshift(grid, -1), norm="ortho")
    noise = power * LAYERS / sources * 10 ** (-snr_db / 10)
    time = np.concatenate([time[..., -PREFIX:], time], -1)
    return sipblas.to_iq(time + gaussian(noise, *time.shape)), noise, sent[:, :, :LAYERS, PILOTS:]


def error_rate(symbols: np.ndarray, sent: np.ndarray) -> float:
    def decide(x: np.ndarray) -> np.ndarray:
        parts = x.astype(complex)[..., None].view(float)
        return np.digitize(parts, (LEVELS[1:] + LEVELS[:-1]) / 2)

    return float((decide(symbols) != decide(sent)).any(-1).mean())


def main() -> None:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="uplink.png", help="the image to write")
    path = parser.parse_args().plot

    snrs, rates = range(12, 28, 3), []
    print("SNR    error rate in complex32, in double precision, and without rejection")
    for snr in snrs:
        samples, noise, sent = transmit(np.random.default_rng(0), snr)
        results = receive(samples, noise), receive_in_numpy(samples, noise)
        rates.append([error_rate(x, sent) for x in (*results, receive(samples, noise, False))])
        print(f"{snr} dB", *(f"{rate:.3e}" for rate in rates[-1]), sep="  ")
    half, double, plain = np.transpose(rates)
    np.testing.assert_allclose(half, double, rtol=0.02, atol=2e-5)

    figure = Figure((10, 4.5), layout="constrained")
    points, curve = figure.subplots(1, 2)
    shown = results[0].astype(complex).ravel()[:20_000]
    points.plot(shown.real, shown.imag, ".", markersize=1)
    points.set(title=f"complex32 symbols at {snrs[-1]} dB", xlabel="I", ylabel="Q", aspect="equal")
    curve.semilogy(snrs, double, "-", label="NumPy, double precision")
    curve.semilogy(snrs, half, "o", label="sipblas, complex32")
    curve.semilogy(snrs, plain, ":", label="without the covariance")
    curve.set(title="Symbol error rate", xlabel="SNR at each antenna (dB)")
    curve.legend()
    figure.savefig(path)
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main()
