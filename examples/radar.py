"""An FMCW radar's frame, from int16 samples to a range-Doppler map.

Plots the map, and a cut through it in complex32 beside double precision.
"""

import argparse

import numpy as np
import scipy.fft

import sipblas

ANTENNAS, CHIRPS, SAMPLES = 16, 256, 1024
RANGE_WINDOW, DOPPLER_WINDOW = np.blackman(SAMPLES), np.blackman(CHIRPS)
# The range bin, the Doppler bin and the amplitude of each. The first is a wall.
TARGETS = [(90, 0, 0.4), (200, 30, 0.05), (470, -71, 4e-3), (800, 9, 3e-4)]
NOISE = 3e-3


def range_doppler(samples: np.ndarray) -> np.ndarray:
    """From (antenna, chirp, I and Q of each sample) to amplitudes by (Doppler, range)."""
    cube = sipblas.from_iq(samples, sipblas.complex32)
    # Still echoes are the strongest. They go first, or each later rounding would be at their scale.
    sipblas.add(cube, sipblas.mean(cube, 1, keepdims=True, dtype=np.complex64), alpha=-1, out=cube)
    sipblas.fft.fft(cube, norm="ortho", window=RANGE_WINDOW, out=cube)
    sipblas.fft.fft(cube, axis=1, norm="ortho", window=DOPPLER_WINDOW, shift=True, out=cube)
    return sipblas.vector_norm(cube, axis=0)


def power_in_scipy(samples: np.ndarray, real: type = np.float64) -> np.ndarray:
    """The square of the same, before the shift, and in that precision."""
    parts = np.multiply(samples, (RANGE_WINDOW / 32768).astype(real).repeat(2))
    cube = parts.view(np.result_type(real, np.complex64))
    cube = scipy.fft.fft(cube, norm="ortho", overwrite_x=True)
    cube -= cube.mean(1, keepdims=True)
    cube.view(real)[...] *= DOPPLER_WINDOW.astype(real)[:, None]
    parts = scipy.fft.fft(cube, axis=1, norm="ortho", overwrite_x=True).view(real)
    squares = np.einsum("adr,adr->dr", parts, parts)
    return squares[:, ::2] + squares[:, 1::2]


def record(rng: np.random.Generator) -> np.ndarray:
    cube = rng.normal(0, NOISE, (ANTENNAS, CHIRPS, 2 * SAMPLES)).view(complex)
    antenna, chirp, sample = np.ogrid[:ANTENNAS, :CHIRPS, :SAMPLES]
    for distance, speed, amplitude in TARGETS:
        turns = rng.random() * antenna + speed * chirp / CHIRPS
        echo = amplitude * np.exp(2j * np.pi * distance * sample / SAMPLES)
        cube += np.exp(2j * np.pi * turns) * echo
    return np.rint(cube.view(float) * 32768).astype(np.int16)


def main() -> None:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="radar.png", help="the image to write")
    path = parser.parse_args().plot

    samples = record(np.random.default_rng(0))
    half = 20 * np.log10(range_doppler(samples))
    double = 10 * np.log10(np.fft.fftshift(power_in_scipy(samples), 0))
    print("range  Doppler  dB in complex32, and in double precision")
    for distance, speed, _ in TARGETS[1:]:
        cell = CHIRPS // 2 + speed, distance
        print(f"{distance:5}  {speed:7}  {half[cell]:.2f}  {double[cell]:.2f}")
        np.testing.assert_allclose(half[cell], double[cell], atol=0.01)
    # Rounding shows only beside the wall, whose echo is far above the noise.
    np.testing.assert_array_less(np.quantile(abs(half - double), 0.99), 0.2)

    figure = Figure((10, 4.5), layout="constrained")
    image, cut = figure.subplots(1, 2)
    extent = 0, SAMPLES, -CHIRPS / 2, CHIRPS / 2
    shown = image.imshow(half, aspect="auto", origin="lower", extent=extent, vmin=-50, vmax=-15)
    figure.colorbar(shown, label="dB")
    image.set(title="The map from complex32", xlabel="range bin", ylabel="Doppler bin")
    cut.plot(double.max(0), label="SciPy, double precision")
    cut.plot(half.max(0), ":", label="sipblas, complex32")
    cut.set(title="The strongest echo at each range", xlabel="range bin", ylabel="dB")
    cut.legend()
    figure.savefig(path)
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main()
