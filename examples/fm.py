"""An FM receiver that streams a dongle's uint8 recording from a memory map, in constant memory.

Plots the band, and the audio's spectrum beside its difference from double precision.
"""

import argparse
import tempfile
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
import scipy.signal

import sipblas

RATE, CHANNEL_RATE, AUDIO_RATE = 2_400_000, 240_000, 48_000
STATION, DEVIATION = 300_000, 75_000
CHANNEL_TAPS = scipy.signal.firwin(121, 110_000, fs=RATE)
# Their gain turns radians per sample into a share of the full deviation.
AUDIO_TAPS = (
    scipy.signal.firwin(81, 15_000, fs=CHANNEL_RATE) * CHANNEL_RATE / (2 * np.pi * DEVIATION)
)
BLOCK = 1_200_000


def receive(recording: np.ndarray) -> Iterator[np.ndarray]:
    channel = sipblas.signal.Filter(CHANNEL_TAPS, down=RATE // CHANNEL_RATE)
    audio = sipblas.signal.Filter(AUDIO_TAPS, down=CHANNEL_RATE // AUDIO_RATE)
    last, room = np.ones(1, np.complex64), np.empty(BLOCK, sipblas.complex32)
    for start in range(0, len(recording) // 2, BLOCK):
        samples = recording[2 * start : 2 * (start + BLOCK)]
        x = sipblas.from_iq(samples, offset=127.5, out=room[: len(samples) // 2])
        sipblas.signal.mix(x, Fraction(-STATION, RATE), start=start, out=x)
        y = np.concatenate([last, channel(x, dtype=np.complex64)])
        last = y[-1:]
        yield audio(sipblas.angle(sipblas.mul(y[1:], y[:-1], conj=True)))


def receive_in_scipy(recording: np.ndarray) -> np.ndarray:
    """The same in double precision, and all at once."""
    x = (recording - 127.5).view(complex) * np.exp(
        -2j * np.pi * STATION / RATE * np.arange(len(recording) // 2)
    )
    y = scipy.signal.upfirdn(CHANNEL_TAPS, x, down=RATE // CHANNEL_RATE)
    angles = np.angle(y * np.append(1, y[:-1]).conj())
    audio = scipy.signal.upfirdn(AUDIO_TAPS, angles, down=CHANNEL_RATE // AUDIO_RATE)
    return audio[: -(-len(x) * AUDIO_RATE // RATE)]


def broadcast(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """A chord on the wanted station, beside a stronger one."""
    time = np.arange(int(seconds * RATE)) / RATE
    x = rng.normal(0, 0.01, 2 * len(time)).view(complex)
    for carrier, amplitude, tones in [(STATION, 0.2, (440, 554, 659)), (-500_000, 0.6, (3000,))]:
        phase = sum(DEVIATION / tone * np.sin(2 * np.pi * tone * time) for tone in tones)
        x += amplitude * np.exp(1j * (2 * np.pi * carrier * time + phase / len(tones)))
    return sipblas.to_iq(x, np.uint8, offset=127.5)


def main() -> None:
    from matplotlib.figure import Figure

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="fm.png", help="the image to write")
    path = parser.parse_args().plot

    with tempfile.NamedTemporaryFile() as file:
        broadcast(np.random.default_rng(0), seconds=2).tofile(file.name)
        recording = np.memmap(file, np.uint8, "r")
    audio, exact = np.concatenate([*receive(recording)]), receive_in_scipy(recording)
    error = np.linalg.norm(audio - exact) / np.linalg.norm(exact)
    print(f"{len(audio)} samples of audio, within {error:.1e} of double precision")
    assert error < 1e-3

    figure = Figure((10, 4.5), layout="constrained")
    band, sound = figure.subplots(1, 2)
    opening = sipblas.from_iq(recording[: 1 << 19], offset=127.5)
    band.psd(opening, NFFT=1024, Fs=RATE / 1e3)
    band.set(title="The recording", xlabel="kHz")
    sound.psd(audio, NFFT=4096, Fs=AUDIO_RATE / 1e3, label="sipblas, complex32")
    sound.psd(
        audio - exact, NFFT=4096, Fs=AUDIO_RATE / 1e3, label="its difference from double precision"
    )
    sound.set(title="The audio", xlabel="kHz", xlim=(0, 4))
    sound.legend()
    figure.savefig(path)
    print(f"Wrote {path}.")


if __name__ == "__main__":
    main()
