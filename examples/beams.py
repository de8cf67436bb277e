"""Two uses of eigenvectors: SVD beamforming out to int16, and direction finding by MUSIC.

Plots the gain of each beam across the band, and the spectrum in which two close targets stand out.
"""

import argparse

import numpy as np
import scipy.signal

import sipblas
from sipblas import complex32

ANTENNAS, RECEIVERS, LAYERS = 64, 4, 2
POINTS, SUBCARRIERS, SYMBOLS = 4096, 3276, 14
CARRIERS = slice((POINTS - SUBCARRIERS) // 2, (POINTS + SUBCARRIERS) // 2)
ELEMENTS, BINS, SNAPSHOTS = 16, 256, 64
# In degrees. They are closer than the array's beam is wide.
TARGETS, ANGLES = (10.0, 14.0), np.linspace(-30, 50, 801)


def beamform(channel: np.ndarray, symbols: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns int16 samples by (symbol, antenna, time), and the receiver's weights and gains."""
    u, gains, vh = sipblas.svd_batched(channel)
    grid = np.zeros((SYMBOLS, ANTENNAS, POINTS), complex32)
    sipblas.gemm_batched(vh[:, :LAYERS], symbols, trans_a="C", out=grid[..., CARRIERS].T)
    samples = sipblas.to_iq(sipblas.fft.ifft(grid, norm="ortho", shift=True, out=grid))
    return samples, u[..., :LAYERS], gains[:, :LAYERS]


def steering(degrees: np.ndarray, elements: int) -> np.ndarray:
    """Of a line of antennas half a wavelength apart, with a column for each angle."""
    return np.exp(1j * np.pi * np.outer(range(elements), np.sin(np.radians(degrees))))


def music(snapshots: np.ndarray) -> np.ndarray:
    """From (frequency bin, antenna, snapshot) to a spectrum over ANGLES."""
    covariance = sipblas.gemm_batched(snapshots, snapshots, trans_b="C", dtype=np.complex64)
    noise = sipblas.eigh_batched(covariance).eigenvectors[..., : -len(TARGETS)]
    leaks = sipblas.gemm_batched(noise, steering(ANGLES, ELEMENTS).astype("F"), trans_a="C")
    return BINS / sipblas.vector_norm(leaks, axis=(0, 1)) ** 2


def gaussian(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.normal(0, 0.5**0.5, (*shape, 2)).view(complex)[..., 0]


def downlink(rng: np.random.Generator) -> np.ndarray:
    """Sends QPSK through the channel, checks what arrives, and returns the gains."""
    paths = 8
    delays = np.exp(2j * np.pi * np.outer(range(SUBCARRIERS), rng.uniform(0, 8, paths)) / POINTS)
    departures = steering(rng.uniform(-60, 60, paths), ANTENNAS).T / (paths * ANTENNAS) ** 0.5
    channel = (gaussian(rng, RECEIVERS, paths) * delays[:, None] @ departures).astype(complex32)
    sent = rng.choice([-0.5, 0.5], (SUBCARRIERS, LAYERS, SYMBOLS, 2)).view(complex)[..., 0]
    samples, weights, gains = beamform(channel, sent.astype(complex32))

    grid = np.fft.fftshift(np.fft.fft((samples / 32768).view(complex), norm="ortho"), -1)
    received = channel.astype(complex) @ grid[..., CARRIERS].T
    arrived = weights.astype(complex).conj().mT @ received / gains[..., None]
    error = np.linalg.norm(arrived - sent) / np.linalg.norm(sent)
    print(f"{LAYERS} layers arrive apart, within {error:.1e} of what was sent")
    assert error < 2e-3
    return gains


def main() -> None:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="beams.png", help="the image to write")
    path = parser.parse_args().plot

    rng = np.random.default_rng(0)
    gains = downlink(rng)
    echoes = steering(np.array(TARGETS), ELEMENTS) @ gaussian(rng, BINS, len(TARGETS), SNAPSHOTS)
    snapshots = (echoes + gaussian(rng, *echoes.shape)).astype(complex32)
    spectrum = music(snapshots)
    peaks = scipy.signal.find_peaks(spectrum)[0]
    found = np.sort(ANGLES[peaks[np.argsort(spectrum[peaks])[-len(TARGETS) :]]])
    print("MUSIC finds targets at", *found.round(1), "degrees")
    np.testing.assert_allclose(found, TARGETS, atol=0.3)

    figure = Figure((10, 4.5), layout="constrained")
    band, directions = figure.subplots(1, 2)
    band.plot(20 * np.log10(gains), label=["first beam", "second beam"])
    band.set(title="SVD beamforming", xlabel="subcarrier", ylabel="gain (dB)")
    band.legend()
    scan = steering(ANGLES, ELEMENTS).conj().T @ snapshots[:16].astype(complex)
    for name, power in [("MUSIC", spectrum), ("a scanned beam", (abs(scan) ** 2).sum((0, 2)))]:
        directions.plot(ANGLES, 10 * np.log10(power / power.max()), label=name)
    directions.set(title=f"Two targets, at {TARGETS} degrees", xlabel="degrees", ylabel="dB")
    directions.legend()
    figure.savefig(path)
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main()
