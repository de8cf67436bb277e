"""An MMSE uplink receiver for a full 5G slot: int16 samples in, 64-QAM symbols out.

Plots the constellation, and the symbol error rate in complex32 beside double precision.
"""

import argparse
from typing import NamedTuple

import numpy as np

import sipblas
from sipblas import complex32

SUBCARRIERS, SYMBOLS, ANTENNAS, LAYERS = 3276, 14, 64, 16
LEVELS = np.arange(-7, 8, 2) / np.sqrt(42)
# The converter's gain leaves 18 dB of headroom.
SIGNAL_RMS = 1 / 8


class Slot(NamedTuple):
    samples: np.ndarray  # int16 (subcarrier, antenna, I and Q of each symbol)
    channel: np.ndarray  # complex32 (subcarrier, antenna, layer)
    noise: float  # its variance at one antenna
    sent: np.ndarray  # (subcarrier, layer, symbol)


def receive(slot: Slot) -> np.ndarray:
    received = sipblas.from_iq(slot.samples, slot.channel.dtype)
    return sipblas.ridge_batched(slot.channel, received, reg=slot.noise)


def receive_in_numpy(samples: np.ndarray, channel: np.ndarray, noise: float) -> np.ndarray:
    """The same, in the precision of `channel`."""
    received = np.multiply(samples, 1 / 32768, dtype=channel.real.dtype).view(channel.dtype)
    adjoint = channel.conj().mT
    gram = adjoint @ channel + noise * np.eye(LAYERS, dtype=channel.dtype)
    return np.linalg.solve(gram, adjoint @ received)


def transmit(rng: np.random.Generator, snr_db: float) -> Slot:
    """A Rayleigh channel that the receiver knows. The SNR is that of all layers at one antenna."""

    def gaussian(variance: float, *shape: int) -> np.ndarray:
        return rng.normal(0, np.sqrt(variance / 2), (*shape, 2)).view(complex)[..., 0]

    sent = rng.choice(LEVELS, (SUBCARRIERS, LAYERS, SYMBOLS, 2)).view(complex)[..., 0]
    channel = gaussian(SIGNAL_RMS**2 / LAYERS, SUBCARRIERS, ANTENNAS, LAYERS).astype(complex32)
    noise = SIGNAL_RMS**2 * 10 ** (-snr_db / 10)
    received = channel.astype(complex) @ sent + gaussian(noise, SUBCARRIERS, ANTENNAS, SYMBOLS)
    samples = np.rint(received.view(float) * 32768).clip(-32768, 32767).astype(np.int16)
    return Slot(samples, channel, noise, sent)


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

    rng, snrs, half, double = np.random.default_rng(0), range(10, 25, 2), [], []
    print("SNR    error rate in complex32, and in double precision")
    for snr in snrs:
        slot = transmit(rng, snr)
        symbols = receive(slot)
        exact = receive_in_numpy(slot.samples, slot.channel.astype(complex), slot.noise)
        half.append(error_rate(symbols, slot.sent))
        double.append(error_rate(exact, slot.sent))
        print(f"{snr} dB  {half[-1]:.3e}  {double[-1]:.3e}")
    np.testing.assert_allclose(half, double, rtol=0.02, atol=1e-5)

    figure = Figure((10, 4.5), layout="constrained")
    points, curve = figure.subplots(1, 2)
    shown = symbols.astype(complex).ravel()[:20_000]
    points.plot(shown.real, shown.imag, ".", markersize=1)
    points.set(title=f"complex32 symbols at {snrs[-1]} dB", xlabel="I", ylabel="Q", aspect="equal")
    curve.semilogy(snrs, double, "-", label="NumPy, double precision")
    curve.semilogy(snrs, half, "o", label="sipblas, complex32")
    curve.set(title="Symbol error rate", xlabel="SNR at each antenna (dB)")
    curve.legend()
    figure.savefig(path)
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main()
